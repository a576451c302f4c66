"""Takes policies through adversarial rewards, reward sets and changed dynamics in one call."""

from meta_pomdp_wrappers.stress.report import Record, Section, StressReport
from meta_pomdp_wrappers.stress.run import count_stress_episodes, stress_test

__all__ = ["Record", "Section", "StressReport", "count_stress_episodes", "stress_test"]
