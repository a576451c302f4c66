"""Reads a run's learning curve."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from meta_pomdp_baselines import csv_files
from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.evaluation.returns import WIDTHS

SCORES = (
    "return",
    "entropy",
    "length",
    "worst_case",
    *(f"against_width_{width:g}" for width in WIDTHS),
    "deterministic_return",
    "regret",
    "censored_share",
)


def read_curve(path: Path) -> dict[str, FloatArray]:
    """Returns the file's columns of numbers by name, in the order of rising `step`."""
    rows = csv_files.read_rows(path, {"step": float}, dict.fromkeys(SCORES, float))
    rows.sort(key=lambda row: row["step"])
    columns = {}
    for name in rows[0]:
        with suppress(ValueError):  # Somebody has added a column of remarks.
            columns[name] = np.array([row[name] for row in rows], dtype=np.float64)
    if not (np.diff(columns["step"], prepend=-1) > 0).all():
        raise ValueError(f"{path} must have one row a step, with no step repeated or negative")
    return columns
