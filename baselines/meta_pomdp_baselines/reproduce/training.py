"""Trains the runs behind a figure, keeps a CSV file of each as it ends, and reads those files.

The CSV files are the record: a run that has one is never repeated, even if its folder is gone.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from meta_pomdp_baselines.runs import RunFolder
from meta_pomdp_baselines.runs.csv_files import read_columns
from meta_pomdp_baselines.sweeps import Job, Outcome, sweep

# A task's id and an agent's name, which have one run per seed.
Pair = tuple[str, str]


def train_and_record(
    jobs: Iterable[Job],
    runs: Path,
    records: Path,
    record: Callable[[RunFolder], None],
    workers: int | None,
) -> None:
    """Trains in `runs` each job that lacks its file in `records`, which `record` then writes."""

    def on_outcome(outcome: Outcome) -> None:
        if outcome.finished:
            record(RunFolder(runs / outcome.job.name).last_finished())

    left = [job for job in jobs if not is_recorded(records / f"{job.name}.csv", job.steps)]
    outcomes = sweep(left, runs, workers=workers, progress=True, on_outcome=on_outcome)
    if unfinished := [str(outcome) for outcome in outcomes if not outcome.finished]:
        raise ValueError(f"{len(unfinished)} runs did not finish: {'; '.join(unfinished)}")


def is_recorded(path: Path, steps: int) -> bool:
    """Tells whether the file is of a run of `steps` steps. That of a longer run is an error."""
    recorded = read_columns(path, {"step": int})["step"].max() if path.is_file() else 0
    if recorded > steps:
        raise ValueError(f"{path} holds a run of {recorded:,} steps; use another --out")
    return recorded == steps


def read_runs(
    folder: Path, pairs: Sequence[Pair], keys: Mapping[str, type], values: Sequence[str]
) -> dict[Pair, pd.DataFrame]:
    """Reads runs that are to be compared, and so must have the same seeds and length.

    Args:
        folder: Holds a CSV file per run.
        pairs: Whose runs to read.
        keys: The columns that, with `step`, tell the rows of a file apart, and their types.
        values: The columns of numbers to read.

    Returns:
        A table for each pair, whose rows are indexed by `step` and `keys`. `table[name]` has a
        column per seed.
    """
    keys = {"step": int, **keys}
    types = keys | dict.fromkeys(values, float)
    runs = {}
    steps_on: dict[str, tuple[Path, pd.Index]] = {}
    for (env, agent), paths in _find_files(folder, pairs).items():
        files = [pd.DataFrame(read_columns(path, types)) for path in paths]
        seeds = [file.set_index(list(keys))[list(values)].sort_index() for file in files]
        for path, seed in zip(paths, seeds, strict=True):
            steps = seed.index.unique("step")
            other, its_steps = steps_on.setdefault(env, (path, steps))
            if not steps.equals(its_steps):
                raise ValueError(f"{path} has other steps than {other.name}")
            if seed.index.has_duplicates:
                raise ValueError(f"{path} has a row twice")
            if not seed.index.equals(seeds[0].index):
                raise ValueError(f"{path} has other rows than {paths[0].name}")
        runs[env, agent] = pd.concat(dict(enumerate(seeds)), axis=1).swaplevel(axis=1)
    return runs


def recorded_seeds(folder: Path, env: str, agent: str) -> list[int]:
    """Returns the seeds that have a file in `folder`."""
    pattern = re.compile(re.escape(_prefix(env, agent)) + "([0-9]+)")
    matches = (pattern.fullmatch(path.stem) for path in folder.glob("*.csv"))
    return [int(match[1]) for match in matches if match]


def run_file(folder: Path, env: str, agent: str, seed: int) -> Path:
    """Returns the path of one run's CSV file."""
    return folder / f"{_prefix(env, agent)}{seed}.csv"


def _find_files(folder: Path, pairs: Sequence[Pair]) -> dict[Pair, list[Path]]:
    last = max((seed for pair in pairs for seed in recorded_seeds(folder, *pair)), default=0)
    files = {pair: [run_file(folder, *pair, seed) for seed in range(last + 1)] for pair in pairs}
    if absent := [path.stem for paths in files.values() for path in paths if not path.is_file()]:
        more = f" and {len(absent) - 8} more" if len(absent) > 8 else ""
        raise ValueError(f"{folder} lacks the runs {', '.join(absent[:8])}{more}")
    return files


def _prefix(env: str, agent: str) -> str:
    return f"{quote(env, safe='')}_{agent}_seed"
