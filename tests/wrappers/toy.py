"""Tiny environments whose answers can be worked out by hand."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Echo(gym.Env):
    """Lasts `length` steps in any spaces, pays 1 a step, and records the actions."""

    def __init__(self, observation_space=None, action_space=None, length=1):
        self.observation_space = observation_space or spaces.Box(-1, 1, (3,))
        self.action_space = action_space or spaces.Box(-1, 1, (2,))
        self.length = length
        self.taken = []
        self.closed = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.taken.append(action)
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.steps >= self.length, False, {}

    def close(self):
        self.closed = True


class Arms(gym.Env):
    """One step, which ends in the state that the action names."""

    def __init__(self, arms=3):
        self.observation_space = spaces.Discrete(arms)
        self.action_space = spaces.Discrete(arms)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return int(action), 0.0, True, False, {}


class Stopping(gym.Env):
    """Action 0 pays 2 and goes on, and action 1 pays 1 and ends the episode."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 2.0 - action, bool(action), False, {}


def agrees(samples, expected):
    """Whether a mean is within four standard errors of its expectation."""
    samples = np.asarray(samples, dtype=float)
    return abs(samples.mean() - expected) <= 4 * samples.std(ddof=1) / np.sqrt(len(samples))
