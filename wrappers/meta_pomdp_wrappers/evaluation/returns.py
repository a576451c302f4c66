"""A policy's return, and its worst-case return when an adversary changes the reward."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import BoolArray, FloatArray, IntArray
from meta_pomdp_wrappers.evaluation.environments import EnvKwargs, EnvSource
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind
from meta_pomdp_wrappers.evaluation.report import WORST_CASE_NOTE, EvaluationReport, Row
from meta_pomdp_wrappers.evaluation.rollouts import MAX_STEPS, Progress, Rollouts, Steps, rollouts
from meta_pomdp_wrappers.policies.actions import BoxActions
from meta_pomdp_wrappers.policies.adapt import as_policy, policy_notes
from meta_pomdp_wrappers.policies.distributions import Moments
from meta_pomdp_wrappers.policies.interfaces import PolicyLike
from meta_pomdp_wrappers.policies.sb3.policy import SB3Policy

WIDTHS = (0.05, 0.1, 0.2)
# Enough rows to hide NumPy's cost per call, and few enough to stay in the cache.
_ROWS_AT_ONCE = 256
META_POMDP_NOTE = (
    "On a meta-POMDP these means have no interval, since they can miss a rare target. "
    "evaluate_regret allows for such targets."
)


@dataclass(frozen=True, eq=False, repr=False)
class ReturnReport(EvaluationReport):
    """The result of `evaluate`. Arrays have one entry per episode.

    An adversary picks a distribution `q` over actions, and adds `-temperature * log q(a|s)` to the
    reward. The worst case is the least return that it can bring about, which it does with
    `q = policy`.

    Attributes:
        returns: The task's own return, from `info["nominal_reward"]` where there is one.
        paid_returns: The adversarial return, which sums the rewards that `step` gave, including
            the term of any adversary that wraps the task.
        entropies: The sum of `-log policy(a|s)`. It is `-inf` for deterministic or clipped
            continuous actions, and NaN for a plain function that acts at random.
        lengths: The number of steps.
        worst_case: `returns + temperature * entropies`.
        censored: Whether a meta-POMDP's episode was cut off before it succeeded.
        min_width_bonuses: For each minimum standard deviation, the sum of `-log q(a|s)` for the
            best Gaussian `q` that keeps to it. It is empty unless the actions are continuous.
        uniform_bonus: `-log q` for the uniform `q`, or NaN where there is none.
        temperature: The weight of the adversary's term.
        seed: The seed of the evaluation.
        entropy_kind: Whether the means of `entropies` and `worst_case` are estimates or, for a
            gSDE model that holds its noise, upper bounds.
        notes: Sentences on how the policy was run, and on what looks wrong.
        is_meta_pomdp: Whether the task is a meta-POMDP. The means then have no interval, since a
            target that no episode drew can hold much of the true mean.
    """

    returns: FloatArray
    paid_returns: FloatArray
    entropies: FloatArray
    lengths: IntArray
    censored: BoolArray
    min_width_bonuses: dict[float, FloatArray]
    uniform_bonus: float
    temperature: float
    seed: int | None
    entropy_kind: Kind = Kind.ESTIMATE
    notes: tuple[str, ...] = ()
    is_meta_pomdp: bool = False
    worst_case: FloatArray = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "worst_case", self.score(self.entropies))

    def at_temperature(self, temperature: float) -> ReturnReport:
        """Returns the report on the same rollouts at another temperature."""
        return replace(self, temperature=checks.non_negative("temperature", temperature))

    def score(self, bonuses: FloatArray) -> FloatArray:
        """Returns `returns + temperature * bonuses`, in which `0 * inf` is 0."""
        return self.returns + (self.temperature * bonuses if self.temperature else 0)

    def min_width_score(self, width: float) -> FloatArray:
        """Returns each episode's return against a Gaussian adversary.

        Its mean is an upper bound on the worst case, and is finite for every policy.

        Args:
            width: The adversary's minimum standard deviation, one of `evaluate`'s `widths`.
        """
        if checks.number("width", width) not in self.min_width_bonuses:
            raise ValueError(
                f"width must be one of those recorded, {list(self.min_width_bonuses)}, got "
                f"{width}; evaluate records its `widths` for a memoryless policy on Box actions"
            )
        return self.score(self.min_width_bonuses[width])

    def title(self) -> str:
        return f"Return over {len(self.returns):,} episodes, at temperature {self.temperature:g}"

    @property
    def mean_return(self) -> Estimate:
        """The mean of `returns`. Cut-off episodes miss some failures, which makes it a bound."""
        return self.mean_of(self.returns, Kind.ESTIMATE, Kind.UPPER_BOUND)

    @property
    def mean_entropy(self) -> Estimate:
        """The mean of `entropies`."""
        return self.mean_of(self.entropies, self.entropy_kind)

    @property
    def mean_length(self) -> Estimate:
        """The mean of `lengths`."""
        return self.mean_of(self.lengths, Kind.ESTIMATE, Kind.LOWER_BOUND)

    @property
    def uniform_bound(self) -> Estimate | None:
        """The mean return against the uniform `q`, if no other adversary gives a finite one."""
        if np.isfinite(self.worst_case).all() or self.min_width_bonuses:
            return None
        bonuses = self.uniform_bonus * self.lengths.astype(np.float64)
        return self.mean_of(self.score(bonuses), Kind.UPPER_BOUND)

    def mean_of(
        self, values: FloatArray | IntArray, kind: Kind, if_censored: Kind = Kind.CENSORED
    ) -> Estimate:
        """Returns the mean of one value per episode, with the interval that they allow."""
        mean = Estimate.of_mean(values, if_censored if self.censored.any() else kind)
        return Estimate(mean.value, mean.kind) if self.is_meta_pomdp else mean

    def _rows(self) -> Iterator[Row]:
        yield "return", "return", self.mean_return
        if self._has_adversary():
            mean = self.mean_of(self.paid_returns, Kind.ESTIMATE)
            yield "paid return", "adversarial return", mean
        yield "entropy", "entropy", self.mean_entropy
        yield "length", "length", self.mean_length
        yield "worst case", "worst case", self.mean_of(self.worst_case, self.entropy_kind)
        for width in self.min_width_bonuses:
            label = f"return vs. Gaussian adversary (std >= {width:g})"
            mean = self.mean_of(self.min_width_score(width), Kind.UPPER_BOUND)
            yield f"against width {width:g}", label, mean
        if bound := self.uniform_bound:
            yield "against uniform q", "return vs. uniform adversary", bound

    def _remarks(self) -> Iterator[str]:
        yield WORST_CASE_NOTE
        yield from self.notes
        if self.is_meta_pomdp:
            yield META_POMDP_NOTE
        if self._has_adversary():
            yield "The adversarial return uses the environment's own temperature, which may differ."

    def _has_adversary(self) -> bool:
        return not np.array_equal(self.paid_returns, self.returns, equal_nan=True)


def evaluate(
    env: EnvSource,
    policy: PolicyLike,
    *,
    episodes: int,
    temperature: float = 1.0,
    seed: int | None = None,
    env_kwargs: EnvKwargs = None,
    widths: Iterable[float] = WIDTHS,
    max_steps: int = MAX_STEPS,
    progress: Progress | None = None,
) -> ReturnReport:
    """Measures a policy's return, entropy, episode length and worst-case return.

    The worst case is the return plus `temperature` times the entropy (Theorem 5.2 of the paper).

    Args:
        env: An id or a factory, whose episodes run side by side. It may also be an instance, single
            or vector, which is itself reset and stepped and is never copied or closed.
        policy: A `Policy`, a `MemoryPolicy`, an SB3 model, or a plain function from one
            observation to one action. A function may keep state, so its episodes run one at a time.
            It is afterwards called again, to learn whether it is deterministic.
        episodes: The number of episodes to run.
        temperature: The weight of the adversary's term, and so of the entropy.
        seed: Makes the result repeat exactly.
        env_kwargs: Keyword arguments for `gym.make` or for the factory.
        widths: The minimum standard deviations of the Gaussian adversaries against which continuous
            actions are scored, on the action box rescaled to `[-1, 1]`.
        max_steps: If no episode ends within this many steps, a `ValueError` is raised.
        progress: Called with the number of episodes that have just ended, as `tqdm.update` is.

    Returns:
        A report with each episode's values, which prints their means and intervals.

    Example:
        >>> report = evaluate("Pendulum-v1", lambda observation: [0.0], episodes=3, seed=0)
        >>> report.lengths, report.worst_case
        (array([200, 200, 200]), array([-inf, -inf, -inf]))
    """
    temperature = checks.non_negative("temperature", temperature)
    policy = as_policy(policy)
    with rollouts(
        env,
        policy,
        episodes=episodes,
        seed=seed,
        env_kwargs=env_kwargs,
        max_steps=max_steps,
        progress=progress,
    ) as run:
        metric = ReturnMetric(run, widths)
        run.feed([metric])
        report = metric.report(temperature, seed)
    # Whoever reads only the arrays would never see this among the report's notes.
    if isinstance(policy, SB3Policy) and policy.may_lack_statistics:
        shortfall = policy.shortfall(report.paid_returns)
        if shortfall:
            warnings.warn(shortfall, stacklevel=2)
    return report


def min_width_bonus(
    variance: ArrayLike, width: ArrayLike, squared_error: ArrayLike | None = None
) -> FloatArray:
    """Returns `-log q` in one dimension, for the Gaussian adversary `q` that is worst.

    Args:
        variance: The variance of the executed action.
        width: The minimum standard deviation that the adversary may choose.
        squared_error: An action's squared distance from its mean. By default it is the variance,
            which gives the expected bonus.

    Returns:
        The entropy bonus per step, in the shape to which the arguments broadcast.

    Example:
        >>> min_width_bonus([0.0, 0.4**2], width=0.2).round(6)
        array([-0.690499,  0.502648])
    """
    if squared_error is None:
        squared_error = variance
    given = {"variance": variance, "width": width, "squared_error": squared_error}
    arrays = [checks.float_array(name, value) for name, value in given.items()]
    for name, array in zip(given, arrays, strict=True):
        if not (array.size and array.min() >= 0):
            raise ValueError(f"{name} must hold numbers of at least 0, got {given[name]!r}")
    return _bonus(*arrays)


def _bonus(variance: FloatArray, width: FloatArray, squared_error: FloatArray) -> FloatArray:
    spread = np.maximum(variance, width * width)
    return 0.5 * (np.log(2 * np.pi * spread) + squared_error / spread)


class ReturnMetric:
    """Sums, episode by episode, what a `ReturnReport` holds."""

    def __init__(self, run: Rollouts, widths: Iterable[float] = ()) -> None:
        self._run = run
        self._widths = checks.grid("widths", widths, checks.positive)
        if not isinstance(run.actions, BoxActions):
            self._widths = []
        self._width_axis = np.reshape(self._widths, (-1, 1, 1))
        self._sums = np.zeros((4 + len(self._widths), run.count))
        self._censored = np.zeros(run.count, dtype=np.bool_)
        self._is_meta_pomdp = False
        self._pending: list[tuple[Any, ...]] = []
        self._pending_moments: list[Moments] = []
        self._pending_rows = 0

    def add(self, steps: Steps) -> None:
        decision, outcome = steps.decision, steps.outcome
        rewards = outcome.nominal_rewards()
        self._pending.append(
            (steps.episodes, rewards, outcome.rewards, decision.log_probs, decision.actions)
        )
        self._pending_moments.append(decision.moments)
        self._pending_rows += len(rewards)
        if self._pending_rows >= _ROWS_AT_ONCE:
            self._sum_pending()
        if np.count_nonzero(outcome.done) and outcome.column("attempt_ended") is not None:
            self._censored[steps.episodes] = outcome.column("is_success") == 0
            self._is_meta_pomdp = True

    def _sum_pending(self) -> None:
        episodes, rewards, adversarial, log_probs, actions = zip(*self._pending, strict=True)
        terms: list[Any] = [
            np.concatenate(rewards),
            np.concatenate(adversarial),
            -np.concatenate(log_probs),
            1.0,
        ]
        if self._widths:
            assert isinstance(self._run.actions, BoxActions)
            mean, variance = Moments.join(self._pending_moments)()
            # Scoring the action taken keeps this a true bound where the moments are approximate.
            error = self._run.actions.to_unit(np.concatenate(actions)) - mean
            terms.extend(_bonus(variance, self._width_axis, error * error).sum(axis=2))
        numbers = np.concatenate(episodes)
        for sums, term in zip(self._sums, terms, strict=True):
            np.add.at(sums, numbers, term)
        self._pending, self._pending_moments, self._pending_rows = [], [], 0

    def report(self, temperature: float = 0.0, seed: int | None = None) -> ReturnReport:
        """Returns the report, once every episode has ended."""
        if self._pending:
            self._sum_pending()
        returns, paid_returns, entropies, lengths, *bonuses = self._sums
        if not self._run.actor.decisions_hold():
            self._sums[2] = self._sums[4:] = np.nan
        return ReturnReport(
            returns=returns,
            paid_returns=paid_returns,
            entropies=entropies,
            lengths=lengths.astype(np.int64),
            censored=self._censored,
            min_width_bonuses={
                width: bonus
                for width, bonus in zip(self._widths, bonuses, strict=True)
                if not np.isnan(bonus).any()
            },
            uniform_bonus=self._run.actions.log_volume,
            temperature=temperature,
            seed=seed,
            entropy_kind=Kind.UPPER_BOUND if self._run.actor.bounds_entropy else Kind.ESTIMATE,
            notes=policy_notes(self._run.actor.policy, paid_returns),
            is_meta_pomdp=self._is_meta_pomdp,
        )
