import shutil

import pytest

from meta_pomdp_baselines.cli import cli, main
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.reporting import stress_runs, summarize
from meta_pomdp_baselines.runs import RunSettings, train
from meta_pomdp_wrappers import stress_test
from tests.baselines.sweeps.test_sweep import loopback_cluster

SHORT = {"max_episode_steps": 5}
TINY = {"policy_kwargs": {"net_arch": [8]}, "learning_starts": 5, "buffer_size": 50}
CHANGES = {"episodes": 2, "dynamics": {"g": [5]}, "disturbances": {"action_delay": [1]}}
FLAGS = ["--stress", "--episodes=2", "--dynamics=g=5", "--disturbance=action_delay=1"]


def train_run(folder, agent, seed, **options):
    options = {"env_kwargs": SHORT, "sb3_kwargs": TINY, "eval_episodes": 1} | options
    train(RunSettings(agent, "Pendulum-v1", seed, **options), folder, steps=8)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for agent in ("sac", "svg"):
        for seed in range(2):
            train_run(folder / f"{agent}{seed}", agent, seed)
    return folder


@pytest.fixture
def runs(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "runs")


@pytest.fixture(scope="module")
def expected(trained):
    policies = {a: [load_policy(trained / f"{a}{s}") for s in range(2)] for a in ("sac", "svg")}
    settings = {"seed": 0, "temperature": 0.2, "env_kwargs": SHORT}
    return stress_test("Pendulum-v1", policies, **settings, **CHANGES).to_json() + "\n"


def test_the_command_pools_a_sweep_and_then_skips_what_is_done(runs, expected, capsys):
    def run(*flags):
        main(["report", str(runs), *FLAGS, "--workers=1", *flags])
        return capsys.readouterr().err.splitlines()[-1]

    out = runs / "stress"
    assert run() == "Running 24 episodes."
    assert (out / "Pendulum-v1.json").read_text() == expected
    assert {p.suffix for p in out.glob("Pendulum-v1.*")} >= {".png", ".pdf", ".md", ".tex", ".csv"}
    next((out / "scores").iterdir()).write_text('{"scores": [')
    assert run() == "Running 2 episodes, and skipping 22 that are done."
    assert (out / "Pendulum-v1.json").read_text() == expected
    assert len(summarize(runs).groups) == 2


@pytest.mark.parametrize(
    ("change", "new"),
    [
        ({"disturbances": {"action_delay": [1, 2]}}, 4),
        ({"temperature": 1}, 4),
        ({"seed": 1}, 12),
        ({"episodes": 3}, 12),
        ({"deterministic": True}, 24),
        ({"env_kwargs": {"max_episode_steps": 4}}, 12),
        ({}, 3),
    ],
)
def test_no_score_is_reused_after_what_it_depends_on_has_changed(runs, change, new, monkeypatch):
    monkeypatch.setattr("meta_pomdp_baselines.reporting.stress._save", lambda *_: None)
    stress_runs(runs, out=runs / "out", **CHANGES)
    if not change:
        shutil.rmtree(runs / "sac1")
        train_run(runs / "sac1", "sac", 7)
    (again,) = stress_runs(runs, out=runs / "out", **CHANGES | change).values()
    (fresh,) = stress_runs(runs, **CHANGES | change).values()
    assert again.to_json() == fresh.to_json()
    assert len(list((runs / "out/scores").iterdir())) == 12 + new


def test_runs_of_other_arguments_get_a_report_of_their_own_unless_one_task_is_named(runs):
    train_run(runs / "light", "sac", 0, env_kwargs=SHORT | {"g": 2}, temperature=0.5)
    apart = stress_runs(runs, **CHANGES)
    assert sorted((len(r.policies), r.temperature) for r in apart.values()) == [(1, 0.5), (2, 0.2)]
    (together,) = stress_runs(runs, env_kwargs={"g": 10}, **CHANGES).values()
    assert (len(together.policies), together.temperature) == (3, 0.2)


