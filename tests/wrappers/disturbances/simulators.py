"""Stand-ins that hold and step a MuJoCo model as other libraries' tasks do."""

from types import SimpleNamespace

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.utils import EzPickle

ROBOT = """<mujoco><worldbody><geom type="plane" size="5 5 1"/>{scenery}
<body name="torso" pos="0 0 .11">
  <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>
  <geom type="box" size=".1 .1 .1" friction=".3" priority="1"/>
  <body name="arm" pos="0 0 .3">
    <joint name="shoulder" axis="0 1 0" damping="1"/><geom size=".08" pos=".2 0 0"/>
  </body>
</body></worldbody><actuator><motor joint="shoulder" gear="100"/></actuator></mujoco>"""
SCENERY = '<body pos="0 3 1"><geom size=".1"/></body>'


class Maze(gym.Env, EzPickle):
    """Like Gymnasium-Robotics' mazes, it steps an inner task and has no `dt` of its own."""

    def __init__(self):
        EzPickle.__init__(self)
        self.robot = gym.make("Hopper-v5").unwrapped
        self.model, self.data = self.robot.model, self.robot.data
        self.observation_space = self.robot.observation_space
        self.action_space = self.robot.action_space

    def reset(self, *, seed=None, options=None):
        return self.robot.reset(seed=seed)

    def step(self, action):
        return self.robot.step(action)


class Physics:
    """Like dm_control's, it ends a step with `mj_step1`, and pickles the model inside the data."""

    def __init__(self, xml):
        self.__setstate__(mujoco.MjData(mujoco.MjModel.from_xml_string(xml)))

    def __getstate__(self):
        return self.data.ptr

    def __setstate__(self, data):
        self.model, self.data = SimpleNamespace(ptr=data.model), SimpleNamespace(ptr=data)

    def forward(self):
        mujoco.mj_forward(self.model.ptr, self.data.ptr)

    def step(self, count):
        for _ in range(count):
            mujoco.mj_step2(self.model.ptr, self.data.ptr)
            mujoco.mj_step1(self.model.ptr, self.data.ptr)

    def after_reset(self):
        options = self.model.ptr.opt
        options.disableflags = int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        self.forward()
        options.disableflags = 0


class Balance:
    """Draws the arm's mass and lets the robot settle. `edit` changes the model by hand."""

    def __init__(self, edit=None):
        self.edit = edit

    def after_compile(self, physics):
        pass

    def initialize_episode(self, physics, rng):
        physics.model.ptr.body("arm").mass *= rng.uniform(0.9, 1.1)
        if self.edit:
            self.edit(physics.model.ptr)
        physics.after_reset()
        physics.step(5)

    def get_observation(self, physics):
        model, data = physics.model.ptr, physics.data.ptr
        return np.r_[data.qpos, data.qvel, data.qfrc_bias, model.body("arm").mass]


class Control:
    """Like a dm_control environment. With `recompiles`, each reset adds a body to a new model."""

    def __init__(self, task, recompiles):
        self.task, self.recompiles, self.resets = task, recompiles, 0
        self.physics = Physics(ROBOT.format(scenery=""))

    def control_timestep(self):
        return 0.01

    def reset(self, rng):
        self.resets += 1
        if self.recompiles:
            self.physics = Physics(ROBOT.format(scenery=SCENERY * self.resets))
            self.task.after_compile(self.physics)
        mujoco.mj_resetData(self.physics.model.ptr, self.physics.data.ptr)
        self.task.initialize_episode(self.physics, rng)
        self.physics.after_reset()


class Shim(gym.Env, EzPickle):
    """Like shimmy's adapter, it forwards attributes and pickles only the environment inside."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (10,), float)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, env):
        EzPickle.__init__(self, env)
        self._env = env

    def __getattr__(self, name):
        return getattr(self._env, name)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._env.reset(self.np_random)
        return self.task.get_observation(self.physics), {}

    def step(self, action):
        self.physics.data.ptr.ctrl[:] = action
        self.physics.step(5)
        observation = self.task.get_observation(self.physics)
        return observation, float(observation[2]), False, False, {}


def suite(edit=None):
    return Shim(Control(Balance(edit), recompiles=False))


def composer(edit=None):
    return Shim(Control(Balance(edit), recompiles=True))
