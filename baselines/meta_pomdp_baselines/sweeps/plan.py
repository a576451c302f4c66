"""Expands agents, tasks and seeds, from arguments or a TOML file, into jobs."""

import re
import tomllib
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from itertools import islice, product
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.runs import RunSettings
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import MIB
from meta_pomdp_wrappers._utils.files import read_text

MAX_RUNS = 100_000
_MAX_FILE_BYTES = MIB
# File systems limit a name to 255 bytes, and Windows a whole path to 260.
_MAX_VARIANT_LENGTH = 72
_SHARED_KEYS = ["steps", "tensorboard"] + [
    each.name for each in fields(RunSettings) if each.name not in ("agent", "env", "seed")
]
_COUNT_KEYS = ["steps", "eval_every", "eval_episodes"]
_GRID_KEYS = ["agents", "envs", "seeds", "per_agent", "per_env"]

Table = Mapping[str, Any]


@dataclass(frozen=True)
class Job:
    """One run of a sweep.

    Args:
        settings: What to train.
        steps: Environment steps in all.
        tensorboard: Whether to write a TensorBoard log, as `train` does.

    Example:
        >>> Job(RunSettings("sac", "MetaPOMDP/Reacher-v0"), steps=1000).name
        'MetaPOMDP%2FReacher-v0_sac_seed0'
    """

    settings: RunSettings
    steps: int
    tensorboard: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", checks.integer("steps", self.steps))
        object.__setattr__(self, "tensorboard", checks.flag("tensorboard", self.tensorboard))

    @property
    def name(self) -> str:
        """The name of the run's folder within the sweep's, which tells what is randomized."""
        settings = self.settings
        variant = "".join(f"+{quote(each, safe='=')}" for each in settings.randomized())
        if len(variant) > _MAX_VARIANT_LENGTH:
            variant = f"{variant[: _MAX_VARIANT_LENGTH - 9]}+{zlib.crc32(variant.encode()):08x}"
        return f"{quote(settings.env, safe='')}_{settings.agent}{variant}_seed{settings.seed}"


def plan_sweep(
    agents: str | Iterable[str] = (),
    envs: str | Iterable[str] = (),
    seeds: str | Iterable[int | str] = (0,),
    *,
    per_agent: Mapping[str, Table] | None = None,
    per_env: Mapping[str, Table] | None = None,
    **shared: Any,
) -> list[Job]:
    """Plans a run for each agent, task and seed.

    Args:
        agents: Names, as for `RunSettings`.
        envs: Gymnasium ids.
        seeds: Integers, or inclusive ranges such as `"0-4"`.
        per_agent: Maps an agent's name to settings that override `shared`.
        per_env: Maps an id to settings that override `shared` and `per_agent`.
        **shared: `steps`, `tensorboard`, and any keyword arguments of `RunSettings`. `randomize`
            may also be a list, for a run with each of its entries; `{}` is a plain run.

    Returns:
        The jobs for `sweep`, with all those of one seed before those of the next.

    Example:
        >>> [job.name for job in plan_sweep(["sac", "td3"], "Ant-v5", "0-1", steps=1000)]
        ['Ant-v5_sac_seed0', 'Ant-v5_td3_seed0', 'Ant-v5_sac_seed1', 'Ant-v5_td3_seed1']
    """
    grid = {"agents": agents, "envs": envs, "seeds": seeds}
    return _plan(grid | {"per_agent": per_agent or {}, "per_env": per_env or {}} | shared, {})


def read_sweep(path: str | PathLike[str], **overrides: Any) -> list[Job]:
    """Plans the sweep in a TOML file.

    Args:
        path: The file, whose keys are the arguments of `plan_sweep`.
        **overrides: Arguments of `plan_sweep` that override everything in the file.

    Returns:
        The jobs for `sweep`.

    Example:
        >>> jobs = read_sweep("sweep.toml", seeds="5-9")  # doctest: +SKIP
    """
    text = read_text(Path(path), _MAX_FILE_BYTES)
    try:
        return _plan(tomllib.loads(text), overrides)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not TOML: {error}") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None


