"""Reads a run of RL Baselines3 Zoo as data: its task, its settings and its recorded returns.

The zoo saves `TASK.zip`, `best_model.zip`, checkpoints and `evaluations.npz` in one folder, with
`TASK/config.yml` and `TASK/vecnormalize.pkl`. On the Hugging Face Hub it puts `ALGO-TASK.zip`,
`config.yml` and `vec_normalize.pkl` side by side.
"""

from __future__ import annotations

import re
import reprlib
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np
import yaml

from meta_pomdp_baselines.models.pickles import reading
from meta_pomdp_baselines.tasks import registered_info
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.evaluation.environments import bare_id
from meta_pomdp_wrappers.policies.sb3.history import FrameStack, TimeFeature

CHECKPOINT = re.compile(r"(.*)_(\d+)_steps")
_BEST = "best_model"
_SETTINGS = "config.yml"
_COMMAND = "args.yml"
_STATISTICS = "vecnormalize.pkl", "vec_normalize.pkl"
_ZOO_TAG = b"!!python/object/apply:collections.OrderedDict"
_VERSIONED = re.compile(r".+-v\d+")
_HUB_PREFIX = re.compile(r"^(a2c|ars|crossq|ddpg|dqn|ppo|ppo_lstm|qrdqn|sac|td3|tqc|trpo)-")
# `normalize` may be a Python expression, such as `dict(norm_obs=False)`.
_RAW_OBSERVATIONS = re.compile(r"norm_obs\W+False")
_LIBRARIES = ("gym", "gymnasium", "rl_zoo3", "sb3_contrib", "stable_baselines3", "utils")
# These change neither what a model sees nor what its actions do.
_PASSIVE = {"DelayedRewardWrapper", "Monitor", "RecordEpisodeStatistics", "VecMonitor"}
_MOST_FRAMES = 10_000


def zoo_env_id(path: str | PathLike[str]) -> str | None:
    """Returns the id that a zoo's run folder or zip was trained on, or None for any other path."""
    run = ZooRun.of(Path(path))
    return run.env_id if run else None


def recorded_returns(path: str | PathLike[str]) -> FloatArray | None:
    """Returns the episode returns that a zoo's run folder or zip recorded, or None if it has none.

    The final model has those of the last evaluation, `best_model.zip` those of the best, and a
    checkpoint those of its own step. Outside Atari and MiniGrid, the actions were deterministic.
    """
    run = ZooRun.of(Path(path))
    if not run or not (file := run.model.with_name("evaluations.npz")).is_file():
        return None
    with reading(file, "file of evaluations"), np.load(file, allow_pickle=False) as arrays:
        steps = arrays["timesteps"]
        results = arrays["results"].astype(np.float64).reshape(len(steps), -1)
    if checkpoint := CHECKPOINT.fullmatch(run.model.stem):
        return next(iter(results[steps == int(checkpoint[2])]), None)
    return results[results.mean(axis=1).argmax() if run.model.stem == _BEST else -1]


