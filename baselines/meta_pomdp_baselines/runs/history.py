"""The values that SB3 reports while it trains, such as its losses, as a checkpoint keeps them."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from meta_pomdp_baselines.runs.episodes import Arrays

HISTORY_EVERY = 1000  # steps
_KEY = "history"


@dataclass
class History:
    """It is kept whether or not logs are asked for, so that a log can be whole from any start.

    Attributes:
        rows: Each has a `step`, a `wall_time` and `values` by SB3's names, in rising order.
        latest: The same for the last step of training, which a longer run may have no row for.
    """

    rows: list[dict[str, Any]] = field(default_factory=list)
    latest: dict[str, Any] = field(default_factory=lambda: {"step": 0, "values": {}})

    def update(self, step: int, values: Mapping[str, float], *, keep: bool) -> None:
        """Takes in the values that are new at `step`, and with `keep` makes a row of them all."""
        values = {**self.latest["values"], **values}
        self.latest = {"step": step, "wall_time": time.time(), "values": values}
        if keep:
            self.rows.append(self.latest)

    def of_finished_run(self, steps: int) -> list[dict[str, Any]]:
        """Returns the rows before `steps`, and one for that step if there is any."""
        ends = [row for row in (*self.rows, self.latest) if row["step"] == steps]
        return [row for row in self.rows if row["step"] < steps] + ends[:1]

    def state_dict(self) -> Arrays:
        text = json.dumps({"rows": self.rows, "latest": self.latest})
        return {_KEY: np.frombuffer(text.encode(), np.uint8)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> History:
        """Reads a checkpoint's arrays. Those of format 1 hold no history."""
        return cls(**json.loads(state[_KEY].tobytes())) if _KEY in state else cls()
