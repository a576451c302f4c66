"""Works on each part of a `Dict` or `Tuple` space, and draws random actions from any space."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, TypeGuard

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.disturbances.base import NoEffectError

Space = spaces.Space[Any]

# Tasks write "no bound" as infinity, as the largest float, or as MuJoCo's 1e10.
_UNBOUNDED = 1e9


def map_parts(function: Callable[..., Any], space: Space, *values: Any) -> Any:
    """Returns `function(part, *values of that part)` for each part, laid out as `space` is."""
    inner = getattr(space, "spaces", None)
    if isinstance(inner, dict):
        return {key: map_parts(function, inner[key], *[v[key] for v in values]) for key in inner}
    if inner and isinstance(space, spaces.Tuple):
        return tuple(map_parts(function, *each) for each in zip(inner, *values, strict=True))
    return function(space, *values)


def each_part(space: Space, *values: Any) -> Iterator[tuple[Any, ...]]:
    """Yields each part of `space`, with what each of `values` holds for it."""
    found: list[tuple[Any, ...]] = []
    map_parts(lambda *each: found.append(each), space, *values)
    yield from found


def is_box(space: Space, kinds: str = "f") -> TypeGuard[spaces.Box]:
    """Says whether `space` is a `Box` of one of NumPy's `kinds`, by default of floats."""
    return isinstance(space, spaces.Box) and space.low.dtype.kind in kinds


def finite_bounds(box: spaces.Box) -> tuple[FloatArray, FloatArray]:
    """Returns the bounds of a box. A missing one is 2 from the other, and both are -1 and 1."""
    low, high = box.low.astype(np.float64), box.high.astype(np.float64)
    has_low, has_high = low > -_UNBOUNDED, high < _UNBOUNDED
    low = np.where(has_low, low, np.where(has_high, high - 2, -1))
    return low, np.where(has_high, high, low + 2)


def require_choice(space: Space, wrapper: object) -> None:
    """Raises `NoEffectError` if `space` holds only one action."""
    for (part,) in each_part(space):
        if isinstance(part, spaces.Box):
            is_fixed = (part.low == part.high).all()
        else:
            is_fixed = np.all(getattr(part, "nvec", getattr(part, "n", 2)) == 1)
        if isinstance(part, spaces.MultiBinary) or not is_fixed:
            return
    raise NoEffectError(f"{type(wrapper).__name__} finds only one action in {space}")


class UniformActions:
    """Draws `count` uniformly random actions at a time, and leaves the space's generator alone."""

    def __init__(self, space: Space, count: int) -> None:
        self._batch = batch_space(_bounded(space), count)

    def draw(self, seed: int) -> list[Any]:
        """Returns `count` actions."""
        self._batch.seed(seed)
        return list(iterate(self._batch, self._batch.sample()))


def _bounded(space: Space) -> Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _bounded(part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_bounded, space))
    if not is_box(space):
        return deepcopy(space)
    low, high = (bound.astype(space.dtype) for bound in finite_bounds(space))
    return spaces.Box(low, high, dtype=space.low.dtype.type)
