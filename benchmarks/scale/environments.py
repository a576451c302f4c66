"""Environments and wrappers, as the steps, the copies or the targets grow."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from benchmarks.scale.case import Case, Job
from meta_pomdp_baselines.vec_env import SB3VecEnv
from meta_pomdp_wrappers.evaluation.environments import make_env

Make = Callable[[], Any]
_BANDIT = "MetaPOMDP/Bandit-v0"


def _lake(steps: int = 5) -> gym.Env[Any, Any]:
    return gym.make("FrozenLake-v1", max_episode_steps=steps)


def _pendulum(steps: int = 5) -> gym.Env[Any, Any]:
    return gym.make("Pendulum-v1", max_episode_steps=steps)


def _opposed(wrapper: Any, adversary: Any, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    return wrapper(env, adversary(env.action_space, env.observation_space))


def _changed_hopper() -> gym.Env[Any, Any]:
    env = make_env("Hopper-v5")
    for scale in (mpw.ScaleMass, mpw.ScaleFriction, mpw.ScaleDamping, mpw.ScaleGear):
        env = scale(env, (0.8, 1.2))
    return mpw.Push(env, 10.0)


_WRAPPED: dict[str, Make] = {
    "`MetaPOMDP`, `Targets`, `final_state` on FrozenLake": lambda: mpw.MetaPOMDP(
        _lake(), mpw.Targets([1, 4]), mpw.final_state
    ),
    "`MetaPOMDP`, `whole_trajectory` on FrozenLake": lambda: mpw.MetaPOMDP(
        _lake(2), mpw.Targets([[0, 1, 2]]), mpw.whole_trajectory
    ),
    "`MetaPOMDP`, `WithinRadius` on Pendulum": lambda: mpw.MetaPOMDP(
        _pendulum(), mpw.Targets([[1, 0]]), mpw.WithinRadius(0.3, [0, 1])
    ),
    "`ObservationNoise`, `observation_spread`, `ActionNoise` on Pendulum": lambda: mpw.ActionNoise(
        mpw.ObservationNoise(_pendulum(200), 0.1), 0.1
    ),
    "`ObservationDelay`, `ActionDelay`, `RandomActions` on FrozenLake": lambda: mpw.RandomActions(
        mpw.ActionDelay(mpw.ObservationDelay(_lake(), 1), 1), 0.1
    ),
    "`ObserveStep` on FrozenLake": lambda: mpw.ObserveStep(_lake(), 5),
    "`AdversarialReward`, `CountAdversary` on FrozenLake": lambda: _opposed(
        mpw.AdversarialReward, mpw.CountAdversary, _lake()
    ),
    "`AdversarialReward`, `NeuralAdversary` on FrozenLake": lambda: _opposed(
        mpw.AdversarialReward, mpw.NeuralAdversary, _lake()
    ),
    "`TakeawayReward`, `GaussianAdversary` on Pendulum": lambda: _opposed(
        mpw.TakeawayReward, mpw.GaussianAdversary, _pendulum(200)
    ),
}


def cases() -> Iterator[Case]:
    """Yields the cases."""
    for env_id in mpg.registered_ids():
        name = f"`{env_id.removeprefix('MetaPOMDP/').removesuffix('-v0')}`"
        is_locomotion = gym.spec(env_id).max_episode_steps is not None
        steps = 200 if is_locomotion else 2000
        yield Case(name, steps, "steps", partial(_steps, partial(make_env, env_id)))
        if gym.spec(env_id).vector_entry_point:
            copies = partial(_vector_steps, partial(gym.make_vec, env_id))
            yield Case(f"{name}, 100 vector steps", 4096, "sub-environments", copies)
    yield Case("`Bandit`, made and stepped 1,000 times", 10_000, "arms", _large_bandit)
    for what, make in _WRAPPED.items():
        yield Case(what, 1000, "steps", partial(_steps, make))
    yield Case(
        "`ScaleMass`, `ScaleFriction`, `ScaleDamping`, `ScaleGear`, `Push` on Hopper",
        200,
        "steps",
        partial(_steps, _changed_hopper),
    )
    yield Case(
        "`ScaleGravity` on Hopper",
        200,
        "steps",
        partial(_steps, lambda: mpw.ScaleGravity(make_env("Hopper-v5"), (0.8, 1.2))),
    )
    yield Case("`make_randomized` on Pendulum, made and stepped", 1000, "steps", _randomized)
    yield Case("`Targets`, made and drawn from 1,000 times", 10_000, "targets", _targets)
    yield Case(
        "`vector.AdversarialReward` on CartPole, 100 steps",
        1000,
        "sub-environments",
        partial(_vector_steps, _opposed_cart_poles),
    )
    yield Case("`SB3VecEnv` on `Bandit`, 100 steps", 64, "sub-environments", _sb3_steps)


def _random_actions(space: gym.Space[Any], count: int) -> Any:
    if isinstance(space, gym.spaces.Discrete):
        return np.random.default_rng(0).integers(space.n, size=count)
    batch = batch_space(space, count)
    batch.seed(0)
    return batch.sample()


def _steps(make: Make, steps: int) -> Job:
    env = make()
    actions = list(_random_actions(env.action_space, steps))

    def job() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return job


def _randomized(steps: int) -> Job:
    return lambda: _steps(lambda: mpw.make_randomized("Pendulum-v1", {"g": (5, 15)}), steps)()


def _vector_steps(make: Callable[[int], Any], copies: int) -> Job:
    envs = make(copies)
    batches = np.split(_random_actions(envs.single_action_space, 100 * copies), 100)

    def job() -> None:
        envs.reset(seed=0)
        for actions in batches:
            envs.step(actions)

    return job


def _large_bandit(arms: int) -> Job:
    return lambda: _steps(partial(gym.make, _BANDIT, arms=arms), 1000)()


def _targets(count: int) -> Job:
    def job() -> object:
        targets, rng = mpw.Targets(range(count)), np.random.default_rng(0)
        return [targets(rng) for _ in range(1000)]

    return job


def _opposed_cart_poles(copies: int) -> Any:
    envs = gym.make_vec("CartPole-v1", copies)
    return mpw.vector.AdversarialReward(envs, mpw.CountAdversary(envs.single_action_space))


def _sb3_steps(copies: int) -> Job:
    envs, actions = SB3VecEnv(gym.make_vec(_BANDIT, copies)), np.arange(copies) % 5

    def job() -> None:
        envs.reset()
        for _ in range(100):
            envs.step(actions)

    return job
