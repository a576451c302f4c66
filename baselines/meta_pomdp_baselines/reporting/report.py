"""A report over run folders: its tables, and the files that it saves."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from meta_pomdp_baselines.reporting import plot
from meta_pomdp_baselines.reporting.groups import (
    UPPER_BOUND,
    UPPER_BOUND_LABEL,
    Group,
    group_runs,
    lacks_worst_case,
    task_title,
)
from meta_pomdp_baselines.reporting.statistics import (
    ABOUT_AT_LEAST,
    MIN_SEEDS,
    Band,
    are_few,
    score_text,
)
from meta_pomdp_baselines.runs.csv_files import write_rows
from meta_pomdp_baselines.runs.record import name_targets
from meta_pomdp_wrappers._utils.documents import INDENT, Document, Table, as_spreadsheet_text
from meta_pomdp_wrappers.evaluation.report import WORST_CASE_NOTE, TableReport, frame_of

if TYPE_CHECKING:
    from pandas import DataFrame

_HEADER = ("env", "label", "seeds", "step", "score", "iqm", "low", "high", "ends", "bound")
# The columns of a curve that the tables show, and their headings.
_COLUMNS = {
    "return": "return",
    "entropy": "entropy",
    "length": "episode length",
    "worst_case": "worst-case return",
    UPPER_BOUND: "upper bound",
    "regret": "regret (attempts)",
}


@dataclass(frozen=True, repr=False)
class Report(TableReport):
    """Runs pooled over their seeds. It prints as a table for each task.

    Attributes:
        groups: Ordered by task and label.
        left_out: For each run that is in no group, the reason.
    """

    groups: list[Group]
    left_out: list[str]

    def title(self) -> str:
        runs, tasks = sum(len(group.runs) for group in self.groups), len(self._tasks())
        return f"{runs:,} run{'s' * (runs > 1)} on {tasks:,} task{'s' * (tasks > 1)}"

    def to_frame(self) -> DataFrame:
        """Returns each score of each group at its last step, as `summary.csv` has them."""
        rows = (row for group in self.groups for row in _rows(group, slice(-1, None)))
        return frame_of(dict(zip(_HEADER, row, strict=True)) for row in rows)

    def save(self, out: str | PathLike[str]) -> list[Path]:
        """Writes `summary.csv`, `curves.csv` and pictures of the learning curves.

        Args:
            out: The folder to write them into, which is created if it does not exist. A path that
                ends in `.csv`, `.md` or `.tex` gets the table alone, in that format.

        Returns:
            The paths of the files.
        """
        folder, paths = Path(out), []
        if (write := self._formats().get(folder.suffix.lower())) and not folder.is_dir():
            folder.write_text(write(), encoding="utf-8")
            return [folder]
        for name, points in (("summary.csv", slice(-1, None)), ("curves.csv", slice(None))):
            paths.append(folder / name)
            rows = (map(as_spreadsheet_text, row) for g in self.groups for row in _rows(g, points))
            write_rows(paths[-1], [dict(zip(_HEADER, row, strict=True)) for row in rows])
        for number, figure in enumerate(plot.draw(self._tasks()), start=1):
            paths.append(folder / ("curves.png" if number == 1 else f"curves-{number}.png"))
            figure.savefig(paths[-1])
        return paths

    def _document(self) -> Document:
        left_out = [f"Left out ({len(self.left_out)}):"] * bool(self.left_out)
        left_out += (INDENT + reason for reason in self.left_out)
        return Document("", [*map(_task_table, self._tasks())], _notes(self.groups) + left_out)

    def _tasks(self) -> list[list[Group]]:
        return [list(groups) for _, groups in groupby(self.groups, lambda group: group.env)]


def summarize(*folders: str | PathLike[str]) -> Report:
    """Pools the finished runs in or beneath `folders` that differ only in their seed.

    Args:
        *folders: Run folders, or folders that contain them, such as a sweep's.

    Returns:
        A report, which can be printed or saved.

    Raises:
        ValueError: If there is no finished run.

    Example:
        >>> import tempfile
        >>> from meta_pomdp_baselines.runs import RunSettings, train
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     run = train(RunSettings("sac", "Pendulum-v1", eval_episodes=1), folder, steps=1)
        ...     [(group.env, group.label) for group in summarize(folder).groups]
        [('Pendulum-v1', 'sac')]
    """
    groups, left_out = group_runs(map(Path, folders))
    if not groups:
        where = ", ".join(map(str, folders))
        cause = f": {left_out[0]}" if left_out else ""
        raise ValueError(f"there is no finished run to report in {where}{cause}")
    return Report(groups, left_out)


def _task_table(groups: Sequence[Group]) -> Table:
    """Returns a row for each of one task's groups, and for each of few seeds."""
    columns = [name for name in _COLUMNS if any(name in group.curves for group in groups)]
    if not any(map(lacks_worst_case, groups)):
        columns = [name for name in columns if name != UPPER_BOUND]
    header, rows = ["agent", "steps", "seeds", *(_COLUMNS[name] for name in columns)], []
    for group in groups:
        cells = [_cell(group, name) if name in group.curves else "-" for name in columns]
        rows.append([group.label, f"{group.runs[0].steps:,}", str(len(group.runs)), *cells])
        if are_few(len(group.runs)):
            for index, run in enumerate(group.runs):
                cells = [_seed_cell(group, name, index) for name in columns]
                rows.append([f"{INDENT}seed {run.settings.seed}", "", "", *cells])
    return Table(header, rows, task_title(groups), alignments="<" * len(header))


