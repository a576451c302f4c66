"""Reads the file that `VecNormalize.save` writes."""

from pathlib import Path
from types import SimpleNamespace
from typing import Literal

from meta_pomdp_baselines.models.files import reading
from meta_pomdp_baselines.models.pickles import Stub, read_stubs, rebuild
from meta_pomdp_wrappers.policies import ObservationScaler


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
