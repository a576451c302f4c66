"""An MkDocs hook that writes a page for each environment, from the registry and the docstrings."""

import io
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from scipy.special import logsumexp, softmax

from meta_pomdp_baselines.solving import compare
from meta_pomdp_gym.registry import META_POMDPS, NAMESPACE, ROBUST
from meta_pomdp_wrappers._utils.display import COLOURS
from meta_pomdp_wrappers.evaluation.environments import make_env

# The id that each page describes, by the page's name. A later version replaces an earlier one.
PAGES = {name: f"{NAMESPACE}/{name}-v0" for name in META_POMDPS}
PAGES |= {gym.spec(env_id).name: env_id for env_id in ROBUST}
# The mark in environments.md that becomes a table of the pages.
TABLE = "<!-- table of environments -->"

_FIGURES = Path(__file__).parents[1] / "figures"
_TERMS = (
    "An *attempt* is one try at the task. The *belief* is the probability that each target is the "
    "hidden one, and the *optimum* is the least expected number of attempts of any policy without "
    "memory."
)
_DOCSTRING = """::: {}
    options:
      members: false
      show_bases: false
      skip_local_inventory: true
      separate_signature: false
"""


def on_config(config: MkDocsConfig) -> None:
    """Lists the pages in the navigation."""
    (section,) = (entry["Environments"] for entry in config.nav if "Environments" in entry)
    section.extend({name: f"environments/{name}.md"} for name in PAGES)


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Adds the pages and their pictures, and fills in the table of them."""
    rows = ["| id | observations | actions | optimum |", "| --- | --- | --- | --- |"]
    for name, env_id in PAGES.items():
        describe = _robust if env_id in ROBUST else _meta_pomdp
        optimum, picture, parts = describe(name)
        with make_env(env_id) as env:
            spaces = [_space(env.observation_space), _space(env.action_space)]
        page = [
            f"# {name}",
            f'```python\nenv = gym.make("meta_pomdp_gym:{env_id}")\n```',
            "With the default arguments, observations are in {} and actions are in {}.".format(
                *spaces
            ),
            f"![{name}, with its default arguments]({name}.png)",
        ]
        files.append(File.generated(config, f"environments/{name}.png", content=picture))
        text = "\n\n".join(page + parts)
        files.append(File.generated(config, f"environments/{name}.md", content=text))
        rows.append(" | ".join([f"| [{env_id}](environments/{name}.md)", *spaces, optimum + " |"]))
    overview = files.src_uris["environments.md"]
    overview.content_string = overview.content_string.replace(TABLE, "\n".join(rows))


def _meta_pomdp(name: str) -> tuple[str, bytes, list[str]]:
    """Returns a meta-POMDP's optimum, its picture, and the rest of its page."""
    row, env_id = META_POMDPS[name], PAGES[name]
    key = "tabular-environments.md#rendering"
    if ".tabular" not in row.env:
        key = "continuous-environments.md#pictures"
    comparison = compare(env_id)
    parts = [
        f"The picture shows an episode of random actions. [The key](../{key}) explains its marks.",
        _TERMS,
        _docstring(row.task),
        "## Optimum",
        "The table gives expected attempts. The paper's recipe is MaxEnt RL on `log(belief) / 2`.",
        f"```console\n$ meta-pomdp solve {env_id}\n{comparison}\n```",
        "## Episodes",
        _docstring(row.env),
    ]
    if row.vector_env:
        parts += ["## Vector form", _docstring(row.vector_env)]
    if row.maxent_env:
        parts += [
            "## MaxEnt variant",
            f"Its id is `{NAMESPACE}/{name}MaxEnt-v0`.",
            _docstring(row.maxent_env),
        ]
    return f"{comparison.searches[0].figure} attempts", _frame(env_id), parts


def _robust(name: str) -> tuple[str, bytes, list[str]]:
    """The same for a task with an adversary. MuJoCo's pictures come from `draw_robots.py`."""
    spec = gym.spec(PAGES[name])
    parts = [_docstring(str(spec.entry_point))]
    if task := spec.kwargs.get("task"):
        parts = [f"The task is Gymnasium's `{task}`.", *parts, "## Optimum", "None is known."]
        return "not known", (_FIGURES / f"{name}.png").read_bytes(), parts
    env: Any = make_env(spec.id)
    means, temperature = env.unwrapped.means, env.get_wrapper_attr("temperature")
    best = f"{temperature * logsumexp(means / temperature):.3f}"
    parts += [
        "## Optimum",
        f"With the default arguments, the highest worst case of any policy is {best}.",
    ]
    return f"worst case {best}", _arms(means, softmax(means / temperature)), parts


def _frame(env_id: str) -> bytes:
    with make_env(env_id, render_mode="rgb_array") as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        # Long enough to show where a few attempts ended.
        for _ in range(max(41, 7 * env.get_wrapper_attr("horizon") // 2)):
            frame: Any = env.render()
            if env.step(env.action_space.sample())[2]:
                break
    png = io.BytesIO()
    imsave(png, frame)
    return png.getvalue()


def _arms(means: np.ndarray, policy: np.ndarray) -> bytes:
    figure = Figure(figsize=(6, 2.5), layout="constrained")
    panels = {"mean reward": means, "the best policy": policy}
    for axes, (title, heights) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.bar([str(arm) for arm in range(len(heights))], heights, color=COLOURS[0])
        axes.set(title=title, xlabel="arm")
    png = io.BytesIO()
    figure.savefig(png)
    return png.getvalue()


def _docstring(entry_point: str) -> str:
    return _DOCSTRING.format(entry_point.replace(":", "."))


def _space(space: Any) -> str:
    return f"`Box{list(space.shape)}`" if hasattr(space, "low") else f"`{space}`"
