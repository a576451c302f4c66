"""Wrappers that multiply one physical quantity by a factor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers import checks
from meta_pomdp_wrappers.checks import BoolArray, Range, number_or_range
from meta_pomdp_wrappers.dynamics import ledger
from meta_pomdp_wrappers.dynamics.base import DynamicsWrapper


class _Scale(DynamicsWrapper):
    """Scales some rows of some fields of the model, from each reset on."""

    _quantity: str

    def __init__(self, env: gym.Env[Any, Any], factor: Range, **arguments: Any) -> None:
        super().__init__(env, factor=factor, **arguments)
        self._range = number_or_range("factor", factor, minimum=0)
        self.factor = self._range[0]
        self._rows: dict[str, BoolArray] = {}

    def restore(self) -> None:
        ledger.withdraw(self)

    def _select(self, **rows: BoolArray) -> None:
        model = self._task.model
        if not any(getattr(model, name)[chosen].any() for name, chosen in rows.items()):
            raise ValueError(f"{type(self).__name__} finds no {self._quantity} to scale")
        self._rows = rows

    def _begin_episode(self, rng: np.random.Generator) -> None:
        self.factor = float(rng.uniform(*self._range))
        factors = {name: np.ones_like(getattr(self._task.model, name)) for name in self._rows}
        for name, chosen in self._rows.items():
            factors[name][chosen] = self.factor
        ledger.enter(self, factors)


class _ScaleBodies(_Scale):
    def __init__(
        self, env: gym.Env[Any, Any], factor: Range, bodies: str | Iterable[str] | None = None
    ) -> None:
        if not isinstance(bodies, Iterable | None):
            raise TypeError(f"bodies must be a name or a list of names, got {bodies!r}")
        if bodies is not None:
            bodies = [bodies] if isinstance(bodies, str) else list(bodies)
        super().__init__(env, factor, bodies=bodies)
        chosen = np.full(self._task.model.nbody, bodies is None)
        if bodies is not None:
            if not bodies:
                raise ValueError("bodies is empty; leave it out to scale every body")
            chosen[[self._body_id(name) for name in bodies]] = True
        self._select(**self._rows_of(chosen))

    def _rows_of(self, bodies: BoolArray) -> dict[str, BoolArray]:
        raise NotImplementedError


class ScaleMass(_ScaleBodies):
    """Scales the mass and inertia of bodies, as a change of density would.

    Args:
        env: A MuJoCo task.
        factor: A number, or a `(low, high)` range to draw one from at each reset. `.factor` holds
            the current one.
        bodies: The names of the bodies to change; by default, all.

    Example:
        >>> import gymnasium as gym
        >>> env = ScaleMass(gym.make("Hopper-v5"), 2.0, bodies="torso")
        >>> torso = env.unwrapped.model.body("torso")
        >>> before = torso.mass.item()
        >>> _ = env.reset(seed=0), env.reset()
        >>> torso.mass.item() / before
        2.0
    """

    _quantity = "mass"

    def _rows_of(self, bodies: BoolArray) -> dict[str, BoolArray]:
        checks.positive("factor", self._range[0])
        return {"body_mass": bodies, "body_inertia": bodies}


class ScaleDamping(_ScaleBodies):
    """Scales the damping of the joints that attach `bodies`. The arguments are `ScaleMass`'s."""

    _quantity = "joint damping"

    def _rows_of(self, bodies: BoolArray) -> dict[str, BoolArray]:
        return {"dof_damping": bodies[self._task.model.dof_bodyid]}


class ScaleGear(_ScaleBodies):
    """Scales the motors on the joints that attach `bodies`. The arguments are `ScaleMass`'s."""

    _quantity = "motor"

    def _rows_of(self, bodies: BoolArray) -> dict[str, BoolArray]:
        import mujoco

        model = self._task.model
        on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
        # A motor on a tendon or a site belongs to no one body, and is scaled only with all of them.
        motors = np.full(len(on_joint), bodies.all())
        motors[on_joint] = bodies[model.jnt_bodyid[model.actuator_trnid[on_joint, 0]]]
        return {"actuator_gear": motors}


class ScaleFriction(_Scale):
    """Scales the friction of every contact.

    It takes no `bodies`: a contact has the larger friction of its two surfaces, so a slippery foot
    on an unchanged floor would not slip.

    Args:
        env: A MuJoCo task.
        factor: A number, or a `(low, high)` range to draw one from at each reset.
    """

    _quantity = "contact friction"

    def __init__(self, env: gym.Env[Any, Any], factor: Range) -> None:
        super().__init__(env, factor)
        model = self._task.model
        collide = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
        collide &= model.geom_bodyid[:, None] != model.geom_bodyid
        self._select(
            geom_friction=(collide | collide.T).any(axis=1),
            pair_friction=np.full(model.npair, True),
        )
