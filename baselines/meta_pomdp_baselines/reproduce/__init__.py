"""The paper's eight figures and seven results of our own, in one table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from meta_pomdp_baselines.reproduce import (
    bandits,
    continuous,
    locomotion,
    robust_sets,
    search,
    stress,
    tabular,
    zoo,
)
from meta_pomdp_baselines.reproduce.series import Shown, Table


@dataclass(frozen=True)
class Experiment:
    """What is behind one figure.

    Attributes:
        run: Does the work, and writes CSV files into a folder. Its keyword arguments are the flags
            of `meta-pomdp reproduce` that apply.
        show: Returns the picture and the tables, from a folder of those files.
        preset: The preset that its agents have by default, if the user can choose one.
    """

    run: Callable[..., object]
    show: Callable[[Path], Shown]
    preset: str | None = None


# Figure 8 and `adversary` share their runs, so they share this default.
FIGURE8_PRESET = "paper"

# A figure's name is also that of its picture.
FIGURES = {
    "figure1": Experiment(bandits.run_figure1, bandits.show_figure1),
    "figure2": Experiment(robust_sets.run_figure2, robust_sets.show_figure2),
    "figure3": Experiment(bandits.run_figure3, bandits.show_figure3),
    "figure4": Experiment(robust_sets.run_figure4, robust_sets.show_figure4),
    "figure5": Experiment(robust_sets.run_figure5, robust_sets.show_figure5),
    "figure6": Experiment(robust_sets.run_figure6, robust_sets.show_figure6),
    "figure7": Experiment(bandits.run_figure7, bandits.show_figure7),
    "figure8": Experiment(
        partial(locomotion.train, locomotion.FIGURE8), locomotion.show_figure8, FIGURE8_PRESET
    ),
    "walking": Experiment(
        partial(locomotion.train, locomotion.WALKING), locomotion.show_walking, "fast"
    ),
    "continuous": Experiment(continuous.run, continuous.show),
    "tabular": Experiment(tabular.run, tabular.show),
    "search": Experiment(search.run, search.show),
    "stress": Experiment(stress.run, stress.show, "fast"),
    "zoo": Experiment(zoo.run, zoo.show),
    "adversary": Experiment(
        partial(locomotion.train, locomotion.ADVERSARY), locomotion.show_adversary, FIGURE8_PRESET
    ),
}


def figure_name(figure: str) -> str:
    """Returns the key in `FIGURES` for a name such as `8`, `figure8` or `tabular`."""
    names = {name.removeprefix("figure"): name for name in FIGURES}
    if name := names.get(figure.lower().removeprefix("figure")):
        return name
    raise ValueError(f"there is no figure {figure!r}; choose one of {', '.join(names)}")


def redraw(name: str, results: Path, out: Path, preset: str | None = None) -> list[Table]:
    """Saves `out/NAME.png` from the CSV files in `results`, and returns the figure's tables."""
    experiment = FIGURES[name]
    results = locomotion.preset_folder(results, preset or experiment.preset)
    picture, tables = experiment.show(results)
    out.mkdir(parents=True, exist_ok=True)
    picture.savefig(out / f"{name}.png", dpi=130)
    return tables
