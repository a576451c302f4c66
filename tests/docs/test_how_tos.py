"""Runs each how-to, and checks what its text claims."""

import math
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines.cli import main
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.runs import train
from tests.docs.pages import HOW_TOS, ROOT, commands, fenced, run


@pytest.fixture
def page(request):
    """The names that the how-to called like the test defines."""
    name = request.node.name.removeprefix("test_").replace("_", "-")
    return run(HOW_TOS / f"{name}.md")


@pytest.fixture
def without_sb3(monkeypatch):
    for module in [name for name in sys.modules if name.startswith("stable_baselines3")]:
        monkeypatch.delitem(sys.modules, module)


def test_every_how_to_has_a_test():
    for path in HOW_TOS.iterdir():
        assert f"test_{path.stem.replace('-', '_')}" in globals()


def test_benchmark_an_algorithm(page):
    assert page["optimum"] == pytest.approx(25)
    assert 25 <= page["attempts"] < 1.05 * 25
    sampled = mpw.evaluate_regret(
        "MetaPOMDP/GridWorld-v0", mpw.TabularPolicy(page["policy"]), episodes=1000, seed=0
    )
    assert sampled.regret.value == pytest.approx(page["attempts"], rel=0.12)


def test_score_an_sb3_model(page, capsys):
    raw = np.random.default_rng(0).uniform(-1, 1, (20, 3)).astype(np.float32)
    expected, _ = page["model"].predict(page["envs"].normalize_obs(raw), deterministic=True)
    assert page["policy"].mode(raw) == pytest.approx(expected, abs=1e-5)
    assert load_policy("model.zip", vec_normalize=False).mode(raw) != pytest.approx(
        expected, abs=1e-3
    )

    report = page["report"]
    attached = mpw.evaluate("Pendulum-v1", page["model"], temperature=0.2, episodes=10, seed=0)
    assert report.worst_case == pytest.approx(attached.returns + 0.2 * attached.entropies)
    flags = "--env Pendulum-v1 --vec-normalize vecnormalize.pkl --temperature 0.2"
    capsys.readouterr()
    main(["evaluate", "model.zip", *flags.split()])
    assert str(report) in capsys.readouterr().out


def test_score_a_torch_policy(without_sb3, page):
    assert "stable_baselines3" not in sys.modules
    assert np.isfinite(page["report"].worst_case).all()

    rng = np.random.default_rng(0)
    observations = rng.uniform(-1, 1, (20, 3))
    actions, log_probs = page["policy"].sample(observations, rng)
    mean, log_std = map(torch.tensor, page["mean_and_log_std"](observations))
    in_task_units = torch.distributions.TransformedDistribution(
        torch.distributions.Normal(mean, log_std.exp()),
        [torch.distributions.TanhTransform(), torch.distributions.AffineTransform(0, 2)],
    ).log_prob(torch.tensor(actions))
    assert log_probs == pytest.approx(in_task_units[:, 0].numpy() + math.log(2), abs=1e-3)

    same = np.ones((10_000, 4), np.float32)
    actions, log_probs = page["balancer"].sample(same, rng)
    assert np.exp(log_probs) == pytest.approx(np.bincount(actions)[actions] / 10_000, abs=0.02)
    assert log_probs == pytest.approx(page["balancer"].log_prob(same, actions))
    assert (page["discrete"].worst_case > page["discrete"].returns).all()


def test_wrap_your_task(page):
    bound, report = np.sqrt(page["belief"]).sum() ** 2, page["report"]
    assert report.bound.value == pytest.approx(bound)
    assert 0.9 * bound < report.regret.value < 1.15 * bound
    assert page["wandering"].regret.low > 3 * bound

    # The maze cannot be made here, so it has to be the one that the benchmark runs.
    *_, (_, example) = fenced(HOW_TOS / "wrap-your-task.md", "python")
    wrapping = example.split("\n\n")[0].partition("\n")[2]
    assert wrapping in (ROOT / "benchmarks/point_maze.py").read_text().replace(": Any =", " =")


def test_use_another_library(page):
    # No library has trained the actor, so the score is that of its first weights.
    step, row, column = np.indices((8, 5, 5)).reshape(3, 8, 25)
    coordinates = torch.tensor(np.stack([row / 4, column / 4, step / 8], -1), dtype=torch.float32)
    table = page["actor"](coordinates).softmax(-1).detach().numpy()
    attempts = mpg.expected_attempts("MetaPOMDP/GridWorld-v0", table)
    assert page["ratio"] == pytest.approx(attempts / 25, rel=1e-4)


def test_train_against_an_adversary(page):
    worst = {name: report.worst_case.mean() for name, report in page["reports"].items()}
    assert worst["SAC"] == pytest.approx(math.log(math.pi / 8) / 2, abs=0.05)
    assert max(worst["no adversary"], worst["learning adversary"]) < worst["SAC"] - 2
    assert page["reports"]["SAC"].returns.mean() < page["reports"]["no adversary"].returns.mean()
    assert page["training_reward"] > worst["learning adversary"] + 1


def test_choose_among_rewards(page):
    # A near corner pays 8, and the far one 4 after a step in a near one. Heading for each near
    # corner with chance 7/30 evens them out.
    best = page["best"]
    assert best.value == pytest.approx(32 / 15)
    blend = np.tensordot(best.weights, page["rewards"], 1)
    assert mpg.soft_value_iteration(page["mdp"], blend, 0).value == pytest.approx(32 / 15)

    grid = gym.make("MetaPOMDP/GridWorldMaxEnt-v0", size=5, horizon=12)
    rewards = {
        f"corner {index}": lambda step, table=table: table[step.observation % 25, step.action]
        for index, table in enumerate(page["rewards"])
    }
    acted = mpw.evaluate_rewards(
        grid, mpw.TabularPolicy(best.policy), rewards, episodes=500, seed=0
    )
    assert acted.worst_case.low < best.value < acted.worst_case.high


def test_report_robustness(monkeypatch, capsys):
    def in_this_process(jobs, out, **options):
        for job in jobs:
            train(job.settings, out / job.name, steps=job.steps)
        return []

    monkeypatch.setattr("meta_pomdp_baselines.sweeps.sweep", in_this_process)
    text = HOW_TOS / "report-robustness.md"
    Path("pendulum.toml").write_text(next(fenced(text, "toml"))[1].replace("0-4", "0-1"))
    small = "--steps=8 --eval-episodes=1 --env-kwarg=max_episode_steps=4"
    small += " --sb3-kwarg=buffer_size=100 --sb3-kwarg=policy_kwargs.net_arch=[8]"
    for name, *flags in list(commands(text))[:6]:
        flags = [flag.replace("0-4", "0-1") for flag in flags]
        main([name, *flags, *(small if name == "sweep" else "--episodes=2 --workers=1").split()])
    header = next(line for line in text.read_text().splitlines() if line.startswith("|"))
    assert header in Path("pendulum/stress/Pendulum-v1.md").read_text()
    assert "mass x 1.25" in Path("hopper/stress/Hopper-v5.tex").read_text()
    assert "2 of sac, 2 of sac randomized(mass=0.75..1.25), 2 of td3" in capsys.readouterr().out
