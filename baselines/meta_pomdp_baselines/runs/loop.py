"""Alternates training with scoring and checkpoints."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from meta_pomdp_baselines.csv_files import write_rows
from meta_pomdp_baselines.runs.checkpoint import Checkpoint
from meta_pomdp_baselines.runs.claim import check_not_past
from meta_pomdp_baselines.runs.episodes import Arrays
from meta_pomdp_baselines.runs.folder import CHECKPOINT_NAME, CURVE_NAME, MODEL_NAME
from meta_pomdp_baselines.runs.learner import Learner
from meta_pomdp_baselines.runs.scores import score_run
from meta_pomdp_baselines.tasks import find_meta_pomdp
from meta_pomdp_wrappers.atomic import replacing

# A checkpoint waits for the end of an episode, where nothing has to be replayed, but not for ever.
CHECKPOINT_SECONDS = 30.0
LATEST_CHECKPOINT_SECONDS = 50.0
_STRETCH = 25  # steps between two looks at the clock and the signals


class Loop:
    """Takes a learner from its folder's checkpoint, if there is one, to `steps`."""

    def __init__(self, learner: Learner, path: Path, steps: int) -> None:
        self._learner, self._path, self._steps = learner, path, steps
        self.step = 0
        self._rows: list[dict[str, float]] = []
        self._meta_pomdp = find_meta_pomdp(learner.settings.env, learner.episodes)
        assert learner.agent.replay_buffer is not None
        self._checkpoint = Checkpoint(path / CHECKPOINT_NAME, learner.agent.replay_buffer)
        self._checkpoint.load(self._restore)
        check_not_past(path, self.step, steps)
        self._saved_at = time.monotonic()

    def run(self, progress: bool, signals: list[int]) -> bool:
        """Trains to the end and writes the model, unless `signals` fills first. Tells if it did."""
        settings = self._learner.settings
        with tqdm(
            desc=f"{settings.agent} on {settings.env}",
            total=self._steps,
            initial=self.step,
            unit="step",
            mininterval=0.1 if sys.stderr.isatty() else 60,  # Spares a log file.
            disable=not progress,
        ) as bar:
            while self.step < self._steps and not signals:
                if self.step == len(self._rows) * settings.eval_every:
                    self._rows.append(self._score(bar))
                else:
                    self._advance()
                    bar.update(self.step - bar.n)
            self.save_checkpoint()
            if signals:
                return False
            # No checkpoint holds the last row, which a longer run may not have.
            self._score(bar)
        with replacing(self._path / MODEL_NAME) as file:
            file.write(self._learner.model_zip())
        return True

    def save_checkpoint(self) -> None:
        """Commits the run as it stands."""
        progress = json.dumps({"step": self.step, "curve": self._rows}).encode()
        state = self._learner.state_dict() | {"progress": np.frombuffer(progress, np.uint8)}
        self._checkpoint.save(state, self._learner.agent.num_timesteps)
        self._saved_at = time.monotonic()

    def _restore(self, state: Arrays) -> None:
        progress = json.loads(state["progress"].tobytes())
        self.step, self._rows = int(progress["step"]), progress["curve"]
        # A curve keeps its columns, and version 0.1.0 scored a user's own meta-POMDP by return.
        if self._rows and "regret" not in self._rows[0]:
            self._meta_pomdp = None
        self._learner.load_state_dict(state)

    def _advance(self) -> None:
        waited = time.monotonic() - self._saved_at
        is_due = waited >= CHECKPOINT_SECONDS
        next_row = len(self._rows) * self._learner.settings.eval_every
        target = min(self.step + _STRETCH, next_row, self._steps)
        self._learner.learn_until(target, or_episode_end=is_due)
        self.step = min(target, self._learner.agent.num_timesteps)
        if is_due and (
            self._learner.episodes.between_episodes or waited >= LATEST_CHECKPOINT_SECONDS
        ):
            self.save_checkpoint()

    def _score(self, bar: tqdm[Any]) -> dict[str, float]:
        """Returns the curve's row for this step, having written it after the earlier ones."""
        scores = score_run(self._learner.agent, self._learner.settings, self._meta_pomdp)
        row = {"step": self.step, **scores}
        write_rows(self._path / CURVE_NAME, [*self._rows, row])
        bar.set_postfix(_headline(row), refresh=False)
        return row


def _headline(row: dict[str, float]) -> dict[str, str]:
    if "regret" in row:
        return {"regret": (">" if row["censored_share"] else "") + f"{row['regret']:.2f}"}
    return {name: f"{row[name]:.1f}" for name in ("return", "worst_case")}
