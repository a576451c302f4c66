"""Gymnasium's two-joint Reacher model, in MuJoCo. Only making a `Reacher` imports this module."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.resources import files

import mujoco

# As in Reacher-v5: a torque is held for two physics steps of 0.01 s.
_FRAME_SKIP = 2


class Arm:
    """The simulation. The model's own target is a free body that touches nothing, and is unused."""

    def __init__(self) -> None:
        xml = files("gymnasium").joinpath("envs/mujoco/assets/reacher.xml").read_text("utf-8")
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)
        self._elbow, self._fingertip = (self.model.body(name).id for name in ("body1", "fingertip"))

    def rest_at(self, angles: Sequence[float]) -> None:
        """Puts the arm at rest with these angles of the shoulder and the elbow."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:2] = angles
        mujoco.mj_kinematics(self.model, self.data)

    def push(self, torques: Sequence[float]) -> None:
        """Applies one action."""
        self.data.ctrl = torques
        mujoco.mj_step(self.model, self.data, _FRAME_SKIP)
        # `mj_step` leaves the bodies' positions behind the joints'.
        mujoco.mj_kinematics(self.model, self.data)

    def angles(self) -> list[float]:
        """Returns the angles of the shoulder and the elbow."""
        return self.data.qpos.tolist()[:2]

    def velocities(self) -> list[float]:
        """Returns their rates of change, a second."""
        return self.data.qvel.tolist()[:2]

    def elbow(self) -> list[float]:
        """Returns the elbow's x and y."""
        return self.data.xpos[self._elbow].tolist()[:2]

    def fingertip(self) -> list[float]:
        """Returns the fingertip's x and y."""
        return self.data.xpos[self._fingertip].tolist()[:2]
