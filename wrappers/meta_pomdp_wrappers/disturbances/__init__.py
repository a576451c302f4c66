"""Wrappers that disturb a task, and the table of them from which a stress test is built."""

from functools import partial

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers.disturbances.base import Disturbance
from meta_pomdp_wrappers.disturbances.delays import ActionDelay, ObservationDelay, check_delay
from meta_pomdp_wrappers.disturbances.noise import ActionNoise, ObservationNoise
from meta_pomdp_wrappers.disturbances.push import Push, push_by_weight, robot_weight
from meta_pomdp_wrappers.disturbances.random_actions import RandomActions, check_probability
from meta_pomdp_wrappers.disturbances.scaling import (
    ScaleDamping,
    ScaleFriction,
    ScaleGear,
    ScaleGravity,
    ScaleMass,
)
from meta_pomdp_wrappers.disturbances.spread import observation_spread

_on_any_task = partial(Disturbance, unchanged=0, is_physical=False)

# `stress_test` takes the physical kinds in `dynamics`, and the others in `disturbances`.
DISTURBANCES = {
    "mass": Disturbance(ScaleMass, (0.75, 1.25), "mass factor", check=checks.positive),
    "friction": Disturbance(ScaleFriction, (0.5, 1.5), "friction factor"),
    "damping": Disturbance(ScaleDamping, (0.5, 2.0), "joint damping factor"),
    "gear": Disturbance(ScaleGear, (0.75, 1.25), "actuator strength factor"),
    "gravity": Disturbance(ScaleGravity, (), "gravity factor"),
    "push": Disturbance(
        push_by_weight, (0.5, 1.0), "force / the robot's weight", unchanged=0.0, unit=robot_weight
    ),
    "observation_noise": _on_any_task(
        ObservationNoise,
        (0.05, 0.1, 0.2),
        "noise std / the coordinate's std",
        unit=observation_spread,
    ),
    "action_noise": _on_any_task(ActionNoise, (0.1, 0.2, 0.4), "noise std, on actions in [-1, 1]"),
    "observation_delay": _on_any_task(ObservationDelay, (1, 2), "steps", check=check_delay),
    "action_delay": _on_any_task(ActionDelay, (1, 2), "steps", check=check_delay),
    "random_actions": _on_any_task(
        RandomActions, (0.05, 0.1, 0.2), "probability per step", check=check_probability
    ),
}

__all__ = [
    "DISTURBANCES",
    "ActionDelay",
    "ActionNoise",
    "ObservationDelay",
    "ObservationNoise",
    "Push",
    "RandomActions",
    "ScaleDamping",
    "ScaleFriction",
    "ScaleGear",
    "ScaleGravity",
    "ScaleMass",
    "observation_spread",
]
