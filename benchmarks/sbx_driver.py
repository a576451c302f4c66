"""Trains an SBX agent on request. It runs in SBX's own environment, without our packages.

The first line of input is JSON: the class, the task, the settings and `n_envs`. Each
later line is a number of steps to train, and is answered with a line once they are done.
"""

import json
import sys

import jax
import mujoco
import numpy as np
import sbx
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize


def main() -> None:
    """Serves one agent until the input ends."""
    mujoco.set_mju_user_warning(lambda message: None)
    request = json.loads(input())
    env, settings = make_vec_env(request["env"], request["n_envs"]), request["settings"]
    if env.num_envs > 1:
        env = VecNormalize(env, norm_reward=False)
    if noise := settings.get("action_noise"):
        zeros = np.zeros(env.action_space.shape)
        settings["action_noise"] = NormalActionNoise(zeros, zeros + noise)
    agent = getattr(sbx, request["class"])("MlpPolicy", env, seed=0, **settings)
    for line in sys.stdin:
        agent.learn(int(line), reset_num_timesteps=False)
        jax.block_until_ready(agent.policy.qf_state)
        print(agent.num_timesteps, flush=True)


if __name__ == "__main__":
    main()
