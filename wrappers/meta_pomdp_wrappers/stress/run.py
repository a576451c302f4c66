"""The stress test, as users call it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.workers import count_workers
from meta_pomdp_wrappers.evaluation.environments import EnvKwargs, EnvPool, EnvSource
from meta_pomdp_wrappers.evaluation.rewards import Rewards, as_reward_set
from meta_pomdp_wrappers.evaluation.rollouts import MAX_STEPS, Progress
from meta_pomdp_wrappers.stress.changes import Disturbances, Dynamics
from meta_pomdp_wrappers.stress.methods import Policies
from meta_pomdp_wrappers.stress.plan import Plan
from meta_pomdp_wrappers.stress.report import StressReport
from meta_pomdp_wrappers.stress.scores import RewardChanges, Scorer

WIDTHS = (0.025, 0.05, 0.1, 0.2, 0.4)


def stress_test(
    env: EnvSource,
    policies: Policies,
    *,
    episodes: int,
    temperature: float = 1.0,
    seed: int | None = None,
    env_kwargs: EnvKwargs = None,
    progress: Progress | None = None,
    temperatures: Iterable[float] | None = None,
    widths: Iterable[float] = WIDTHS,
    depth: float = 1.0,
    rewards: Rewards | None = None,
    noise: Iterable[float] | None = None,
    dynamics: Dynamics | None = None,
    disturbances: Disturbances | None = None,
    workers: int | None = 1,
    max_steps: int = MAX_STEPS,
) -> StressReport:
    """Measures the return of policies when the task, its sensors or its reward change.

    Every run has the same start states and the same draws of each disturbance. A default that
    does not apply to the task is left out, and so is a change that turns out not to have taken
    effect. The report names both.

    Args:
        env: As in `evaluate`. An instance is reset and stepped, and its model is left as it was.
        policies: One policy, of any kind that `evaluate` takes, or a mapping from names to them. A
            list in place of a policy holds the training seeds of one method, which are pooled.
        episodes: The number of episodes per run, which is one policy under one change.
        temperature: The weight of the adversary's term, and so of the entropy.
        seed: Makes the result repeat exactly. Without one, the report holds the one drawn.
        env_kwargs: Keyword arguments for `gym.make` or for the factory.
        progress: Called with the number of episodes that have just ended, which add up to
            `count_stress_episodes`.
        temperatures: Further temperatures for the worst case; by default a quarter, a half and
            twice `temperature`.
        widths: The minimum standard deviations of the Gaussian adversary, which are also the widths
            of the take-away adversary, on the action box rescaled to `[-1, 1]`.
        depth: The most reward that the take-away adversary subtracts per step.
        rewards: A reward set, as in `evaluate_rewards`; by default, weights from 0.5 to 1.5 on each
            term that the task reports.
        noise: Each continuous policy with no density, such as TD3, also runs on the unchanged task
            as a `NoisyPolicy` with each of these standard deviations; by default 0.05, 0.1 and 0.2.
        dynamics: Maps `"mass"`, `"friction"`, `"damping"`, `"gear"` and `"gravity"` to factors,
            `"push"` to multiples of the robot's weight, an argument of the task's constructor to
            its values, and any name to a function that wraps an env. By default a MuJoCo task gets
            two levels of each of our keys but gravity.
        disturbances: Maps `"observation_noise"`, `"action_noise"`, `"observation_delay"`,
            `"action_delay"` and `"random_actions"` to levels. By default the task gets each one
            that applies to it.
        workers: The number of processes, or None for one per core. The numbers do not depend on
            it. Several need an id or a factory, and get copies of the policies.
        max_steps: As in `evaluate`.

    Returns:
        A report that prints as a table, saves as JSON, CSV, Markdown or LaTeX, and plots.

    Example:
        >>> seeds = [lambda _: [0.0], lambda _: [0.1], lambda _: [-0.1]]
        >>> changes = {"dynamics": {"g": [5, 15]}, "disturbances": {"action_delay": [1]}}
        >>> report = stress_test("Pendulum-v1", {"idle": seeds}, episodes=2, noise=(), **changes)
        >>> list(report.settings)
        ['g = 5', 'g = 15', 'action_delay = 1']
        >>> print(report.estimate("idle", "worst case", 1.0))
        -inf (exact)
    """
    workers = count_workers(workers)
    with planned(
        env,
        policies,
        episodes=episodes,
        seed=seed,
        env_kwargs=env_kwargs,
        noise=noise,
        dynamics=dynamics,
        disturbances=disturbances,
        max_steps=max_steps,
        temperature=temperature,
        temperatures=temperatures,
        widths=widths,
        depth=depth,
        rewards=rewards,
    ) as plan:
        return plan.run(workers, progress)


def count_stress_episodes(
    env: EnvSource,
    policies: Policies,
    *,
    episodes: int,
    env_kwargs: EnvKwargs = None,
    noise: Iterable[float] | None = None,
    dynamics: Dynamics | None = None,
    disturbances: Disturbances | None = None,
) -> int:
    """Counts the episodes of a stress test, and runs none of them.

    Args:
        env: As in `stress_test`, as are all the others.
        policies: One policy, a list of training seeds, or a mapping from names to either.
        episodes: The number of episodes per run.
        env_kwargs: Keyword arguments for `gym.make` or for the factory.
        noise: The standard deviations of the noise for a policy with no density.
        dynamics: The changes of the task.
        disturbances: The changes of its sensors and actuators.

    Returns:
        The total that `stress_test` reports to its `progress`.

    Example:
        >>> delays = {"action_delay": [1, 2]}
        >>> count_stress_episodes("CartPole-v1", lambda _: 0, episodes=10, disturbances=delays)
        30
    """
    changes: dict[str, Any] = {"noise": noise, "dynamics": dynamics, "disturbances": disturbances}
    with planned(env, policies, episodes=episodes, env_kwargs=env_kwargs, **changes) as plan:
        return plan.episodes


@contextmanager
def planned(
    env: EnvSource,
    policies: Policies,
    *,
    episodes: int,
    seed: int | None = None,
    env_kwargs: EnvKwargs = None,
    noise: Iterable[float] | None = None,
    dynamics: Dynamics | None = None,
    disturbances: Disturbances | None = None,
    max_steps: int = MAX_STEPS,
    temperature: float = 1.0,
    temperatures: Iterable[float] | None = None,
    widths: Iterable[float] = WIDTHS,
    depth: float = 1.0,
    rewards: Rewards | None = None,
) -> Iterator[Plan]:
    """Checks the arguments of `stress_test`, and yields its plan while the task is open."""
    temperature = checks.non_negative("temperature", temperature)
    if temperatures is None:
        temperatures = (temperature / 4, temperature / 2, temperature * 2)
    temperatures = checks.grid("temperatures", temperatures, checks.non_negative)
    of_rewards = RewardChanges(
        temperature=temperature,
        temperatures=sorted({temperature, *temperatures}),
        widths=checks.grid("widths", widths, checks.positive),
        depth=checks.non_negative("depth", depth),
        rewards=None if rewards is None else as_reward_set(rewards),
    )
    with closing(EnvPool(env, env_kwargs)) as pool:
        scorer = Scorer(pool, episodes, seed, max_steps, of_rewards)
        yield Plan(scorer, policies, noise, dynamics, disturbances)
