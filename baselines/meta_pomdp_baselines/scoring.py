"""The figures that are logged while an agent trains, each a mean over episodes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from meta_pomdp_baselines.random_state import get_random_state, set_random_state
from meta_pomdp_wrappers import evaluate
from meta_pomdp_wrappers.evaluation.regret import count_attempts
from meta_pomdp_wrappers.making import EnvSource


def return_scores(
    env: EnvSource, policy: Any, *, episodes: int, temperature: float, seed: int
) -> dict[str, float]:
    """Returns the return, entropy, length and worst case, and estimated upper bounds on that."""
    with _aside():
        report = evaluate(env, policy, episodes=episodes, temperature=temperature, seed=seed)
    columns = {
        "return": report.returns,
        "entropy": report.entropies,
        "length": report.lengths,
        "worst_case": report.worst_case,
        **{f"against_width_{w:g}": report.min_width_score(w) for w in report.min_width_bonuses},
    }
    return {name: float(column.mean()) for name, column in columns.items()}


def regret_scores(env: EnvSource, policy: Any, *, episodes: int, seed: int) -> dict[str, float]:
    """Returns the mean attempts, which estimate a lower bound unless the censored share is 0.

    A point of a curve has no interval, so it needs none of `evaluate_regret`'s follow-up episodes.
    """
    with _aside():
        attempts, censored = count_attempts(env, policy, episodes=episodes, seed=seed)
    return {"regret": float(attempts.mean()), "censored_share": float(censored.mean())}


@contextmanager
def _aside() -> Iterator[None]:
    """Shields training from an environment that seeds or draws from the global generators."""
    state = get_random_state()
    try:
        yield
    finally:
        set_random_state(state)
