"""A wrapper that pushes a body at random times."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import BoolArray, FloatArray, Range, number_or_range
from meta_pomdp_wrappers._utils.wrappers import Step
from meta_pomdp_wrappers.disturbances.base import DynamicsWrapper, NoEffectError, intercept
from meta_pomdp_wrappers.disturbances.parameters import poses

_GRAVITY = 9.81
# A joint with this much damping stands in for a fixed one, as at the base of the Fetch robot.
_LOCKING_DAMPING = 1e6


class Push(DynamicsWrapper):
    """Pushes a body sideways at random times. The force is removed again after each step.

    Each push takes a random horizontal direction among those in which the body can move, so none
    of it is lost on a planar robot.

    Args:
        env: A MuJoCo task.
        force: The size of a push, in newtons, or a `(low, high)` range to draw one from at each
            reset. `.force` holds the current one.
        body: The name of the body; by default the first that has a joint, which is the torso.
        interval: The mean time between pushes, in seconds.
        duration: The length of a push, in seconds, rounded to whole steps (at least one).
        at_start: Whether the first push of each episode comes in its first step.

    Attributes:
        pushed_episodes: How many episodes have had a push so far.

    Example:
        >>> env = Push(gym.make("Hopper-v5"), force=50.0, at_start=True)
        >>> _ = env.reset(seed=0), env.step(np.zeros(3))
        >>> env.pushed_episodes
        1
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        force: Range,
        body: str | None = None,
        interval: float = 1.0,
        duration: float = 0.1,
        *,
        at_start: bool = False,
    ) -> None:
        super().__init__(
            env, force=force, body=body, interval=interval, duration=duration, at_start=at_start
        )
        self.at_start = checks.flag("at_start", at_start)
        self._range = number_or_range("force", force, minimum=0)
        self.force = self._range[0]
        model, step_time = self._simulation.model, self._simulation.dt
        if step_time is None:
            raise ValueError("Push needs the task's `dt`, the length of a step in seconds")
        self._name = body
        self._body = self._find_body()
        if not any(_free_axes(model, data, self._body).any() for data in poses(model)):
            name = model.body(self._body).name or self._body
            raise NoEffectError(
                f"the center of mass of body {name!r} cannot move sideways, so a push would do "
                "nothing; name another in `body`"
            )
        self._probability = step_time / (step_time + checks.non_negative("interval", interval))
        self._steps = max(1, round(checks.positive("duration", duration) / step_time))
        self.pushed_episodes = 0
        self._wait = 0
        self._has_pushed = False
        self._begin_episode(np.random.default_rng())

    @classmethod
    def by_weight(cls, env: gym.Env[Any, Any], share: Range) -> Push:
        """Returns a `Push` of `share`, a number or a range, times the robot's weight."""
        return cls(env, _times("share", share, robot_weight(env)))

    def step(self, action: Any) -> Step:
        if self._wait:
            self._wait -= 1
            return self.env.step(action)  # type: ignore[return-value]
        if self._left == self._steps:
            self._body = self._find_body()  # A reset may have compiled a new model.
            self._push = self.force * self._draw_direction()
        self._left -= 1
        if not self._left:
            self._schedule()
        self.pushed_episodes += not self._has_pushed
        self._has_pushed = True
        return self._pushed_step(action)

    def _pushed_step(self, action: Any) -> Step:
        simulation = self._simulation
        applied = simulation.data.xfrc_applied[self._body, :2]
        before = applied.copy()
        applied += self._push
        intended, simulated = applied.tolist(), []

        def simulate(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            simulated.append(applied.tolist())
            return method(*args, **kwargs)

        try:
            with intercept(*simulation.stepping(), simulate):
                result = self.env.step(action)
            # Code that adds a force of its own, as another `Push` does, removes it again.
            was_reset = simulation.data.time == 0
            if simulated and intended not in (*simulated, applied.tolist()) and not was_reset:
                raise NoEffectError(
                    "code inside Push writes to data.xfrc_applied in each step, which erases the "
                    "push; push another body, or add that force outside Push"
                )
            return result  # type: ignore[return-value]
        finally:
            applied[:] = before

    def _begin_episode(self, rng: np.random.Generator) -> None:
        self._rng = rng
        if self._range[0] < self._range[1]:
            # A stream of its own, so that the times and directions are those of a fixed force.
            self.force = float(rng.spawn(1)[0].uniform(*self._range))
        self._has_pushed = False
        self._schedule()
        if self.at_start:
            self._wait = 0

    def _schedule(self) -> None:
        self._wait = int(self._rng.geometric(self._probability)) - 1
        self._left: int = self._steps

    def _find_body(self) -> int:
        if self._name is None:
            return _first_jointed_body(self._simulation.model)
        return self._body_id(self._name)

    def _draw_direction(self) -> FloatArray:
        free = _free_axes(self._simulation.model, self._simulation.data, self._body)
        direction = self._rng.standard_normal(2) * (free | ~free.any())
        return direction / np.linalg.norm(direction)


def robot_weight(env: gym.Env[Any, Any]) -> float:
    """Returns the weight on Earth, in newtons, of the robot that `Push` pushes by default."""
    push = Push(env, 0.0)
    model = push._simulation.model
    return _GRAVITY * float(model.body_subtreemass[model.body_rootid[push._body]])


def push_by_weight(env: gym.Env[Any, Any], level: Range, weight: float | None = None) -> Push:
    """Returns a `Push` of `level` times `weight`, which is by default the robot's."""
    return Push(env, _times("level", level, robot_weight(env) if weight is None else weight))


def _times(name: str, value: Range, weight: float) -> Range:
    low, high = number_or_range(name, value, minimum=0)
    return low * weight if low == high else (low * weight, high * weight)


def _first_jointed_body(model: Any) -> int:
    if not model.njnt:
        raise NoEffectError("the model has no joint, so a push would do nothing")
    return int(model.jnt_bodyid[0])


def _free_axes(model: Any, data: Any, body: int) -> BoolArray:
    """Says whether the body's center of mass can move along x, and along y, in this pose."""
    import mujoco

    jacobian = np.zeros((3, model.nv))
    mujoco.mj_jacBodyCom(model, data, jacobian, None, body)
    return np.abs(jacobian[:2, model.dof_damping < _LOCKING_DAMPING]).max(axis=1, initial=0) > 1e-9