def _cell(group: Group, column: str) -> str:
    sign = ABOUT_AT_LEAST if group.is_lower_bound(column)[-1] else ""
    return sign + group.final_bands[column].last_cell()


def _seed_cell(group: Group, column: str, index: int) -> str:
    if column not in group.curves:
        return "-"
    is_cut_off = group.is_lower_bound(column)[-1] and group.curves["censored_share"][index, -1] > 0
    return (ABOUT_AT_LEAST if is_cut_off else "") + score_text(group.curves[column][index, -1])


def _notes(groups: Sequence[Group]) -> list[str]:
    """Explains each kind of cell that the tables of `groups` hold."""
    bands = [g.final_bands[name] for g in groups for name in _COLUMNS if name in g.curves]
    untrained = [f"{g.label} on {g.env}" for g in groups if g.runs[0].record.is_all_warm_up]
    notes = {
        "Each agent's values are interquartile means over seeds, at the last step.": True,
        "[low, high] is a 95% bootstrap interval.": any(band.is_interval[-1] for band in bands),
        f"Too few seeds for an interval, which needs {MIN_SEEDS}: (low to high) is the range of "
        "the seeds.": any(len(group.runs) < MIN_SEEDS for group in groups),
        "Where most seeds are equal or one is not finite, (low to high) is the range of the "
        "seeds.": any(map(_has_range_despite_enough_seeds, bands)),
        "(all seeds) has no interval: these seeds agree, but another one might not.": any(
            band.ends_in_a_tie for band in bands
        ),
        WORST_CASE_NOTE: any("worst_case" in group.curves for group in groups),
        "Deterministic actions have a worst-case return of -inf. The estimated upper bound on it "
        f"is the {UPPER_BOUND_LABEL}.": any(map(lacks_worst_case, groups)),
        f"{ABOUT_AT_LEAST}marks an estimated lower bound: some episodes were cut off before they "
        "succeeded.": any(group.is_lower_bound("regret")[-1] for group in groups),
        f"Untrained, since all their steps were warm-up: {', '.join(untrained)}.": untrained,
    }
    return [note for note, applies in notes.items() if applies] + list(_never_hit(groups))


def _never_hit(groups: Sequence[Group]) -> Iterator[str]:
    for group in groups:
        for run, counts in zip(group.runs, group.curves.get("never_hit", ()), strict=False):
            if counts[-1] > 0:
                yield (
                    f"{group.label} on {group.env}, seed {run.settings.seed}, never hit "
                    f"{name_targets(run.record.never_hit, int(counts[-1]))} in training."
                )


def _has_range_despite_enough_seeds(band: Band) -> bool:
    has_range = math.isfinite(band.iqm[-1]) and not (band.is_interval[-1] or band.ends_in_a_tie)
    return has_range and band.seeds >= MIN_SEEDS


def _rows(group: Group, points: slice) -> Iterator[tuple[object, ...]]:
    start = group.env, group.label, len(group.runs)
    for score, band in group.bands.items():
        otherwise = "upper" if score.startswith("against_width") else ""
        columns = band.iqm, band.low, band.high, band.is_interval, group.is_lower_bound(score)
        for step, *values, is_interval, is_lower in zip(
            *(column[points].tolist() for column in (group.steps, *columns)), strict=True
        ):
            ends = "95% interval" if is_interval else "range"
            bound = "lower" if is_lower else otherwise
            yield *start, int(step), score, *values, ends, bound
