"""The result of `stress_test`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers._utils.documents import INDENT, Cells, Document, Table
from meta_pomdp_wrappers.evaluation.estimates import CONFIDENCE, Estimate, Kind
from meta_pomdp_wrappers.evaluation.report import WORST_CASE_NOTE, EvaluationReport, Row, frame_of
from meta_pomdp_wrappers.stress import pooling
from meta_pomdp_wrappers.stress.records import (
    UNCHANGED,
    Axis,
    Section,
    Setting,
    StressRecord,
    cell,
    label,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

# The sections whose settings are the unchanged return and the changes of the task.
_OF_RETURNS = (Section.DYNAMICS, Section.DISTURBANCE, Section.WORST_TENTH, Section.DIFFERENCE)
_SHORT_NAME = 12


@dataclass(frozen=True, eq=False, repr=False)
class StressReport(EvaluationReport):
    """The result of `stress_test`. It prints as a table, saves in several formats, and plots.

    Attributes:
        task: The name of the task.
        episodes: The number of episodes of each policy behind each record.
        temperature: The temperature of the `width` and `uniform q` sections.
        depth: The most reward that the take-away adversary subtracts per step.
        seed: The seed that repeats the test.
        records: Every number, as a flat dataclass.
        noisy_forms: For each policy that the test made by adding noise, the one it was made from.
        left_out: What did not apply, and why.
        notes: For each policy given, the sentences that `evaluate` would print under its table.
        settings: The key and the level behind the name of each change, such as `mass x 1.25`.
        axes: For each of those keys, what its levels mean.
        values: `values[policy][section][setting]` has a row for each training seed and a column
            for each episode, wherever a record is their mean.
        remarks: Sentences on the task's arguments, and on how the policies were run.
        pushed_at_start: For a push that some episodes were too short to meet, the fraction of each
            method's seeds that got it in their first step.
        is_meta_pomdp: Whether the task is a meta-POMDP, on which means have no interval.
    """

    task: str
    episodes: int
    temperature: float
    depth: float
    seed: int
    records: tuple[StressRecord, ...]
    noisy_forms: dict[str, str]
    left_out: dict[str, str]
    notes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    settings: dict[str, Setting] = field(default_factory=dict)
    axes: dict[str, Axis] = field(default_factory=dict)
    values: dict[str, dict[str, dict[str, FloatArray]]] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    pushed_at_start: dict[str, dict[str, float]] = field(default_factory=dict)
    is_meta_pomdp: bool = False

    @property
    def policies(self) -> list[str]:
        """The names of the policies or methods: those given, then their noisy forms."""
        names = dict.fromkeys(record.policy for record in self.records)
        return sorted(names, key=self.noisy_forms.__contains__)

    @property
    def training_seeds(self) -> dict[str, int]:
        """The number of policies that are pooled under each name."""
        return {name: len(own[Section.NOMINAL][UNCHANGED]) for name, own in self.values.items()}

    def estimate(self, policy: str, section: str, setting: str | float) -> Estimate:
        """Returns one number, such as `estimate("SAC", "dynamics", "mass x 1.25")`."""
        matches = list(self.records)
        wanted = {"policy": policy, "section": section, "setting": _name(setting)}
        for name, value in wanted.items():
            known = dict.fromkeys(str(getattr(record, name)) for record in matches)
            if value not in known:
                raise ValueError(f"{name} must be one of {list(known)}, got {value!r}")
            matches = [record for record in matches if getattr(record, name) == value]
        return matches[0].estimate

    def difference(self, policy: str, minus: str, section: str, setting: str | float) -> Estimate:
        """Returns by how much one method's mean exceeds another's, with its interval.

        Args:
            policy: The name of a policy or a method.
            minus: The name of the other.
            section: As in `estimate`. It must hold means over episodes.
            setting: As in `estimate`.
        """
        kinds = [self.estimate(name, section, setting).kind for name in (policy, minus)]
        if section not in self.values[policy]:
            raise ValueError(f"section must be one of {list(map(str, self.values[policy]))}")
        at_start = self.pushed_at_start.get(_name(setting), {})
        if not pooling.met_the_same_pushes(at_start, policy, minus):
            raise ValueError(f"{policy} and {minus} were pushed in different ways under {setting}")
        ours, theirs = (self.values[name][section][_name(setting)] for name in (policy, minus))
        return pooling.difference(ours, theirs, kinds, self.is_meta_pomdp)

    def to_frame(self) -> DataFrame:
        """Returns a row for each record.

        Beside the record's fields it has the `key` of a change, such as `mass`, the `level` of a
        change, a temperature or a width, and the number of training `seeds`.
        """
        seeds = self.training_seeds

        def row(record: Any) -> dict[str, Any]:  # Type checkers do not see `level`.
            change = self.settings.get(record.setting) if record.section in _OF_RETURNS else None
            return asdict(record) | {
                "section": str(record.section),
                "kind": str(record.kind),
                "key": change.key if change else "",
                "level": math.nan if record.level is None else record.level,
                "seeds": seeds.get(record.policy, 1),
            }

        return frame_of(map(row, self.records))

    def figure(self, *, rewards: bool = True) -> Figure:
        """Returns the picture as a Matplotlib figure, which is not registered with pyplot.

        Args:
            rewards: Whether to draw the scores under changed rewards, beneath the returns under
                each change of the task.
        """
        from meta_pomdp_wrappers.stress.panels import stress_figure

        return stress_figure(self, rewards)

    def plot(self, path: str | PathLike[str], *, rewards: bool = True) -> None:
        """Writes `figure`, in the format that the path's suffix names."""
        self.figure(rewards=rewards).savefig(path, dpi=130)

    def title(self) -> str:
        episodes = "1 episode" if self.episodes == 1 else f"{self.episodes:,} episodes"
        task = f"{self.task} at temperature {self.temperature:g}"
        return f"Stress test of {task}: {episodes} per run, seed {self.seed}"

    def _rows(self) -> Iterator[Row]:
        for record in self.records:
            key = f"{record.policy}: {record.section}, {record.setting}"
            yield key, key, record.estimate

    def _document(self) -> Document:
        given = [name for name in self.policies if name not in self.noisy_forms]
        tables = [self._returns_table(given), self._rewards_table()]
        return Document(self.title(), tables, list(self._remarks()))

    def _cells(self) -> dict[tuple[str, Section, str], str]:
        return {(r.policy, r.section, r.setting): cell(r.estimate) for r in self.records}

    def _returns_table(self, names: list[str]) -> Table:
        """Has a row for each change, and a column for each statistic of each method."""
        cells, first = self._cells(), names[0] if len(names[0]) <= _SHORT_NAME else "the first"
        columns: list[tuple[str, Section | None, str]] = [
            *(("mean", None, name) for name in names),
            *((f"difference from {first}", Section.DIFFERENCE, name) for name in names[1:]),
            *(("worst tenth", Section.WORST_TENTH, name) for name in names),
        ]
        sections = {UNCHANGED: Section.NOMINAL} | {k: v.section for k, v in self.settings.items()}
        rows = [
            [
                "unchanged" if setting == UNCHANGED else setting,
                *(cells.get((name, section or own, setting), "-") for _, section, name in columns),
            ]
            for setting, own in sections.items()
        ]
        groups, _, header = zip(("", None, ""), *columns, strict=True)
        return Table(header, rows, "Return when the task changes", groups)

    def _rewards_table(self) -> Table:
        headings = {
            Section.NOMINAL: "unchanged",
            Section.WORST_CASE: "worst case, by temperature",
            Section.UNIFORM: "uniform adversary",
            Section.WIDTH: "Gaussian adversary, by minimum std",
            Section.TAKE_AWAY: f"take-away of {self.depth:g} per step, by std",
            Section.REWARD_SET: "reward set",
        }
        cells, names = self._cells(), self.policies
        rows: list[Cells] = []
        for section, heading in headings.items():
            settings = dict.fromkeys(r.setting for r in self.records if r.section == section)
            rows += [[heading]] * bool(settings)
            rows += (
                [INDENT + setting, *(cells.get((name, section, setting), "-") for name in names)]
                for setting in settings
            )
        return Table(["", *names], rows, "Return when the reward changes")

    def _remarks(self) -> Iterator[str]:
        yield (
            f"Each number is an estimate with its {CONFIDENCE:.0%} interval, unless marked: "
            "<~ estimates an upper bound, and >~ a lower bound."
        )
        seeds = {k: v for k, v in self.training_seeds.items() if k not in self.noisy_forms}
        if pooled := [f"{count} of {name}" for name, count in seeds.items() if count > 1]:
            covers = "and the choice of episodes" if self.episodes > 1 else "in this one episode"
            yield f"Intervals cover the training seeds ({', '.join(pooled)}) {covers}."
        if single := [name for name, count in seeds.items() if count == 1]:
            whose = f" of {', '.join(single)}" * bool(pooled)
            yield f"Intervals{whose} cover the episodes of one policy, and not its training seeds."
        yield "The worst tenth is the mean of the lowest tenth of the episodes that ran."
        means = (
            r for r in self.records if r.kind != Kind.EXACT and r.section != Section.WORST_TENTH
        )
        if any(math.isfinite(record.value) and math.isnan(record.low) for record in means):
            yield "A mean has no interval if its values are all equal, or if a note below says why."
        yield WORST_CASE_NOTE
        yield from self.remarks
        for record in self.records:
            if record.section == Section.REWARD_SET:
                yield f"Worst reward for {record.policy}: {record.note}"
            elif record.section == Section.DYNAMICS and record.note:
                yield f"Under {record.setting} for {record.policy}, {record.note}."
        yield from (f"{name}: {note}" for name, own in self.notes.items() for note in own)
        yield from (f"Left out: {what} ({why})" for what, why in self.left_out.items())


def _name(setting: str | float) -> str:
    return setting if isinstance(setting, str) else label(float(setting))
