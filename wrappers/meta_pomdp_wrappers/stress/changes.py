"""Turns `dynamics`, `disturbances` and `ranges` into changes of a task, and refuses bad ones."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from numbers import Real
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.wrappers import layers
from meta_pomdp_wrappers.disturbances import DISTURBANCES, Push
from meta_pomdp_wrappers.disturbances.arguments import (
    Recipe,
    check_argument,
    declared,
    named_arguments,
)
from meta_pomdp_wrappers.disturbances.base import (
    Disturbance,
    DynamicsWrapper,
    is_mujoco,
)
from meta_pomdp_wrappers.evaluation.environments import Env, EnvPool, Wrap
from meta_pomdp_wrappers.stress.records import (
    UNCHANGED,
    Axis,
    Section,
    Setting,
    label,
    setting_name,
)

Dynamics = Mapping[str, Iterable[Any] | Wrap]
Disturbances = Mapping[str, Iterable[float]]
Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Change:
    """Other constructor arguments, kinds from the table at one level each, or a user's function.

    Attributes:
        is_optional: Whether it is a default disturbance, which is left out if its run fails.
    """

    arguments: dict[str, Any] = field(default_factory=dict)
    levels: dict[Disturbance, float] = field(default_factory=dict)
    function: Wrap | None = None
    is_optional: bool = False

    @contextmanager
    def applied(
        self,
        pool: EnvPool,
        units: Mapping[Disturbance, Any],
        *,
        push_at_start: bool = False,
        is_run: bool = True,
    ) -> Iterator[tuple[EnvPool, list[Push]]]:
        """Yields a pool of changed environments, and afterwards takes the change out of them.

        The list that comes with it collects each `Push` that the change adds. Without `is_run`
        nothing is stepped, so the pool's own environments serve wherever they can.
        """
        pushes: list[Push] = []

        def wrap(env: Env) -> Env:
            changed = self._by_function(env, pool.is_instance) if self.function else env
            for kind, level in self.levels.items():
                changed = kind.wrapper(changed, level, *([units[kind]] if kind in units else []))
            for layer in takewhile(lambda layer: layer is not env, layers(changed)):
                if isinstance(layer, DynamicsWrapper):
                    undo.callback(layer.restore)
                if isinstance(layer, Push) and layer.force:
                    layer.at_start |= push_at_start
                    pushes.append(layer)
            return changed

        with ExitStack() as undo:
            # A user's function may edit its environments for good.
            if self.arguments or self.function or (is_run and not pool.resets_fully):
                pool = undo.enter_context(closing(pool.renewed(**self.arguments)))
            yield pool.wrapped(wrap), pushes

    def check(self, pool: EnvPool) -> None:
        """Raises now whatever the change would raise at the start of its run."""
        with self.applied(pool, {}, is_run=False) as (changed, _):
            changed.take(1)

    def _by_function(self, env: Env, is_instance: bool) -> Env:
        assert self.function
        changed = self.function(env)
        if not isinstance(changed, gym.Env):
            raise TypeError(f"a function in dynamics must return an env, got {changed!r}")
        if is_instance and changed is env:
            raise ValueError(
                "a function in dynamics must wrap an instance, since a change in place "
                "would stay for the other runs; or pass env as an id or a factory"
            )
        return changed


class Parameters:
    """The keys that have been asked of one task, and what each of them changes.

    Attributes:
        axes: For each key, what its levels mean.
        remarks: Sentences on the task's arguments, and on keys that could be read in two ways.
    """

    def __init__(self, pool: EnvPool) -> None:
        self.axes: dict[str, Axis] = {}
        made_with = ", ".join(f"{k}={reprlib.repr(v)}" for k, v in pool.kwargs.items())
        self.remarks = [f"The unchanged task has {made_with}."] if made_with else []
        self._pool = pool
        self._kinds: dict[str, Disturbance] = {}

    def add_kind(self, where: str, name: str, levels: Any) -> list[float]:
        """Adds a key from the table of disturbances, and returns its distinct levels in order."""
        kind, task = DISTURBANCES[name], self._pool.first
        if name in self.axes:
            raise ValueError(f"dynamics already varies the task's own {name}")
        if kind.is_physical and isinstance(task, gym.Env) and not is_mujoco(task):
            own = f"; its arguments are {', '.join(self._defaults)}" * bool(self._defaults)
            raise TypeError(f"{where} needs a MuJoCo task, and this has no MuJoCo model{own}")
        levels = checks.grid(where, self._listed(where, levels), kind.check)
        for level in levels:
            Change(levels={kind: level}).check(self._pool)
        self._kinds[name], self.axes[name] = kind, Axis(kind.meaning, kind.unchanged)
        return levels

    def add(self, where: str, name: str, levels: Any, kinds: Iterable[str]) -> list[Any]:
        """Adds one of `kinds` or a constructor argument, and returns its distinct levels."""
        if name in kinds and not self.is_argument(name):
            return self.add_kind(where, name, levels)
        pool, known = self._pool, ", ".join(kinds)
        if pool.is_instance:
            raise ValueError(
                f"{name!r} is not one of {known}; to vary an argument of the task, pass env as an "
                "id or a factory"
            )
        plain = [
            each.item() if isinstance(each, np.generic) else each
            for each in self._listed(where, levels)
        ]
        values = list({label(value): value for value in plain}.values())
        if all(map(is_number, values)):
            if any(map(math.isnan, values)):
                raise ValueError(f"{where} holds NaN")
            values.sort()
        check_argument(cast(Recipe, pool.source), pool.kwargs, pool.first, str(name), values, known)
        unchanged = pool.kwargs.get(name, self._defaults.get(name))
        self.axes[name] = Axis("the task's argument", unchanged if is_number(unchanged) else None)
        if name in DISTURBANCES:
            self.remarks.append(
                f"{name} is the task's own argument, in its own units, and not our {name}."
            )
        return values

    def add_ranges(
        self, ranges: Ranges, points: Callable[[float, float], Iterable[float]]
    ) -> dict[str, list[float]]:
        """Adds the keys of a box, and returns the checked `points(low, high)` along each."""
        if not isinstance(ranges, Mapping) or not ranges:
            raise ValueError(
                f"ranges must map keys to (low, high), as {{'mass': (0.5, 1.5)}}, got {ranges!r}"
            )
        levels = {}
        for name, given in ranges.items():
            where = f"ranges[{name!r}]"
            ends = [checks.number(f"each end of {where}", e) for e in checks.listed(where, given)]
            if len(ends) != 2 or ends[0] >= ends[1]:
                raise ValueError(f"{where} must be (low, high) with low < high, got {given!r}")
            along = points(*ends)
            if self.is_whole(name):  # An end that is not whole is then refused.
                along = [*map(checks.int_if_whole, ends), *map(round, along)]
            levels[name] = self.add(where, name, along, DISTURBANCES)
        return levels

    def is_argument(self, name: str) -> bool:
        """Whether the task's constructor names this argument."""
        return name in self._defaults

    def is_whole(self, name: str) -> bool:
        """Whether a key takes only whole numbers, as a delay does."""
        pool, recipe = self._pool, cast(Recipe, self._pool.source)
        if name in DISTURBANCES and not self.is_argument(name):
            return isinstance(DISTURBANCES[name].check(name, 1), int)
        if pool.is_instance:
            return False
        types, _ = declared(recipe, pool.kwargs, pool.first, name)
        return types == {"int"}

    def change(self, point: Mapping[str, Any]) -> Change:
        """Returns the change that sets each of these keys to its level."""
        levels = {self._kinds[name]: point[name] for name in point if name in self._kinds}
        return Change({name: point[name] for name in point if name not in self._kinds}, levels)

    def setting(self, section: Section, name: str, level: Any) -> tuple[str, Setting]:
        """Returns the name that a report gives to one level of a key, and what it stands for."""
        is_factor = name in self._kinds and self._kinds[name].is_physical
        text = setting_name(name, level, is_factor)
        return text, Setting(section, name, level if is_number(level) else None)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        recipe = cast(Recipe, self._pool.source)
        return {} if self._pool.is_instance else named_arguments(recipe, self._pool.first)

    def _listed(self, where: str, levels: Any) -> list[Any]:
        _refuse_vector(self._pool, where)
        if not (listed := checks.listed(where, levels)):
            raise ValueError(f"{where} is empty: give at least one level")
        return listed


