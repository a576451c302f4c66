"""Reads the policies of a stress test as named methods, each with one policy per training seed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import gymnasium as gym

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers.policies.actions import BoxActions, actions_of
from meta_pomdp_wrappers.policies.adapt import NoisyPolicy, Spaces, as_policy
from meta_pomdp_wrappers.policies.custom import FunctionPolicy
from meta_pomdp_wrappers.policies.interfaces import DistributionPolicy, PolicyLike
from meta_pomdp_wrappers.stress.records import label

Seeds: TypeAlias = "PolicyLike | Sequence[PolicyLike]"
Policies: TypeAlias = "Seeds | Mapping[str, Seeds]"
Methods = dict[str, list[Any]]

NOISE = (0.05, 0.1, 0.2)


def as_methods(policies: Policies, spaces: Spaces) -> Methods:
    """Returns each method's policies, fitted to the task's spaces."""
    named = policies if isinstance(policies, Mapping) else {"policy": policies}
    if not named:
        raise ValueError("policies is empty: give at least one")
    methods: Methods = {}
    for name, given in named.items():
        if not isinstance(name, str):
            raise TypeError(f"the names of policies must be text, got {name!r}")
        where = f"policies[{name!r}]" if named is policies else "policies"
        if isinstance(given, list | tuple):
            seeds = {f"{where}[{index}]": policy for index, policy in enumerate(given)}
        else:
            seeds = {where: given}
        if not seeds:
            raise ValueError(f"{where} is empty: give one policy for each training seed")
        methods[name] = []
        for place, policy in seeds.items():
            try:
                methods[name].append(as_policy(policy, spaces))
            except (TypeError, ValueError) as error:
                raise type(error)(f"{place}: {error}") from None
    return methods


def noisy_forms(
    methods: Methods, space: gym.Space[Any], noise: Iterable[float] | None, left_out: dict[str, str]
) -> dict[str, Methods]:
    """Returns, for each method with no density, its forms with noise on their actions.

    If the default noise does not apply, `left_out` gets the reason.
    """
    widths = checks.grid("noise", NOISE if noise is None else noise, checks.positive)
    if noise is None and not isinstance(actions_of(space), BoxActions):
        return {}
    forms: dict[str, Methods] = {}
    for name, policies in methods.items():
        if not all(map(_lacks_density, policies)):
            continue
        try:
            forms[name] = {
                f"{name} + noise {label(width)}": [NoisyPolicy(p, width, space) for p in policies]
                for width in widths
            }
        except ValueError as error:
            if noise is not None:
                raise
            left_out["noise"] = str(error)
            return {}
        if taken := forms[name].keys() & methods.keys():
            raise ValueError(f"the name {min(taken)!r} is that of a noisy form; pass noise=()")
    if noise is not None and widths and not forms:
        raise ValueError(
            "noise is only added to a policy with no density, and each of these has one; "
            "pass a NoisyPolicy to replace a policy's own noise"
        )
    return forms


def _lacks_density(policy: Any) -> bool:
    if isinstance(policy, DistributionPolicy):
        return not policy.has_density
    return isinstance(policy, FunctionPolicy)
