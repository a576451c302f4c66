import csv
import json
import re
from html.parser import HTMLParser

import markdown
import pandas as pd
import pytest

import meta_pomdp_wrappers as mpw
from tests.wrappers.stress.tasks import OneStep, constant

LABELS = [
    "=1+1",
    "x-inference",
    "a|b *c* _d_ [e](f) <i>g</i> `h` &amp;",
    r"50% $x^2$ #1 {\y} ~ -- λ",
]
BANDIT = "meta_pomdp_gym:MetaPOMDP/Bandit-v0"
SETTINGS = {"episodes": 3, "seed": 0}
NOISY = SETTINGS | {"env_kwargs": {"luck": 1}}
SQUARE = {"x": (0, 1), "y": (0, 1)}
REPORTS = {
    "return": lambda: mpw.evaluate(OneStep, constant(0), **NOISY),
    "regret": lambda: mpw.evaluate_regret(BANDIT, mpw.TabularPolicy([[[0.2] * 5]]), **SETTINGS),
    "rewards": lambda: mpw.evaluate_rewards(OneStep, constant(0), [lambda _: 1], **NOISY),
    "stress": lambda: mpw.stress_test(OneStep, constant(0), **NOISY),
    "grid": lambda: mpw.dynamics_grid(OneStep, constant(0), SQUARE, points=2, **NOISY),
    "worst": lambda: mpw.worst_dynamics(OneStep, constant(0), SQUARE, points=2, **NOISY),
}


def cells_of(page):
    """Returns the text of each cell of an HTML page, split wherever a tag interrupts it."""
    found, parser = [], HTMLParser()
    parser.handle_data = lambda text: found.append(text.strip())
    parser.feed(page)
    return found


@pytest.fixture(scope="module")
def labelled():
    policies = {label: constant(index) for index, label in enumerate(LABELS)}
    changes = {"dynamics": {"[same]": lambda env: env}, "disturbances": {}, "noise": ()}
    return mpw.stress_test(OneStep, policies, **changes, **NOISY)


@pytest.mark.parametrize("make", REPORTS.values(), ids=REPORTS)
def test_every_report_has_every_format(make, tmp_path):
    report = make()
    for name in ("a.csv", "a.md", "a.TEX", "a.json", "a.txt"):
        report.save(tmp_path / name)
    frame = pd.read_csv(tmp_path / "a.csv")
    assert frame["value"].tolist() == pytest.approx(report.to_frame()["value"].tolist())
    assert {"low", "high", "kind"} <= set(frame)
    numbers = re.findall(r"\d+\.\d+", str(report))
    for text in (*((tmp_path / n).read_text() for n in ("a.md", "a.TEX")), report._repr_html_()):
        assert set(numbers) <= set(re.findall(r"\d+\.\d+", text))
    assert json.loads((tmp_path / "a.txt").read_text()) == json.loads(report.to_json())
    assert len(repr(report)) < 150


def test_labels_stay_text_in_markdown_and_in_a_notebook(labelled):
    assert set(LABELS) <= set(cells_of(labelled._repr_html_()))
    page = markdown.markdown(labelled.to_markdown(), extensions=["tables"])
    assert set(LABELS) <= set(cells_of(page))


def test_labels_stay_text_in_a_spreadsheet(labelled):
    policies = {row["policy"] for row in csv.DictReader(labelled.to_csv().splitlines())}
    assert policies == {"'=1+1", *LABELS[1:]}
    assert set(labelled.to_frame()["policy"]) == set(LABELS)


def test_labels_stay_text_in_latex(labelled):
    text = labelled.to_latex()
    assert r"50\% \$x\textasciicircum{}2\$ \#1 \{\textbackslash{}y\}" in text
    assert r"\textasciitilde{} -{}- $\lambda$" in text
    assert "\n{}[same] & " in text
    assert "erence" not in text.replace("x-inference", "").replace("difference", "")
    assert r"$-$$\infty$ (exact)" in text
    for sides, body in re.findall(r"\\begin{tabular}{(\w+)}(.*?)\\end{tabular}", text, re.DOTALL):
        rows = [row for row in body.split("\n") if row.endswith(r"\\") and "multicolumn" not in row]
        assert {len(re.findall(r"(?<!\\)&", row)) for row in rows} == {len(sides) - 1}


@pytest.mark.parametrize("name", ["return", "stress"])
def test_a_report_says_what_the_worst_case_is(name):
    assert "can exceed the return" in str(REPORTS[name]())
