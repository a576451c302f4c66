from pathlib import Path

import pytest

from meta_pomdp_baselines.reproduce import FIGURES, PUBLISHED, figure_module

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("figure", FIGURES)
def test_the_published_files_redraw_to_the_documented_numbers(figure):
    module, page = figure_module(figure), (DOCS / "results.md").read_text()
    assert all(axes.has_data() for axes in module.draw(PUBLISHED).axes)
    assert module.table(PUBLISHED) in page
    assert f"(figures/{FIGURES[figure]}.png)" in page
