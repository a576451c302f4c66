"""The adapter for any object that has SB3's `predict`, and tells nothing else about itself."""

from __future__ import annotations

import inspect
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import batches, checks
from meta_pomdp_wrappers.policies.actions import DiscreteActions, actions_of
from meta_pomdp_wrappers.policies.interfaces import (
    Draw,
    TaskAwarePolicy,
    TaskView,
    require_same_actions,
)
from meta_pomdp_wrappers.policies.sb3.isolation import HeldModel, seeded
from meta_pomdp_wrappers.policies.sb3.observations import (
    ObservationScaler,
    require_same_observations,
)
from meta_pomdp_wrappers.policies.sb3.training import Statistics

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecNormalize

_KEYWORDS = {"state", "episode_start", "deterministic"}


@dataclass(eq=False)
class _Batch:
    """The rows that `predict` is asked about together, and the state that it returned for them."""

    width: int
    state: Any = None


class _Caller(HeldModel):
    def __init__(self, model: Any) -> None:
        self.model = model
        parameters = inspect.signature(model.predict).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        self.keywords = set(parameters) | (_KEYWORDS if takes_any else set())

    def __call__(self, observations: Any, seed: int, **options: Any) -> tuple[Any, Any]:
        options = {name: value for name, value in options.items() if name in self.keywords}
        with seeded(self.model, seed):
            result = self.model.predict(observations, **options)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(
                f"the predict method of {type(self.model).__name__} must return (actions, state), "
                f"as SB3's does, got {type(result).__name__}"
            )
        return result


class PredictPolicy(TaskAwarePolicy):
    """Any object with SB3's `predict`, such as an SBX model. Its entropy is unknown, and so NaN.

    An evaluation adapts such an object by itself, so this is needed only for its options.
    `predict` is called as SB3's `evaluate_policy` calls it: on a batch in which each episode keeps
    its row, with the `state` that it last returned and with `episode_start`. If it has an argument
    `action_masks` and the environment has such a method, it also gets the masks.

    Args:
        model: An object whose `predict(observations)` returns `(actions, state)`.
        deterministic: Whether to call `predict` with `deterministic=True`.
        vec_normalize: As in `SB3Policy`.

    Example:
        >>> from meta_pomdp_wrappers import evaluate
        >>> class Lean:
        ...     def predict(self, observations, state, episode_start, deterministic):
        ...         return (observations[:, 2] > 0).astype(int), None
        >>> evaluate("CartPole-v1", PredictPolicy(Lean()), episodes=2, seed=0).entropies
        array([nan, nan])
    """

    def __init__(
        self,
        model: Any,
        *,
        deterministic: bool = False,
        vec_normalize: VecNormalize | ObservationScaler | Literal[False] | None = None,
    ) -> None:
        if not callable(getattr(model, "predict", None)):
            raise TypeError(f"model must have a predict method, got {type(model).__name__}")
        self._predict = _Caller(model)
        self.deterministic = checks.flag("deterministic", deterministic)
        if deterministic and "deterministic" not in self._predict.keywords:
            raise ValueError(f"the predict of {type(model).__name__} has no argument deterministic")
        self.reads_masks = "action_masks" in self._predict.keywords
        self._statistics = Statistics(model, vec_normalize, _space(model, "observation_space"))
        self._is_discrete = False

    def for_spaces(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> Self:
        if (own := _space(self._predict.model, "observation_space")) is not None:
            require_same_observations(own, observation_space)
        if (own := _space(self._predict.model, "action_space")) is not None:
            require_same_actions(own, action_space)
        fitted = copy(self)
        fitted._is_discrete = isinstance(actions_of(action_space), DiscreteActions)
        return fitted

    def report_notes(self) -> tuple[str, ...]:
        return (
            f"This {type(self._predict.model).__name__} was run through its predict method, which "
            "gives no probabilities, so its entropy and its worst case are unknown.",
            *self._statistics.notes,
        )

    def initial_memory(self) -> None:
        """An episode gets its batch and its row there at its first step."""

    def draw(
        self, observations: Any, memories: list[Any], rng: np.random.Generator, task: TaskView
    ) -> Draw:
        # Nothing says which axis of a state is the batch, so the batch never changes its shape.
        running = [memory for memory in memories if memory]
        batch = running[0][0] if running else _Batch(task.width)
        free = sorted(set(range(batch.width)) - {row for _, row in running}, reverse=True)
        rows = np.array([memory[1] if memory else free.pop() for memory in memories])
        # A row with no episode left to run repeats the first observation.
        sources, starts = np.zeros(batch.width, np.int64), np.zeros(batch.width, np.bool_)
        sources[rows], starts[rows] = np.arange(len(rows)), [not memory for memory in memories]
        actions, batch.state = self._predict(
            batches.take(self._statistics.scaled(observations), sources),
            int(rng.integers(2**31)),
            state=batch.state,
            episode_start=starts,
            deterministic=self.deterministic,
            **({"action_masks": task.action_masks()[sources]} if task.action_masks else {}),
        )
        actions = batches.take(self._as_batch(actions, batch.width), rows)
        return Draw(actions, np.full(len(rows), np.nan), [(batch, row) for row in rows.tolist()])

    def _as_batch(self, actions: Any, width: int) -> Any:
        if isinstance(actions, dict | tuple):
            return actions
        actions = np.asarray(actions)
        if actions.shape[:1] != (width,):
            raise ValueError(
                f"predict must return one action for each of {width} observations, as SB3's does, "
                f"got shape {actions.shape}; if it takes one observation at a time, pass the "
                "function `lambda observation: model.predict(observation)[0]`"
            )
        # SB3 returns binary actions as floats.
        is_whole = self._is_discrete and actions.dtype.kind == "f" and not (actions % 1).any()
        return actions.astype(np.int64) if is_whole else actions


def _space(model: Any, name: str) -> spaces.Space[Any] | None:
    space = getattr(model, name, None)
    return space if isinstance(space, spaces.Space) else None
