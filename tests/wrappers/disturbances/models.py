"""Small MuJoCo tasks, and ways to look at one from the outside."""

import gymnasium as gym
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

from meta_pomdp_wrappers.disturbances.simulation import find_simulation


class Toy(MujocoEnv):
    """Simulates any model, and observes its positions and velocities."""

    def __init__(self, xml, folder):
        (folder / "toy.xml").write_text(f"<mujoco>{xml}</mujoco>")
        super().__init__(str(folder / "toy.xml"), 5, None)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.state_vector().shape, float)
        self.action_space = gym.spaces.Box(-1, 1, (self.model.nu,))

    def reset_model(self):
        self.set_state(self.init_qpos, self.init_qvel)
        return self.state_vector()

    def step(self, action):
        self.do_simulation(action, self.frame_skip)
        return self.state_vector(), 0.0, False, False, {}


def snapshot(env):
    """Returns every array of the model, its statistics and its options, as bytes."""
    model = find_simulation(env).model
    return {
        name: np.asarray(value).tobytes()
        for holder in (model, model.stat, model.opt)
        for name in dir(holder)
        if not name.startswith("_")
        and isinstance(value := getattr(holder, name), np.ndarray | float)
    }


def trajectory(env, seed=0, steps=40):
    """Returns the observations under fixed actions, past any fall."""
    actions = np.random.default_rng(1).uniform(-0.4, 0.4, (steps, *env.action_space.shape))
    return np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)])
