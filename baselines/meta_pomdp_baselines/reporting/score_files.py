"""Keeps the scores of a stress test's runs in files, named by all that they depend on."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from meta_pomdp_wrappers import Estimate, Kind
from meta_pomdp_wrappers._utils.files import replacing
from meta_pomdp_wrappers.evaluation.report import plain
from meta_pomdp_wrappers.stress.plan import Plan, RunName
from meta_pomdp_wrappers.stress.records import UNCHANGED, Section
from meta_pomdp_wrappers.stress.scores import RunScores, Score

_LIBRARIES = ("meta-pomdp-gym", "gymnasium", "mujoco", "numpy")


class ScoreFiles:
    """A folder with one JSON file for each policy under each change. With None it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def keys(
        self, plan: Plan, models: Mapping[str, Sequence[Path]], deterministic: bool
    ) -> dict[RunName, str]:
        """Returns the name of each run's file, given the model files of each method."""
        scorer, pool = plan.scorer, plan.scorer.pool
        # An argument may name a file, such as a map or a MuJoCo model, that has since changed.
        arguments = [
            pool.kwargs,
            *(run.change.arguments for run in plan.runs.values() if run.change),
        ]
        texts = {each for given in arguments for each in given.values() if isinstance(each, str)}
        contents = {text: _digest(Path(text)) for text in sorted(texts) if _is_file(text)}
        task = [pool.source, pool.kwargs, contents, [*map(version, _LIBRARIES)]]
        digests = {method: [*map(_digest, paths)] for method, paths in models.items()}
        keys = {}
        for name, run in plan.runs.items():
            origin = plan.noisy_forms.get(name.method, name.method)
            policy = [digests[origin][name.place], name.method.removeprefix(origin), deterministic]
            change = repr(scorer.rewards) if name.setting == UNCHANGED else name.setting
            exact = run.change and [run.change.arguments, [*run.change.levels.values()]]
            parts = [task, policy, change, exact, scorer.episodes, scorer.seed]
            text = json.dumps(parts, sort_keys=True, default=lambda value: repr(plain(value)))
            keys[name] = hashlib.sha256(text.encode()).hexdigest()[:32]
        return keys

    def read(self, keys: Mapping[RunName, str]) -> dict[RunName, RunScores]:
        """Returns the scores that are there. A damaged file counts as missing."""
        found = {}
        for name, key in keys.items() if self._folder else ():
            with suppress(OSError, ValueError, TypeError, KeyError):
                saved = json.loads(self._path(key).read_bytes())
                scores, notes = [*map(_score, saved["scores"])], tuple(saved["notes"])
                found[name] = RunScores(**saved | {"scores": scores, "notes": notes})
        return found

    def make_folder(self) -> None:
        """Makes the folder, so that one that cannot be written fails before any episode."""
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)

    def write(self, key: str, scores: RunScores) -> None:
        """Saves one run's scores."""
        if self._folder:
            with replacing(self._path(key)) as file:
                file.write(json.dumps(plain(scores)).encode())

    def _path(self, key: str) -> Path:
        assert self._folder
        return self._folder / f"{key}.json"


def _is_file(text: str) -> bool:
    with suppress(OSError):  # The text may be too long for a path.
        return Path(text).is_file()
    return False


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _score(saved: dict[str, Any]) -> Score:
    value, low, high = (float(saved["mean"][name]) for name in ("value", "low", "high"))
    mean = Estimate(value, Kind(saved["mean"]["kind"]), low, high)
    values = None if saved["values"] is None else np.array([*map(float, saved["values"])])
    section = Section(saved["section"])
    return Score(section, saved["setting"], mean, values, saved["level"], saved["note"])
