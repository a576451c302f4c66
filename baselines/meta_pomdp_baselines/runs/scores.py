"""What goes into a row of a run's learning curve."""

from __future__ import annotations

from functools import partial
from typing import Any

from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.runs.settings import RunSettings
from meta_pomdp_baselines.scoring import regret_scores, return_scores
from meta_pomdp_baselines.tasks import Search, task_source
from meta_pomdp_wrappers import SB3Policy

# Attempts vary far more between episodes than returns do.
_REGRET_EPISODES_FACTOR = 10


def score_run(
    agent: Any, settings: RunSettings, meta_pomdp: Search | None = None
) -> dict[str, float]:
    """Scores a meta-POMDP by regret, its MaxEnt variant by both, and any other task by return."""
    scores = {}
    if meta_pomdp is None or meta_pomdp.info.kind == "maxent":
        score = partial(
            return_scores,
            settings.make_env,
            episodes=settings.eval_episodes,
            temperature=settings.temperature,
            seed=settings.seed,
        )
        scores = score(agent)
        has_noise = not AGENTS[settings.agent].is_deterministic
        greedy = score(SB3Policy(agent, deterministic=True)) if has_noise else scores
        scores["deterministic_return"] = greedy["return"]
    if meta_pomdp is not None:
        scores |= regret_scores(
            task_source(meta_pomdp.env_id, meta_pomdp.kwargs(settings.env_kwargs)),
            agent,
            episodes=_REGRET_EPISODES_FACTOR * settings.eval_episodes,
            seed=settings.seed,
        )
    return scores
