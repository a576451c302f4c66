"""Lays out the final scores of groups of runs as text."""

import math
from collections.abc import Sequence

import numpy as np

from meta_pomdp_baselines.reporting.groups import Group
from meta_pomdp_baselines.reporting.statistics import MIN_SEEDS
from meta_pomdp_wrappers.text import text_table

# The finite stand-in for a worst case of -inf.
UPPER_BOUND = "against_width_0.1"
_COLUMNS = ("return", "entropy", "length", "worst_case", UPPER_BOUND, "regret")


def task_table(groups: Sequence[Group]) -> str:
    """Returns a heading and a row for each of one task's groups."""
    columns = [name for name in _COLUMNS if any(name in group.curves for group in groups)]
    if not any(map(lacks_worst_case, groups)):
        columns = [name for name in columns if name != UPPER_BOUND]
    rows = [["agent", "steps", "seeds", *(name.replace("_", " ") for name in columns)]]
    for group in groups:
        cells = [_cell(group, name) if name in group.curves else "-" for name in columns]
        rows.append([group.label, f"{group.runs[0].steps:,}", str(len(group.runs)), *cells])
    return f"{task_title(groups)}\n{text_table(rows, '<' * len(rows[0]))}"


def task_title(groups: Sequence[Group]) -> str:
    """Returns the task's id, with the temperature if all groups are scored at one."""
    first = groups[0]
    is_shared = all(group.temperature == first.temperature for group in groups)
    has_temperature = is_shared and "worst_case" in first.curves
    return first.env + (f", at temperature {first.temperature:g}" if has_temperature else "")


def key(groups: Sequence[Group]) -> list[str]:
    """Returns what a reader must know about the figures of `groups`."""
    notes = ["Figures are interquartile means over seeds, at the last step."]
    if any(len(group.runs) >= MIN_SEEDS for group in groups):
        notes.append("[low, high] is a 95% bootstrap interval.")
    if any(len(group.runs) < MIN_SEEDS for group in groups):
        notes.append(
            f"Too few seeds for an interval, which needs {MIN_SEEDS}: "
            "(low to high) is the range of the seeds."
        )
    if any(map(_has_range_for_interval, groups)):
        notes.append("Where a seed's score is not finite, (low to high) is the range of the seeds.")
    if any(map(lacks_worst_case, groups)):
        notes.append(
            "Deterministic actions have worst case -inf. The score against Gaussian adversaries "
            "of width at least 0.1 is a finite upper bound."
        )
    if any(group.is_lower_bound("regret")[-1] for group in groups):
        notes.append(">= marks a lower bound: some episodes were cut off before they succeeded.")
    if untrained := [f"{g.label} on {g.env}" for g in groups if g.runs[0].record.is_all_warm_up]:
        notes.append(f"Untrained, since all their steps were warm-up: {', '.join(untrained)}.")
    return notes


def lacks_worst_case(group: Group) -> bool:
    """Tells whether the group's worst case is `-inf`, with a finite upper bound beside it."""
    has_both = {"worst_case", UPPER_BOUND} <= group.curves.keys()
    return has_both and bool(np.isneginf(group.curves["worst_case"]).any())


def _has_range_for_interval(group: Group) -> bool:
    bands = (group.bands[name] for name in _COLUMNS if name in group.curves)
    has_range = any(math.isfinite(band.iqm[-1]) and not band.is_interval[-1] for band in bands)
    return has_range and len(group.runs) >= MIN_SEEDS


def _cell(group: Group, column: str) -> str:
    sign = ">= " if group.is_lower_bound(column)[-1] else ""
    return sign + group.bands[column].last_cell()
