"""The default stress report on pretrained SAC, beside a loop of SB3's `evaluate_policy`."""

from collections.abc import Iterator
from functools import partial

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import meta_pomdp_wrappers as mpw
from benchmarks.harness import Comparison, median_seconds
from meta_pomdp_baselines import pretrained
from meta_pomdp_wrappers.disturbances import DISTURBANCES
from meta_pomdp_wrappers.evaluation.environments import make_env

EPISODES = 10


def run() -> Iterator[Comparison]:
    """Yields two rows for each robot. It needs two idle cores."""
    for env_id in ("Hopper-v5", "HalfCheetah-v5"):
        policy = pretrained("sac", env_id)
        ours = partial(mpw.stress_test, env_id, policy, episodes=EPISODES, seed=0)
        jobs = partial(ours, workers=2), partial(ours, workers=1), partial(_sb3, env_id)
        two, one, peer = median_seconds(*jobs, rounds=1, warm_up=False)
        what = f"`stress_test` of SAC on {env_id}, two workers"
        yield Comparison(what, two, "one worker", one)
        yield Comparison(what, two, "a loop of `evaluate_policy`", peer)


def _sb3(env_id: str) -> None:
    """Runs the same network on the same wrapped tasks."""
    model, policy = (
        SAC("MlpPolicy", make_env(env_id), buffer_size=1, seed=0),
        pretrained("sac", env_id),
    )
    layers = [*zip(policy.weights, policy.biases, strict=True)]
    weight, bias = layers.pop()
    half = len(bias) // 2
    layers += [(weight[:, :half], bias[:half]), (weight[:, half:], bias[half:])]
    arrays = (torch.tensor(array) for weight, bias in layers for array in (weight.T, bias))
    model.actor.load_state_dict(dict(zip(model.actor.state_dict(), arrays, strict=True)))
    evaluate_policy(model, Monitor(make_env(env_id)), EPISODES, deterministic=False)
    for kind in DISTURBANCES.values():
        unit = [kind.unit(make_env(env_id))] if kind.unit else []
        for level in kind.levels:
            env = Monitor(kind.wrapper(make_env(env_id), level, *unit))
            evaluate_policy(model, env, EPISODES, deterministic=False)
