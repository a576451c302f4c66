"""The four MuJoCo tasks of the paper's Figure 8."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from meta_pomdp_gym.envs.robust.base import RobustEnv
from meta_pomdp_wrappers.adversaries import GaussianAdversary
from meta_pomdp_wrappers.task_info import TaskInfo

# A few episodes: short enough to follow a policy in training, long enough to fit Ant's 105 inputs.
MEMORY = 2000


class RobustLocomotionEnv(RobustEnv):
    """A Gymnasium MuJoCo task whose reward an adversary picks.

    ## Actions, observations, start and end
    Those of the task, with its limit of 1,000 steps. An action outside the box is an error.

    ## Rewards
    The task's, less `temperature * log q(a|s)`. `info` gains `nominal_reward` and `log_q`. The
    adversary learns across episodes, until a seeded reset.

    Args:
        temperature: The weight of the adversary's term.
        adversary: Anything that `AdversarialReward` takes, or a dict of settings for the default:
            a `GaussianAdversary` that predicts the action from the observation, with a least width
            of 0.1 and a memory of 2,000 steps.
        **task_kwargs: The task's own, such as `ctrl_cost_weight` or `render_mode`.
    """

    task_id: ClassVar[str]
    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012

    def __init__(self, temperature: float = 0.2, adversary: Any = None, **task_kwargs: Any) -> None:
        spec = gym.spec(self.task_id)
        task: Any = load_env_creator(str(spec.entry_point))(**(spec.kwargs | task_kwargs))
        default = partial(
            GaussianAdversary,
            task.action_space,
            observation_space=task.observation_space,
            memory=MEMORY,
        )
        super().__init__(task, adversary, temperature, default)

    @property
    def task_info(self) -> TaskInfo:
        """The record, which names Gymnasium's task whatever id this one was made from."""
        return replace(super().task_info, task_id=self.task_id)


class RobustHalfCheetahEnv(RobustLocomotionEnv):
    """`HalfCheetah-v5` against an adversary, as `RobustLocomotionEnv` describes."""

    task_id = "HalfCheetah-v5"


class RobustHopperEnv(RobustLocomotionEnv):
    """`Hopper-v5` against an adversary, as `RobustLocomotionEnv` describes."""

    task_id = "Hopper-v5"


class RobustWalker2dEnv(RobustLocomotionEnv):
    """`Walker2d-v5` against an adversary, as `RobustLocomotionEnv` describes."""

    task_id = "Walker2d-v5"


class RobustAntEnv(RobustLocomotionEnv):
    """`Ant-v5` against an adversary, as `RobustLocomotionEnv` describes."""

    task_id = "Ant-v5"
