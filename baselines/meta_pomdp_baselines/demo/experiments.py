"""The demo's two experiments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines.agents import make_agent
from meta_pomdp_baselines.tasks import make_task

BELIEF = (0.7, 0.15, 0.08, 0.05, 0.02)
TASK = "InvertedPendulum-v5"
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


def train_and_score(steps: int, seed: int) -> dict[str, mpw.ReturnReport]:
    """Trains SAC and TD3 briefly, and scores each against the adversary."""
    reports = {}
    for name in ("SAC", "TD3"):
        agent = make_agent(
            name.lower(), make_task(TASK), seed=seed, learning_starts=steps // 10, **_AGENT
        )
        with tqdm(desc=f"{name} on {TASK}", total=steps, unit="step", disable=None) as bar:
            agent.learn(steps, lambda *_: bar.update() or True)
        reports[name] = mpw.evaluate(
            TASK, agent, episodes=20, temperature=TEMPERATURE, seed=seed, widths=[WIDTH]
        )
    return reports


def adversary_rows(report: mpw.ReturnReport) -> dict[str, mpw.Estimate]:
    """Returns the three scores that the demo shows for an agent."""
    summary = report.summary()
    return {name: summary[name] for name in ("return", "worst case", f"against width {WIDTH:g}")}
