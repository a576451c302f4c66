"""The trained agents that come with the library."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload
from urllib.parse import quote, unquote

from meta_pomdp_baselines.agents.table import AGENTS

if TYPE_CHECKING:
    from meta_pomdp_baselines.models.actors import ActorPolicy
    from meta_pomdp_baselines.search import LearnedSearch

# A wheel carries the published results inside the package, and a checkout beside it.
_PACKAGE = Path(__file__).parent
PUBLISHED = _PACKAGE / "results" if (_PACKAGE / "results").is_dir() else _PACKAGE.parent / "results"
ACTORS = PUBLISHED / "fast" / "actors"
SEARCHES = PUBLISHED / "search" / "policies"
# The length of the runs behind the actors, all under the `fast` preset.
STEPS = 1_000_000
# On the command line, a pretrained agent's name starts with this.
PREFIX = "pretrained:"


@overload
def pretrained(  # type: ignore[overload-overlap]
    agent: Literal["search"], env: str, seed: int = 0, *, deterministic: bool = False
) -> LearnedSearch: ...


@overload
def pretrained(
    agent: str, env: str, seed: int = 0, *, deterministic: bool = False
) -> ActorPolicy: ...


def pretrained(
    agent: str, env: str, seed: int = 0, *, deterministic: bool = False
) -> ActorPolicy | LearnedSearch:
    """Loads a search, or an agent that was trained for a million steps under the `fast` preset.

    Args:
        agent: The agent's name, such as `sac` or `search`.
        env: `HalfCheetah-v5`, `Hopper-v5`, `Walker2d-v5` or `Ant-v5`. For `search` it is
            `MetaPOMDP/Maze-v0`, `MetaPOMDP/HalfCheetah-v0` or `MetaPOMDP/Ant-v0`.
        seed: The seed of its training run, from 0 to at most 4. A search has only seed 0.
        deterministic: Whether it acts without its noise. A search cannot.

    Returns:
        A policy that `evaluate` and `stress_test` take, or a search for `evaluate_regret`. It needs
        no download and no torch.

    Raises:
        ValueError: If there is no such agent. The message lists those that there are.

    Example:
        >>> import numpy as np
        >>> policy = pretrained("sac", "HalfCheetah-v5")
        >>> actions, log_probs = policy.sample(np.zeros((2, 17)), np.random.default_rng(0))
        >>> actions.shape
        (2, 6)
    """
    from meta_pomdp_baselines.models.actors import ActorPolicy
    from meta_pomdp_wrappers._utils import checks

    seed = checks.integer("seed", seed, minimum=0)
    shipped = shipped_seeds()
    if seed not in shipped.get((agent, env), ()):
        known = "; ".join(
            f"{name} on {task}, seeds {seeds}" for (name, task), seeds in shipped.items()
        )
        raise ValueError(
            f"there is no pretrained agent {agent!r} for env {env!r} with seed {seed}; "
            f"there are: {known}"
        )
    name = f"{quote(env, safe='')}_{agent}_seed{seed}.npz"
    if AGENTS[agent].is_search:
        from meta_pomdp_baselines.models.searches import load_search

        return load_search(SEARCHES / name, deterministic)
    return ActorPolicy.load(ACTORS / name, checks.flag("deterministic", deterministic))


def shipped_seeds() -> dict[tuple[str, str], list[int]]:
    """Returns the seeds that there are of each `(agent, env)`."""
    seeds: dict[tuple[str, str], list[int]] = {}
    for path in (*sorted(ACTORS.glob("*.npz")), *sorted(SEARCHES.glob("*.npz"))):
        env, agent, seed = path.stem.rsplit("_", 2)
        seeds.setdefault((agent, unquote(env)), []).append(int(seed.removeprefix("seed")))
    return seeds
