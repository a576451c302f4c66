"""Wrappers that multiply one physical quantity by a factor.

Other code may draw the model's parameters anew. Every reset beneath the wrappers sees the unscaled
model, and the factors then multiply whatever it has left there. So a factor is never erased by
domain randomization, and never compounds with it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from operator import attrgetter
from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import BoolArray, FloatArray, Range, number_or_range
from meta_pomdp_wrappers._utils.wrappers import Step, layers
from meta_pomdp_wrappers.disturbances import parameters
from meta_pomdp_wrappers.disturbances.base import DynamicsWrapper, NoEffectError, intercept
from meta_pomdp_wrappers.disturbances.parameters import Entries
from meta_pomdp_wrappers.disturbances.simulation import Simulation
from meta_pomdp_wrappers.meta_pomdp.retry import MetaPOMDP

# Overrides live beside the model, so that a pickle keeps or drops them together with its changes.
_ATTRIBUTE = "_parameter_overrides"
_STATISTICS = ("meaninertia", "meanmass", "meansize", "extent", "center")
# Deriving the constants must leave these alone. A muscle's default force is relative to the first,
# and would grow with the mass it moves. A task may have edited what the others follow from.
_KEPT = (
    "actuator_acc0",
    "body_sameframe",
    "bvh_aabb",
    "dof_length",
    "eq_data",
    "geom_aabb",
    "geom_rbound",
    "geom_sameframe",
    "site_sameframe",
)
# A field's name may have a dot, as `opt.gravity` does.
_reader = cache(attrgetter)


class _Scale(DynamicsWrapper):
    """Scales some entries of some fields of the model, from each reset on."""

    def __init__(self, env: gym.Env[Any, Any], factor: Range, **arguments: Any) -> None:
        super().__init__(env, factor=factor, **arguments)
        self._range = number_or_range("factor", factor, minimum=0)
        self.factor = self._range[0]
        self._reset_in_steps = [
            layer.env
            for layer in layers(env)
            if isinstance(layer, MetaPOMDP | gym.wrappers.Autoreset)
        ]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        return self._reset_unscaled(super().reset, seed=seed, options=options)

    def step(self, action: Any) -> Step:
        if self._reset_in_steps:
            with ExitStack() as undo:
                for inner in self._reset_in_steps:
                    undo.enter_context(intercept(inner, "reset", self._reset_unscaled))
                result = self.env.step(action)
        else:
            result = self.env.step(action)
        overrides = _Overrides.find(self._simulation)
        if overrides and (field := overrides.overwritten(self)):
            # Whether the new values were computed from the scaled ones cannot be known.
            raise NoEffectError(
                f"other code has replaced {field} since the last reset, which erases a scale "
                "factor; draw parameters during reset, inside the wrappers that scale them"
            )
        return result  # type: ignore[return-value]

    def restore(self) -> None:
        if overrides := _Overrides.find(self._simulation):
            overrides.withdraw(self)

    def _reset_unscaled(self, reset: Callable[..., Any], **arguments: Any) -> Any:
        task = self.unwrapped
        overrides = _Overrides.of(self._simulation)
        with overrides.resetting():
            result = reset(**arguments)
            if self.unwrapped is not task:
                raise NoEffectError(
                    f"{type(self).__name__} cannot scale a task that is replaced at each reset"
                )
            # The reset may have drawn parameters that leave nothing to scale.
            overrides.select_again(self)
        return result

    def _begin_episode(self, rng: np.random.Generator) -> None:
        self.factor = float(rng.uniform(*self._range))
        _Overrides.of(self._simulation).enter(self, self.factor)

    def find_entries(self) -> Entries:
        """Returns a mask over each field of the model that this wrapper scales."""
        try:
            return self._entries_of(self._simulation.model)
        except NoEffectError as error:
            raise NoEffectError(f"{type(self).__name__} finds {error}") from None

    def _entries_of(self, model: Any) -> Entries:
        raise NotImplementedError


class _ScaleBodies(_Scale):
    def __init__(
        self, env: gym.Env[Any, Any], factor: Range, bodies: str | Iterable[str] | None = None
    ) -> None:
        if bodies is not None:
            bodies = [bodies] if isinstance(bodies, str) else list(bodies)
        super().__init__(env, factor, bodies=bodies)
        if bodies == []:
            raise ValueError("bodies is empty; leave it out to scale every body")
        self._names = bodies
        self.find_entries()

    def _bodies(self) -> BoolArray:
        chosen = np.full(self._simulation.model.nbody, self._names is None)
        chosen[[self._body_id(name) for name in self._names or ()]] = True
        return chosen


class ScaleMass(_ScaleBodies):
    """Scales the mass and inertia of bodies, as a change of density would.

    Args:
        env: A MuJoCo task.
        factor: A number, or a `(low, high)` range to draw one from at each reset. `.factor` holds
            the current one.
        bodies: The names of the bodies to change; by default, all.

    Example:
        >>> env = ScaleMass(gym.make("Hopper-v5"), 2.0, bodies="torso")
        >>> torso = env.unwrapped.model.body("torso")
        >>> before = torso.mass.item()
        >>> _ = env.reset(seed=0), env.reset()
        >>> torso.mass.item() / before
        2.0
    """

    def _entries_of(self, model: Any) -> Entries:
        checks.positive("factor", self._range[0])
        return parameters.masses(model, self._bodies())


class ScaleDamping(_ScaleBodies):
    """Scales the damping of the joints that attach `bodies`.

    Args:
        env: A MuJoCo task.
        factor: A number, or a `(low, high)` range to draw one from at each reset.
        bodies: The names of the bodies whose joints to change; by default, all.

    Example:
        >>> env = ScaleDamping(gym.make("Hopper-v5"), (0.5, 2.0), bodies=["thigh", "leg"])
    """

    def _entries_of(self, model: Any) -> Entries:
        return parameters.dampers(model, self._bodies())


class ScaleGear(_ScaleBodies):
    """Scales the strength of the actuators on the joints that attach `bodies`.

    In every state and under every action, their force is `factor` times what it was, and so are
    its limits. A servo keeps its target.

    Args:
        env: A MuJoCo task.
        factor: A number, or a `(low, high)` range to draw one from at each reset.
        bodies: The names of the bodies whose joints to change; by default, all.

    Example:
        >>> env = ScaleGear(gym.make("Hopper-v5"), 0.5, bodies="foot")
    """

    def _entries_of(self, model: Any) -> Entries:
        return parameters.motors(model, self._bodies())


class ScaleFriction(_Scale):
    """Scales the friction of every contact.

    It takes no `bodies`: a contact has the larger friction of its two surfaces, so a slippery foot
    on an unchanged floor would not slip.

    Args:
        env: A MuJoCo task.
        factor: A number, or a `(low, high)` range to draw one from at each reset.

    Example:
        >>> env = ScaleFriction(gym.make("Hopper-v5"), 0.5)
    """

    def __init__(self, env: gym.Env[Any, Any], factor: Range) -> None:
        super().__init__(env, factor)
        self.find_entries()

    def _entries_of(self, model: Any) -> Entries:
        return parameters.frictions(model)


class ScaleGravity(_Scale):
    """Scales gravity. Unlike a change of mass, this leaves the bodies' inertia as it is.

    Args:
        env: A MuJoCo task.
        factor: A number, or a `(low, high)` range to draw one from at each reset.

    Example:
        >>> env = ScaleGravity(gym.make("Hopper-v5"), 2.0)
        >>> _ = env.reset(seed=0)
        >>> env.unwrapped.model.opt.gravity.tolist()
        [0.0, 0.0, -19.62]
    """

    def __init__(self, env: gym.Env[Any, Any], factor: Range) -> None:
        super().__init__(env, factor)
        self.find_entries()

    def _entries_of(self, model: Any) -> Entries:
        return parameters.gravity(model)


class _Overrides:
    """The factors on one task's model, and the values that they have replaced."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._factors: dict[_Scale, float] = {}
        self._entries: dict[_Scale, Entries] = {}
        # For each changed field: its own values, and those that were written over them.
        self._fields: dict[str, tuple[FloatArray, FloatArray]] = {}
        self._constants: dict[str, tuple[FloatArray, FloatArray]] = {}
        self._statistics: dict[str, Any] = {}
        self._model: Any = None
        self._scratch: Any = None
        self._is_applied = False
        self._is_resetting = False

    def __getstate__(self) -> dict[str, Any]:
        # dm_control pickles its model inside its data, so ours would become a second copy.
        return vars(self) | {"_model": None, "_scratch": None}

    @staticmethod
    def find(simulation: Simulation) -> _Overrides | None:
        """Returns the task's overrides, if it has any."""
        overrides = vars(simulation.keeper).get(_ATTRIBUTE)
        if overrides and overrides._model is None:
            overrides._model = simulation.model
        return overrides

    @classmethod
    def of(cls, simulation: Simulation) -> _Overrides:
        """Returns the task's overrides, which are made on first use."""
        overrides = cls.find(simulation) or cls(simulation)
        setattr(simulation.keeper, _ATTRIBUTE, overrides)
        return overrides

    def withdraw(self, wrapper: _Scale) -> None:
        """Removes a wrapper's factor. After the last, the model is what it was, bit for bit."""
        if self._factors.pop(wrapper, None) is None:
            return
        self._remove()
        if self._factors:
            self._apply()
        else:
            delattr(self._simulation.keeper, _ATTRIBUTE)

    def overwritten(self, wrapper: _Scale) -> str | None:
        """Returns the name of a field in which other code has replaced a scaled value, if any."""
        if not self._is_applied or wrapper not in self._factors:
            return None
        if self._model is not self._simulation.model:
            return "the whole model"
        for name, (own, written) in self._fields.items():
            current = _reader(name)(self._model)
            if current.tobytes() == written.tobytes():
                continue
            if ((current != written) & (written != own)).any():
                return f"model.{name}"
        return None

    def enter(self, wrapper: _Scale, factor: float) -> None:
        """Sets a wrapper's factor, which takes effect when the reset under way ends."""
        # Two wrappers side by side on one task, as in a loop over factors, take turns.
        self._factors = {
            other: each
            for other, each in self._factors.items()
            if other in layers(wrapper) or wrapper in layers(other)
        } | {wrapper: factor}
        self._entries = {key: each for key, each in self._entries.items() if key in self._factors}

    def select_again(self, wrapper: _Scale) -> None:
        """Asks a wrapper which entries of the model it scales."""
        self._entries[wrapper] = wrapper.find_entries()

    @contextmanager
    def resetting(self) -> Iterator[None]:
        """Shows the unscaled model to a reset, except in the simulation that the reset runs."""
        if self._is_resetting:
            yield
            return
        self._remove()
        self._is_resetting = True
        try:
            with ExitStack() as undo:
                self._scale_simulation(undo)
                for owner, name in self._simulation.recompiled():
                    undo.enter_context(intercept(owner, name, partial(self._recompiled, undo)))
                yield
        finally:
            self._is_resetting = False
            self._apply()

    def _scale_simulation(self, undo: ExitStack) -> None:
        for owner, name in self._simulation.simulating():
            undo.enter_context(intercept(owner, name, self._run_scaled))

    def _recompiled(self, undo: ExitStack, method: Callable[..., Any], *args: Any) -> Any:
        self._scale_simulation(undo)
        return method(*args)

    def _run_scaled(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._is_applied:
            return method(*args, **kwargs)
        self._apply()
        try:
            return method(*args, **kwargs)
        finally:
            self._remove()

    def _apply(self) -> None:
        model = self._simulation.model
        if model is not self._model:
            self._model, self._entries, self._scratch = model, {}, None
        scaled: dict[str, FloatArray] = {}
        for wrapper, factor in self._factors.items():
            if wrapper not in self._entries:
                # dm_control switches features off for part of a reset, which checks at its end.
                with parameters.all_enabled(model):
                    self.select_again(wrapper)
            for name, chosen in self._entries[wrapper].items():
                if name not in scaled:
                    scaled[name] = _reader(name)(model).copy()
                scaled[name][chosen] *= factor
        for name, values in scaled.items():
            field = _reader(name)(model)
            if field.tobytes() != values.tobytes():
                self._fields[name] = field.copy(), values
                field[:] = values
        self._is_applied = True
        if "body_mass" in self._fields:
            self._derive_constants(model)

    def _derive_constants(self, model: Any) -> None:
        """Contacts and limits are scaled by constants that MuJoCo derives from the masses."""
        import mujoco

        before = {name: getattr(model, name).copy() for name in _constant_names()}
        kept = {name: getattr(model, name).copy() for name in _KEPT if hasattr(model, name)}
        self._statistics = {name: np.copy(getattr(model.stat, name)) for name in _STATISTICS}
        # Deriving them moves the robot to its reference pose, hence the scratch data.
        self._scratch = self._scratch or mujoco.MjData(model)
        mujoco.mj_setConst(model, self._scratch)
        for name, own in kept.items():
            getattr(model, name)[:] = own
        for name, own in before.items():
            if (field := getattr(model, name)).tobytes() != own.tobytes():
                self._constants[name] = own, field.copy()

    def _remove(self) -> None:
        """Puts the model's own values back, except where other code has written new ones."""
        for name, (own, written) in (self._fields | self._constants).items():
            field = _reader(name)(self._model)
            np.copyto(field, own, where=field == written)
        for name, value in self._statistics.items():
            setattr(self._model.stat, name, value)
        self._fields, self._constants, self._statistics = {}, {}, {}
        self._is_applied = False


@cache
def _constant_names() -> list[str]:
    """The constants that MuJoCo derives in the reference pose have names that end in 0."""
    import mujoco

    derived = [name for name in dir(mujoco.MjModel) if name.endswith("0") and "_" in name]
    return [*derived, "body_subtreemass"]
