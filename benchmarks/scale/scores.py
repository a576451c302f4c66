"""Policies, adversaries and evaluation, as the rows or the episodes grow."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import meta_pomdp_wrappers as mpw
from benchmarks.scale.case import Case, Job
from meta_pomdp_baselines import make_agent
from meta_pomdp_baselines.video import record_video

_RANGES = {"mass": (0.5, 1.5), "friction": (0.5, 1.5)}
_TORQUE, _SENSED = spaces.Box(-2, 2, (1,)), spaces.Box(-8, 8, (3,))
_NOISE = mpw.GaussianPolicy(lambda observations: (observations[:, :1], -1.0), _TORQUE)
_POLICIES: dict[str, Callable[[], Any]] = {
    "`GaussianPolicy`": lambda: _NOISE,
    "`CategoricalPolicy`": lambda: mpw.CategoricalPolicy(np.sin, spaces.Discrete(3)),
    "`NoisyPolicy` around a `FunctionPolicy`": lambda: mpw.NoisyPolicy(
        mpw.FunctionPolicy(lambda observation: observation[:1] / 8), 0.1, _TORQUE
    ),
    "`SB3Policy` of SAC": lambda: mpw.SB3Policy(make_agent("sac", "Pendulum-v1", buffer_size=1)),
}


def _pendulum(steps: int = 20) -> gym.Env[Any, Any]:
    return gym.make("Pendulum-v1", max_episode_steps=steps, disable_env_checker=True)


def cases() -> Iterator[Case]:
    """Yields the cases."""
    for what, make in _POLICIES.items():
        yield Case(f"{what}, drawn and scored", 1000, "rows", partial(_draws, make))
    yield Case("`TabularPolicy`, made, drawn and scored", 10_000, "rows", _table)
    yield Case("`min_width_bonus`", 100_000, "numbers", _bonus)
    yield Case("`save_adversary`, `load_adversary`", 100_000, "counts", _saved_adversary)
    yield Case("`evaluate` on Pendulum, printed and saved", 100, "episodes", _evaluate)
    yield Case("`evaluate` of a `PredictPolicy` on Pendulum", 100, "episodes", _predicted)
    yield Case("`evaluate` on Pendulum, one episode", 1000, "steps", _long_episode)
    yield Case("`evaluate_regret` on `GridWorld`", 1000, "episodes", _regret)
    yield Case("`evaluate_regret` on `PointMass`", 20, "episodes", _continuous_regret)
    yield Case("`evaluate_regret` of a function on `Bandit`", 100, "episodes", _function_regret)
    yield Case("`best_mixture`, `MixturePolicy` on `GridWorld`", 1000, "attempts", _mixture)
    yield Case("`SearchReward` on `Bandit`", 1000, "attempts", _search_reward)
    yield Case("`vector.SearchReward` on `Bandit`", 1000, "sub-environments", _vector_search_reward)
    yield Case("`evaluate_rewards`, `RewardFunctions`", 100, "episodes", _reward_functions)
    yield Case("`evaluate_rewards`, `TermWeights` on Hopper", 20, "episodes", _term_weights)
    yield Case("`stress_test`, `count_stress_episodes` on Hopper", 2, "episodes", _stress)
    yield Case("`record_video` of `PointMass`, as a GIF", 40, "steps", _video)
    yield Case("`dynamics_grid` on Hopper, drawn", 1, "episodes", _grid)
    yield Case("`worst_dynamics` on Hopper", 2, "episodes", _worst)


def _draws(make: Callable[[], Any], rows: int) -> Job:
    policy, rng = make(), np.random.default_rng(0)
    observations = rng.uniform(-1, 1, (rows, *_SENSED.shape))
    return lambda: policy.log_prob(observations, policy.sample(observations, rng)[0])


def _predicted(episodes: int) -> Job:
    policy = mpw.PredictPolicy(make_agent("sac", "Pendulum-v1", buffer_size=1))
    return partial(mpw.evaluate, _pendulum, policy, episodes=episodes, seed=0)


def _table(rows: int) -> Job:
    rng, observations = np.random.default_rng(0), np.arange(rows)
    table = rng.dirichlet(np.ones(4), rows)

    def job() -> object:
        policy = mpw.TabularPolicy(table)
        return policy.log_prob(observations, policy.sample(observations, rng)[0])

    return job


def _bonus(count: int) -> Job:
    return partial(mpw.min_width_bonus, np.random.default_rng(0).random(count), 0.1)


def _saved_adversary(counts: int) -> Job:
    adversary = mpw.CountAdversary(spaces.Discrete(10), spaces.Discrete(counts // 10))

    def job() -> object:
        mpw.save_adversary(adversary, "adversary.npz")
        return mpw.load_adversary("adversary.npz")

    return job


def _evaluate(episodes: int) -> Job:
    def job() -> object:
        report = mpw.evaluate(_pendulum, _NOISE, episodes=episodes, seed=0)
        return str(report), report.save(Path("report.json"))

    return job


def _long_episode(steps: int) -> Job:
    return partial(mpw.evaluate, _pendulum(steps), _NOISE, episodes=1, seed=0)


def _regret(episodes: int) -> Job:
    env_id = "MetaPOMDP/GridWorld-v0"
    policy = mpw.TabularPolicy(gym.make(env_id).get_wrapper_attr("solution").policy)
    return lambda: str(mpw.evaluate_regret(env_id, policy, episodes=episodes, seed=0))


def _mixture(attempts: int) -> Job:
    tables = np.random.default_rng(0).dirichlet(np.ones(4), (10, 8, 25))
    policies = list(map(mpw.TabularPolicy, tables))
    return partial(mpw.best_mixture, "MetaPOMDP/GridWorld-v0", policies, attempts=attempts, seed=0)


def _search_reward(attempts: int) -> Job:
    env = mpw.SearchReward(gym.make("MetaPOMDP/Bandit-v0"))
    return lambda: sum(env.step(pull % 5)[1] for pull in range(attempts) if env.reset())


def _vector_search_reward(count: int) -> Job:
    envs = mpw.vector.SearchReward(gym.make_vec("MetaPOMDP/Bandit-v0", count))
    envs.reset(seed=0)
    return lambda: sum(envs.step(np.arange(count) % 5)[1] for _ in range(20))


def _continuous_regret(episodes: int) -> Job:
    policy = mpw.GaussianPolicy(lambda observations: (0.0, 0.0), spaces.Box(-1, 1, (2,)))
    return partial(mpw.evaluate_regret, "MetaPOMDP/PointMass-v0", policy, episodes=episodes, seed=0)


def _function_regret(episodes: int) -> Job:
    rng = np.random.default_rng(0)
    return lambda: mpw.evaluate_regret(
        "MetaPOMDP/Bandit-v0", lambda observation: rng.integers(5), episodes=episodes, seed=0
    )


def _reward_functions(episodes: int) -> Job:
    rewards = mpw.RewardFunctions([lambda step: step.reward, lambda step: -abs(step.action[0])])
    return partial(mpw.evaluate_rewards, _pendulum, _NOISE, rewards, episodes=episodes, seed=0)


def _flailing() -> mpw.GaussianPolicy:
    return mpw.GaussianPolicy(lambda observations: (0.0, 0.0), spaces.Box(-1, 1, (3,)))


def _term_weights(episodes: int) -> Job:
    weights = mpw.TermWeights({"reward_forward": (0.5, 1.5), "reward_ctrl": (1, 10)})
    return lambda: mpw.evaluate_rewards(
        "Hopper-v5", _flailing(), weights, episodes=episodes, seed=0
    )


def _grid(episodes: int) -> Job:
    arguments = "Hopper-v5", _flailing(), _RANGES
    return lambda: mpw.dynamics_grid(*arguments, episodes=episodes, seed=0).plot("grid.png")


def _worst(episodes: int) -> Job:
    return lambda: mpw.worst_dynamics("Hopper-v5", _flailing(), _RANGES, episodes=episodes, seed=0)


def _stress(episodes: int) -> Job:
    def job() -> object:
        total = mpw.count_stress_episodes("Hopper-v5", _flailing(), episodes=episodes)
        return total, str(mpw.stress_test("Hopper-v5", _flailing(), episodes=episodes, seed=0))

    return job


def _video(steps: int) -> Job:
    arguments = "MetaPOMDP/PointMass-v0", lambda observation: [0, 0], "episode.gif"
    return partial(record_video, *arguments, max_seconds=steps / 4)
