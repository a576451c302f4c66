"""Keeps a model's own values and the factors on them, so that no change compounds."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.dynamics.base import layers

Factors = dict[str, FloatArray]

# The ledger lives on the task, so that a pickle keeps or drops it together with the changed model.
_ATTRIBUTE = "_dynamics_ledger"
_STATISTICS = ("meaninertia", "meanmass", "meansize", "extent", "center")


def enter(wrapper: gym.Wrapper[Any, Any, Any, Any], factors: Factors) -> None:
    """Multiplies fields of the model by `factors`, in place of that wrapper's earlier ones."""
    task: Any = wrapper.unwrapped
    if not hasattr(task, _ATTRIBUTE):
        setattr(task, _ATTRIBUTE, _Ledger(task.model))
    ledger = getattr(task, _ATTRIBUTE)
    # Two wrappers side by side on one task, as in a loop over factors, take turns.
    ledger.entries = {
        other: entry
        for other, entry in ledger.entries.items()
        if other in layers(wrapper) or wrapper in layers(other)
    } | {wrapper: factors}
    ledger.write(task.model)


def withdraw(wrapper: gym.Wrapper[Any, Any, Any, Any]) -> None:
    """Undoes `enter`. After the last wrapper has left, the model is what it was, bit for bit."""
    task: Any = wrapper.unwrapped
    ledger = getattr(task, _ATTRIBUTE, None)
    if ledger is None or ledger.entries.pop(wrapper, None) is None:
        return
    ledger.write(task.model)
    if not ledger.entries:
        ledger.restore_constants(task.model)
        delattr(task, _ATTRIBUTE)


class _Ledger:
    def __init__(self, model: Any) -> None:
        self.entries: dict[gym.Env[Any, Any], Factors] = {}
        self._originals: dict[str, FloatArray] = {}
        # MuJoCo ends in 0 the names of the constants that it derives in the reference pose.
        derived = [name for name in dir(model) if name.endswith("0") and "_" in name]
        self._constants = {
            name: np.copy(getattr(model, name)) for name in (*derived, "body_subtreemass")
        }
        self._statistics = {name: np.copy(getattr(model.stat, name)) for name in _STATISTICS}

    def write(self, model: Any) -> None:
        import mujoco

        for factors in self.entries.values():
            for name in factors.keys() - self._originals.keys():
                self._originals[name] = getattr(model, name).copy()
        changed = set()
        for name, values in self._originals.items():
            for factors in self.entries.values():
                values = values * factors.get(name, 1.0)
            if not np.array_equal(getattr(model, name), values):
                getattr(model, name)[:] = values
                changed.add(name)
        if changed & {"body_mass", "actuator_gear"}:
            # Contacts and limits are scaled by constants derived from these. Deriving them moves
            # the robot to its reference pose, hence the scratch data.
            mujoco.mj_setConst(model, mujoco.MjData(model))

    def restore_constants(self, model: Any) -> None:
        for name, values in self._constants.items():
            getattr(model, name)[:] = values
        for name, values in self._statistics.items():
            setattr(model.stat, name, values)
