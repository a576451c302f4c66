"""Finds a model, and the `VecNormalize` statistics that belong to it, among the files of a run.

RL Baselines3 Zoo saves `TASK.zip`, `best_model.zip` and its checkpoints in one folder, and the
run's statistics as `TASK/vecnormalize.pkl`. SB3's `CheckpointCallback` saves `NAME_N_steps.zip`
with `NAME_vecnormalize_N_steps.pkl`.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal

_CHECKPOINT = re.compile(r"(.*)_(\d+_steps)")
_CHECKPOINT_STATISTICS = re.compile(r".*_vecnormalize_\d+_steps")
_ZOO_STATISTICS = "vecnormalize.pkl"
_ZOO_SETTINGS = "config.yml"
# The zoo writes its settings as a list of pairs.
_ZOO_NORMALIZES = re.compile(rb"- - normalize\s+- (?!false)")


def find_zip(path: Path) -> Path:
    """Returns the zip that `path` names, with or without `.zip`, or that of a zoo's run folder."""
    if not path.is_file() and Path(f"{path}.zip").is_file():
        return Path(f"{path}.zip")
    folders = _zoo_folders(path) if path.is_dir() else []
    return Path(f"{folders[0]}.zip") if len(folders) == 1 else path


def named_statistics(model: Path) -> Path | Literal[False] | None:
    """Returns the file that the layout gives to `model`, which may have been deleted.

    False means that the zoo's settings say there is none, and None that the layout says nothing.
    """
    checkpoint = _CHECKPOINT.fullmatch(model.stem)
    if checkpoint:
        prefix = f"{checkpoint[1]}_vecnormalize_"
        if any(path.name.startswith(prefix) for path in model.parent.glob("*.pkl")):
            return model.with_name(f"{prefix}{checkpoint[2]}.pkl")
    folder = model.with_suffix("")
    runs = _zoo_folders(model.parent)
    if len(runs) == 1 and (checkpoint or model.stem == "best_model"):
        folder = runs[0]
    statistics, settings = folder / _ZOO_STATISTICS, folder / _ZOO_SETTINGS
    if statistics.is_file():
        return statistics
    if folder not in runs:
        return None
    return statistics if _ZOO_NORMALIZES.search(settings.read_bytes()) else False


def nearby_statistics(model: Path) -> list[Path]:
    """Returns the files that may hold its statistics, with those of checkpoints last."""
    folders = [model.parent, model.with_suffix(""), *_zoo_folders(model.parent)]
    found = {path for folder in folders for path in folder.glob("*[Vv]ec*[Nn]orm*.pkl")}
    return sorted(found, key=lambda path: (bool(_CHECKPOINT_STATISTICS.fullmatch(path.stem)), path))


def _zoo_folders(run: Path) -> list[Path]:
    """Returns the subfolders in which the zoo has put the settings or the statistics of a run."""
    settings = {path.parent for path in run.glob(f"*/{_ZOO_SETTINGS}")}
    with_statistics = {path.parent for path in run.glob(f"*/{_ZOO_STATISTICS}")}
    return sorted(
        folder
        for folder in settings | with_statistics
        # A run that was cut short has no final model.
        if Path(f"{folder}.zip").is_file()
        or (folder in settings and (folder / "args.yml").exists())
    )
