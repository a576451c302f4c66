"""Finds the models that a command line names, and the methods that they are the seeds of."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.models.layouts import find_zip
from meta_pomdp_baselines.runs import RunSettings
from meta_pomdp_baselines.runs.folder import CURVE_NAME
from meta_pomdp_baselines.runs.record import RECORD_NAME
from meta_pomdp_baselines.shipped import PREFIX, pretrained

_PRETRAINED = re.compile(rf"({PREFIX}([^:]+):([^:]+))(?::([0-9]{{1,3}})(?:-([0-9]{{1,3}}))?)?")


def find_methods(models: Sequence[Path], named: Sequence[str]) -> dict[str, list[Path]]:
    """Returns the models of each method.

    Args:
        models: Each is a method of its own, named by its path.
        named: Pairs NAME=MODELS, where MODELS may hold wildcards. A name may come several times.
    """
    methods: dict[str, list[Path]] = {}
    for model in models:
        methods.setdefault(str(model), []).extend(_seeds(model))
    for pair in named:
        name, _, pattern = pair.partition("=")
        if not (name and pattern):
            raise ValueError(
                f"write --method as NAME=MODELS, such as 'SAC=runs/sac*', not {pair!r}"
            )
        is_plain = pattern.startswith(PREFIX) or Path(pattern).exists()
        # Unlike `Path.glob`, this takes an absolute pattern.
        found = [pattern] if is_plain else sorted(glob.glob(str(Path(pattern).expanduser())))  # noqa: PTH207
        if not found:
            raise FileNotFoundError(f"--method {name} has no model: nothing matches {pattern!r}")
        methods.setdefault(name, []).extend(seed for each in found for seed in _seeds(Path(each)))
    paths = [path.resolve() for seeds in methods.values() for path in seeds]
    if len(set(paths)) < len(paths):
        raise ValueError("a model is given twice")
    return methods


def files_of(models: Iterable[Path]) -> Iterator[Path]:
    """Yields each path at which one of these models may keep a file."""
    names = {RECORD_NAME, CURVE_NAME, *(kind.model_name for kind in AGENTS.values())}
    for model in models:
        yield from (model, Path(f"{model}.zip"), *(model / name for name in names))


def pretrained_run(path: Path) -> RunSettings | None:
    """Returns the settings of the run behind a name such as `pretrained:sac:Hopper-v5:3`."""
    if not (match := _match(path)):
        return None
    agent, env, seed = match[2], match[3], int(match[4] or 0)
    policy = pretrained(agent, env, seed)
    if AGENTS[agent].is_search:
        return RunSettings(agent, env, seed)
    return RunSettings(agent, env, seed, temperature=policy.temperature, preset="fast")


def _seeds(model: Path) -> list[Path]:
    if match := _match(model):
        if not match[5]:
            return [model]
        if seeds := range(int(match[4]), int(match[5]) + 1):
            return [Path(f"{match[1]}:{seed}") for seed in seeds]
        raise ValueError(f"{model} names no seed; write the lower one first")
    if not model.is_dir() or (model / RECORD_NAME).exists():
        return [model]
    if any(model.glob(f"*/{RECORD_NAME}")):
        raise ValueError(f"{model} holds several runs; use meta-pomdp report {model} --stress")
    return [find_zip(model)]  # Any other folder may be a run of RL Baselines3 Zoo.


def _match(path: Path) -> re.Match[str] | None:
    name = path.as_posix()
    if not (match := _PRETRAINED.fullmatch(name)) and name.startswith(PREFIX):
        raise ValueError(
            f"write a pretrained agent as {PREFIX}sac:Hopper-v5, or as {PREFIX}sac:Hopper-v5:3 for "
            f"another training seed, not as {name}"
        )
    return match
