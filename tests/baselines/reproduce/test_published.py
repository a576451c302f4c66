from pathlib import Path

import pytest

from meta_pomdp_baselines.reproduce import FIGURES, figure_module
from meta_pomdp_baselines.runs.curve import read_curve
from meta_pomdp_baselines.shipped import PUBLISHED

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("figure", FIGURES)
def test_the_published_files_redraw_to_the_documented_numbers(figure):
    module, page = figure_module(figure), (DOCS / "results.md").read_text()
    assert all(axes.has_data() for axes in module.draw(PUBLISHED).axes)
    assert module.table(PUBLISHED) in page
    assert f"(figures/{FIGURES[figure]}.png)" in page


@pytest.mark.parametrize("env", ["Hopper-v5", "Walker2d-v5"])
@pytest.mark.parametrize(("update", "folder"), [("ours", "curves"), ("stock", "stock")])
def test_the_comparison_with_stock_is_that_of_the_files(env, update, folder):
    paths = [PUBLISHED / folder / f"{env}_sac_seed{seed}.csv" for seed in range(3)]
    curves = [read_curve(path)["deterministic_return"] for path in paths]
    ends = ", ".join(f"{curve[-1]:.0f}" for curve in curves)
    means = ", ".join(f"{curve[2:].mean():.0f}" for curve in curves)
    assert f"| {env}, {update} | {ends} | {means} |" in (DOCS / "results.md").read_text()
