"""Tells which constructor arguments a task has, so that `dynamics` can vary them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from meta_pomdp_wrappers._utils.wrappers import layers
from meta_pomdp_wrappers.evaluation.environments import Env, EnvKwargs, make_env, spaces_of

Recipe = str | Callable[..., Env]

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_NO_SUCH_ARGUMENT = "an_argument_that_no_task_has"


def named_arguments(source: Recipe, env: Env) -> dict[str, Any]:
    """Returns the arguments that an id's constructor or a factory names, with their defaults.

    Args:
        source: An id or a factory.
        env: An environment that was made from it.
    """
    creator: Any = source
    registered: dict[str, Any] = {}
    if isinstance(source, str) and (spec := env.unwrapped.spec):
        creator, registered = spec.entry_point, spec.kwargs
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
    defaults: dict[str, Any] = {}
    # A constructor that takes `**kwargs` is taken to pass them on to its base class.
    for each in creator.__mro__ if isinstance(creator, type) else [creator]:
        parameters = inspect.signature(each).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.kind in _BY_NAME} | defaults
        if not isinstance(each, type) or each.__base__ in (gym.Env, object):
            break
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
            break
    return {name: registered.get(name, default) for name, default in defaults.items()}


def declared(source: Recipe, env_kwargs: EnvKwargs, env: Env, name: str) -> tuple[set[str], Any]:
    """Returns which of `int` and `float` an argument's annotation names, and its default.

    It looks in the factory and in the classes of the task and its wrappers. Where there is no
    default, the value that the task was made with stands in, or else None.
    """
    functions = [] if isinstance(source, str) else [source]
    classes = (base for layer in layers(env) for base in type(layer).__mro__)
    functions += [base.__init__ for base in classes]  # type: ignore[misc]
    found = (inspect.signature(function).parameters.get(name) for function in functions)
    parameter = next(filter(None, found), inspect.Parameter("unnamed", _BY_NAME[0]))
    types = {"int", "float"} & set(re.findall(r"\w+", str(parameter.annotation)))
    if parameter.default is not None and parameter.default is not parameter.empty:
        return types, parameter.default
    spec = env.unwrapped.spec
    return types, {**(spec.kwargs if spec else {}), **(env_kwargs or {})}.get(name)


def check_argument(
    source: Recipe, env_kwargs: EnvKwargs, env: Env, name: str, values: list[Any], known: str
) -> None:
    """Refuses an argument that the task lacks or ignores, and a value that changes its spaces.

    Args:
        source: An id or a factory.
        env_kwargs: The arguments that `env` was made with.
        env: The unchanged environment.
        name: The argument.
        values: The values that it is to take.
        known: The other keys that the caller accepts, for the message.
    """
    make, named = partial(make_env, source, **env_kwargs or {}), named_arguments(source, env)
    lacking = f"{name!r} is neither an argument of the task nor one of {known}"
    if name not in named:
        # It may still reach an inner task through `**kwargs`, unless those are never looked at.
        is_ignored = False
        with suppress(TypeError, ValueError), make(**{_NO_SUCH_ARGUMENT: values[0]}):
            is_ignored = True
        if is_ignored:
            raise ValueError(lacking)
    types, default = declared(source, env_kwargs, env, name)
    for value in values:
        # A constructor seldom checks this, and the task would fail later or read text as true.
        if isinstance(value, str) and isinstance(default, Real):
            raise ValueError(f"the task's {name} is {default} by default, and not text: {value!r}")
        if types == {"int"} and isinstance(value, float):
            raise ValueError(f"the task's {name} takes an integer, got {value!r}")
        try:
            changed = make(**{name: value})
        except (TypeError, ValueError) as error:
            if f"keyword argument {name!r}" in str(error):
                raise ValueError(lacking) from None
            raise ValueError(f"with {name}={value!r}, {error}") from None
        with changed:
            if _shapes(changed) != _shapes(env):
                raise ValueError(
                    f"{name}={value!r} changes the task's spaces to {spaces_of(changed)}, so the "
                    "same policy cannot act on it"
                )


def _shapes(env: Env) -> tuple[Any, ...]:
    """Bounds may differ, as a motor's limit does, since they leave a policy's input intact."""
    return tuple(
        space.shape if isinstance(space, gym.spaces.Box) else space for space in spaces_of(env)
    )
