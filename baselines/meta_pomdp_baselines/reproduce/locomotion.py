"""Learning curves on MuJoCo: Figure 8 (Appendix C), `walking` and `adversary`, which share runs."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle, product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.models.actors import ActorPolicy
from meta_pomdp_baselines.reporting.groups import UPPER_BOUND
from meta_pomdp_baselines.reporting.plot import describe_seeds, draw_curve, draw_seeds
from meta_pomdp_baselines.reporting.statistics import over_seeds, score_text, summary_cell
from meta_pomdp_baselines.reproduce.series import Shown, Table
from meta_pomdp_baselines.reproduce.training import (
    Pair,
    read_runs,
    recorded_seeds,
    train_and_record,
)
from meta_pomdp_baselines.runs import RunFolder, RunSettings
from meta_pomdp_baselines.runs.csv_files import read_rows, write_rows
from meta_pomdp_baselines.runs.folder import CURVE_NAME, result_file
from meta_pomdp_baselines.shipped import STEPS
from meta_pomdp_baselines.sweeps import Job
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.display import COLOURS

ENVS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5")
EPISODES = 5
_OFF_POLICY = [name for name, kind in AGENTS.items() if kind.is_off_policy]
# SVG has no entropy term, so whatever it learns on this task is the adversary's doing.
_AGAINST_ADVERSARY = ("MetaPOMDP/RobustHopper-v0", "svg")

# The runs behind each figure.
FIGURE8 = list(product(ENVS, _OFF_POLICY))
WALKING = list(product(ENVS, ["sac"]))
ADVERSARY = [*product(["Hopper-v5"], _OFF_POLICY), _AGAINST_ADVERSARY]

_COLUMNS = ("return", "entropy", "length", "worst_case", "deterministic_return", UPPER_BOUND)
LABELS = {
    "return": "return",
    "worst_case": "worst-case return",
    UPPER_BOUND: "vs. Gaussian adversary (upper bound)",
    "deterministic_return": "deterministic return",
    "entropy_per_step": "entropy per step",
    "length": "episode length",
}
_PANELS = {
    "return": "return",
    "worst_case": "worst-case return",
    UPPER_BOUND: "return vs. Gaussian\nadversary (std >= 0.1)",
    "entropy_per_step": "entropy per step (nats)",
    "length": "episode length",
}
# These fall by orders of magnitude, so their axes are linear only this close to 0.
_LINEAR_WITHIN = {"worst_case": 100, "entropy_per_step": 1}
_LINES = ("-", ":", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))


def preset_folder(results: Path, preset: str | None) -> Path:
    """Returns where a preset's files are. They have the same names, so each has its own folder."""
    return results / "fast" if preset == "fast" else results


def train(
    pairs: Sequence[Pair],
    out: Path,
    *,
    preset: str,
    steps: int = STEPS,
    seeds: int = 5,
    workers: int | None = None,
) -> None:
    """Trains and records each pair, all of one seed before the next."""
    jobs = [
        Job(RunSettings(agent, env, seed, eval_episodes=EPISODES, preset=preset), steps)
        for seed in range(checks.integer("seeds", seeds))
        for env, agent in pairs
    ]
    train_jobs(jobs, out, preset, workers)


def train_jobs(jobs: Sequence[Job], out: Path, preset: str, workers: int | None) -> None:
    """Trains and records each job of one preset that has no curve in `out`."""
    folder = preset_folder(out, preset)
    train_and_record(jobs, folder / "runs", folder / "curves", partial(record, out=out), workers)


def record(run: RunFolder, out: Path) -> None:
    """Writes a finished run's actor, CPU time and curve into its preset's folder of `out`."""
    from meta_pomdp_baselines.models.zips import read_model

    folder, name = preset_folder(out, run.settings.preset), Job(run.settings, run.steps).name
    if run.settings.env in ENVS:
        (folder / "actors").mkdir(parents=True, exist_ok=True)
        model = read_model(run.model_path, trusted=False)
        ActorPolicy.of_model(model, run.settings.temperature).save(folder / f"actors/{name}.npz")
    starts = run.record.starts
    # A process that was killed has recorded no time, so the total is then unknown.
    seconds = sum(start.get("cpu_seconds", float("nan")) for start in starts)
    time = {"step": run.steps, "cpu_seconds": seconds, "precision": starts[-1]["precision"]}
    write_rows(folder / f"times/{name}.csv", [time])
    # The curve comes last, since it marks the run as recorded.
    curve = read_rows(result_file(run.path, run.steps, CURVE_NAME), {})
    write_rows(folder / f"curves/{name}.csv", curve)


def show_figure8(results: Path) -> Shown:
    """Draws a column for each task. The paper has the first two rows."""
    runs = _read(results, FIGURE8)
    figure = Figure(figsize=(13, 12), layout="constrained")
    grid = figure.subplots(len(_PANELS), len(ENVS), sharex=True, squeeze=False)
    for column, env in zip(grid.T, ENVS, strict=True):
        _draw_panels(column, {pair: curves for pair, curves in runs.items() if pair[0] == env})
        column[0].set_title(env)
        column[-1].set_xlabel("environment steps")
    for axes, label in zip(grid[:, 0], _PANELS.values(), strict=True):
        axes.set_ylabel(label)
    return _explained(figure, runs), [_final_table(runs)]


