"""The demo's three experiments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines.agents import make_agent
from meta_pomdp_baselines.shipped import pretrained
from meta_pomdp_baselines.tasks import make_task

BELIEF = (0.7, 0.15, 0.08, 0.05, 0.02)
TASK = "InvertedPendulum-v5"
ROBOT = "Hopper-v5"
TEMPERATURE = 0.2
WIDTH = 0.1
_SEARCH_EPISODES = 20_000
# Small enough to train in seconds on any CPU.
_AGENT: dict[str, Any] = {
    "learning_rate": 1e-3,
    "tau": 0.02,
    "policy_kwargs": {"net_arch": [64, 64]},
}


@dataclass(frozen=True)
class Search:
    """A policy's expected attempts on the bandit, computed and measured."""

    exact: float
    sampled: mpw.Estimate


def search_bandit(seed: int) -> dict[str, Search]:
    """Scores four ways to look for the bandit's hidden arm."""
    env = gym.make_vec("MetaPOMDP/Bandit-v0", _SEARCH_EPISODES, belief=BELIEF)
    problem, arms = mpg.GoalProblem.bandit(BELIEF), len(BELIEF)
    policies = {
        "square root": mpg.minimize_regret(problem).policy,
        "belief matching": np.reshape(BELIEF, (1, 1, arms)),
        "uniform": np.full((1, 1, arms), 1 / arms),
        "greedy": np.eye(arms)[np.argmax(BELIEF)].reshape(1, 1, arms),
    }
    return {
        name: Search(
            mpg.expected_attempts(problem, policy),
            mpw.evaluate_regret(
                env, mpw.TabularPolicy(policy), episodes=_SEARCH_EPISODES, seed=seed
            ).regret,
        )
        for name, policy in policies.items()
    }


def score_pretrained(seed: int) -> dict[str, mpw.ReturnReport]:
    """Scores a pretrained SAC against the adversary, with its noise and without."""
    return {
        name: _score(ROBOT, pretrained("sac", ROBOT, deterministic=is_deterministic), 10, seed)
        for name, is_deterministic in (("SAC", False), ("SAC, no noise", True))
    }


def train_and_score(steps: int, seed: int) -> dict[str, mpw.ReturnReport]:
    """Trains SAC and TD3 briefly, and scores each against the adversary."""
    reports = {}
    for name in ("SAC", "TD3"):
        agent = make_agent(
            name.lower(), make_task(TASK), seed=seed, learning_starts=steps // 10, **_AGENT
        )
        with tqdm(desc=f"{name} on {TASK}", total=steps, unit="step", disable=None) as bar:
            agent.learn(steps, lambda *_: bar.update() or True)
        reports[name] = _score(TASK, agent, 20, seed)
    return reports


def _score(task: str, policy: Any, episodes: int, seed: int) -> mpw.ReturnReport:
    return mpw.evaluate(
        task, policy, episodes=episodes, temperature=TEMPERATURE, seed=seed, widths=[WIDTH]
    )


def adversary_rows(report: mpw.ReturnReport) -> dict[str, mpw.Estimate]:
    """Returns the three scores that the demo shows for an agent."""
    summary = report.summary()
    return {name: summary[name] for name in ("return", "worst case", f"against width {WIDTH:g}")}
