"""Decides which runs a stress test needs, shares them out, and gathers them into a report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import product
from typing import NamedTuple

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.evaluation.environments import spaces_of
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind
from meta_pomdp_wrappers.evaluation.rollouts import Progress
from meta_pomdp_wrappers.stress import pooling
from meta_pomdp_wrappers.stress.changes import Changes, Disturbances, Dynamics
from meta_pomdp_wrappers.stress.methods import Policies, as_methods, noisy_forms
from meta_pomdp_wrappers.stress.records import UNCHANGED, Section, StressRecord
from meta_pomdp_wrappers.stress.report import StressReport
from meta_pomdp_wrappers.stress.scores import Run, RunScores, Scorer


class RunName(NamedTuple):
    """Whose run it is: the method, the place of the policy in its list, and the change."""

    method: str
    place: int
    setting: str


class Plan:
    """Each policy runs as it is, under each change, and in each of its noisy forms.

    Making it checks all input, and runs no episode.

    Attributes:
        scorer: What scores a run.
        runs: Every run.
        noisy_forms: For each method that was made by adding noise, the one it was made from.
    """

    def __init__(
        self,
        scorer: Scorer,
        policies: Policies,
        noise: Iterable[float] | None,
        dynamics: Dynamics | None,
        disturbances: Disturbances | None,
    ) -> None:
        self.scorer, spaces = scorer, spaces_of(scorer.pool.first)
        self._left_out: dict[str, str] = {}
        methods = as_methods(policies, spaces)
        forms = noisy_forms(methods, spaces[1], noise, self._left_out)
        self._changes = Changes(scorer.pool, dynamics, disturbances)
        self.noisy_forms = {form: name for name in forms for form in forms[name]}
        self.runs: dict[RunName, Run] = {}
        # The unchanged runs go first: they are the longest, and show a policy that cannot act.
        for name, seeds in methods.items():
            for method, members in ({name: seeds} | forms.get(name, {})).items():
                for place, policy in enumerate(members):
                    self.runs[RunName(method, place, UNCHANGED)] = Run(policy)
        for name, (setting, change) in product(methods, self._changes.by_name.items()):
            for place, policy in enumerate(methods[name]):
                self.runs[RunName(name, place, setting)] = Run(policy, change)

    @property
    def episodes(self) -> int:
        """The number of episodes in all the runs."""
        return self.scorer.episodes * len(self.runs)

    def run(self, workers: int, progress: Progress | None) -> StressReport:
        """Scores every run, and returns the report."""
        return self.report(dict(self.scorer.score_all(self.runs, workers, progress)))

    def report(self, results: Mapping[RunName, RunScores]) -> StressReport:
        """Returns the report, given the scores of every run."""
        by_method: dict[str, dict[str, list[RunScores]]] = {}
        for name in self.runs:
            by_method.setdefault(name.method, {}).setdefault(name.setting, []).append(results[name])
        gathered = _Gathered(self._changes, self.scorer.episodes)
        random = {name for name, runs in by_method.items() if _acts_at_random(runs[UNCHANGED])}
        for method, runs in by_method.items():
            if self.noisy_forms.get(method) in random:
                # Noise around a random centre would have another density than it states.
                origin = self.noisy_forms[method]
                gathered.left_out[f"noise for {origin}"] = "the function acts at random"
            else:
                gathered.add(method, runs, is_given=method not in self.noisy_forms)
        assert self.scorer.rewards
        return StressReport(
            task=self.scorer.pool.task_name,
            episodes=self.scorer.episodes,
            temperature=self.scorer.rewards.temperature,
            depth=self.scorer.rewards.depth,
            seed=self.scorer.seed,
            records=tuple(gathered.records),
            noisy_forms={f: name for f, name in self.noisy_forms.items() if name not in random},
            left_out=self._left_out | self._changes.left_out | gathered.left_out,
            notes=gathered.notes,
            settings=self._changes.settings,
            axes=self._changes.parameters.axes,
            values=gathered.values,
            remarks=tuple(self._changes.parameters.remarks),
            pushed_at_start=gathered.pushed_at_start,
            is_meta_pomdp=any(result.is_meta_pomdp for result in results.values()),
        )


class _Gathered:
    """Turns the runs of one method after another into records."""

    def __init__(self, changes: Changes, episodes: int) -> None:
        self.records: list[StressRecord] = []
        self.values: dict[str, dict[str, dict[str, FloatArray]]] = {}
        self.notes: dict[str, tuple[str, ...]] = {}
        self.left_out: dict[str, str] = {}
        self.pushed_at_start: dict[str, dict[str, float]] = {}
        self._settings = changes.settings
        self._episodes = episodes
        # For each setting, what the first method's returns are compared by.
        self._baseline: dict[str, tuple[FloatArray, Kind]] = {}

    def add(self, method: str, runs: Mapping[str, list[RunScores]], *, is_given: bool) -> None:
        self.values[method] = {}
        self._add_rewards(method, runs[UNCHANGED])
        if not is_given:
            return
        self.notes[method] = _notes(runs[UNCHANGED])
        for setting, seeds in runs.items():
            if reason := next((run.no_effect for run in seeds if run.no_effect), ""):
                self.left_out[f"{setting} for {method}"] = reason
            else:
                self._add_returns(method, setting, seeds)

    def _add_rewards(self, method: str, seeds: list[RunScores]) -> None:
        for run in seeds:
            self.left_out |= run.left_out
            self.left_out |= {f"{k} for {method}": v for k, v in run.left_out_for_policy.items()}
        tables = [{(each.section, each.setting): each for each in run.scores} for run in seeds]
        for key, first in tables[0].items():
            if all(key in table for table in tables):
                scores = [table[key] for table in tables]
                mean, values = pooling.pooled(scores, seeds[0].is_meta_pomdp)
                note = " or ".join(dict.fromkeys(score.note for score in scores))
                self._add(method, *key, mean, note, first.level, values)

    def _add_returns(self, method: str, setting: str, seeds: list[RunScores]) -> None:
        is_meta_pomdp, level = seeds[0].is_meta_pomdp, None
        mean, returns = pooling.pooled([run.scores[0] for run in seeds], is_meta_pomdp)
        assert returns is not None
        if change := self._settings.get(setting):
            note, level = pooling.push_note(seeds, self._episodes), change.level
            self._add(method, change.section, setting, mean, note, level, returns)
        lowest = pooling.worst_tenth(returns, mean)
        self._add(method, Section.WORST_TENTH, setting, lowest, "", level)
        if count := sum(run.pushed_at_start for run in seeds):
            self.pushed_at_start.setdefault(setting, {})[method] = count / len(seeds)
        first, at_start = next(iter(self.values)), self.pushed_at_start.get(setting, {})
        if method == first:
            self._baseline[setting] = returns, mean.kind
        elif setting in self._baseline and pooling.met_the_same_pushes(at_start, method, first):
            theirs, kind = self._baseline[setting]
            gap = pooling.difference(returns, theirs, (mean.kind, kind), is_meta_pomdp)
            self._add(method, Section.DIFFERENCE, setting, gap, f"minus {first}", level)

    def _add(
        self,
        method: str,
        section: Section,
        setting: str,
        mean: Estimate,
        note: str,
        level: float | None,
        values: FloatArray | None = None,
    ) -> None:
        self.records.append(StressRecord.of(method, section, setting, mean, note, level))
        if values is not None:
            self.values[method].setdefault(section, {})[setting] = values


def _acts_at_random(seeds: list[RunScores]) -> bool:
    entropies = (each for run in seeds for each in run.scores if each.setting == "entropy")
    return any(entropy.mean.kind == Kind.UNKNOWN for entropy in entropies)


def _notes(seeds: list[RunScores]) -> tuple[str, ...]:
    """Returns each note once, and names the policy where it does not hold for all of them."""
    notes = (
        note if all(note in each.notes for each in seeds) else f"(policy {place + 1}) {note}"
        for place, run in enumerate(seeds)
        for note in run.notes
    )
    return tuple(dict.fromkeys(notes))
