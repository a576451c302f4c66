"""Decides which rollouts a stress test needs, and refuses bad input before the first of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.vector import VectorEnv

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.wrappers import layers
from meta_pomdp_wrappers.disturbances import DISTURBANCES, Push
from meta_pomdp_wrappers.disturbances.base import Disturbance, DynamicsWrapper, is_mujoco
from meta_pomdp_wrappers.evaluation.environments import Env, EnvPool, Wrap, spaces_of
from meta_pomdp_wrappers.policies.actions import BoxActions, actions_of
from meta_pomdp_wrappers.policies.adapt import NoisyPolicy, as_policy
from meta_pomdp_wrappers.policies.custom import FunctionPolicy
from meta_pomdp_wrappers.policies.interfaces import DistributionPolicy, PolicyLike
from meta_pomdp_wrappers.stress.report import label

Policies: TypeAlias = "PolicyLike | Mapping[str, PolicyLike]"
Dynamics = Mapping[str, Iterable[float] | Wrap]

NOISE = (0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Change:
    """A disturbance from the table at one level, or a user's own function."""

    wrap: Wrap
    is_from_table: bool

    @contextmanager
    def applied(
        self, pool: EnvPool, *, push_at_start: bool = False
    ) -> Iterator[tuple[EnvPool, list[Push]]]:
        """Yields a pool of changed environments, and afterwards takes the change out of them.

        The list that comes with it collects each `Push` that the change adds.
        """
        pushes: list[Push] = []

        def wrap(env: Env) -> Env:
            changed = self.wrap(env)
            if not isinstance(changed, gym.Env):
                raise TypeError(f"a function in dynamics must return an env, got {changed!r}")
            if pool.is_instance and changed is env:
                raise ValueError(
                    "a function in dynamics must wrap an instance, since a change in place "
                    "would stay for the other runs; or pass env as an id or a factory"
                )
            for layer in takewhile(lambda layer: layer is not env, layers(changed)):
                if isinstance(layer, DynamicsWrapper):
                    undo.callback(layer.restore)
                if isinstance(layer, Push) and layer.force:
                    layer.at_start |= push_at_start
                    pushes.append(layer)
            return changed

        with ExitStack() as undo:
            if not self.is_from_table:  # A user's function may edit its environments for good.
                pool = undo.enter_context(closing(pool.renewed()))
            yield pool.wrapped(wrap), pushes


@dataclass
class Plan:
    """Each policy runs as it is, under each change, and in each of its noisy forms.

    Attributes:
        policies: By name.
        noisy: For each policy's name, its noisy forms, by name.
        changes: The changes of the task, by name.
        left_out: What does not apply to the task, and why.
    """

    policies: dict[str, Any] = field(default_factory=dict)
    noisy: dict[str, dict[str, NoisyPolicy]] = field(default_factory=dict)
    changes: dict[str, Change] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def runs(self) -> int:
        """The number of sets of rollouts."""
        return len(self.policies) * (1 + len(self.changes)) + sum(map(len, self.noisy.values()))


def make_plan(
    pool: EnvPool, policies: Policies, noise: Iterable[float] | None, dynamics: Dynamics | None
) -> Plan:
    """Plans `stress_test`. A default that does not apply is left out; a request is refused."""
    plan, spaces = Plan(), spaces_of(pool.first)
    if isinstance(policies, list | tuple):
        raise TypeError("several policies need names: pass them as {'SAC': sac, 'TD3': td3}")
    named = policies if isinstance(policies, Mapping) else {"policy": policies}
    if not named:
        raise ValueError("policies is empty: give at least one")
    for name, policy in named.items():
        if not isinstance(name, str):
            raise TypeError(f"the names of policies must be text, got {name!r}")
        try:
            plan.policies[name] = as_policy(policy, spaces)
        except (TypeError, ValueError) as error:
            where = f"policies[{name!r}]" if named is policies else "policies"
            raise type(error)(f"{where}: {error}") from None
    _plan_noise(plan, spaces[1], noise)
    if dynamics is not None:
        plan.changes = _changes(pool, dynamics)
    elif isinstance(pool.first, VectorEnv):
        plan.left_out["dynamics"] = "a vector env cannot be changed; pass an id or a factory"
    else:
        _plan_default_changes(plan, pool)
    return plan


def _plan_noise(plan: Plan, space: gym.Space[Any], noise: Iterable[float] | None) -> None:
    widths = checks.grid("noise", NOISE if noise is None else noise, checks.positive)
    actions = actions_of(space)
    if noise is None and not isinstance(actions, BoxActions):
        return
    for name, policy in plan.policies.items():
        lacks_density = isinstance(policy, DistributionPolicy) and not policy.has_density
        if not (lacks_density or isinstance(policy, FunctionPolicy)):
            continue
        try:
            forms = {f"{name} + noise {label(h)}": NoisyPolicy(policy, h, space) for h in widths}
        except ValueError as error:
            if noise is not None:
                raise
            plan.left_out["noise"] = str(error)
            return
        if taken := forms.keys() & plan.policies.keys():
            raise ValueError(f"the name {min(taken)!r} is that of a noisy form; pass noise=()")
        plan.noisy[name] = forms
    if noise is not None and widths and not plan.noisy:
        raise ValueError(
            "noise is only added to a policy with no density, and each of these has one; "
            "pass a NoisyPolicy to replace a policy's own noise"
        )


def _plan_default_changes(plan: Plan, pool: EnvPool) -> None:
    for name, disturbance in DISTURBANCES.items():
        if not disturbance.is_physical:
            continue
        if disturbance.is_physical and not is_mujoco(pool.first):
            plan.left_out["dynamics"] = "env.unwrapped has no MuJoCo model"
            continue
        try:
            plan.changes |= _changes(pool, {name: disturbance.levels})
        except ValueError as error:
            plan.left_out[name] = str(error)


def _changes(pool: EnvPool, dynamics: Dynamics) -> dict[str, Change]:
    if dynamics and isinstance(pool.first, VectorEnv):
        raise TypeError("dynamics cannot change a vector env; pass an id or a factory")
    changes: dict[str, Change] = {}
    for name, levels in dynamics.items():
        if callable(levels):
            changes[str(name)] = Change(levels, is_from_table=False)
        elif name in DISTURBANCES:
            for level in checks.grid(f"dynamics[{name!r}]", levels, checks.non_negative):
                changes[f"{name} x {label(level)}"] = _at_level(DISTURBANCES[name], level, pool)
        else:
            raise ValueError(
                f"dynamics has levels for {name!r}, which is not one of {', '.join(DISTURBANCES)}"
            )
    for change in changes.values():  # Raises now whatever the change would raise in its run.
        with change.applied(pool) as (changed, _):
            changed.take(1)
    return changes


def _at_level(disturbance: Disturbance, level: float, pool: EnvPool) -> Change:
    unit = [disturbance.unit(pool.first)] if disturbance.unit else []
    return Change(lambda env: disturbance.wrapper(env, level, *unit), is_from_table=True)
