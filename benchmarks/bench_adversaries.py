"""What an adversary adds to a step: learning ones on the `Robust` ids, and an SB3 model."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.harness import Comparison, Measurement, duration, median_seconds
from meta_pomdp_wrappers import AdversarialReward, vector
from meta_pomdp_wrappers.adversaries import CountAdversary, NeuralAdversary
from meta_pomdp_wrappers.evaluation.environments import make_env, spaces_of

STEPS = 1000


def run() -> Iterator[Comparison | Measurement]:
    """Yields one row for each task and wrapper."""
    for name in ("HalfCheetah", "Hopper", "Walker2d", "Ant"):
        yield from _robust_steps(name)
    for name in ("HalfCheetah", "Ant"):
        yield _model_as_adversary(f"{name}-v5")
    yield _vector_wrapper(num_envs=64)
    yield _shared_network(num_envs=64)
    for name in ("Hopper", "Ant"):
        yield _replayed_batch(name, size=256)


def _robust_steps(name: str) -> Iterator[Measurement]:
    ids = [f"Robust{name}-v1", f"Robust{name}-v0"]
    walks = [_walk(make_env(f"MetaPOMDP/{env_id}")) for env_id in ids]
    bare, *robust = _step_seconds(_walk(make_env(f"{name}-v5")), *walks)
    for env_id, seconds in zip(ids, robust, strict=True):
        yield Measurement(
            f"a step of `{env_id}`, the adversary's learning included",
            f"{seconds / bare - 1:.0%} over the bare task's {bare * 1e6:.3g} µs",
        )


def _replayed_batch(name: str, size: int) -> Measurement:
    env = make_env(f"MetaPOMDP/Robust{name}-v1")
    _walk(env)()
    adversary = env.get_wrapper_attr("adversary")
    observations = np.array([env.observation_space.sample() for _ in range(size)])
    actions = np.array([env.action_space.sample() for _ in range(size)])
    (seconds,) = median_seconds(lambda: adversary.log_prob(observations, actions), rounds=101)
    return Measurement(f"`NeuralAdversary.log_prob` of {size} steps of {name}", duration(seconds))


def _shared_network(num_envs: int) -> Comparison:
    """Times the wrappers while the tasks run beneath them, and leaves out the tasks' own time."""
    clock = _OwnTime()
    separate = gym.make_vec(
        "Hopper-v5", num_envs, "sync", wrappers=[lambda env: clock.wrap(AdversarialReward, env)]
    )
    shared = clock.wrap(vector.AdversarialReward, gym.make_vec("Hopper-v5", num_envs, "sync"))
    actions = np.random.default_rng(0).uniform(-1, 1, (32, num_envs, 3)).astype(np.float32)

    def walk(envs: Any) -> float:
        clock.seconds = 0.0
        for action in actions:
            envs.step(action)
        return clock.seconds / len(actions)

    separate.reset(seed=0)
    shared.reset(seed=0)
    ours, peer = np.median([(walk(shared), walk(separate)) for _ in range(7)], axis=0)
    what = f"what a shared `NeuralAdversary` adds to a step of {num_envs} Hoppers"
    return Comparison(what, ours, "a scalar wrapper on each", peer)


class _OwnTime:
    """Adds up the CPU time of steps of the wrappers that it makes, less that of their tasks."""

    seconds = 0.0

    def wrap(self, wrapper: Callable[..., Any], task: Any) -> Any:
        observation_space, action_space = spaces_of(task)
        env = wrapper(task, NeuralAdversary(action_space, observation_space))
        env.step, task.step = self._timed(env.step, 1), self._timed(task.step, -1)
        return env

    def _timed(self, step: Callable[[Any], Any], sign: int) -> Callable[[Any], Any]:
        def timed(action: Any) -> Any:
            start = time.process_time()
            result = step(action)
            self.seconds += sign * (time.process_time() - start)
            return result

        return timed


def _model_as_adversary(env_id: str) -> Comparison:
    from stable_baselines3 import SAC

    task = make_env(env_id)
    model = SAC("MlpPolicy", task, buffer_size=1, seed=0, device="cpu")
    observation, _ = task.reset(seed=0)

    def predict() -> None:
        for _ in range(STEPS):
            model.predict(observation)

    adversarial = AdversarialReward(make_env(env_id), model, temperature=0.2)
    bare, wrapped, predicting = _step_seconds(_walk(task), _walk(adversarial), predict)
    what = f"what SAC as the adversary adds to a step of {env_id}"
    return Comparison(what, wrapped - bare, "one `model.predict`", predicting)


def _vector_wrapper(num_envs: int) -> Comparison:
    adversary = CountAdversary(gym.spaces.Discrete(2))
    shared = vector.AdversarialReward(gym.make_vec("CartPole-v1", num_envs, "sync"), adversary)
    separate = gym.make_vec(
        "CartPole-v1", num_envs, "sync", wrappers=[lambda env: AdversarialReward(env, adversary)]
    )
    actions = np.random.default_rng(0).integers(2, size=(100, num_envs))

    def walk(envs: Any) -> None:
        envs.reset(seed=0)
        for action in actions:
            envs.step(action)

    ours, peer = median_seconds(lambda: walk(shared), lambda: walk(separate))
    what = f"a step of {num_envs} CartPoles under the vector `AdversarialReward`"
    return Comparison(what, ours / len(actions), "a scalar wrapper on each", peer / len(actions))


def _walk(env: gym.Env[Any, Any]) -> Callable[[], None]:
    """Returns a job that goes on along one random walk, which is the same in every wrapping."""
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(STEPS)]

    def job() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return job


def _step_seconds(bare: Callable[[], None], *others: Callable[[], None]) -> list[float]:
    """Times the jobs in turns. A walk's cost varies, so each is set against `bare` in its turn."""
    once = partial(median_seconds, rounds=1, warm_up=False, clock=time.process_time)
    seconds = np.array([once(bare, *others) for _ in range(15)])
    ratios = np.median(seconds / seconds[:, :1], axis=0)
    return (ratios * np.median(seconds[:, 0]) / STEPS).tolist()
