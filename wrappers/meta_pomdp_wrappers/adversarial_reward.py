"""Lets an adversary pick the reward of any task (Section 5 of the paper)."""

from __future__ import annotations

import math
from typing import Any

import gymnasium as gym

from meta_pomdp_wrappers import batches, checks
from meta_pomdp_wrappers.actions import actions_of
from meta_pomdp_wrappers.adversaries.opponent import (
    Opponent,
    OpposedWrapper,
    unpayable,
)
from meta_pomdp_wrappers.base import Step, require_env, reset_needed
from meta_pomdp_wrappers.batches import snapshot
from meta_pomdp_wrappers.policies import DistributionPolicy
from meta_pomdp_wrappers.task_info import TaskInfo, with_adversary


class AdversarialReward(OpposedWrapper):
    """Pays `r - temperature * log q(a|s)`, where the adversary chooses `q`.

    Against `q = policy`, the worst choice for that policy, the expected return is the MaxEnt
    objective (Theorem 5.2). Against any other `q` it is more. `info` gains `nominal_reward` and
    `log_q`.

    Args:
        env: A task with `Discrete`, `MultiDiscrete` or `Box` actions.
        adversary: A `LearningAdversary`, or a `Policy` or SB3 model that has a density. The first
            is copied to `.adversary`, scores each action before it learns from it, and unless
            frozen is set back by a seeded reset. The others are held by reference, so they follow
            further training; in a subprocess they are snapshots.
        temperature: The weight of the adversary's term. At 0 the task is unchanged.

    Example:
        >>> from meta_pomdp_wrappers.adversaries import CountAdversary
        >>> task = gym.make("CartPole-v1")
        >>> env = AdversarialReward(task, CountAdversary(task.action_space))
        >>> _ = env.reset(seed=0)
        >>> [round(env.step(action)[1], 3) for action in (0, 0, 1)]
        [1.693, 1.405, 2.386]
    """

    def __init__(self, env: gym.Env[Any, Any], adversary: Any, temperature: float = 1.0) -> None:
        require_env(env)
        self.temperature = checks.non_negative("temperature", temperature)
        opponent = Opponent(adversary, env.observation_space, env.action_space)
        super().__init__(env, opponent, temperature=self.temperature)
        self._actions = actions_of(env.action_space)
        self._checks_actions = isinstance(opponent.adversary, DistributionPolicy)

    @property
    def task_info(self) -> TaskInfo:
        """The inner task's record, with this adversary's temperature."""
        return with_adversary(self.env, self.temperature)

    def step(self, action: Any) -> Step:
        if self._observation is None:
            raise reset_needed()
        opponent, temperature = self._opponent, self.temperature
        if opponent.learns:
            log_q = opponent.adversary.answer(self._observation, action)
        else:
            observations = batches.stack([self._observation])
            actions = [action] if self._checks_actions else self._actions.checked([action])
            log_q = float(opponent.adversary.log_prob(observations, actions)[0])
        if temperature and not math.isfinite(log_q):
            raise unpayable(action, log_q)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._observation = snapshot(observation)
        nominal = float(reward)
        paid = nominal - temperature * log_q if temperature else nominal
        info = {"nominal_reward": nominal, **info, "log_q": log_q}
        return observation, paid, terminated, truncated, info
