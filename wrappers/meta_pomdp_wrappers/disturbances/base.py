"""What the disturbances share: the form of a row of their table, and the wrappers' base classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.wrappers import TaskWrapper, layers
from meta_pomdp_wrappers.disturbances.simulation import Simulation, find_simulation

# Sets these streams apart from the task's, and from others that are spawned from the same seed.
_STREAM = 0xD1


@dataclass(frozen=True)
class Disturbance:
    """One kind of disturbance, which a stress test applies at several levels.

    Attributes:
        wrapper: Takes an environment and a level, and returns the wrapped environment. It raises
            `NoEffectError` if it could not change that task, and neither resets nor steps it.
            Environments are reused between runs, so a wrapper that edits the task must be a
            `DynamicsWrapper` and undo that in `restore`.
        levels: The levels that a stress test uses by default.
        meaning: What a level is, as the axis of a plot says it.
        unchanged: The level that leaves the task as it is.
        is_physical: Whether it changes a MuJoCo model, and so is a key of `dynamics`. Any other
            kind is a key of `disturbances`.
        check: Takes a name and a level, and returns the clean level or raises an error.
        unit: Measures what a level of 1 means on a task, which it may reset and step. A stress
            test calls it once, and gives the result to each `wrapper` as a third argument, so
            that every run has the same.
    """

    wrapper: Callable[..., gym.Env[Any, Any]]
    levels: tuple[float, ...]
    meaning: str = "factor"
    unchanged: float = 1.0
    is_physical: bool = True
    check: Callable[[str, Any], float] = checks.non_negative
    unit: Callable[[gym.Env[Any, Any]], Any] | None = None


class NoEffectError(ValueError):
    """A disturbance cannot take effect on this task, or other code has undone it."""


@contextmanager
def intercept(owner: Any, name: str, around: Callable[..., Any]) -> Iterator[None]:
    """Sends calls of one object's method to `around(method, ...)`, for the length of the block."""
    attributes = vars(owner)
    earlier = attributes.get(name)
    attributes[name] = partial(around, getattr(owner, name))
    try:
        yield
    finally:
        if earlier is None:
            del attributes[name]
        else:
            attributes[name] = earlier


def is_mujoco(env: Any) -> bool:
    """Says whether `env` is one task that runs on a MuJoCo model."""
    return find_simulation(env) is not None


def _unknown(name: str) -> Any:
    """Returns a property that hides the task's attribute `name`, if it has one, behind None."""

    def read(wrapper: SeededWrapper) -> None:
        if name not in dir(wrapper.unwrapped):
            raise AttributeError(name)

    return property(read, doc="None: the task's own value does not hold once it is disturbed.")


class SeededWrapper(TaskWrapper):
    """A disturbance that is drawn anew for each episode.

    `reset(seed=)` seeds it, from a stream of its own: the task starts where it would have started.
    """

    optimum = _unknown("optimum")
    uniform_hits = _unknown("uniform_hits")
    uniform_regret = _unknown("uniform_regret")
    maxent_regret = _unknown("maxent_regret")

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        super().__init__(env, **arguments)
        self._position = sum(isinstance(layer, SeededWrapper) for layer in layers(env))
        self._seeds = np.random.SeedSequence()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._seeds = np.random.SeedSequence(seed, spawn_key=(_STREAM, self._position))
        self._begin_episode(self._next_stream())
        return self.env.reset(seed=seed, options=options)

    def _next_stream(self) -> np.random.Generator:
        """One stream per episode, so that its draws do not depend on how long the last one ran."""
        return np.random.default_rng(self._seeds.spawn(1)[0])

    def _begin_episode(self, rng: np.random.Generator) -> None:
        raise NotImplementedError


class DynamicsWrapper(SeededWrapper):
    """A change to a MuJoCo task's physics."""

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        simulation = find_simulation(env)
        if simulation is None:
            raise TypeError(
                f"env must be a single MuJoCo task for {type(self).__name__}, got {env!r}"
            )
        super().__init__(env, **arguments)
        self._view = type(simulation)

    def restore(self) -> None:
        """Takes this wrapper's change out of the model, until its next reset."""

    def close(self) -> None:
        self.restore()
        super().close()

    @property
    def _simulation(self) -> Simulation:
        # Looked up each time, since an inner wrapper may replace the task.
        return self._view(self.unwrapped)

    def _body_id(self, name: str) -> int:
        model = self._simulation.model
        ids = {model.body(body).name: body for body in range(1, model.nbody)}
        ids.pop("", None)
        if not isinstance(name, str) or name not in ids:
            raise ValueError(f"the model has no body {name!r}; its bodies are {', '.join(ids)}")
        return ids[name]
