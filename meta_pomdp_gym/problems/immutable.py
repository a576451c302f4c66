"""A base class for objects that environments, solvers and processes can share safely."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy


class Immutable:
    """Refuses assignment and holds read-only arrays, so a copy can be the object itself."""

    def _freeze(self, **attributes: Any) -> None:
        """Sets attributes, taking ownership of their arrays."""
        for value in attributes.values():
            parts = [value]
            if scipy.sparse.issparse(value):
                # Otherwise SciPy tries to sort the indices in place, later on.
                value.sum_duplicates()
                parts = [value.data, value.indices, value.indptr]
            for part in parts:
                if isinstance(part, np.ndarray):
                    part.setflags(write=False)
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable: build another to set {name}")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable: cannot delete {name}")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._freeze(**state)
