"""Tables and learning curves over the seeds of many runs. None of it needs SB3."""

from meta_pomdp_baselines.reporting.groups import Group
from meta_pomdp_baselines.reporting.report import Report, summarize
from meta_pomdp_baselines.reporting.statistics import MIN_SEEDS, Band, over_seeds

__all__ = ["MIN_SEEDS", "Band", "Group", "Report", "over_seeds", "summarize"]
