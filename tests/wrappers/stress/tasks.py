import gymnasium as gym
import numpy as np


class OneStep(gym.Env):
    """Gives the action, plus `reward(x, y)`, plus noise that depends on the episode alone."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(-100, 100, (1,), np.float64)

    def __init__(self, x=0.5, y=0.5, luck=0.0, reward=lambda x, y: 0.0):
        self.mean, self.luck = reward(x, y), luck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.standard_normal(1)
        return self.state.copy(), {}

    def step(self, action):
        return self.state.copy(), self.mean + action[0] + self.luck * self.state[0], True, False, {}


def constant(action):
    return lambda observation: [action]
