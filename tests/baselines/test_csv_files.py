import pytest

from meta_pomdp_baselines.csv_files import read_rows
from meta_pomdp_baselines.runs.curve import read_curve


@pytest.fixture
def path(tmp_path):
    return tmp_path / "curve.csv"


@pytest.mark.parametrize("lost", range(1, 10))
def test_a_file_that_is_cut_inside_its_last_number_is_refused(path, lost):
    path.write_text("step,return\n0,1.5\n10,-2.31e-05\n"[:-lost])
    with pytest.raises(ValueError, match=r"may be cut short|line 3: return must be a number"):
        read_curve(path)


@pytest.mark.parametrize("text", ["step,note\n10,try 2", "step,note\n10,", "step,\n10,"])
def test_no_line_break_is_needed_where_no_number_can_be_cut(path, text):
    path.write_text(text)
    assert read_rows(path, {"step": float})[0]["step"] == 10
