import csv
import dataclasses
import io
import json
import math
import subprocess
import sys
from dataclasses import asdict, replace

import gymnasium as gym
import pytest
from matplotlib.image import imread

import meta_pomdp_wrappers as mpw
from meta_pomdp_wrappers import GaussianPolicy
from meta_pomdp_wrappers.stress.run import stress_test

# Not valid as Matplotlib's mathematics, and hidden by its legends.
ODD = r"_$\odd{$"


@pytest.fixture(scope="module")
def report():
    env = gym.make("Pendulum-v1", max_episode_steps=5)
    policies = {"SAC": GaussianPolicy(lambda _: (0, 0), env.action_space), ODD: lambda _: [0.0]}
    return stress_test(
        env,
        policies,
        episodes=3,
        seed=0,
        temperatures=[0],
        widths=[0.1],
        noise=[0.2],
        rewards={"doubled": lambda step: 2 * step.reward},
        dynamics={ODD: lambda env: gym.wrappers.TimeLimit(env, 3)},
        disturbances={"action_delay": [1, 2]},
    )


def test_the_table_marks_what_is_not_an_estimate(report):
    lines = str(report).splitlines()
    assert "-inf (exact)" in next(line for line in lines if "entropy" in line)
    widths = next(
        index for index, line in enumerate(lines) if line.startswith("Gaussian adversary")
    )
    assert lines[widths + 1].count("<~") == 3
    assert "Worst reward for SAC: doubled" in lines


def test_json_and_csv_hold_every_number(report, tmp_path):
    report.save(tmp_path / "report.json")
    saved = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    text = io.StringIO()
    columns = ["policy", "section", "setting", "value", "low", "high", "kind", "note"]
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows(map(dataclasses.asdict, report.records))
    for rows in (saved["records"], csv.DictReader(text.getvalue().splitlines())):
        for row, record in zip(rows, report.records, strict=True):
            found = report.estimate(row["policy"], row["section"], row["setting"])
            assert (float(row["value"]), row["kind"]) == (found.value, found.kind)
            assert found.value == record.value


def test_an_unknown_entry_lists_the_known_ones(report):
    with pytest.raises(ValueError, match=r"setting must be one of \['0', '1'\]"):
        report.estimate("SAC", "worst case", 5)


def test_the_picture_keeps_names_and_sets_minus_infinity_apart(report, tmp_path):
    figure = report.figure()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == report.policies
    panels = {axes.get_title(): axes for axes in figure.axes}
    assert len(panels) == 9
    assert all(axes.get_ylabel() for axes in figure.axes)
    worst = panels["Worst case"]
    assert worst.get_yticklabels()[0].get_text() == "\N{MINUS SIGN}\N{INFINITY}"
    finite = [r for r in report.records if r.section == "worst case" and math.isfinite(r.value)]
    assert worst.get_yticks()[0] < min(record.low for record in finite)
    markers = [
        line
        for line in panels["Gaussian adversary at temperature 1"].lines
        if line.get_zorder() == 3
    ]
    assert [line.get_markerfacecolor() for line in markers] == ["white"] * 3

    report.plot(tmp_path / "report.png")
    assert imread(tmp_path / "report.png").std() > 0


def test_the_return_is_drawn_against_the_level_with_its_band_and_worst_tenth(report):
    returns, differences, _ = report.figure(rewards=False).axes
    means = [report.estimate("SAC", "nominal", "return")]
    means += (report.estimate("SAC", "disturbance", f"action_delay = {n}") for n in (1, 2))
    line, lowest = returns.lines[:2]
    assert line.get_xydata().tolist() == [[n, mean.value] for n, mean in enumerate(means)]
    band = returns.collections[0].get_paths()[0].vertices
    assert set(band[:, 1]) == {end for mean in means for end in (mean.low, mean.high)}
    assert lowest.get_ydata()[2] == report.estimate("SAC", "worst tenth", "action_delay = 2").value
    gap = report.estimate(ODD, "difference", "action_delay = 1")
    assert differences.lines[0].get_ydata()[1] == gap.value


def test_the_frame_has_each_record_with_its_key_and_level(report):
    frame = report.to_frame()
    assert frame["value"].tolist() == [record.value for record in report.records]
    delays = frame[(frame.section == "disturbance") & (frame.policy == "SAC")]
    assert delays[["key", "level", "seeds"]].to_numpy().tolist() == [
        ["action_delay", 1, 1],
        ["action_delay", 2, 1],
    ]


def test_a_curve_is_drawn_at_its_numbers(report):
    (worst,) = (axes for axes in report.figure().axes if axes.get_title() == "Worst case")
    assert worst.get_xticks().tolist() == [0, 1]


def test_heavy_packages_load_only_when_used():
    script = """
import sys
from dataclasses import asdict, replace
from meta_pomdp_wrappers import stress_test
report = stress_test("FrozenLake-v1", lambda _: 1, episodes=2)
assert not {"mujoco", "matplotlib", "pandas", "torch"} & set(sys.modules)
report.figure()
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_records_that_were_rebuilt_from_their_fields_can_be_drawn(report):
    rebuilt = replace(report, records=tuple(type(r)(**asdict(r)) for r in report.records))
    (worst,) = (axes for axes in rebuilt.figure().axes if axes.get_title() == "Worst case")
    assert worst.get_xticks().tolist() == [0, 1]


def test_on_a_meta_pomdp_it_says_why_there_are_no_intervals():
    report = mpw.stress_test("meta_pomdp_gym:MetaPOMDP/Bandit-v0", lambda _: 0, episodes=3, seed=0)
    assert "evaluate_regret allows for such targets" in str(report)
