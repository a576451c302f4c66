"""The numbers of a stress test, and the names that they go by."""

from __future__ import annotations

import math
from dataclasses import InitVar, dataclass
from enum import StrEnum
from typing import Any

from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind

# The setting of the return on the unchanged task.
UNCHANGED = "return"

_SIGNS = {Kind.UPPER_BOUND: "<~ ", Kind.LOWER_BOUND: ">~ "}
_MOST_DECIMALS = 6


def label(level: Any) -> str:
    """Returns a temperature, a width or a level as the report names it."""
    return f"{level:.12g}" if isinstance(level, float) else str(level)


def setting_name(key: str, level: Any, is_factor: bool) -> str:
    """Returns the name of a change, such as `mass x 1.25` or `action_delay = 1`."""
    return f"{key} {'x' if is_factor else '='} {label(level)}"


class Section(StrEnum):
    """What a record measures."""

    NOMINAL = "nominal"
    WORST_CASE = "worst case"
    UNIFORM = "uniform q"
    WIDTH = "width"
    TAKE_AWAY = "take-away"
    REWARD_SET = "reward set"
    DYNAMICS = "dynamics"
    DISTURBANCE = "disturbance"
    WORST_TENTH = "worst tenth"
    DIFFERENCE = "difference"


@dataclass(frozen=True)
class Setting:
    """What the name of a change, such as `mass x 1.25`, stands for.

    Attributes:
        section: `dynamics` or `disturbance`.
        key: Its key in `dynamics` or in `disturbances`.
        level: Its level, or None for a function and for an argument that is not a number.
    """

    section: Section
    key: str
    level: float | None


@dataclass(frozen=True)
class Axis:
    """What the levels of one key mean.

    Attributes:
        meaning: The label of a plot's axis.
        unchanged: The level of the unchanged task, if it is known.
    """

    meaning: str
    unchanged: float | None


@dataclass(frozen=True)
class StressRecord:
    """One number of a stress report, flat enough for a row of a CSV file.

    `low` and `high` are the ends of a 95% interval, or NaN. `note` names a set's worst reward or
    the policy that a difference is from, or says how many episodes met a push if some did not.
    Where `setting` names a temperature, a width or a level, the attribute `level` holds that
    number. It is not a field, so it adds no column.
    """

    policy: str
    section: Section
    setting: str
    value: float
    low: float
    high: float
    kind: Kind
    note: str = ""
    level: InitVar[float | None] = None

    def __post_init__(self, level: float | None) -> None:
        object.__setattr__(self, "level", level)

    @classmethod
    def of(
        cls,
        policy: str,
        section: Section,
        setting: str,
        mean: Estimate,
        note: str = "",
        level: float | None = None,
    ) -> StressRecord:
        """Returns the record of an estimate."""
        numbers = mean.value, mean.low, mean.high, mean.kind
        return cls(policy, section, setting, *numbers, note, level)

    @property
    def estimate(self) -> Estimate:
        """The number, with its kind and interval."""
        return Estimate(self.value, self.kind, self.low, self.high)


def cell(estimate: Estimate) -> str:
    """Returns an estimate for a table, with no more digits than its interval supports."""
    value, low, high = estimate.value, estimate.low, estimate.high
    if estimate.kind == Kind.UNKNOWN:
        return str(estimate.kind)
    # The last digit shown is the second of the margin, or else the third of the value.
    size = abs(value) / 10 if math.isnan(low) else (high - low) / 2
    decimals = max(0, 1 - math.floor(math.log10(size))) if 0 < size < math.inf else 0
    form = f"z.{decimals}f" if decimals <= _MOST_DECIMALS else "z.4g"
    text = _SIGNS.get(estimate.kind, "") + f"{value:{form}}"
    text += "" if math.isnan(low) else f" [{low:{form}}, {high:{form}}]"
    return f"{text} ({estimate.kind})" if estimate.kind in (Kind.EXACT, Kind.CENSORED) else text
