"""Opens saved Stable-Baselines3 (SB3) models as policies, without running code from the files."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any, Literal

from meta_pomdp_baselines.extras import require
from meta_pomdp_wrappers import SB3Policy, checks


def load_policy(
    path: str | PathLike[str],
    *,
    vec_normalize: str | PathLike[str] | Literal[False] | None = None,
    deterministic: bool = False,
    trusted: bool = False,
) -> SB3Policy:
    """Returns the policy in a zip that `model.save` wrote.

    SB3's own `load` unpickles parts of the zip, which runs any code in them, and reseeds the global
    random generators. This does neither.

    Args:
        path: The zip. As in SB3, `.zip` may be left off.
        vec_normalize: The file that `VecNormalize.save` wrote, if the model was trained under one.
            `False` says that the model takes raw observations all the same.
        deterministic: Whether to take the action of `predict(deterministic=True)`.
        trusted: Unpickle the zip as SB3 does. Only a model with classes of its own needs this.
    """
    require("baselines")
    from meta_pomdp_baselines.models.statistics import read_statistics
    from meta_pomdp_baselines.models.zips import read_model

    path = checks.path("path", path)
    model = read_model(path, trusted=checks.flag("trusted", trusted))
    scaler: Any = vec_normalize
    if vec_normalize is None:
        _refuse_unclaimed_statistics(path)
    elif vec_normalize is not False:
        scaler = read_statistics(checks.path("vec_normalize", vec_normalize))
    return SB3Policy(model, deterministic=deterministic, vec_normalize=scaler)


def _refuse_unclaimed_statistics(path: Path) -> None:
    """Looks beside the zip, and in the folder of its name, where RL Baselines3 Zoo saves them."""
    for folder in (path.parent, path.with_suffix("")):
        for found in folder.glob("*[Vv]ec*[Nn]ormalize*.pkl"):
            raise ValueError(
                f"{found} may hold the VecNormalize statistics of {path}: pass it as vec_normalize "
                "(--vec-normalize FILE), or else pass vec_normalize=False (--raw-observations)"
            )
