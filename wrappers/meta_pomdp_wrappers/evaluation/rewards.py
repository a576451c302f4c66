"""Scores one set of rollouts under every reward of a set, and finds the worst of them."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from meta_pomdp_wrappers._utils import batches
from meta_pomdp_wrappers._utils.checks import FloatArray, Range, number_or_range
from meta_pomdp_wrappers.evaluation.environments import EnvKwargs, EnvSource
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind, least_mean, qualified
from meta_pomdp_wrappers.evaluation.report import EvaluationReport, Row
from meta_pomdp_wrappers.evaluation.returns import ReturnMetric, ReturnReport
from meta_pomdp_wrappers.evaluation.rollouts import MAX_STEPS, Progress, Steps, rollouts
from meta_pomdp_wrappers.policies.interfaces import PolicyLike

# The interval looks at every corner of the box of weights.
MAX_TERMS = 16


class Transition(NamedTuple):
    """One step, as a reward function sees it. `reward` is the task's own, with no bonus.

    Example:
        >>> def effort(step: Transition) -> float:
        ...     return step.reward - np.square(step.action).sum()
    """

    observation: Any
    action: Any
    reward: float
    next_observation: Any
    info: dict[str, Any]


RewardFunction = Callable[[Transition], float]


class RewardSet(ABC):
    """Rewards among which an adversary picks one, before the episode starts.

    Attributes:
        names: The quantities that are summed over each episode.
    """

    names: list[str]

    @abstractmethod
    def measure(self, steps: Steps) -> FloatArray:
        """Returns one row for each of `names`, with a column for each running episode."""

    @abstractmethod
    def worst(self, totals: FloatArray, returns: FloatArray) -> tuple[str, Estimate]:
        """Returns the worst reward's name and mean, from the episodes' sums and own returns."""


class RewardFunctions(RewardSet):
    """A finite set of rewards, each a function from a `Transition` to a number or `-inf`.

    Args:
        functions: A mapping from names to functions, or a list, whose names are `rewards[0]`, ...

    Example:
        >>> RewardFunctions({"own": lambda step: step.reward, "none": lambda step: 0.0}).names
        ['own', 'none']
    """

    def __init__(self, functions: Mapping[str, RewardFunction] | Iterable[RewardFunction]) -> None:
        if isinstance(functions, str) or not isinstance(functions, Iterable):
            raise TypeError(
                "rewards must be a list of reward functions, a mapping from names to them, or "
                f"TermWeights, got {functions!r}"
            )
        if not isinstance(functions, Mapping):
            functions = {f"rewards[{index}]": each for index, each in enumerate(functions)}
        if not functions:
            raise ValueError("the reward set is empty: rewards needs at least one function")
        for name, function in functions.items():
            if not callable(function):
                raise TypeError(
                    f"reward {name!r} must be a function of a Transition, got {function!r}; "
                    "ranges of weights go in TermWeights"
                )
        self.names = [str(name) for name in functions]
        self._functions = list(functions.values())

    def measure(self, steps: Steps) -> FloatArray:
        outcome = steps.outcome
        values = np.empty((len(self.names), len(steps.episodes)))
        for row, reward in enumerate(outcome.nominal_rewards()):
            transition = Transition(
                batches.take(steps.observations, row),
                steps.decision.actions[row],
                float(reward),
                outcome.next_observation(row),
                outcome.info(row),
            )
            values[:, row] = [
                _checked(name, function(transition))
                for name, function in zip(self.names, self._functions, strict=True)
            ]
        return values

    def worst(self, totals: FloatArray, returns: FloatArray) -> tuple[str, Estimate]:
        count = len(returns)
        # A reward of -inf has no standard deviation, and needs none.
        with np.errstate(invalid="ignore"):
            deviations = totals.std(axis=1, ddof=min(1, count - 1))
        index, estimate = least_mean(totals.mean(axis=1), deviations, count)
        return self.names[index], estimate


class TermWeights(RewardSet):
    """Every reweighting, within ranges, of the terms of the reward that a task reports in `info`.

    The task's own reward has weight 1 on each term, and a term that is not listed keeps it.

    Args:
        weights: For each key of `info`, a `(low, high)` range or one fixed weight.

    Example:
        >>> TermWeights({"reward_forward": (0.8, 1.2), "reward_ctrl": (1, 10)}).names
        ['reward_forward', 'reward_ctrl']
    """

    def __init__(self, weights: Mapping[str, Range]) -> None:
        if not weights:
            raise ValueError("the reward set is empty: weights needs at least one term")
        if len(weights) > MAX_TERMS:
            raise ValueError(f"weights may have at most {MAX_TERMS} terms, got {len(weights)}")
        self.names = list(weights)
        ends = [set(number_or_range(f"weights[{name!r}]", weights[name])) for name in weights]
        # The mean return is linear in the weights, so a corner attains its minimum.
        self._corners = np.array(list(itertools.product(*map(sorted, ends))))

    def measure(self, steps: Steps) -> FloatArray:
        values = np.empty((len(self.names), len(steps.episodes)))
        missing = np.full(len(steps.episodes), np.nan)
        for index, name in enumerate(self.names):
            column = steps.outcome.column(name, missing)
            if column is None:
                raise _lacking(name, steps.outcome.info(0))
            if column.ndim != 1 or column.dtype.kind not in "fiub":
                raise TypeError(f"the term {name!r} must be a number, got {column[0]!r}")
            values[index] = column
        if not np.isfinite(values).all():
            index, row = np.argwhere(~np.isfinite(values))[0]
            name, info = self.names[index], steps.outcome.info(row)
            if name not in _reported(info):
                raise _lacking(name, info)
            raise ValueError(f"the term {name!r} is {values[index, row]} in info")
        return values

    def worst(self, totals: FloatArray, returns: FloatArray) -> tuple[str, Estimate]:
        if np.isnan(returns).any():
            raise ValueError("the task's own reward is NaN")
        count = len(returns)
        parts = np.vstack([returns, totals])
        mixes = np.column_stack([np.ones(len(self._corners)), self._corners - 1])
        covariance = np.cov(parts, ddof=min(1, count - 1))
        deviations = np.sqrt(np.maximum(((mixes @ covariance) * mixes).sum(axis=1), 0))
        index, estimate = least_mean(mixes @ parts.mean(axis=1), deviations, count)
        corner = zip(self.names, self._corners[index], strict=True)
        return ", ".join(f"{name} x {weight:g}" for name, weight in corner), estimate


Rewards = RewardSet | Mapping[str, RewardFunction] | Iterable[RewardFunction]


def as_reward_set(rewards: Rewards) -> RewardSet:
    """Returns a `RewardSet` as it is, and takes anything else for reward functions."""
    return rewards if isinstance(rewards, RewardSet) else RewardFunctions(rewards)


@dataclass(frozen=True, eq=False, repr=False)
class RewardSetReport(EvaluationReport):
    """The result of `evaluate_rewards`. Arrays have one entry per episode.

    Attributes:
        worst_case: The least mean return of any reward in the set.
        worst_reward: The name of the reward whose mean was least.
        returns: The task's own return.
        totals: The sum of each reward function, or of each unweighted term.
        censored: Whether some episode of a meta-POMDP was cut off before it succeeded.
        seed: The seed of the evaluation.
        notes: Sentences on how the policy was run, and on what looks wrong.
        is_meta_pomdp: Whether the task is a meta-POMDP, on which means have no interval.
    """

    worst_case: Estimate
    worst_reward: str
    returns: FloatArray
    totals: dict[str, FloatArray]
    censored: bool
    seed: int | None
    notes: tuple[str, ...] = ()
    is_meta_pomdp: bool = False

    def title(self) -> str:
        return f"Reward set over {len(self.returns):,} episodes; worst is {self.worst_reward}"

    def _rows(self) -> Iterator[Row]:
        sums = {f"sum of {name}": values for name, values in self.totals.items()}
        for name, values in ({"return": self.returns} | sums).items():
            mean = qualified(
                Estimate.of_mean(values), [Kind.CENSORED] * self.censored, self.is_meta_pomdp
            )
            yield name, name, mean
        yield "worst case", "worst case", self.worst_case

    def _remarks(self) -> tuple[str, ...]:
        return self.notes


def evaluate_rewards(
    env: EnvSource,
    policy: PolicyLike,
    rewards: Rewards,
    *,
    episodes: int,
    seed: int | None = None,
    env_kwargs: EnvKwargs = None,
    max_steps: int = MAX_STEPS,
    progress: Progress | None = None,
) -> RewardSetReport:
    """Finds the reward in a set under which a policy's mean return is least.

    The reward is chosen before the episode starts, so this is the minimum of the means, and not the
    mean of each episode's minimum.

    Args:
        env: An id, a factory or an instance.
        policy: Any policy that `evaluate` takes.
        rewards: A list of functions of a `Transition`, a mapping from names to such functions, or
            `TermWeights`.
        episodes: The number of episodes to run.
        seed: Makes the result repeat exactly.
        env_kwargs: Keyword arguments for `gym.make` or for the factory.
        max_steps: As in `evaluate`.
        progress: As in `evaluate`.

    Returns:
        A report with the worst reward, its mean return, and each episode's sums.

    Example:
        >>> rewards = {"own": lambda step: step.reward, "double": lambda step: 2 * step.reward}
        >>> evaluate_rewards("Pendulum-v1", lambda _: [0.0], rewards, episodes=3).worst_reward
        'double'
    """
    reward_set = as_reward_set(rewards)
    with rollouts(
        env,
        policy,
        episodes=episodes,
        seed=seed,
        env_kwargs=env_kwargs,
        max_steps=max_steps,
        progress=progress,
    ) as run:
        nominal, metric = ReturnMetric(run), RewardSetMetric(reward_set, run.count)
        run.feed([nominal, metric])
        return metric.report(nominal.report(seed=seed))


class RewardSetMetric:
    """Sums, episode by episode, what a `RewardSetReport` holds."""

    def __init__(self, rewards: RewardSet, episodes: int) -> None:
        self._rewards = rewards
        self._totals = np.zeros((len(rewards.names), episodes))

    def add(self, steps: Steps) -> None:
        self._totals[:, steps.episodes] += self._rewards.measure(steps)

    def report(self, nominal: ReturnReport) -> RewardSetReport:
        """Returns the report, given the one on the task's own reward in the same episodes."""
        name, worst = self._rewards.worst(self._totals, nominal.returns)
        censored = bool(nominal.censored.any())
        return RewardSetReport(
            worst_case=qualified(worst, [Kind.CENSORED] * censored, nominal.is_meta_pomdp),
            worst_reward=name,
            returns=nominal.returns,
            totals=dict(zip(self._rewards.names, self._totals, strict=True)),
            censored=censored,
            seed=nominal.seed,
            notes=nominal.notes,
            is_meta_pomdp=nominal.is_meta_pomdp,
        )


def _reported(info: dict[str, Any]) -> list[str]:
    """Returns the keys of one episode's `info`, less a vector env's masks and what they hide."""
    masks = {f"_{key}" for key in info}
    return [str(key) for key in info if key not in masks and info.get(f"_{key}", True)]


def _lacking(name: str, info: dict[str, Any]) -> ValueError:
    keys = ", ".join(_reported(info)) or "nothing"
    return ValueError(f"info lacks the term {name!r} at some step; it holds {keys}")


def _checked(name: str, value: Any) -> float:
    if not isinstance(value, float):
        array = np.asarray(value)
        if array.size != 1 or array.dtype.kind not in "fiub":
            raise TypeError(f"reward {name!r} must return one number, got {value!r}")
        value = float(array.item())
    if not value < math.inf:
        shown = "NaN" if math.isnan(value) else "+inf"
        raise ValueError(f"reward {name!r} returned {shown}; a reward must be finite or -inf")
    return value
