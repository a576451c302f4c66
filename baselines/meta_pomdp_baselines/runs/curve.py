"""Reads a run's learning curve."""

from pathlib import Path

import numpy as np

from meta_pomdp_baselines import csv_files
from meta_pomdp_wrappers.checks import FloatArray


def read_curve(path: Path) -> dict[str, FloatArray]:
    """Returns the file's columns by name, in the order of rising `step`."""
    rows = sorted(csv_files.read_rows(path, {"step": float}, float), key=lambda row: row["step"])
    columns = {name.replace(" ", "_"): np.array([row[name] for row in rows]) for name in rows[0]}
    if not (np.diff(columns["step"], prepend=-1) > 0).all():
        raise ValueError(f"{path} must have one row a step, with no step repeated or negative")
    return columns
