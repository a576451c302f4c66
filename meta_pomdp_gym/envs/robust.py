"""The `Robust` tasks, in which an adversary that learns changes the reward."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.wrappers import Step
from meta_pomdp_wrappers.adversaries import (
    CountAdversary,
    GaussianAdversary,
    LearningAdversary,
    NeuralAdversary,
)
from meta_pomdp_wrappers.adversaries.reward import AdversarialReward
from meta_pomdp_wrappers.policies.interfaces import PolicyLike
from meta_pomdp_wrappers.task_info import TaskInfo

MAX_ARMS = 1_000_000
DEFAULT_ADVERSARIES: dict[str, Callable[..., LearningAdversary]] = {
    "neural": NeuralAdversary,
    # A few episodes: short enough to follow a policy, and long enough to fit Ant's 105 inputs.
    "linear": partial(GaussianAdversary, memory=2000),
}

# An adversary, or the settings of the task's default one.
AdversaryChoice: TypeAlias = "LearningAdversary | PolicyLike | Mapping[str, Any] | None"


class RobustEnv(AdversarialReward):
    """A task and its `AdversarialReward` wrapper, as one entry point for `gym.make`."""

    # `gym.make` reads this from the class, where a wrapper has only a property.
    metadata: dict[str, Any] = {"render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        env: gym.Env[Any, Any],
        adversary: Any,
        temperature: float,
        make_default: Callable[..., LearningAdversary],
    ) -> None:
        self._was_given_adversary = not isinstance(adversary, Mapping | None)
        if not self._was_given_adversary:
            adversary = make_default(**(adversary or {}))
        super().__init__(env, adversary, temperature)
        self.metadata = env.metadata

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The registered spec. It lists no wrapper, since the entry point adds this one."""
        task = self.unwrapped
        if task.spec is not None:
            if self._was_given_adversary:
                # The original may go on learning elsewhere, or be a model that no spec can copy.
                kwargs = task.spec.kwargs | {"adversary": self._adapter.as_passed}
                task.spec = replace(task.spec, kwargs=kwargs)
            # Kept, because a MuJoCo task loses its spec when it is pickled.
            self._cached_spec = task.spec
        return self._cached_spec


class RobustMujocoEnv(RobustEnv):
    """One of Gymnasium's MuJoCo tasks, against an adversary that learns (the paper's Figure 8).

    The adversary keeps a prediction `q(a|s)` of the agent's action, and the reward gains the bonus
    `-temperature * log q(a|s)`. The better the prediction, the lower the bonus. The adversary goes
    on learning across episodes, until a `reset` with a seed.

    The observations, the actions and the limit of 1,000 steps are those of Gymnasium's task. A
    finite action outside the action space is clipped, and the clipped action is scored. `info`
    gains `nominal_reward`, which is the task's own reward, and `log_q`.

    Args:
        task: The id of Gymnasium's task. Our id sets it: `RobustHopper-v1` runs `Hopper-v5`.
        temperature: The weight of the bonus.
        adversary: Anything that `AdversarialReward` takes, or a dict of settings for the default.
            The default predicts the action from the observation, with a minimum standard deviation
            of 0.1.
        default_adversary: Our id sets it too. In `-v1` it is `"neural"`, a `NeuralAdversary`. In
            `-v0` it is `"linear"`, a much weaker `GaussianAdversary` with a memory of 2,000 steps.
        **task_kwargs: The arguments of Gymnasium's task, such as `ctrl_cost_weight`.
    """

    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012

    def __init__(
        self,
        task: str,
        temperature: float = 0.2,
        adversary: AdversaryChoice = None,
        *,
        default_adversary: str = "linear",
        **task_kwargs: Any,
    ) -> None:
        checks.one_of("default_adversary", default_adversary, list(DEFAULT_ADVERSARIES))
        spec = gym.spec(task)
        env: Any = load_env_creator(str(spec.entry_point))(**(spec.kwargs | task_kwargs))
        make_default = partial(
            DEFAULT_ADVERSARIES[default_adversary],
            env.action_space,
            observation_space=env.observation_space,
        )
        super().__init__(env, adversary, temperature, make_default)
        self.task_id = task

    @property
    def task_info(self) -> TaskInfo:
        """The record, which names Gymnasium's task whatever id this one was made from."""
        return replace(super().task_info, task_id=self.task_id)


class RobustBanditEnv(RobustEnv):
    """A Gaussian bandit, against an adversary that learns (the paper's Figure 3).

    An episode is one pull of an arm. The adversary keeps a prediction `q(arm)` of the agent's
    choice, and the reward is the arm's mean, plus Gaussian noise, minus `temperature * log q(arm)`.
    The adversary goes on learning across episodes, until a `reset` with a seed. `info` holds
    `nominal_reward`, which leaves out the adversary's term, and `log_q`.

    The means are drawn from a standard normal, and are `env.unwrapped.means`. A policy's worst case
    is its expected reward against the best possible `q`. It is highest for the policy
    `softmax(means / temperature)`.

    The observation is 0 before the pull and 1 after it, so a `TabularPolicy` for this task has
    shape `(1, 1, arms)`.

    Args:
        temperature: The weight of the adversary's term.
        adversary: Anything that `AdversarialReward` takes, or a dict of settings for the default.
            The default is a `CountAdversary` that starts with one count per arm and never forgets.
        **task_kwargs: `arms=5` is the number of arms, `problem_seed=0` seeds their means, and
            `noise=1.0` is the standard deviation of a pull.

    Example:
        >>> env = gym.make("MetaPOMDP/RobustBandit-v0")
        >>> _ = env.reset(seed=0)
        >>> round(env.step(2)[4]["log_q"], 6)
        -1.609438
    """

    def __init__(
        self, temperature: float = 1.0, adversary: AdversaryChoice = None, **task_kwargs: Any
    ) -> None:
        env = GaussianBanditEnv(**task_kwargs)
        super().__init__(env, adversary, temperature, partial(CountAdversary, env.action_space))


class GaussianBanditEnv(gym.Env[int, Any]):
    """`RobustBanditEnv` without its adversary."""

    def __init__(
        self, problem_seed: int = 0, arms: int = 5, noise: float = 1.0, render_mode: None = None
    ) -> None:
        arms = checks.integer("arms", arms, maximum=MAX_ARMS)
        if render_mode is not None:
            raise TypeError(f"render_mode must be None, as nothing is drawn, got {render_mode!r}")
        rng = np.random.default_rng(checks.integer("problem_seed", problem_seed, minimum=0))
        self.means = rng.standard_normal(arms)
        self.means.setflags(write=False)
        self.noise = checks.non_negative("noise", noise)
        self.observation_space = gym.spaces.Discrete(2)  # type: ignore[assignment]
        self.action_space = gym.spaces.Discrete(arms)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        checks.check_options(options)
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: Any) -> Step:
        reward = self.means.item(int(action)) + self.noise * self.np_random.standard_normal()
        return 1, reward, True, False, {}
