import os
import subprocess
import sys
import threading
import time

import pytest

from meta_pomdp_wrappers import stress_test
from meta_pomdp_wrappers._utils.workers import in_workers
from tests.wrappers.stress.tasks import OneStep

# It has no `__main__` guard, and its task and policies exist nowhere else.
SCRIPT = """
import os, pathlib, time
import gymnasium as gym
import meta_pomdp_wrappers as mpw
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

class Mine(HopperEnv):
    def reset(self, **arguments):
        pathlib.Path(f"process-{os.getpid()}").touch()
        return super().reset(**arguments)

def wait_for_the_other(count):
    ended.append(count)
    deadline = time.monotonic() + 60
    while len(list(pathlib.Path().glob("process-*"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.05)

gym.register("Mine-v0", "__main__:Mine", max_episode_steps=10)
box = gym.spaces.Box(-1, 1, (3,))
policies = {
    "noisy": [mpw.GaussianPolicy(lambda o, b=b: (b * o[:, :3], -1.0), box) for b in (0, 1)],
    "still": lambda _: [0.1, 0, 0],
}
ended, settings = [], {"episodes": 2, "seed": 0}
two = mpw.stress_test("Mine-v0", policies, workers=2, progress=wait_for_the_other, **settings)
assert len(list(pathlib.Path().glob("process-*"))) == 2
assert sum(ended) == mpw.count_stress_episodes("Mine-v0", policies, episodes=2)
assert two.to_json() == mpw.stress_test("Mine-v0", policies, **settings).to_json()
"""


def test_two_workers_give_the_numbers_of_one(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, cwd=tmp_path)


def test_another_workers_error_is_raised_here(tmp_path):
    def work(job, is_here=False):
        if not is_here:
            (tmp_path / "began").touch()
            raise ValueError(f"job failed in {os.getpid()}")
        deadline = time.monotonic() + 60
        while not (tmp_path / "began").exists() and time.monotonic() < deadline:
            time.sleep(0.05)

    with pytest.raises(ValueError, match="job failed in") as error:
        list(in_workers(work, range(3), 2, is_here=True))
    assert str(error.value) != f"job failed in {os.getpid()}"


def test_a_policy_that_cannot_be_copied_is_refused_before_any_episode():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="must be picklable"):
        stress_test(OneStep, lambda _: [lock.locked()], episodes=1, workers=2, progress=pytest.fail)


def test_a_worker_leaves_when_its_parent_is_killed():
    script = """
import os, signal, time
from meta_pomdp_wrappers._utils.workers import in_workers

def work(job, parent=os.getpid()):
    if os.getpid() != parent:
        print(os.getpid(), flush=True)
        os.kill(parent, signal.SIGKILL)
    time.sleep(120)

list(in_workers(work, range(2), 2))
"""
    # The output ends only once the worker, which shares it, has gone.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert int(done.stdout) > 0
