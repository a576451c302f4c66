"""What an install with no extra must do."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw

RUN = Path(__file__).parents[1] / "baselines" / "runs" / "format1"


def command(*arguments):
    program = Path(sys.executable).with_name("meta-pomdp")
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False)


def make_every_env():
    for env_id in mpg.registered_ids():
        with gym.make(env_id) as env:
            env.reset(seed=0)
            assert env.step(env.action_space.sample())[0] in env.observation_space, env_id


def solve_and_evaluate():
    env = gym.make("MetaPOMDP/Bandit-v0", belief=[0.5, 0.3, 0.2])
    best = mpg.minimize_regret(env.get_wrapper_attr("problem"))
    regret = mpw.evaluate_regret(env, mpw.TabularPolicy(best.policy), episodes=2000, seed=0).regret
    assert abs(regret.value - best.value) < 0.3  # five standard errors
    noise = mpw.GaussianPolicy(lambda _: (0.0, -1.0), gym.make("Hopper-v5").action_space)
    assert np.isfinite(mpw.evaluate("Hopper-v5", noise, episodes=2, seed=0).worst_case).all()


def run_the_commands():
    for arguments in (
        ["list"],
        ["solve", "MetaPOMDP/FourRooms-v0"],
        ["report", RUN],
        ["evaluate", "pretrained:sac:Hopper-v5", "--episodes", "2"],
        ["reproduce", "continuous", "--redraw"],
    ):
        done = command(*arguments)
        assert done.returncode == 0, done.stderr
    refused = command("train", "--agent", "sac", "--env", "Hopper-v5", "--steps", "1", "--out", "x")
    assert 'pip install ".[baselines]"' in refused.stderr


if __name__ == "__main__":
    assert Path(mpg.__file__).is_relative_to(sys.prefix)
    assert not any(map(find_spec, ["torch", "stable_baselines3"]))
    make_every_env()
    solve_and_evaluate()
    run_the_commands()