def _plan(spec: Table, overrides: Table) -> list[Job]:
    for table in (spec, overrides):
        _check_keys("the sweep", table, _GRID_KEYS + _SHARED_KEYS)
    grid = _merge(spec, overrides)
    agents, envs = (_names(name, grid.get(name, ())) for name in ("agents", "envs"))
    seeds = _seeds(grid.get("seeds", 0))
    too_many = ValueError(f"a sweep may hold at most {MAX_RUNS:,} runs")
    if len(agents) * len(envs) * len(seeds) > MAX_RUNS:
        raise too_many
    _require_distinct("agents", agents)
    _require_distinct("envs", envs)
    _require_distinct("seeds", seeds)
    # A flag may narrow a file's lists without making its tables wrong.
    per_agent = _tables("per_agent", grid, list(AGENTS))
    per_env = _tables("per_env", grid, envs + _names("envs", spec.get("envs", ())))
    jobs: list[Job] = []
    for seed, env, agent in product(seeds, envs, agents):
        layers = _merge(spec, per_agent.get(agent, {}), per_env.get(env, {}), overrides)
        options = {key: layers[key] for key in _SHARED_KEYS if key in layers}
        options |= {key: checks.int_if_whole(layers[key]) for key in _COUNT_KEYS if key in layers}
        if (steps := options.pop("steps", None)) is None:
            raise ValueError("the sweep needs steps, as a flag (--steps) or in its file")
        tensorboard = options.pop("tensorboard", False)
        variants = _listed(options.pop("randomize", None)) or [None]
        if len(jobs) + len(variants) > MAX_RUNS:
            raise too_many
        runs = [RunSettings(agent, env, seed, randomize=each, **options) for each in variants]
        if seed == seeds[0]:
            _require_distinct("randomize", [", ".join(run.randomized()) or "{}" for run in runs])
            for run in runs:
                _check_randomize(run)
        jobs += [Job(run, steps, tensorboard) for run in runs]
    return jobs


def _check_randomize(settings: RunSettings) -> None:
    """Refuses now what would otherwise fail hours into the sweep."""
    if not settings.randomize:
        return
    try:
        settings.make_env().close()
    except ValueError:  # A cluster's workers may have a task that this machine lacks.
        return
    try:
        settings.training_env_factory()
    except ValueError as error:
        raise ValueError(f"on {settings.env}, {error}") from None


def _merge(*layers: Table) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            are_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = _merge(merged[key], value) if are_tables else value
    return merged


def _check_keys(where: str, table: Any, known: list[str]) -> None:
    if not isinstance(table, Mapping):
        raise TypeError(f"{where} must be a table, got {table!r}")
    for key in table.keys() - known:
        close = get_close_matches(key, known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(known)}"
        raise ValueError(f"{where} has the unknown key {key!r}; {hint}")


def _tables(name: str, grid: Table, known: list[str]) -> Mapping[str, Table]:
    tables = grid.get(name, {})
    _check_keys(name, tables, known)
    for key, table in tables.items():
        _check_keys(f"{name}.{key}", table, _SHARED_KEYS)
    return tables


def _listed(value: Any) -> list[Any]:
    is_many = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(islice(value, MAX_RUNS + 1)) if is_many else [value]


def _names(name: str, value: Any) -> list[str]:
    names = _listed(value)
    if not all(isinstance(item, str) for item in names):
        raise TypeError(f"{name} must be a list of names, got {value!r}")
    return names


def _seeds(value: Any) -> list[int]:
    if isinstance(value, int) and value > 0:
        raise ValueError(
            f'seeds = {value} is ambiguous: write [{value}] for that seed, or "0-{value - 1}" '
            "for that many"
        )
    seeds: list[int] = []
    for item in _listed(value):
        if not isinstance(item, str):
            seeds.append(checks.integer("each of seeds", item, minimum=0))
            continue
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", item.strip())
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise ValueError(f"seeds must be integers or rising ranges like 0-4, got {item!r}")
        seeds += span[: max(MAX_RUNS + 1 - len(seeds), 0)]
    return seeds


def _require_distinct(name: str, items: list[Any]) -> None:
    if not items:
        raise ValueError(f"the sweep needs {name}, as a flag (--{name}) or in its file")
    item, times = Counter(items).most_common(1)[0]
    if times > 1:
        raise ValueError(f"{name} holds {item!r} more than once")
