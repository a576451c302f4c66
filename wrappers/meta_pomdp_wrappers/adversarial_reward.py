"""Lets an adversary pick the reward of any task (Section 5 of the paper)."""

from __future__ import annotations

import math
from typing import Any

import gymnasium as gym

from meta_pomdp_wrappers import batches, checks
from meta_pomdp_wrappers.actions import actions_of
from meta_pomdp_wrappers.base import Step, TaskWrapper
from meta_pomdp_wrappers.policies import ByReference, as_density


class AdversarialReward(TaskWrapper):
    """Pays `r - temperature * log q(a|s)`, where the adversary chooses `q`.

    Against `q = policy`, the worst choice for that policy, the expected return is the MaxEnt
    objective (Theorem 5.2). `info` gains `nominal_reward` and `log_q`.

    Args:
        env: A task with `Discrete`, `MultiDiscrete` or `Box` actions.
        adversary: A `Policy` or SB3 model that has a density. It is held by reference, so it
            follows further training; in a subprocess it is a snapshot.
        temperature: The weight of the adversary's term. At 0 the task is unchanged.
    """

    def __init__(self, env: gym.Env[Any, Any], adversary: Any, temperature: float = 1.0) -> None:
        self.temperature = checks.number("temperature", temperature, minimum=0)
        self.adversary = as_density(adversary, env.observation_space, env.action_space)
        super().__init__(env, adversary=ByReference(self.adversary), temperature=temperature)
        self._actions = actions_of(env.action_space)
        self._observations: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._observations = batches.stack([observation])
        return observation, info

    def step(self, action: Any) -> Step:
        if self._observations is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        actions = self._actions.checked([action])
        log_q = float(self.adversary.log_prob(self._observations, actions)[0])
        if self.temperature and not math.isfinite(log_q):
            raise ValueError(
                f"the adversary gives action {action!r} the log-probability {log_q}, "
                "so the reward would not be finite"
            )
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._observations = batches.stack([observation])
        paid = float(reward) - self.temperature * log_q if self.temperature else float(reward)
        info = {"nominal_reward": float(reward), **info, "log_q": log_q}
        return observation, paid, terminated, truncated, info
