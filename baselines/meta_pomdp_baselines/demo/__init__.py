"""A small slice of each of the library's jobs."""

from meta_pomdp_baselines.demo.experiments import (
    ROBOT,
    TASK,
    score_pretrained,
    search_bandit,
    train_and_score,
)
from meta_pomdp_baselines.demo.picture import draw
from meta_pomdp_baselines.demo.tables import return_table, search_table

__all__ = [
    "ROBOT",
    "TASK",
    "draw",
    "return_table",
    "score_pretrained",
    "search_bandit",
    "search_table",
    "train_and_score",
]
