import shutil
from dataclasses import replace
from functools import partial

import pytest

from meta_pomdp_baselines import pretrained
from meta_pomdp_baselines.cli import main
from meta_pomdp_baselines.models.actors import ActorPolicy
from meta_pomdp_baselines.reproduce import FIGURES, locomotion, stress, training
from meta_pomdp_baselines.runs import RunFolder, train
from meta_pomdp_baselines.runs.csv_files import read_rows, write_rows
from meta_pomdp_baselines.sweeps import Outcome
from meta_pomdp_wrappers._utils.display import text_table

HOPPER = ("Hopper-v5",)
RUNS = [
    ("figure8", locomotion, "FIGURE8"),
    ("walking", locomotion, "WALKING"),
]
NUMBERS = dict.fromkeys(("return", "entropy", "worst_case"), float)


def in_this_process(jobs, out, on_outcome, **options):
    """Stands in for `sweep`, which has its own tests and starts a process for each run."""
    outcomes = []
    for job in jobs:
        train(job.settings, out / job.name, steps=job.steps)
        outcomes.append(Outcome(job, "trained"))
        on_outcome(outcomes[-1])
    return outcomes


def tables(figure, results):
    return FIGURES[figure].show(results)[1]


def final_return(figure, results, agent, column="return"):
    header, *rows = tables(figure, results)[0]
    return float(next(row for row in rows if row[1] == agent)[header.index(column)])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The three figures on Hopper alone, whose untrained episodes are short."""
    out = tmp_path_factory.mktemp("results")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "sweep", in_this_process)
        for module in (locomotion, stress):
            patch.setattr(module, "ENVS", HOPPER)
            patch.setattr(module, "EPISODES", 2)
        for figure, module, name in RUNS:
            pairs = [pair for pair in getattr(module, name) if pair[0] in HOPPER]
            patch.setattr(module, name, pairs)
            run = partial(FIGURES[figure].run.func, pairs)
            patch.setitem(FIGURES, figure, replace(FIGURES[figure], run=run))
        for figure in ("stress", "8", "adversary"):
            main(
                [
                    "reproduce",
                    figure,
                    "--steps=20",
                    "--seeds=1",
                    "--preset=paper",
                    "--workers=1",
                    f"--out={out}",
                ]
            )
        shutil.rmtree(out / "runs")
        yield out


@pytest.fixture
def results(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "results")


def test_each_run_leaves_its_curve_and_each_figure_its_picture(trained):
    assert {path.stem for path in trained.glob("*.png")} == {"figure8", "stress", "adversary"}
    assert len(list(trained.glob("curves/*.csv"))) == 5
    assert len(list(trained.glob("stress/*.csv"))) == 5
    last = read_rows(trained / "curves/Hopper-v5_sac_seed0.csv", NUMBERS)[-1]
    assert last["worst_case"] == pytest.approx(last["return"] + 0.2 * last["entropy"])
    assert final_return("figure8", trained, "SAC") == pytest.approx(last["return"], abs=0.05)


def test_the_legend_names_each_agent_and_minus_infinity_is_written_out(trained):
    figure, _ = locomotion.show_figure8(trained)
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "SAC",
        "TD3",
        "SVG",
        "fictitious play",
    ]
    assert figure.axes[1].get_title(loc="right") == "TD3: \N{MINUS SIGN}∞"


def test_the_stress_report_is_of_the_policy_that_ends_the_curve(trained):
    curve = read_rows(trained / "curves/Hopper-v5_td3_seed0.csv", NUMBERS)
    row = read_rows(trained / "stress/Hopper-v5_td3_seed0.csv", {"value": float})[0]
    assert (row["setting"], row["value"]) == (
        "return",
        pytest.approx(curve[-1]["return"], abs=0.05),
    )
    shown = final_return("stress", trained, "TD3", "unchanged")
    assert shown == pytest.approx(row["value"], rel=0.005)


def test_the_two_further_kinds_of_sac_are_trained_as_their_labels_say(trained):
    hot, randomized = (
        RunFolder(*trained.glob(f"{name}/runs/H*")) for name in list(stress.METHODS)[3:]
    )
    assert hot.record.hyperparameters["ent_coef"] == 0.6
    assert randomized.settings.randomize["mass"] == [0.75, 1.25]


def test_pretrained_agents_are_not_trained_again(tmp_path, monkeypatch):
    monkeypatch.setattr(stress, "METHODS", {"sac": stress.METHODS["sac"]})
    monkeypatch.setattr(stress, "ENVS", HOPPER)
    monkeypatch.setattr(stress, "record", lambda *arguments: scored.append(arguments[1]))
    scored = []
    stress.run(tmp_path, preset="fast", seeds=2)
    assert (scored[1].weights[0] == pretrained("sac", "Hopper-v5", 1).weights[0]).all()
    assert not list(tmp_path.rglob("run.json"))


def test_the_fast_preset_keeps_its_files_apart_and_walking_shares_them(
    results, monkeypatch, capsys
):
    monkeypatch.setattr(training, "sweep", in_this_process)
    before, scale = tables("figure8", results), ["--steps=24", "--seeds=1", f"--out={results}"]
    main(["reproduce", "walking", *scale])
    run = RunFolder(results / "fast/runs/Hopper-v5_sac_seed0")
    _, _, returns, *_, seconds = capsys.readouterr().out.splitlines()[1].split()
    assert run.settings.preset == "fast"
    assert float(returns) == round(run.curve()["deterministic_return"][-1])
    assert float(seconds) == round(run.record.starts[0]["cpu_seconds"])
    assert ActorPolicy.load(results / "fast/actors/Hopper-v5_sac_seed0.npz").has_density

    shutil.rmtree(run.path)
    main(["reproduce", "8", "--preset=fast", *scale])
    assert not run.path.exists()
    assert text_table(tables("figure8", results / "fast")[0]) in capsys.readouterr().out
    main(["reproduce", "stress", "--preset=paper", f"--from={results}", f"--out={results}"])
    assert text_table(tables("stress", results)[0]) in capsys.readouterr().out
    assert tables("figure8", results) == before


def test_no_fraction_is_given_of_a_return_that_is_not_positive(results):
    path = results / "stress/Hopper-v5_td3_seed0.csv"
    rows = read_rows(path, {})
    rows[0]["value"] = -1
    write_rows(path, rows)
    _, sac, _, td3, *_ = tables("stress", results)[1]
    assert float(sac[2]) > 0
    assert td3[2:] == ["-"] * 4


def test_a_recorded_run_is_not_repeated_and_a_longer_one_is_kept(results):
    FIGURES["figure8"].run(results, preset="paper", steps=20, seeds=1)
    assert not (results / "runs").exists()
    with pytest.raises(ValueError, match="holds a run of 20 steps"):
        FIGURES["figure8"].run(results, preset="paper", steps=10, seeds=1)


def test_an_agent_with_no_run_is_left_out_but_an_empty_folder_is_refused(results, tmp_path):
    (results / "curves/Hopper-v5_td3_seed0.csv").unlink()
    assert [row[1] for row in tables("figure8", results)[0][1:]] == [
        "SAC",
        "SVG",
        "fictitious play",
    ]
    with pytest.raises(ValueError, match="lacks the runs Hopper-v5_sac_seed0"):
        tables("figure8", tmp_path)


def test_a_missing_run_is_named(results):
    shutil.copy(
        results / "curves/Hopper-v5_sac_seed0.csv", results / "curves/Hopper-v5_sac_seed1.csv"
    )
    with pytest.raises(ValueError, match="lacks the runs Hopper-v5_td3_seed1, "):
        tables("figure8", results)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[:1], "svg_seed0.csv has other steps"),
        (
            lambda rows: [{"step": row["step"], "length": 1} for row in rows],
            "lacks the column 'return'",
        ),
    ],
)
def test_a_damaged_curve_is_named(results, change, cause):
    path = results / "curves/Hopper-v5_svg_seed0.csv"
    write_rows(path, change(read_rows(path, {})))
    with pytest.raises(ValueError, match=cause):
        tables("adversary", results)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["9"], "no figure '9'; choose one of 1, 2"),
        (["8", "--pulls", "5"], "--pulls does not apply"),
    ],
)
def test_a_bad_request_is_named(arguments, cause, capsys):
    with pytest.raises(SystemExit):
        main(["reproduce", *arguments])
    assert cause in capsys.readouterr().err
