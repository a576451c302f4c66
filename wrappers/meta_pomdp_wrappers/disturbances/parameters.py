"""Says which entries of a MuJoCo model make up each quantity, and whether they move anything.

Each function maps the model's field names to masks over their rows or entries. It raises
`NoEffectError` if scaling those entries could not change the motion.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from meta_pomdp_wrappers._utils.checks import BoolArray
from meta_pomdp_wrappers.disturbances.base import NoEffectError

Entries = dict[str, BoolArray]

# The columns of an actuator's gain or bias parameters that its force is proportional to, by type.
_FORCE_COLUMNS = {
    "NONE": [],
    "FIXED": [0],
    "AFFINE": [0, 1, 2],
    "MUSCLE": [2, 3],
    "SO3": [0, 1, 2],
    "PID": [0],
}
_FEEDFORWARD_INPUT = 4
_POSES = 4


def masses(model: Any, bodies: BoolArray) -> Entries:
    """Returns the masses and inertias of `bodies`."""
    if not model.body_mass[bodies & can_move(model)].any():
        raise NoEffectError("no mass to scale: those bodies are massless or fixed to the world")
    return {"body_mass": bodies, "body_inertia": bodies}


def dampers(model: Any, bodies: BoolArray) -> Entries:
    """Returns the damping of the joints that attach `bodies`, with what their actuators add."""
    joints, actuators = bodies[model.dof_bodyid], _joint_actuators(model, bodies)
    entries = _present(
        model,
        dof_damping=joints,
        dof_dampingpoly=joints,
        actuator_damping=actuators,
        actuator_dampingpoly=actuators,
    )
    if not any(getattr(model, name)[chosen].any() for name, chosen in entries.items()):
        raise NoEffectError("no joint damping to scale")
    if _is_disabled(model, "DAMPER", "PASSIVE"):
        raise NoEffectError("no joint damping to scale: the model's options disable it")
    return entries


def motors(model: Any, bodies: BoolArray) -> Entries:
    """Returns what multiplies the force of the actuators on the joints that attach `bodies`."""
    import mujoco

    # An actuator on a tendon or a site belongs to no one body, and is scaled only with all of them.
    everything = bool(bodies[can_move(model)].all())
    chosen = _joint_actuators(model, bodies) | everything
    outputs = getattr(model, "actuator_outadr", np.arange(len(chosen)))
    gears = np.zeros(len(model.actuator_gear), dtype=np.bool_)
    gains = np.zeros(model.actuator_gainprm.shape, dtype=np.bool_)
    biases = np.zeros(model.actuator_biasprm.shape, dtype=np.bool_)

    # A gear also scales the length and velocity that a servo or a muscle senses, and the damping
    # and armature that an actuator adds. So only a plain motor's strength is its gear.
    is_plain = (
        (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
        & (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED)
        & (model.actuator_biastype == mujoco.mjtBias.mjBIAS_NONE)
        & (model.actuator_plugin < 0)
    )
    for name in ("actuator_damping", "actuator_dampingpoly", "actuator_armature"):
        if hasattr(model, name) and len(chosen):
            is_plain &= ~getattr(model, name).reshape(len(chosen), -1).any(axis=1)
    gears[outputs[chosen & is_plain]] = True
    for actuator in np.flatnonzero(chosen & ~is_plain).tolist():
        gain, bias = _force_columns(model, actuator)
        gains[actuator, gain] = biases[actuator, bias] = True

    groups = model.actuator_group
    is_off = (groups >= 0) & (model.opt.disableactuator >> groups.clip(0, 31) & 1 == 1)
    has_force = model.actuator_gainprm.any(axis=1) | (model.actuator_biasprm * biases).any(axis=1)
    is_geared = model.actuator_gear[outputs].any(axis=1)
    is_geared |= model.actuator_trntype == mujoco.mjtTrn.mjTRN_BODY
    if not (chosen & ~is_off & has_force & is_geared).any() or _is_disabled(model, "ACTUATION"):
        raise NoEffectError("no motor to scale")
    # A saturated actuator is as strong as its limits are.
    return _present(
        model,
        actuator_gear=gears,
        actuator_gainprm=gains,
        actuator_biasprm=biases,
        actuator_forcerange=chosen & ~is_plain,
        jnt_actfrcrange=bodies[model.jnt_bodyid],
        tendon_actfrcrange=np.full(model.ntendon, everything),
    )


def frictions(model: Any) -> Entries:
    """Returns the friction of every surface and of every listed pair."""
    import mujoco

    if _is_disabled(model, "CONTACT", "CONSTRAINT"):
        raise NoEffectError("no contact friction to scale: the model's options disable contacts")
    if model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_OVERRIDE):
        raise NoEffectError("no contact friction to scale: the model's options override it")
    if not _has_frictional_contact(model):
        raise NoEffectError(
            "no contact friction to scale: the model's surfaces cannot touch, or their contacts "
            "are frictionless (condim 1 or friction 0)"
        )
    names = ("geom_friction", "pair_friction", "flex_friction")
    return {name: np.full(len(getattr(model, name)), True) for name in names}


def gravity(model: Any) -> Entries:
    """Returns the acceleration of gravity."""
    import mujoco

    if not model.opt.gravity.any():
        raise NoEffectError("no gravity to scale: it is zero in this model")
    if _is_disabled(model, "GRAVITY"):
        raise NoEffectError("no gravity to scale: the model's options disable it")
    weights = np.outer(model.body_mass * (1 - model.body_gravcomp), model.opt.gravity)
    for data in poses(model):
        on_joints = np.zeros(model.nv)
        for body, weight in enumerate(weights):
            mujoco.mj_applyFT(model, data, weight, np.zeros(3), data.xipos[body], body, on_joints)
        if np.abs(on_joints).max(initial=0) > 1e-9 * np.abs(weights).sum():
            return {"opt.gravity": np.full(3, True)}
    raise NoEffectError(
        "no gravity that can move anything: the bodies move only horizontally, or their weight is "
        "balanced or compensated"
    )


def poses(model: Any) -> Iterator[Any]:
    """Yields scratch data in several poses, since a force may have no leverage in the first."""
    import mujoco

    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    for _ in range(_POSES):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        yield data
        mujoco.mj_integratePos(model, data.qpos, rng.standard_normal(model.nv), 1.0)


@contextmanager
def all_enabled(model: Any) -> Iterator[None]:
    """Clears each of the model's flags that takes forces away, for the length of the block."""
    import mujoco

    flags = model.opt.disableflags
    model.opt.disableflags = flags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
    try:
        yield
    finally:
        model.opt.disableflags = flags


