"""Saves a frame of each MuJoCo `Robust` task, so that building the manual needs no OpenGL.

With no display, run it as `MUJOCO_GL=osmesa python docs/hooks/draw_robots.py`.
"""

from pathlib import Path

from matplotlib.image import imsave

from meta_pomdp_gym.registry import ROBUST
from meta_pomdp_wrappers.evaluation.environments import make_env

for env_id in (env_id for env_id in ROBUST if env_id.endswith("-v1")):
    with make_env(env_id, render_mode="rgb_array", width=320, height=320) as env:
        env.reset(seed=0)
        imsave(Path(__file__).parents[1] / "figures" / f"{env.spec.name}.png", env.render())
