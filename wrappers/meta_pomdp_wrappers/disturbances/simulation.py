"""Finds the MuJoCo simulation inside a task, for each way in which libraries hold one."""

from __future__ import annotations

import sys
from typing import Any

import gymnasium as gym

# An object and the name of one of its methods.
Method = tuple[Any, str]


class Simulation:
    """The simulation of an unwrapped task that has `model` and `data`, as Gymnasium's tasks do.

    It stores nothing but the task, since a reset or unpickling may build a new model.
    """

    __slots__ = ("task",)

    def __init__(self, task: Any) -> None:
        self.task = task

    @property
    def model(self) -> Any:
        """The `MjModel`."""
        return self.task.model

    @property
    def data(self) -> Any:
        """The `MjData`."""
        return self.task.data

    @property
    def dt(self) -> float | None:
        """The length of a step in seconds, if the task states it."""
        return getattr(self._robot, "dt", None)

    @property
    def keeper(self) -> Any:
        """The object whose attributes a pickle keeps exactly if it keeps changes to the model."""
        return self.task

    def stepping(self) -> Method:
        """Returns the innermost method through which a step runs the physics."""
        robot = self._robot
        return robot, "do_simulation" if hasattr(robot, "do_simulation") else "step"

    def simulating(self) -> list[Method]:
        """Returns the methods through which a reset runs the physics or observes it."""
        robot = self._robot
        # Gymnasium's tasks compute their first observation in `set_state`.
        names = ("set_state", "do_simulation") if hasattr(robot, "set_state") else ("reset",)
        return _existing(robot, *names, "step")

    def recompiled(self) -> list[Method]:
        """Returns the methods that a reset calls once it has replaced what `simulating` named."""
        return []

    @property
    def _robot(self) -> Any:
        """The task, or the inner one that it steps, as Gymnasium-Robotics' mazes and kitchen do."""
        if hasattr(self.task, "dt"):
            return self.task
        inner = (each.unwrapped for each in vars(self.task).values() if isinstance(each, gym.Env))
        sharing = (each for each in inner if getattr(each, "model", None) is self.model)
        return next(sharing, self.task)


class DmControlSimulation(Simulation):
    """The simulation of an adapter, such as shimmy's, that forwards to a dm_control environment."""

    __slots__ = ()

    @property
    def model(self) -> Any:
        return self.task.physics.model.ptr

    @property
    def data(self) -> Any:
        return self.task.physics.data.ptr

    @property
    def dt(self) -> float:
        return self.task.control_timestep()

    @property
    def keeper(self) -> Any:
        # A pickle builds a new adapter around the same dm_control environment, model and all.
        return getattr(self.task.control_timestep, "__self__", self.task)

    def stepping(self) -> Method:
        return self.task.physics, "step"

    def simulating(self) -> list[Method]:
        # The first step reuses the inertias and contacts that the reset's last `forward` computed.
        physics = _existing(self.task.physics, "step", "forward")
        return physics + _existing(self.task.task, "get_observation")

    def recompiled(self) -> list[Method]:
        return _existing(self.task.task, "after_compile")


def find_simulation(env: Any) -> Simulation | None:
    """Returns the simulation of a single task that runs on MuJoCo, and None for anything else."""
    # Whoever holds such a task has imported MuJoCo.
    mujoco = sys.modules.get("mujoco")
    if mujoco is None or not isinstance(env, gym.Env):
        return None
    for simulation in (Simulation(env.unwrapped), DmControlSimulation(env.unwrapped)):
        if isinstance(getattr(simulation, "model", None), mujoco.MjModel):
            return simulation
    return None


def _existing(owner: Any, *names: str) -> list[Method]:
    return [(owner, name) for name in names if hasattr(owner, name)]