def can_move(model: Any) -> BoolArray:
    """Says of each body whether there is a joint between it and the world."""
    return model.body_dofnum[model.body_weldid] > 0


def _joint_actuators(model: Any, bodies: BoolArray) -> BoolArray:
    import mujoco

    kinds, (targets, references) = model.actuator_trntype, model.actuator_trnid.T
    on_joint = (kinds == mujoco.mjtTrn.mjTRN_JOINT) | (kinds == mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    if hasattr(mujoco.mjtTrn, "mjTRN_SO3"):  # It turns a ball joint, or a site against another.
        on_joint |= (kinds == mujoco.mjtTrn.mjTRN_SO3) & (references < 0)
    on_joint[on_joint] = bodies[model.jnt_bodyid[targets[on_joint]]]
    return on_joint


def _force_columns(model: Any, actuator: int) -> tuple[list[int], list[int]]:
    import mujoco

    gain = mujoco.mjtGain(model.actuator_gaintype[actuator]).name.removeprefix("mjGAIN_")
    bias = mujoco.mjtBias(model.actuator_biastype[actuator]).name.removeprefix("mjBIAS_")
    if model.actuator_plugin[actuator] >= 0:
        kind = "a plugin"
    elif gain == "PID" and model.actuator_ctrlspec[actuator] & _FEEDFORWARD_INPUT:
        kind = "a feedforward input"
    elif gain not in _FORCE_COLUMNS or bias not in _FORCE_COLUMNS:
        kind = f"gain type {gain.lower()} and bias type {bias.lower()}"
    else:
        return _FORCE_COLUMNS[gain], _FORCE_COLUMNS[bias]
    name = mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_ACTUATOR, actuator) or actuator
    raise NoEffectError(
        f"no way to scale the force of actuator {name!r}, which has {kind}; "
        "name other joints in `bodies`"
    )


def _has_frictional_contact(model: Any) -> bool:
    """Follows MuJoCo's rules for which surfaces may touch, and whose friction they then use."""
    if ((model.pair_dim > 1) & model.pair_friction.any(axis=1)).any():
        return True
    if (model.flex_contype | model.flex_conaffinity).any():
        return bool((model.flex_condim > 1).any() or (model.geom_condim > 1).any())
    bodies, priority = model.geom_bodyid, model.geom_priority
    welds, moves = model.body_weldid[bodies], can_move(model)[bodies]
    parents = model.body_weldid[model.body_parentid[welds]]
    is_rough = model.geom_friction.any(axis=1)
    for geom in np.flatnonzero(model.geom_condim > 1):
        meets = (model.geom_contype[geom] & model.geom_conaffinity) != 0
        meets |= (model.geom_conaffinity[geom] & model.geom_contype) != 0
        meets &= (welds != welds[geom]) & (moves | moves[geom]) & (priority <= priority[geom])
        meets &= is_rough[geom] | (is_rough & (priority == priority[geom]))
        if welds[geom] and not _is_disabled(model, "FILTERPARENT"):
            meets &= (welds == 0) | ((parents != welds[geom]) & (welds != parents[geom]))
        if model.nexclude:
            low, high = np.minimum(bodies, bodies[geom]), np.maximum(bodies, bodies[geom])
            meets &= ~np.isin((low << 16) + high, model.exclude_signature)
        # A listed pair replaces the contact that its two surfaces would have made.
        meets[model.pair_geom1[model.pair_geom2 == geom]] = False
        meets[model.pair_geom2[model.pair_geom1 == geom]] = False
        if meets.any():
            return True
    return False


def _is_disabled(model: Any, *flags: str) -> bool:
    import mujoco

    bits = (int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}", 0)) for flag in flags)
    return any(model.opt.disableflags & bit for bit in bits)


def _present(model: Any, **entries: BoolArray) -> Entries:
    """Drops the fields in which nothing is chosen, and those that older MuJoCo lacks."""
    return {name: mask for name, mask in entries.items() if hasattr(model, name) and mask.any()}
