"""Shoves a body at random times."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers import checks
from meta_pomdp_wrappers.base import Step
from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.dynamics.base import DynamicsWrapper

_GRAVITY = 9.81


class Push(DynamicsWrapper):
    """Pushes a body sideways at random times. The force is gone from the task after each step.

    Each push takes a random horizontal direction among those in which the body can move, so none
    of it is lost on a planar robot.

    Args:
        env: A MuJoCo task.
        force: The size of a push, in newtons.
        body: The name of the body; by default the first that has a joint, which is the torso.
        interval: The mean time between pushes, in seconds.
        duration: The length of a push, in seconds, rounded to whole steps (at least one).
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        force: float,
        body: str | None = None,
        interval: float = 1.0,
        duration: float = 0.1,
    ) -> None:
        super().__init__(env, force=force, body=body, interval=interval, duration=duration)
        self.force = checks.non_negative("force", force)
        if not hasattr(self._task, "dt"):
            raise ValueError("Push needs the task's `dt`, the length of a step in seconds")
        model, step_time = self._task.model, self._task.dt
        self._body = int(model.jnt_bodyid[0]) if body is None else self._body_id(body)
        if model.body_weldid[self._body] == 0:
            raise ValueError(f"body {body!r} is fixed to the world, so a push would not move it")
        self._chance = step_time / (step_time + checks.non_negative("interval", interval))
        self._steps = max(1, round(checks.positive("duration", duration) / step_time))
        self._begin_episode(np.random.default_rng())

    @classmethod
    def by_weight(cls, env: gym.Env[Any, Any], share: float) -> Push:
        """Returns pushes of `share` times the robot's weight, which suits robots of any size."""
        model = cls(env, 0.0)._task.model
        weight = _GRAVITY * float(model.body_subtreemass[model.body_rootid[model.jnt_bodyid[0]]])
        return cls(env, checks.non_negative("share", share) * weight)

    def step(self, action: Any) -> Step:
        if self._wait:
            self._wait -= 1
            return self.env.step(action)  # type: ignore[return-value]
        if self._left == self._steps:
            self._push = self.force * self._draw_direction()
        self._left -= 1
        if not self._left:
            self._schedule()
        applied = self._task.data.xfrc_applied[self._body, :2]
        before = applied.copy()
        applied += self._push
        try:
            return self.env.step(action)  # type: ignore[return-value]
        finally:
            applied[:] = before

    def _begin_episode(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._schedule()

    def _schedule(self) -> None:
        self._wait: int = int(self._rng.geometric(self._chance)) - 1
        self._left: int = self._steps

    def _draw_direction(self) -> FloatArray:
        import mujoco

        jacobian = np.zeros((3, self._task.model.nv))
        mujoco.mj_jacBodyCom(self._task.model, self._task.data, jacobian, None, self._body)
        free = np.abs(jacobian[:2]).max(axis=1) > 1e-9
        direction = self._rng.standard_normal(2) * (free | ~free.any())
        return direction / np.linalg.norm(direction)
