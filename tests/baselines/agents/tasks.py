"""Small tasks and agents for the tests in this folder."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box

from meta_pomdp_baselines import make_agent


class Drift(gym.Env):
    """Pays for matching the observation. Its episodes end both ways, and its box is lopsided."""

    def __init__(self, shape=(3,), action_space=None):
        self.observation_space = Box(-1, 1, shape, np.float64)
        self.action_space = action_space or Box(np.float32([-1, 0]), np.float32([1, 4]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        reward = -float(np.abs(action.flat[0] - self.state.flat[0]))
        self.steps += 1
        return self._observe(), reward, bool(self.np_random.random() < 0.1), self.steps == 5, {}

    def _observe(self):
        self.state = self.np_random.uniform(-1, 1, self.observation_space.shape)
        return self.state


def small_agent(name, env=None, *, policy_kwargs=None, **kwargs):
    settings = {"seed": 0, "learning_starts": 40, "batch_size": 32, "buffer_size": 1000} | kwargs
    policy_kwargs = {"net_arch": [32, 24]} | (policy_kwargs or {})
    return make_agent(name, env or Drift(), policy_kwargs=policy_kwargs, device="cpu", **settings)


def weights(agent):
    return torch.nn.utils.parameters_to_vector(agent.policy.parameters()).detach()
