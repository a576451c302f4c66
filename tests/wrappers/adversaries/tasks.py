"""Tiny tasks for the adversaries' tests."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from meta_pomdp_wrappers.adversaries import CountAdversary, GaussianAdversary

ACTION_SPACES = {
    "discrete": spaces.Discrete(3, start=-1),
    "multi-discrete": spaces.MultiDiscrete([2, 3], start=[1, 0]),
    "box": spaces.Box(np.float32([-2, 0]), np.float32([2, 10])),
}


class Wander(gym.Env):
    """Visits three states at random, pays the state's number, and ends at random."""

    def __init__(self, actions="discrete"):
        self.observation_space = spaces.Discrete(3)
        self.action_space = deepcopy(ACTION_SPACES[actions])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.integers(3)), {}

    def step(self, action):
        state = int(self.np_random.integers(3))
        return state, float(state), bool(self.np_random.random() < 0.3), False, {"own": 1.0}


def wander_spec(actions):
    return EnvSpec("Wander-v0", Wander, max_episode_steps=4, kwargs={"actions": actions})


def learner(observation_space, action_space, **settings):
    kind = GaussianAdversary if isinstance(action_space, spaces.Box) else CountAdversary
    return kind(action_space, observation_space, **settings)


def play(env, steps, seed=None, action_seed=0):
    """Returns what each of `steps` random actions gave."""
    env.reset(seed=seed)
    env.action_space.seed(action_seed)
    results = []
    for _ in range(steps):
        results.append(env.step(env.action_space.sample()))
        if results[-1][2] or results[-1][3]:
            env.reset()
    return results


def small():
    """Returns new settings for a tiny model, since SAC writes into those that it is given."""
    return {"policy_kwargs": {"net_arch": [8]}, "device": "cpu", "seed": 0}
