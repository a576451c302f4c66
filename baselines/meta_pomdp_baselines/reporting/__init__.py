"""Tables, learning curves and stress tests over the seeds of many runs."""

from meta_pomdp_baselines.reporting.groups import Group
from meta_pomdp_baselines.reporting.report import Report, summarize
from meta_pomdp_baselines.reporting.statistics import MIN_SEEDS, Band, over_seeds
from meta_pomdp_baselines.reporting.stress import stress_runs

__all__ = ["MIN_SEEDS", "Band", "Group", "Report", "over_seeds", "stress_runs", "summarize"]