def show_adversary(results: Path) -> Shown:
    """Draws Figure 8's panels for Hopper, with one more curve."""
    runs = _read(results, ADVERSARY)
    figure = Figure(figsize=(15, 3.8), layout="constrained")
    row = figure.subplots(1, len(_PANELS))
    _draw_panels(row, runs)
    for axes, label in zip(row, _PANELS.values(), strict=True):
        axes.set(xlabel="environment steps", ylabel=label)
    return _explained(figure, runs), [_final_table(runs)]


def show_walking(results: Path) -> Shown:
    """Draws SAC's deterministic return on each robot, which has its own number of seeds."""
    columns = ("deterministic_return", "return", "worst_case")
    rows = [["task", "seeds", *(LABELS[name] for name in columns), "CPU seconds"]]
    figure = Figure(figsize=(13, 3.4), layout="constrained")
    (panels,) = figure.subplots(1, len(WALKING), squeeze=False)
    for axes, pair in zip(panels, WALKING, strict=True):
        curves = _read(results, [pair])[pair]
        steps, seeds = curves.index.to_numpy(), curves["deterministic_return"].to_numpy().T
        draw_curve(axes, steps, seeds.mean(axis=0), seeds=seeds, color=COLOURS[0])
        axes.set(title=pair[0], xlabel="environment steps")
        _style(axes)
        seconds = read_runs(results / "times", [pair], {}, ["cpu_seconds"])[pair]
        ends = [*(curves[name].to_numpy()[-1] for name in columns), seconds.to_numpy()[-1]]
        rows.append([pair[0], str(len(seeds)), *map(_mean_and_range, ends)])
    panels[0].set_ylabel(LABELS["deterministic_return"])
    figure.supxlabel("Thin lines are the seeds, and the thick one is their mean.", fontsize="small")
    return figure, [rows]


def _read(results: Path, pairs: Sequence[Pair]) -> dict[Pair, pd.DataFrame]:
    """Returns the curves. An agent with no run at all is left out, as it may be newer than them."""
    folder = results / "curves"
    agents = {agent for env, agent in pairs if recorded_seeds(folder, env, agent)}
    runs = read_runs(folder, [pair for pair in pairs if pair[1] in agents] or pairs, {}, _COLUMNS)
    for pair, curves in runs.items():
        per_step = pd.concat({"entropy_per_step": curves["entropy"] / curves["length"]}, axis=1)
        runs[pair] = curves.join(per_step)
    return runs


def _label(pair: Pair) -> str:
    suffix = " against a learning adversary" if pair == _AGAINST_ADVERSARY else ""
    return AGENTS[pair[1]].label + suffix


def _draw_panels(panels: Sequence[Axes], runs: Mapping[Pair, pd.DataFrame]) -> None:
    """Draws each of `_PANELS`. A curve that is not finite is named above its panel instead."""
    for axes, name in zip(panels, _PANELS, strict=True):
        notes = []
        for (pair, curves), colour, line in zip(runs.items(), cycle(COLOURS), cycle(_LINES)):
            steps, seeds = curves.index.to_numpy(), curves[name].to_numpy().T
            if np.isfinite(seeds).all():
                style = {"color": colour, "linestyle": line, "label": _label(pair)}
                draw_seeds(axes, steps, seeds, over_seeds(seeds), **style)
            else:
                value = "\N{MINUS SIGN}∞" if np.isneginf(seeds).all() else "not finite"
                notes.append(f"{_label(pair)}: {value}")
        axes.set_title(", ".join(notes), loc="right", fontsize="small")
        if name in _LINEAR_WITHIN:
            axes.set_yscale("symlog", linthresh=_LINEAR_WITHIN[name])
        _style(axes)


def _style(axes: Axes) -> None:
    axes.axhline(0, color="0.5", linewidth=0.6, zorder=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def _explained(figure: Figure, runs: Mapping[Pair, pd.DataFrame]) -> Figure:
    """Adds the legend and the caption."""
    lines, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside upper center", ncols=len(lines), frameon=False)
    seeds = next(iter(runs.values()))["return"].shape[1]
    # Of fewer than four, the interquartile mean leaves none out.
    centre = "interquartile means" if seeds >= 4 else "means"
    figure.supxlabel(
        f"Lines: {centre} of {seeds} seeds. {' '.join(describe_seeds([seeds]))}\n"
        "The return vs. the Gaussian adversary estimates an upper bound on the worst case. The "
        "axes of the worst case and the entropy are logarithmic on both sides of 0.",
        fontsize="small",
    )
    return figure


def _final_table(runs: Mapping[Pair, pd.DataFrame]) -> Table:
    """Returns the last point of each curve. The first three come with the spread of the seeds."""
    rows = [["task", "agent", *LABELS.values()]]
    for pair, curves in runs.items():
        last = [curves[name].to_numpy()[-1] for name in LABELS]
        centres = (score_text(over_seeds(seeds[:, None]).iqm[0]) for seeds in last[3:])
        rows.append([pair[0], _label(pair), *map(summary_cell, last[:3]), *centres])
    return rows


def _mean_and_range(values: np.ndarray) -> str:
    spread = f" ({values.min():.0f} to {values.max():.0f})" if len(values) > 1 else ""
    return f"{values.mean():.0f}{spread}"