def test_a_run_without_its_model_is_left_out_and_the_report_says_how_it_was_made(runs, caplog):
    (runs / "sac1/model.zip").unlink()
    (report,) = stress_runs(runs, deterministic=True, **CHANGES).values()
    assert (report.training_seeds["sac"], report.training_seeds["svg"]) == (1, 2)
    assert "sac1 has no model.zip" in caplog.text
    assert report.remarks == (
        "The unchanged task has max_episode_steps=5.",
        "Each model acted without its noise.",
    )


def test_words_between_commas_are_separate_levels():
    flags = ["runs", "--dynamics=wind=false,true", "--dynamics=map=a,b", "--disturbance=none"]
    given = cli.get_command(None, "report").make_context("report", flags).params
    assert given["dynamics"] == {"wind": [False, True], "map": ["a", "b"]}
    assert given["disturbances"] == {}


def test_a_dask_cluster_gives_the_same_numbers(runs, expected, tmp_path):
    with loopback_cluster(tmp_path, workers=1) as (_, address):
        (report,) = stress_runs(runs, scheduler=address, **CHANGES).values()
    assert report.to_json() + "\n" == expected


def test_evaluate_pools_the_models_of_a_method(trained, expected, tmp_path):
    methods = [f"--method={agent}={trained}/{agent}*" for agent in ("sac", "svg")]
    main(["evaluate", *methods, *FLAGS, "--workers=1", f"--save={tmp_path}/a.json"])
    assert (tmp_path / "a.json").read_text() == expected


def test_the_summary_of_runs_saves_as_a_table(trained, tmp_path):
    main(["report", str(trained), *(f"--save={tmp_path}/a.{end}" for end in ("csv", "md", "tex"))])
    summary = summarize(trained)
    assert (tmp_path / "a.csv").read_text() == summary.save(tmp_path / "out")[0].read_text()
    assert "| sac | 8 | 2 |" in (tmp_path / "a.md").read_text()
    assert "sac & 8 & 2 &" in (tmp_path / "a.tex").read_text()
    assert repr(summary) == "<Report: 4 runs on 1 task>"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("report {runs} --stress --disturbance lag=1", "got 'lag'"),
        ("report {runs} --stress --disturbance action_delay=-1", "at least 0"),
        ("report {runs} --stress --dynamics length=1,2", "'length' is neither"),
        ("report {runs} --stress --dynamics g=5..15", "not text: '5..15'"),
        ("report {runs} --stress --dynamics gravity=2", "its arguments are render_mode, g"),
        ("report {runs} --stress --dynamics g=[]", "is empty"),
        ("report {runs} --stress --workers 2 --scheduler nowhere", "workers is for this machine"),
        ("report {runs} --episodes 3", "--episodes needs --stress"),
        ("report {runs} --save {runs}/sac0/curve.csv", "one of the files being scored"),
        ("report {runs} --save {runs}/a.doc", "end it in one of"),
        ("evaluate {runs} --stress", "use meta-pomdp report"),
        ("evaluate --stress", "at least one model"),
        ("evaluate --stress --method sac={runs}/nothing*", "nothing matches"),
        ("evaluate --stress {runs}/sac0 --method sac={runs}/sac*", "given twice"),
        ("evaluate {runs}/sac0 --dynamics g=5", "need --stress"),
        ("evaluate {runs}/sac0 --grid g=5,15", "two keys"),
        ("evaluate {runs}/sac0 --worst g=15,5", "low < high"),
        ("evaluate {runs}/sac0 --worst g=5,15 --stress", "choose one"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(trained, capsys, arguments, cause):
    before = sorted(trained.rglob("*"))
    with pytest.raises(SystemExit):
        main(arguments.format(runs=trained).split())
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert sorted(trained.rglob("*")) == before


def test_evaluate_draws_a_grid_and_searches_a_box(trained, tmp_path, capsys):
    model = ["evaluate", str(trained / "sac0"), "--episodes=1", "--workers=1"]
    main([*model, "--grid=g=5,15", "--grid=action_noise=0,1", f"--plot={tmp_path}/a.png"])
    main([*model, "--worst=g=5,15"])
    printed = capsys.readouterr()
    assert printed.err.splitlines() == ["Running up to 100 episodes.", "Running up to 17 episodes."]
    assert "worst cell" in printed.out
    assert "16 points and 17 episodes" in printed.out
    assert (tmp_path / "a.png").exists()
