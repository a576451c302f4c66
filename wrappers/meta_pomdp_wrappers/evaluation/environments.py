"""Makes environments from an id or a factory, and keeps them for as long as they are needed."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from meta_pomdp_wrappers._utils.errors import is_our_bug

Env = gym.Env[Any, Any]
EnvSource = str | Callable[..., Env] | Env | VectorEnv[Any, Any, Any]
EnvKwargs = Mapping[str, Any] | None
Wrap = Callable[[Env], Env]

# Past these sizes, a larger batch saves less time than its environments cost.
_MAX_SINGLE_ENVS = 16
_MAX_SUB_ENVS = 4096
# `gym.make` turns these into wrappers, which a native vector environment does not get.
_MAKE_ARGUMENTS = {"max_episode_steps", "disable_env_checker"}
_SELF_EXPLANATORY = (gym.error.Error, ImportError, OSError, TypeError, ValueError)


def make_env(source: EnvSource, /, **kwargs: Any) -> Env:
    """Makes an environment from an id or a factory, which gets `kwargs`.

    An id that cannot be made raises a `ValueError`, like any other bad input.
    """
    if isinstance(source, str):
        with _blaming(source):
            return gym.make(source, **kwargs)
    made = check_source(source)(**kwargs)  # type: ignore[operator]
    if not isinstance(made, gym.Env):
        raise TypeError(f"the env factory must return a Gymnasium environment, got {made!r}")
    return made


def bare_id(env_id: str) -> str:
    """Returns the id without the `module:` that may lead it."""
    return env_id.rpartition(":")[2]


def check_source(env: Any) -> EnvSource:
    """Returns `env`, which must be an id, a factory or an instance, and not SB3's `VecEnv`."""
    if not (isinstance(env, str | gym.Env | VectorEnv) or callable(env)):
        raise TypeError(
            f"env must be an id, a factory or a Gymnasium environment, got {type(env).__name__}"
        )
    return env


def spaces_of(env: Any) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """Returns the observation and action spaces of a single environment or sub-environment."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


class EnvPool:
    """The environments of one evaluation, or of several that reuse them.

    It makes them as they are needed, and `close` closes them. A user's own instance is the pool's
    only environment, and is never copied or closed. Any other pool can be pickled, and makes new
    environments where it is unpickled.

    Attributes:
        source: The id, the factory or the instance.
        kwargs: The arguments that the environments are made with.
        is_instance: Whether the pool holds a user's instance.
        first: That instance, or the first environment that was made.
    """

    def __init__(self, source: EnvSource, env_kwargs: EnvKwargs = None) -> None:
        self.source = source
        self.kwargs = dict(env_kwargs or {})
        self._cleanup = ExitStack()
        self._wrap: Wrap = lambda env: env
        self.is_instance = isinstance(source, gym.Env | VectorEnv)
        if self.is_instance and self.kwargs:
            raise ValueError("env_kwargs needs env to be an id or a factory, but it is an instance")
        self.first: Any = source if self.is_instance else self._make()
        self._envs: list[Any] = [self.first]

    def take(self, count: int, *, native: bool = False) -> VectorEnv[Any, Any, Any] | list[Env]:
        """Returns a vector environment or a list, to run up to `count` episodes side by side.

        With `native`, an id that has a vector implementation of its own is made in that form.
        """
        if isinstance(self.first, VectorEnv):
            return self.first
        if native and isinstance(self.source, str) and self._has_native_form():
            with _blaming(self.source):
                vector = gym.make_vec(self.source, min(count, _MAX_SUB_ENVS), **self.kwargs)
            return self._cleanup.enter_context(closing(vector))
        count = 1 if self.is_instance else min(count, _MAX_SINGLE_ENVS)
        self._envs += [self._make() for _ in range(len(self._envs), count)]
        if len({id(env.unwrapped) for env in self._envs}) < len(self._envs):
            raise ValueError("the env factory must make a new environment each time it is called")
        return [self._wrap(env) for env in self._envs[:count]]

    def wrapped(self, wrap: Wrap) -> EnvPool:
        """Returns a view of this pool that passes each single environment through `wrap`."""
        view = object.__new__(EnvPool)  # `copy` would make new environments, as pickling does.
        vars(view).update(vars(self), _wrap=wrap)
        return view

    def renewed(self, /, **changed: Any) -> EnvPool:
        """Returns a pool of new environments from the same source, with these arguments changed."""
        return EnvPool(self.source, self.kwargs | changed)

    @property
    def resets_fully(self) -> bool:
        """Whether a seeded reset is known to undo all earlier episodes.

        That holds for Gymnasium's own MuJoCo ids, but not for BipedalWalker, or under a wrapper
        that keeps statistics. Runs that must not depend on each other then need new environments.
        """
        module = type(self.first.unwrapped).__module__
        is_listed = isinstance(self.source, str) and module.startswith("gymnasium.envs.mujoco")
        return is_listed and not self.first.spec.additional_wrappers

    @property
    def task_name(self) -> str:
        """The task's id, or else the name of its class."""
        task = self.first.unwrapped
        return task.spec.id if task.spec else type(task).__name__

    def close(self) -> None:
        """Closes every environment that the pool made."""
        self._cleanup.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process knows neither an id that a script registered, nor where warnings go.
        spec = gym.registry.get(self.task_name)
        if spec and isinstance(spec.entry_point, str):
            creator: Any = load_env_creator(spec.entry_point)
            spec = replace(spec, entry_point=creator)
        mujoco = sys.modules.get("mujoco")
        return _reopened, (self.source, self.kwargs, spec, mujoco and mujoco.get_mju_user_warning())

    def _make(self) -> Env:
        defaults = {"disable_env_checker": True} if isinstance(self.source, str) else {}
        return self._cleanup.enter_context(make_env(self.source, **defaults | self.kwargs))

    def _has_native_form(self) -> bool:
        spec = self.first.spec
        return bool(spec and spec.vector_entry_point) and _MAKE_ARGUMENTS.isdisjoint(self.kwargs)


def _reopened(
    source: EnvSource, kwargs: EnvKwargs, spec: EnvSpec | None, on_mujoco_warning: Any
) -> EnvPool:
    if spec:
        gym.registry[spec.id] = spec
    if on_mujoco_warning:
        import mujoco

        mujoco.set_mju_user_warning(on_mujoco_warning)
    return EnvPool(source, kwargs)


@contextmanager
def _blaming(env_id: str) -> Iterator[None]:
    try:
        yield
    # An environment's constructor may refuse an argument with any exception.
    except Exception as error:
        if is_our_bug(error):
            raise
        cause = error if isinstance(error, _SELF_EXPLANATORY) else repr(error)
        raise ValueError(f"cannot make env {env_id!r}: {cause}") from error