class Changes:
    """The changes of a stress test. A default that does not apply is left out, a request refused.

    Attributes:
        by_name: Each change, under the name that the report gives it.
        settings: What each of those names stands for.
        parameters: The keys behind them.
        left_out: The defaults that do not apply, and why.
    """

    def __init__(
        self, pool: EnvPool, dynamics: Dynamics | None, disturbances: Disturbances | None
    ) -> None:
        self.by_name: dict[str, Change] = {}
        self.settings: dict[str, Setting] = {}
        self.parameters = Parameters(pool)
        self.left_out: dict[str, str] = {}
        self._pool = pool
        physical = [name for name, kind in DISTURBANCES.items() if kind.is_physical]
        others = [name for name in DISTURBANCES if name not in physical]
        if dynamics is None:
            self._add_defaults("dynamics", Section.DYNAMICS, physical)
        for name, levels in _items("dynamics", dynamics):
            where = f"dynamics[{name!r}]"
            if callable(levels):
                _refuse_vector(pool, where)
                change = Change(function=levels)
                change.check(pool)
                self._add(str(name), Setting(Section.DYNAMICS, str(name), None), change)
                continue
            if name in others and not self.parameters.is_argument(name):
                raise ValueError(f"{name} belongs in disturbances, and not in dynamics")
            levels = self.parameters.add(where, name, levels, physical)
            self._add_levels(Section.DYNAMICS, name, levels)
        if disturbances is None:
            self._add_defaults("disturbances", Section.DISTURBANCE, others)
        for name, levels in _items("disturbances", disturbances):
            checks.one_of("each key of disturbances", name, others)
            levels = self.parameters.add_kind(f"disturbances[{name!r}]", name, levels)
            self._add_levels(Section.DISTURBANCE, name, levels)

    def _add_defaults(self, argument: str, section: Section, names: list[str]) -> None:
        if isinstance(self._pool.first, VectorEnv):
            self.left_out[argument] = "a vector env cannot be changed; pass an id or a factory"
        elif section == Section.DYNAMICS and not is_mujoco(self._pool.first):
            self.left_out[argument] = "the task has no MuJoCo model; name its arguments in dynamics"
        else:
            for name in (name for name in names if DISTURBANCES[name].levels):
                try:
                    levels = self.parameters.add_kind(name, name, DISTURBANCES[name].levels)
                except ValueError as error:
                    self.left_out[name] = str(error)
                else:
                    self._add_levels(section, name, levels, section == Section.DISTURBANCE)

    def _add_levels(
        self, section: Section, name: str, levels: list[Any], is_optional: bool = False
    ) -> None:
        for level in levels:
            change = replace(self.parameters.change({name: level}), is_optional=is_optional)
            self._add(*self.parameters.setting(section, name, level), change)

    def _add(self, name: str, setting: Setting, change: Change) -> None:
        if name in self.by_name or name == UNCHANGED:
            raise ValueError(f"the report already has a row {name!r}; give yours another name")
        self.by_name[name], self.settings[name] = change, setting


def is_number(level: Any) -> bool:
    """Whether a level has a place on an axis."""
    return isinstance(level, Real) and not isinstance(level, bool)


def _items(argument: str, given: Mapping[str, Any] | None) -> Iterable[tuple[str, Any]]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{argument} must map names to lists of levels, got {given!r}")
    return (given or {}).items()


def _refuse_vector(pool: EnvPool, where: str) -> None:
    if isinstance(pool.first, VectorEnv):
        raise TypeError(f"{where} cannot change a vector env; pass an id or a factory")
