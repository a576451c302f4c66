"""Finds a model among the files of a run, and reads the `VecNormalize` statistics for it.

SB3's `CheckpointCallback` saves `NAME_N_steps.zip` with `NAME_vecnormalize_N_steps.pkl`, and
`zoo.py` knows the layouts of RL Baselines3 Zoo.
"""

from __future__ import annotations

import re
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from meta_pomdp_baselines.agents.table import AgentKind
from meta_pomdp_baselines.models.pickles import Stub, read_stubs, reading, rebuild
from meta_pomdp_baselines.models.zoo import CHECKPOINT, ZooRun
from meta_pomdp_baselines.runs.record import RECORD_NAME
from meta_pomdp_wrappers.policies.sb3.observations import ObservationScaler
from meta_pomdp_wrappers.policies.sb3.training import Training

if TYPE_CHECKING:
    from meta_pomdp_baselines.models.zips import SavedModel

_CHECKPOINT_STATISTICS = re.compile(r".*_vecnormalize_\d+_steps")
_OR_RAW = (
    "as vec_normalize (--vec-normalize FILE), or pass vec_normalize=False (--raw-observations)"
)


def find_zip(path: Path) -> Path:
    """Returns the zip that `path` names, with or without `.zip`, or that of a zoo's run folder."""
    if not path.is_file() and Path(f"{path}.zip").is_file():
        return Path(f"{path}.zip")
    run = ZooRun.of(path) if path.is_dir() else None
    return run.model if run else path


def find_statistics(path: Path, model: SavedModel) -> Path | Literal[False] | None:
    """Returns the statistics of the zip at `path`, False if it has none, or None if nothing tells.

    Raises:
        ValueError: If its statistics are gone, or if a file nearby may or may not hold them.
    """
    named = _named_statistics(path)
    if named and named.is_file():
        return named
    is_our_run = path.name == AgentKind.model_name and path.with_name(RECORD_NAME).is_file()
    is_known_raw = model.num_timesteps and Training.of(model).normalized is False
    if named is False or is_our_run or is_known_raw:
        return False
    if named:
        raise ValueError(
            f"{path} was trained under VecNormalize, but its statistics, {named}, are missing: "
            f"pass a file {_OR_RAW}"
        )
    nearby = _nearby_statistics(path)
    for candidate in nearby:
        if _saved_together(candidate, model):
            return candidate
    if nearby:
        others = f" (or one of {len(nearby) - 1} other files)" if len(nearby) > 1 else ""
        raise ValueError(
            f"{nearby[0]}{others} may hold the VecNormalize statistics of {path}, but was not "
            f"saved at the same step: pass the right file {_OR_RAW}"
        )
    return None


def _saved_together(path: Path, model: SavedModel) -> bool:
    """Whether the file's last raw observations, once scaled, are the last that the model saw."""
    try:
        scaler = read_statistics(path)
        with reading(path, "VecNormalize file"):
            raw = rebuild(read_stubs(path.read_bytes()).state["old_obs"])
            return _ends_with(model._last_obs, scaler(raw) if scaler else raw)
    except ValueError:
        return False


def _ends_with(seen: Any, frame: Any) -> bool:
    if isinstance(frame, dict):
        return all(_ends_with(seen[key], part) for key, part in frame.items())
    # Under a frame stack the newest frame is last.
    newest = seen[..., -frame.shape[-1] :]
    return newest.shape == frame.shape and np.allclose(newest, frame, rtol=1e-6, atol=1e-6)


def read_statistics(path: Path) -> ObservationScaler | Literal[False]:
    """Returns how the saved `VecNormalize` scales observations, or False if it does not."""
    with reading(path, "VecNormalize file"):
        saved = read_stubs(path.read_bytes())
        if not (isinstance(saved, Stub) and isinstance(saved.state, dict)):
            raise TypeError(f"it holds a {type(saved).__name__}")
        state = saved.state
        if not state["norm_obs"]:
            return False
        rms = state["obs_rms"]
        moments = (
            {k: _moments(v) for k, v in rms.items()} if isinstance(rms, dict) else _moments(rms)
        )
        return ObservationScaler(
            moments, float(rebuild(state["clip_obs"])), float(rebuild(state["epsilon"]))
        )


def _moments(rms: Stub) -> SimpleNamespace:
    return SimpleNamespace(mean=rebuild(rms.state["mean"]), var=rebuild(rms.state["var"]))


def _named_statistics(model: Path) -> Path | Literal[False] | None:
    """Returns the file that the layout gives to `model`, which may have been deleted.

    False means that the zoo's settings say there is none, and None that the layout says nothing.
    """
    checkpoint = CHECKPOINT.fullmatch(model.stem)
    if checkpoint:
        prefix = f"{checkpoint[1]}_vecnormalize_"
        if any(path.name.startswith(prefix) for path in model.parent.glob("*.pkl")):
            return model.with_name(f"{prefix}{checkpoint[2]}_steps.pkl")
    run = ZooRun.of(model)
    return run.statistics() if run else None


def _nearby_statistics(model: Path) -> list[Path]:
    """Returns the files that may hold its statistics, with those of checkpoints last."""
    runs = ZooRun.all_in(model.parent)
    folders = [model.parent, model.with_suffix(""), *(run.folder for run in runs)]
    found = {path for folder in folders for path in folder.glob("*[Vv]ec*[Nn]orm*.pkl")}
    return sorted(found, key=lambda path: (bool(_CHECKPOINT_STATISTICS.fullmatch(path.stem)), path))
