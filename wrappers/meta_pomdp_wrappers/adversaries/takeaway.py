"""An adversary that only subtracts reward, near the action that it predicts."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from meta_pomdp_wrappers._utils import batches, checks
from meta_pomdp_wrappers._utils.batches import snapshot
from meta_pomdp_wrappers._utils.wrappers import Step, reset_needed
from meta_pomdp_wrappers.adversaries.learning import LearningAdversary
from meta_pomdp_wrappers.adversaries.reward import AdversaryWrapper
from meta_pomdp_wrappers.policies.actions import BoxActions, actions_of
from meta_pomdp_wrappers.policies.adapt import as_centres
from meta_pomdp_wrappers.policies.interfaces import PolicyLike


def takeaway_cost(offsets: ArrayLike, width: float) -> checks.FloatArray:
    """Computes the reward that `TakeawayReward` subtracts at depth 1, for a batch of actions.

    Args:
        offsets: Each action minus the adversary's centre, as `(batch, dimensions)`, on the action
            box rescaled to `[-1, 1]`.
        width: The standard deviation of the Gaussian penalty, on the same scale.

    Returns:
        `exp(-|offset|^2 / (2 width^2))` for each row.

    Example:
        >>> takeaway_cost([[0.0, 0.0], [0.2, 0.0]], width=0.2).round(4)
        array([1.    , 0.6065])
    """
    scaled = checks.float_array("offsets", offsets) / checks.positive("width", width)
    if scaled.ndim != 2:
        raise ValueError(f"offsets must have shape (batch, dimensions), got {scaled.shape}")
    return np.exp(-0.5 * np.add.reduce(scaled * scaled, axis=1))


class TakeawayReward(AdversaryWrapper):
    """Subtracts `depth * exp(-|a - c(s)|^2 / (2 width^2))`, where an adversary chooses `c`.

    An agent whose action is predicted exactly loses `depth` per step, and a random one loses less.
    This is not an entropy bonus, so SAC keeps its own. `info` gains `nominal_reward` and `taken`.
    A finite action is clipped to its box, before the adversary and the task see it.

    Args:
        env: A task whose actions are a bounded `Box`.
        adversary: What chooses the centre `c(s)`: a `NeuralAdversary` or `GaussianAdversary`,
            which is copied and learns as in `AdversarialReward`, or the deterministic action of an
            SB3 model (TD3 too), a `GaussianPolicy` or a plain function.
        depth: The most that one step can lose.
        width: The standard deviation of the penalty, on the action box rescaled to `[-1, 1]`.

    Example:
        >>> env = TakeawayReward(gym.make("Pendulum-v1"), lambda observation: [0.5], depth=3.0)
        >>> _ = env.reset(seed=0)
        >>> env.step([0.5])[4]["taken"]
        3.0
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        adversary: LearningAdversary | PolicyLike,
        depth: float = 1.0,
        width: float = 0.2,
    ) -> None:
        actions = actions_of(env.action_space)
        if not isinstance(actions, BoxActions):
            raise TypeError(f"env's actions must be a Box of floats, got {env.action_space}")
        self._actions = actions.require_bounds("TakeawayReward")
        self.depth = checks.non_negative("depth", depth)
        self.width = checks.positive("width", width)
        super().__init__(env, adversary, as_centres, depth=self.depth, width=self.width)

    def step(self, action: Any) -> Step:
        if self._observation is None:
            raise reset_needed()
        action = self._actions.clipped(action)
        predict = self.adversary.centres if self._adapter.learns else self.adversary.mode
        centres = predict(batches.stack([self._observation]))
        offsets = self._actions.to_unit([action]) - self._actions.to_unit(centres)
        taken = self.depth * float(takeaway_cost(offsets, self.width)[0])
        if self._adapter.learns:
            self.adversary.answer(self._observation, action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._observation = snapshot(observation)
        info = {"nominal_reward": float(reward), **info, "taken": taken}
        return observation, float(reward) - taken, terminated, truncated, info
