"""The settings that decide what a run learns."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_baselines.agents import MAX_SEED, PRECISIONS, PRESETS, check_options
from meta_pomdp_baselines.agents.defaults import default_preset, default_settings
from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.tasks import (
    adversary_temperature,
    at_temperature,
    log_mujoco_warnings,
    registered_info,
)
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers.disturbances.randomize import Randomization, Ranges, checked_ranges
from meta_pomdp_wrappers.evaluation.environments import bare_id, make_env

MAX_EVAL_EPISODES = 1_000_000
# Under `fast`, evaluating every 10,000 steps would take more than half as long as the training.
EVAL_EVERY = {"fast": 50_000, "paper": 10_000}
# A search takes from seconds to hours, and no one interval suits both.
FIRST_DOUBLED_ROW = 10_000
_NOT_FOR_SB3_KWARGS = {
    **dict.fromkeys(
        ("env", "seed", "preset", "stock", "precision", "temperature"),
        "it is a setting of the run itself",
    ),
    "optimize_memory_usage": "that buffer rewrites rows that a checkpoint has already saved",
    "tensorboard_log": "for TensorBoard logs, pass --tensorboard (tensorboard=True in Python)",
    "verbose": "for SB3's training values, pass --tensorboard (tensorboard=True in Python)",
}


@dataclass(frozen=True, init=False)
class RunSettings:
    """Everything about a run but its length and its folder, as plain data.

    Args:
        agent: The agent's name, as for `make_agent`, or `search` for a run of `learn_search`.
        env: A Gymnasium id, with its version.
        seed: Seeds the networks, the exploration, the episodes and the evaluations.
        env_kwargs: Keyword arguments for `gym.make`.
        sb3_kwargs: Keyword arguments for SB3, which override `make_agent`'s defaults.
        temperature: The weight of entropy in the worst-case return, and in the training of `sac`
            and `fictitious-play`. `ppo` trains at it only on a task that names a temperature, as a
            MaxEnt variant does. The default is that of the task's adversary, or else `sac`'s. To
            find it, a task that is registered as a function, or has a `task_info`, is made once.
            `search` has no worst-case return, and takes its own temperature in `search_kwargs`.
        stock: Whether to use SB3's own update in place of the fast one.
        precision: `auto`, `float32` or `bfloat16`, as for `make_agent`.
        eval_every: Steps between two rows of the learning curve: by default 10,000, or 50,000 under
            the `fast` preset. `ppo` gets the default of the task's preset. For `search` it stays
            None, which puts rows at 10,000 steps, 20,000, 40,000 and so on.
        eval_episodes: Episodes per evaluation of the return. Regret takes ten times as many.
        preset: `fast` or `paper`, as for `make_agent`. By default it is the task's, except that a
            run that has begun goes on under its own. `ppo` and `search` have none.
        search_kwargs: For `search`, the fields of `SearchSettings` other than `precision`.
        randomize: What to draw anew for each training episode, as for `make_randomized`: a range
            or a fixed level for each kind of disturbance or constructor argument. The learning
            curve is still scored on the undisturbed task. `search` takes none.

    Example:
        >>> RunSettings("sac", "Hopper-v5", seed=3).temperature
        0.2
    """

    agent: str
    env: str
    seed: int
    env_kwargs: dict[str, Any] = field(hash=False)
    sb3_kwargs: dict[str, Any] = field(hash=False)
    temperature: float
    stock: bool
    precision: str
    eval_every: int | None
    eval_episodes: int
    preset: str | None
    search_kwargs: dict[str, Any] = field(hash=False)
    randomize: dict[str, Any] = field(hash=False)

    def __init__(
        self,
        agent: str,
        env: str,
        seed: int = 0,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        sb3_kwargs: Mapping[str, Any] | None = None,
        temperature: float | None = None,
        stock: bool = False,
        precision: str = "auto",
        eval_every: int | None = None,
        eval_episodes: int = 10,
        preset: str | None = None,
        search_kwargs: Mapping[str, Any] | None = None,
        randomize: Ranges | None = None,
    ) -> None:
        if not isinstance(env, str) or not env:
            raise TypeError(f"env must be a Gymnasium id, got {env!r}")
        _require_version(bare_id(env))
        env_kwargs = _plain_data("env_kwargs", env_kwargs)
        sb3_kwargs = _plain_data("sb3_kwargs", sb3_kwargs)
        for key in sb3_kwargs.keys() & _NOT_FOR_SB3_KWARGS:
            raise ValueError(f"sb3_kwargs cannot hold {key}: {_NOT_FOR_SB3_KWARGS[key]}")
        for key, value in _flatten(sb3_kwargs).items():
            if key.endswith("_class") and value is not None:
                raise ValueError(f"sb3_kwargs cannot hold {key}: for a class, use make_agent")
        by_preset = {"preset": preset, "temperature": temperature, "eval_every": eval_every}
        kind = AGENTS[checks.one_of("agent", agent, tuple(AGENTS))]
        search_kwargs, has_presets = _plain_data("search_kwargs", search_kwargs), kind.is_off_policy
        check_options(agent, preset, checks.one_of("precision", precision, PRECISIONS))
        randomize = checked_ranges("randomize", {} if randomize is None else randomize)
        if kind.is_search:
            if randomize:
                raise ValueError(
                    f"{agent} cannot take randomize, since it weighs its policies by their hit "
                    "rates on one fixed task; use ppo or sac on the task's MaxEnt variant"
                )
            of_sb3 = {"sb3_kwargs": sb3_kwargs, "stock": stock, "temperature": temperature}
            _check_search(agent, search_kwargs, of_sb3)
            temperature = 0.0
        elif search_kwargs:
            raise ValueError(f"{agent} takes sb3_kwargs, and no search_kwargs, got {search_kwargs}")
        # An agent without presets is evaluated as the others are on its task, so that they compare.
        elif has_presets or temperature is None or eval_every is None:
            if preset is None:
                preset = default_preset(registered_info(env, env_kwargs))
            preset = checks.one_of("preset", preset, PRESETS)
            if temperature is None:
                temperature = default_temperature(env, env_kwargs, sb3_kwargs, preset)
            if eval_every is None:
                eval_every = EVAL_EVERY[preset]
        vars(self).update(
            _defaulted=[name for name, value in by_preset.items() if value is None],
            preset=preset if has_presets else None,
            agent=agent,
            env=env,
            seed=checks.integer("seed", seed, minimum=0, maximum=MAX_SEED),
            env_kwargs=env_kwargs,
            sb3_kwargs=sb3_kwargs,
            temperature=checks.non_negative("temperature", temperature),
            stock=checks.flag("stock", stock),
            precision=precision,
            search_kwargs=search_kwargs,
            randomize=randomize,
            eval_every=None if eval_every is None else checks.integer("eval_every", eval_every),
            eval_episodes=checks.integer("eval_episodes", eval_episodes, maximum=MAX_EVAL_EPISODES),
        )

    def with_default_preset(self, preset: str | None) -> RunSettings:
        """Returns the settings that the same arguments would give if `preset` were the default."""
        defaulted = vars(self)["_defaulted"]
        if "preset" not in defaulted or None in (preset, self.preset):
            return self
        changes: dict[str, Any] = dict.fromkeys(defaulted) | {"preset": preset}
        return replace(self, **changes)

    def step_of_row(self, row: int) -> int:
        """Returns the step of a row of the curve, counted from 0, unless the run ends before."""
        if self.eval_every is None:
            return row and FIRST_DOUBLED_ROW << (row - 1)
        return row * self.eval_every

    def make_env(self) -> gym.Env[Any, Any]:
        """Makes the undisturbed task. For settings from a folder, ask `RunFolder.env_id` first."""
        return make_env(self.env, **self._task_kwargs())

    def training_env_factory(self) -> Callable[[], gym.Env[Any, Any]]:
        """Checks `randomize` against the task, and returns what makes each sub-environment."""
        if not self.randomize:
            return self.make_env
        return Randomization(self.env, self.randomize, self._task_kwargs()).make

    def randomized(self) -> list[str]:
        """Returns each entry of `randomize` as text, such as `mass=0.7..1.3`."""
        return [
            f"{key}={value[0]}..{value[1]}" if isinstance(value, list) else f"{key}={value}"
            for key, value in self.randomize.items()
        ]

    def flat(self) -> dict[str, Any]:
        """Returns the settings under dotted names, such as `sb3_kwargs.gamma`."""
        return _flatten(asdict(self))

    def _task_kwargs(self) -> dict[str, Any]:
        log_mujoco_warnings()
        return at_temperature(self.env, deepcopy(self.env_kwargs), self.temperature)


def _check_search(agent: str, search_kwargs: Mapping[str, Any], of_sb3: Mapping[str, Any]) -> None:
    """Refuses settings that a search would fail on, or would leave unused."""
    from meta_pomdp_baselines.search import SearchSettings

    known = [each.name for each in fields(SearchSettings) if each.name != "precision"]
    for name, value in of_sb3.items():
        if value:
            raise ValueError(
                f"{agent} takes no {name}, got {value!r}; its settings go in search_kwargs "
                f"(--search-kwarg KEY=VALUE), and are {', '.join(known)}"
            )
    for key in search_kwargs:
        checks.one_of("each key of search_kwargs", key, tuple(known))
    SearchSettings(**search_kwargs)


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns the leaves of nested dictionaries under dotted names."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= (
            _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _require_version(env: str) -> None:
    """Refuses an id that `gym.make` would complete, perhaps to another task on resuming."""
    if env not in gym.registry:
        versions = [name for name in gym.registry if name.rpartition("-v")[0] == env]
        if versions:
            raise ValueError(f"env must include its version, as in {versions[-1]!r}, got {env!r}")


def _plain_data(name: str, value: Mapping[str, Any] | None) -> dict[str, Any]:
    """Returns `value` as it will read back from a run's folder."""

    def as_list(item: object) -> object:
        if isinstance(item, np.ndarray | np.generic):
            return item.tolist()
        raise TypeError(f"{name} must hold only numbers, text, lists and tables, got {item!r}")

    def as_infinity(word: str) -> float:
        if word == "NaN":
            raise ValueError(f"{name} must not hold NaN, got {value!r}")
        return float(word)

    if value is not None and not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a table of keyword arguments, got {value!r}")
    return json.loads(json.dumps(dict(value or {}), default=as_list), parse_constant=as_infinity)


def default_temperature(
    env: str, env_kwargs: Mapping[str, Any], sb3_kwargs: Mapping[str, Any], preset: str
) -> Any:
    """Returns the temperature of the task's adversary, or else `ent_coef`, or else the preset's."""
    if (of_adversary := adversary_temperature(env, env_kwargs)) is not None:
        return of_adversary
    ent_coef = sb3_kwargs.get("ent_coef")
    if isinstance(ent_coef, Real) and ent_coef:
        return ent_coef
    return default_settings(env, registered_info(env, env_kwargs), preset)["ent_coef"]
