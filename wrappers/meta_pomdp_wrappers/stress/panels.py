"""Decides which numbers of a stress report go into which panel. It loads Matplotlib."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from meta_pomdp_wrappers.stress.picture import Marker, Panel, draw
from meta_pomdp_wrappers.stress.records import UNCHANGED, Section

if TYPE_CHECKING:
    from meta_pomdp_wrappers.stress.report import StressReport

_MOST_COLUMNS = 5


def stress_figure(report: StressReport, rewards: bool) -> Figure:
    """Draws the return against each change of the task, and then against changed rewards."""
    rows = _change_rows(report)
    remark = "Dotted lines are the worst tenth of the episodes. " * bool(rows)
    rows += _other_changes(report)
    with_rewards = rewards or not any(panel.points for row in rows for panel in row)
    rows += _reward_rows(report) if with_rewards else []
    remark += f"Left out: {'; '.join(report.left_out)}." * bool(report.left_out)
    seeds = report.training_seeds
    names = {
        name: name + f" ({seeds.get(name, 1)} seeds)" * (seeds.get(name, 1) > 1)
        for name in report.policies
        if with_rewards or name not in report.noisy_forms
    }
    return draw(rows, report.title(), remark, names, dashed=report.noisy_forms)


def _change_rows(report: StressReport) -> list[list[Panel]]:
    """Returns a panel for each key that has levels, above one for the methods' differences."""
    given = [name for name in report.policies if name not in report.noisy_forms]
    pairs = []
    for key, axis in report.axes.items():
        own = {name: each for name, each in report.settings.items() if each.key == key}
        levels = {name: each.level for name, each in own.items() if each.level is not None}
        if levels and axis.unchanged is not None:
            levels[UNCHANGED] = axis.unchanged
        points: dict[str, list[Marker]] = {
            "mean": [],
            Section.WORST_TENTH: [],
            Section.DIFFERENCE: [],
        }
        records = (r for r in report.records if r.setting in levels and r.policy in given)
        for record in sorted(records, key=lambda record: levels[record.setting]):
            marker = Marker(record.policy, levels[record.setting], record.estimate)
            points.get(record.section, points["mean"]).append(marker)
        if points["mean"]:
            xlabel = "" if points[Section.DIFFERENCE] else axis.meaning
            means = Panel(points["mean"], key, xlabel, dotted=points[Section.WORST_TENTH])
            gaps = Panel(
                points[Section.DIFFERENCE], "", axis.meaning, f"difference from {given[0]}"
            )
            pairs.append((means._replace(style="curve"), gaps._replace(style="difference")))
    rows = math.ceil(len(pairs) / _MOST_COLUMNS)
    columns = math.ceil(len(pairs) / rows) if pairs else 1
    chunks = (pairs[start : start + columns] for start in range(0, len(pairs), columns))
    return [list(row) for chunk in chunks for row in zip(*chunk, strict=True)]


def _other_changes(report: StressReport) -> list[list[Panel]]:
    """Returns a panel for the changes that have no place on an axis, such as functions."""
    unplaced = {name for name, each in report.settings.items() if each.level is None}
    changed = [each for each in _groups(report, Section.DYNAMICS) if each.x[1] in unplaced]
    nominal = _groups(report, Section.NOMINAL, UNCHANGED, "unchanged")
    unchanged = [each for each in nominal if each.series not in report.noisy_forms]
    return [[Panel(changed and unchanged + changed, "Other changes", "change")]]


def _reward_rows(report: StressReport) -> list[list[Panel]]:
    def curves(section: Section) -> list[Marker]:
        records: list[Any] = [r for r in report.records if r.section == section]
        # A record that was rebuilt from its fields has only the text of its level.
        return [Marker(r.policy, float(r.level or r.setting), r.estimate) for r in records]

    returns, entropies, lengths = (
        _groups(report, Section.NOMINAL, setting, "unchanged")
        for setting in (UNCHANGED, "entropy", "length")
    )
    returns += _groups(report, Section.REWARD_SET, name="worst of the set")
    returns += _groups(report, Section.UNIFORM, name="uniform adversary")
    box = "(action box scaled to ±1)"
    return [
        [
            Panel(returns, "Return", "reward"),
            Panel(entropies, "Entropy", "", "nats per episode"),
            Panel(lengths, "Episode length", "", "steps"),
        ],
        [
            Panel(curves(Section.WORST_CASE), "Worst case", "temperature"),
            Panel(
                curves(Section.WIDTH),
                f"Gaussian adversary at temperature {report.temperature:g}",
                f"minimum std {box}",
                "return (upper bound)",
            ),
            Panel(
                curves(Section.TAKE_AWAY),
                f"Adversary that subtracts up to {report.depth:g} per step",
                f"std of the penalty {box}",
            ),
        ],
    ]


def _groups(
    report: StressReport, section: Section, setting: str | None = None, name: str = ""
) -> list[Marker]:
    records = (r for r in report.records if r.section == section and setting in (None, r.setting))
    return [Marker(r.policy, (section, name or r.setting), r.estimate) for r in records]
