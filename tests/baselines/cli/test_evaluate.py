import json

import pytest
from stable_baselines3 import PPO

from meta_pomdp_baselines.cli import main
from meta_pomdp_gym import expected_attempts
from tests.baselines.runs.toy_runs import SEARCH

TINY = ["--sb3-kwarg", "policy_kwargs.net_arch=[8]", "--sb3-kwarg", "learning_starts=10"]
TINY += ["--sb3-kwarg", "buffer_size=100", "--steps", "20", "--eval-episodes", "1"]


def train(folder, env, agent="sac", *flags):
    main(["train", "--agent", agent, "--env", env, "--out", str(folder), *TINY, *flags])
    return str(folder)


def summary(tmp_path, *arguments):
    main(["evaluate", *arguments, "--json", str(tmp_path / "report.json")])
    return json.loads((tmp_path / "report.json").read_text())["summary"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return {agent: train(folder / agent, "Pendulum-v1", agent) for agent in ("sac", "td3")}


@pytest.mark.parametrize("name", ["HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid"])
def test_train_then_evaluate(name, tmp_path, capsys):
    run = train(tmp_path / "run", f"{name}-v5", "sac", "--env-kwarg", "max_episode_steps=8")
    scores = {key: row["value"] for key, row in summary(tmp_path, run, "--episodes", "2").items()}
    assert scores["length"] == 8
    bonus = (0.05 if name == "Ant" else 0.2) * scores["entropy"]
    assert scores["worst case"] == pytest.approx(scores["return"] + bonus)
    assert "worst case" in capsys.readouterr().out


def test_a_zip_scores_as_its_run_does(runs, tmp_path):
    from_zip = summary(tmp_path, f"{runs['sac']}/model.zip", "--env", "Pendulum-v1")
    assert from_zip == summary(tmp_path, runs["sac"])
    assert summary(tmp_path, runs["sac"], "--deterministic")["worst case"]["value"] == "-Infinity"


def test_a_maxent_variants_run_is_scored_on_the_meta_pomdp(tmp_path):
    variant = "MetaPOMDP/ContinuousBanditMaxEnt-v0"
    run = train(tmp_path / "run", variant, "sac", "--env-kwarg", "reward=paper")
    scores = summary(tmp_path, run, "--episodes", "50")
    assert scores["optimum"]["kind"] == "exact"
    assert scores["attempts / optimum"]["value"] == pytest.approx(
        scores["attempts"]["value"] / scores["optimum"]["value"]
    )
    assert summary(tmp_path, run, "--episodes=50", "--env", variant.replace("MaxEnt", "")) == scores


def test_a_users_own_meta_pomdp_is_scored_by_its_attempts(tmp_path):
    scores = summary(tmp_path, train(tmp_path / "run", SEARCH), "--env", SEARCH, "--episodes=5")
    assert (scores["attempts"]["value"], scores["attempts"]["kind"]) == (3, "lower bound")
    assert "optimum" not in scores


def test_a_robust_tasks_adversary_has_the_runs_temperature(tmp_path, capsys):
    run = train(tmp_path / "run", "MetaPOMDP/RobustHopper-v0", "svg", "--temperature=1")
    scores = summary(tmp_path, run)
    assert scores == summary(tmp_path, run, "--env-kwarg=temperature=1")
    assert scores["paid return"]["value"] > scores["worst case"]["value"]
    assert "the environment's own temperature" in capsys.readouterr().out


def test_an_untrained_run_is_pointed_out(runs, tmp_path, caplog):
    run = train(tmp_path / "run", "Pendulum-v1", "sac", "--steps=5")
    summary(tmp_path, runs["sac"], "--episodes=1")
    assert "All of" not in caplog.text
    summary(tmp_path, run, "--episodes=1")
    assert f"All of {run} is warm-up" in caplog.text


def test_a_stock_model_is_scored_on_a_tabular_meta_pomdp(tmp_path):
    model = PPO("MlpPolicy", "MetaPOMDP/TwoStepMaxEnt-v0", seed=0)
    model.save(tmp_path / "ppo")
    scores = summary(tmp_path, str(tmp_path / "ppo.zip"), "--env", "MetaPOMDP/TwoStep-v0")
    assert scores["optimum"]["value"] == pytest.approx(2)
    assert scores["attempts"]["value"] == pytest.approx(4, abs=0.4)
    assert scores["attempts"]["kind"] == scores["attempts / optimum"]["kind"] == "exact"
    assert scores["attempts"]["value"] == expected_attempts("MetaPOMDP/TwoStep-v0", model)


def test_an_exact_regret_is_printed_though_episodes_are_cut_off(tmp_path, capsys):
    model = PPO("MlpPolicy", "MetaPOMDP/Tabular-v0", seed=0)
    model.policy.action_net.bias.data[0] = 12
    model.save(tmp_path / "ppo")
    flags = "--env=MetaPOMDP/Tabular-v0", "--env-kwarg=max_attempts=2", "--episodes=20"
    scores = summary(tmp_path, str(tmp_path / "ppo.zip"), *flags)
    assert scores["attempts"]["value"] == expected_attempts("MetaPOMDP/Tabular-v0", model) > 2
    # The optimum of this task is found by iteration, so the ratio is not exact.
    assert scores["attempts / optimum"]["kind"] == "lower bound"
    assert "Cut-off" not in capsys.readouterr().out


def test_stress_compares_runs(runs, tmp_path):
    picture = tmp_path / "stress.png"
    scores = summary(tmp_path, *runs.values(), "--stress", "--episodes=2", f"--plot={picture}")
    assert scores[f"{runs['td3']}: worst case, 0.2"]["kind"] == "exact"
    assert scores[f"{runs['sac']}: worst case, 0.2"]["kind"] == "estimate"
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["{tmp}/missing"], "there is no model zip"),
        (["{tmp}"], "is not a run folder"),
        (["{sac}/run.json", "--env", "Pendulum-v1"], "not a zip file"),
        (["{sac}/model.zip"], "name it with --env"),
        (["{sac}", "--env", "Pendulm-v1"], "cannot make env 'Pendulm-v1'"),
        (["{sac}", "--env", "Hopper-v5"], "the model observes"),
        (["{sac}", "--episodes", "0"], "episodes must be at least 1"),
        (["{sac}", "--json", "{sac}/run.json"], "one of the files being scored"),
        (["{sac}", "--temperature", "-1"], "temperature must be at least 0"),
        (["{sac}", "--stress", "--plot", "{tmp}/a.xyz"], "cannot draw"),
        (["{sac}", "{td3}"], "need --stress"),
        (["{sac}", "--video", "{tmp}/a.avi"], "must end in .gif or .mp4"),
        (["{sac}", "--json", "{tmp}/no/report.json"], "there is no folder"),
    ],
)
def test_bad_input_is_one_line_and_a_failure(runs, tmp_path, capsys, arguments, cause):
    with pytest.raises(SystemExit) as stop:
        main(["evaluate", *(argument.format(tmp=tmp_path, **runs) for argument in arguments)])
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code
    assert cause in line


def test_a_video_is_saved_beside_the_report(tmp_path, capsys):
    run = train(tmp_path / "run", "MetaPOMDP/PointMassMaxEnt-v0")
    summary(tmp_path, run, "--episodes=1", f"--video={tmp_path}/clip.gif")
    assert "clip.gif: an episode of" in capsys.readouterr().err
    assert (tmp_path / "clip.gif").read_bytes().startswith(b"GIF8")
