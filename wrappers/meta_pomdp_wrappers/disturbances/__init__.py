"""Wrappers that disturb a task, and the table of them from which a stress test is built."""

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers.disturbances.base import Disturbance
from meta_pomdp_wrappers.disturbances.push import Push, push_by_weight, robot_weight
from meta_pomdp_wrappers.disturbances.scaling import (
    ScaleDamping,
    ScaleFriction,
    ScaleGear,
    ScaleGravity,
    ScaleMass,
)

# Each key is one that `stress_test` takes in `dynamics`.
DISTURBANCES = {
    "mass": Disturbance(ScaleMass, (0.75, 1.25), "mass factor", check=checks.positive),
    "friction": Disturbance(ScaleFriction, (0.5, 1.5), "friction factor"),
    "damping": Disturbance(ScaleDamping, (0.5, 2.0), "joint damping factor"),
    "gear": Disturbance(ScaleGear, (0.75, 1.25), "actuator strength factor"),
    "gravity": Disturbance(ScaleGravity, (), "gravity factor"),
    "push": Disturbance(
        push_by_weight, (0.5, 1.0), "force / the robot's weight", unchanged=0.0, unit=robot_weight
    ),
}

__all__ = [
    "DISTURBANCES",
    "Push",
    "ScaleDamping",
    "ScaleFriction",
    "ScaleGear",
    "ScaleGravity",
    "ScaleMass",
]