@dataclass(frozen=True)
class ZooRun:
    """One model of a run.

    Attributes:
        model: Its zip, which a run that was cut short lacks.
        folder: Where the settings and the statistics are.
        task: The name of the task in the names of the files.
    """

    model: Path
    folder: Path
    task: str

    @classmethod
    def all_in(cls, parent: Path) -> list[ZooRun]:
        """Returns the final model of each run whose zips are directly in `parent`."""
        folders = {
            path.parent for name in (_SETTINGS, _STATISTICS[0]) for path in parent.glob(f"*/{name}")
        }
        runs = [
            cls(Path(f"{folder}.zip"), folder, folder.name)
            for folder in sorted(folders)
            if Path(f"{folder}.zip").is_file()
            or (
                (folder / _SETTINGS).is_file()
                and (_VERSIONED.fullmatch(folder.name) or (folder / _COMMAND).exists())
            )
        ]
        settings = parent / _SETTINGS
        # Many a project has a file of this name, so only the zoo's tag tells that it is the zoo's.
        if runs or not (settings.is_file() and _ZOO_TAG in settings.read_bytes()):
            return runs
        zips = [path for path in sorted(parent.glob("*.zip")) if _VERSIONED.fullmatch(path.stem)]
        return [cls(path, parent, _HUB_PREFIX.sub("", path.stem)) for path in zips]

    @classmethod
    def of(cls, path: Path) -> ZooRun | None:
        """Returns the run of a zip, with or without `.zip`, or the one run in a folder."""
        if not path.is_file() and Path(f"{path}.zip").is_file():
            path = Path(f"{path}.zip")
        runs = cls.all_in(path if path.is_dir() else path.parent)
        if len(runs) == 1 and path.is_dir():
            return runs[0]
        if len(runs) == 1 and (path.stem == _BEST or CHECKPOINT.fullmatch(path.stem)):
            return replace(runs[0], model=path)
        return next((run for run in runs if run.model == path), None)

    @property
    def env_id(self) -> str:
        """The task's id. It never names a module, which `gym.make` would import."""
        name = bare_id(self.task)
        # The zoo writes the slash after a namespace as a dash.
        return next((each for each in gym.registry if each.replace("/", "-") == name), name)

    @property
    def episodes_were_attempts(self) -> bool:
        """Whether the task is known not to be a meta-POMDP, whose episodes hold many attempts."""
        if self.env_id not in gym.registry:
            return False
        with warnings.catch_warnings(action="ignore"):  # Most of the zoo's ids are out of date.
            return registered_info(self.env_id, {}).kind != "meta-pomdp"

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What `config.yml` holds, with each expression left as text."""
        return _read_settings(self.folder / _SETTINGS)

    def statistics(self) -> Path | Literal[False]:
        """Returns the file of the statistics, which may be gone, or False if it needs none."""
        files = [self.folder / name for name in _STATISTICS]
        if found := next(filter(Path.is_file, files), None):
            return found
        setting = self.settings.get("normalize")
        if isinstance(setting, dict):
            setting = setting.get("norm_obs", True)
        is_raw = not setting or (isinstance(setting, str) and _RAW_OBSERVATIONS.search(setting))
        return False if is_raw else files[0]

    def history(self, env_wrappers: bool) -> tuple[TimeFeature | None, FrameStack | None]:
        """Returns what stands in for the run's wrappers, and refuses a run that has others."""
        settings = self.settings
        time_feature, frames = None, settings.get("frame_stack") or 1
        try:
            for name, arguments in self._wrappers() if env_wrappers else ():
                # A user's own class of the same name may do anything.
                kind = name.rpartition(".")[2] if name.partition(".")[0] in _LIBRARIES else None
                if kind == "TimeFeatureWrapper" and not time_feature:
                    time_feature = self._time_feature(**arguments)
                elif kind == "VecFrameStack" and frames == 1 and arguments.keys() == {"n_stack"}:
                    frames = arguments["n_stack"]
                elif kind not in _PASSIVE:
                    raise ValueError(
                        f"the model was trained under the wrapper {name}, which a policy cannot "
                        "stand in for; give evaluate a function that makes the task with the "
                        "wrappers of this file, and pass env_wrappers=False to load_policy"
                    )
            frames = checks.integer("frame_stack", frames, maximum=_MOST_FRAMES)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{self.folder / _SETTINGS}: {error}") from None
        return time_feature, FrameStack(frames) if frames > 1 else None

    def notes(self) -> tuple[str, ...]:
        """Returns what a report says about the run."""
        arguments = self.settings.get("env_kwargs")
        with suppress(ValueError):  # The model acts as well without this file.
            arguments = _read_settings(self.folder / _COMMAND).get("env_kwargs") or arguments
        if not arguments:
            return ()
        return (f"The model was trained on its task with env_kwargs {reprlib.repr(arguments)}.",)

    def _wrappers(self) -> list[tuple[str, dict[str, Any]]]:
        """Returns each wrapper's name and arguments, innermost first."""
        found = []
        for key in ("env_wrapper", "vec_env_wrapper"):
            entries = self.settings.get(key) or []
            for entry in entries if isinstance(entries, list) else [entries]:
                has_arguments = isinstance(entry, dict) and len(entry) == 1
                name, arguments = next(iter(entry.items())) if has_arguments else (entry, None)
                if not isinstance(name, str) or not isinstance(arguments, dict | None):
                    raise TypeError(f"{key} must name wrappers, got {reprlib.repr(entry)}")
                found.append((name.strip(), arguments or {}))
        return found

    def _time_feature(self, max_steps: Any = 1000, test_mode: Any = False) -> TimeFeature:
        # The wrapper prefers the limit of its task, and the zoo evaluates with it as it trains.
        spec = gym.registry.get(self.env_id)
        max_steps = (spec and spec.max_episode_steps) or checks.integer("max_steps", max_steps)
        return TimeFeature(max_steps, checks.flag("test_mode", test_mode))


def _read_settings(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    with reading(path, "zoo settings file"):
        loaded = yaml.load(path.read_bytes(), _DataLoader)
        # An ordered dictionary is written as the arguments of a call: one list of pairs.
        if isinstance(loaded, list) and len(loaded) == 1:
            loaded = loaded[0]
        if not isinstance(loaded, dict | list):
            raise TypeError("it holds no names with values")
        return dict(loaded)


class _DataLoader(yaml.SafeLoader):
    """Reads a value with a Python tag as the plain data under it, and a class as its name."""

    def tagged(self, suffix: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return self.construct_sequence(node, deep=True)
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        return node.value or suffix.partition(":")[2]


_DataLoader.add_multi_constructor("tag:yaml.org,2002:python/", _DataLoader.tagged)
