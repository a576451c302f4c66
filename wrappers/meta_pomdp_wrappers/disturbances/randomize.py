"""Domain randomization: a task whose disturbances and arguments are drawn anew for each episode."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import Range
from meta_pomdp_wrappers._utils.wrappers import layers
from meta_pomdp_wrappers.adversaries.reward import AdversaryWrapper, share_adversaries
from meta_pomdp_wrappers.disturbances import DISTURBANCES
from meta_pomdp_wrappers.disturbances.arguments import (
    Recipe,
    check_argument,
    declared,
    named_arguments,
)
from meta_pomdp_wrappers.disturbances.base import SeededWrapper, intercept, is_mujoco
from meta_pomdp_wrappers.disturbances.levels import checked_range, draw_level
from meta_pomdp_wrappers.evaluation.environments import Env, EnvKwargs, make_env, spaces_of
from meta_pomdp_wrappers.task_info import get_task_info, registered_id

Ranges = Mapping[str, Range | list[float]]


def make_randomized(env: Recipe, ranges: Ranges, *, env_kwargs: EnvKwargs = None) -> Env:
    """Makes a task for domain randomization, which draws its levels uniformly at each reset.

    The disturbances go beneath any adversary, which so sees what the policy sees and does. Where a
    constructor argument has a range, each episode gets a new instance of the task. An adversary
    then keeps what it has learned, and nothing else does.

    Args:
        env: An id, or a factory that takes the task's arguments by keyword.
        ranges: A `(low, high)` range or one fixed level for each key. A key is a kind of
            disturbance, such as `"mass"` or `"action_delay"`, or a constructor argument in its own
            units. An argument wins over a kind of the same name. Delays, and arguments that are
            integers, take the whole numbers of their range, both ends included.
        env_kwargs: The arguments of the undisturbed task, whose spaces the result has.

    Returns:
        The environment. Its `.arguments` holds this episode's constructor arguments.

    Example:
        >>> env = make_randomized("Pendulum-v1", {"g": (5, 15), "action_delay": (0, 2)})
        >>> _ = env.reset(seed=0)
        >>> 5 <= env.unwrapped.g == env.arguments["g"] <= 15
        True
    """
    return Randomization(env, ranges, env_kwargs).make()


def checked_ranges(name: str, ranges: Any) -> dict[str, Any]:
    """Returns `ranges` in the one form that equal ones share, checked as far as needs no task."""
    if not isinstance(ranges, Mapping) or not all(isinstance(key, str) for key in ranges):
        raise TypeError(f"{name} must map names to numbers or (low, high) ranges, got {ranges!r}")
    result = {}
    for key in sorted(ranges):
        is_size = key in DISTURBANCES and not DISTURBANCES[key].is_physical
        ends = checks.number_or_range(
            f"{name}[{key!r}]", ranges[key], minimum=0 if is_size else -np.inf
        )
        low, high = map(checks.int_if_whole, ends)
        result[key] = low if low == high else [low, high]
    return result


class Randomization:
    """Checks what `make_randomized` is given and measures the units, once for many environments.

    Attributes:
        arguments: The ends of each constructor argument's range.
    """

    def __init__(self, env: Recipe, ranges: Ranges, env_kwargs: EnvKwargs = None) -> None:
        if not (isinstance(env, str) or callable(env)):
            raise TypeError(
                f"env must be an id or a factory, got {env!r}; an instance takes the wrappers "
                "themselves, such as ActionDelay(env, (0, 2))"
            )
        self._recipe, self._kwargs = env, dict(env_kwargs or {})
        self._ranges = checked_ranges("ranges", ranges)
        self.arguments: dict[str, tuple[float, float]] = {}
        # What each kind's wrapper takes after the environment.
        self._levels: dict[str, tuple[Any, ...]] = {}
        with make_env(env, **self._kwargs) as task:
            self.spaces, self.task_info = spaces_of(task), get_task_info(task)
            self._id = registered_id(task)
            named = named_arguments(env, task)
            for key, value in self._ranges.items():
                try:
                    if key in named or key not in DISTURBANCES:
                        self._add_argument(task, key, value)
                    elif DISTURBANCES[key].is_physical and not is_mujoco(task):
                        own = f"; its arguments are {', '.join(named)}" if named else ""
                        raise ValueError(f"the task has no MuJoCo model{own}")
                    else:
                        self._add_kind(task, key, value)
                except (TypeError, ValueError) as error:
                    raise ValueError(f"cannot randomize {key}: {error}") from None

    @property
    def spec(self) -> EnvSpec | None:
        """What `gym.make` needs to make such an environment."""
        kwargs = {"env": self._recipe, "ranges": self._ranges, "env_kwargs": self._kwargs}
        bare: dict[str, Any] = {"order_enforce": False, "disable_env_checker": True}
        entry_point = f"{__name__}:{make_randomized.__name__}"
        return EnvSpec(self._id, entry_point, kwargs=kwargs, **bare) if self._id else None

    def make(self) -> RandomizedTask:
        """Returns a new environment."""
        return RandomizedTask(self)

    def build(self, arguments: Mapping[str, float]) -> Env:
        """Returns the disturbed task with these constructor arguments."""
        unchecked = {"disable_env_checker": True} if isinstance(self._recipe, str) else {}
        env = make_env(self._recipe, **unchecked | self._kwargs | dict(arguments))
        if adversaries := _adversaries(env):
            adversaries[-1].env = self._disturbed(adversaries[-1].env)
            return env
        return self._disturbed(env)

    def _disturbed(self, env: Env) -> Env:
        for key, row in DISTURBANCES.items():
            if key in self._levels:
                env = row.wrapper(env, *self._levels[key])
        return env

    def _add_kind(self, task: Env, key: str, value: Any) -> None:
        row = DISTURBANCES[key]
        low, high = checked_range("its level", value, row.check)
        unit = [row.unit(task)] if row.unit else []
        self._levels[key] = (low if low == high else (low, high), *unit)
        row.wrapper(task, *self._levels[key])  # Raises if it cannot act on this task.

    def _add_argument(self, task: Env, key: str, value: Any) -> None:
        """The task decides the type, since users write a range of real numbers as 5 to 15 too."""

        def add(low: float, high: float) -> None:
            ends = sorted({low, high})
            check_argument(self._recipe, self._kwargs, task, key, ends, ", ".join(DISTURBANCES))
            self.arguments[key] = low, high

        low, high = checks.number_or_range(key, value)
        types, default = declared(self._recipe, self._kwargs, task, key)
        if not (low.is_integer() and high.is_integer()):
            if types == {"int"}:
                raise ValueError(f"the task takes an integer, got {value}")
            add(low, high)
        elif types == {"int"} or (not types and isinstance(default, Integral)):
            add(int(low), int(high))
        else:
            try:
                add(low, high)
            except ValueError:  # Whatever takes it through `**kwargs` may insist on an integer.
                add(int(low), int(high))


class RandomizedTask(SeededWrapper):
    """What `make_randomized` returns.

    Attributes:
        arguments: The constructor arguments of this episode.
    """

    def __init__(self, randomization: Randomization) -> None:
        ranges = randomization.arguments
        self.arguments = {name: low for name, (low, _) in ranges.items()}
        super().__init__(randomization.build(self.arguments))
        self._randomization = randomization
        self._is_remade = any(low < high for low, high in ranges.values())
        # An agent is built once, and is scored on the undisturbed task.
        self.observation_space, self.action_space = deepcopy(randomization.spaces)
        self.task_info = randomization.task_info
        if self._is_remade:
            # Each instance may have other targets, so an evaluation cannot pin them in advance.
            self.listed_belief = None

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self._randomization.spec

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None or not self._is_remade:
            return super().reset(seed=seed, options=options)
        # A new instance needs a seed, which must not make the adversary forget.
        self._begin_episode(rng := self._next_stream())
        with ExitStack() as undo:
            for layer in _adversaries(self.env):
                undo.enter_context(intercept(layer._adapter, "start_over", lambda _: None))
            return self.env.reset(seed=int(rng.integers(2**31)), options=options)

    def _begin_episode(self, rng: np.random.Generator) -> None:
        ranges = self._randomization.arguments
        arguments = {name: draw_level(rng, *ends) for name, ends in ranges.items()}
        if arguments != self.arguments:
            new = self._randomization.build(arguments)
            share_adversaries([self.env, new])
            self.env.close()
            self.env, self.arguments = new, arguments


def _adversaries(env: Env) -> list[AdversaryWrapper]:
    return [layer for layer in layers(env) if isinstance(layer, AdversaryWrapper)]
