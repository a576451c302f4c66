"""Reads a run's folder."""

import warnings
from os import PathLike
from pathlib import Path

from meta_pomdp_baselines.runs.curve import read_curve
from meta_pomdp_baselines.runs.record import RECORD_NAME, Record
from meta_pomdp_wrappers import checks
from meta_pomdp_wrappers.checks import FloatArray

MODEL_NAME = "model.zip"
CURVE_NAME = "curve.csv"
CHECKPOINT_NAME = "checkpoint"
STATE_NAME = "state.npz"


class RunFolder:
    """A folder that `train` wrote, as it stood when it was opened. Nothing in it is run.

    Attributes:
        path: The folder.
        settings: The run's `RunSettings`.
        steps: The length that was last asked for.
        record: All of `run.json`.

    Raises:
        FileNotFoundError: If `path` is not a run's folder.
        ValueError: If its `run.json` is damaged, or has a newer format.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = checks.path("path", path)
        if not (self.path / RECORD_NAME).is_file():
            cause = f"it has no {RECORD_NAME}" if self.path.is_dir() else "there is no such folder"
            raise FileNotFoundError(f"{self.path} is not a run folder: {cause}")
        self.record = Record.read(self.path / RECORD_NAME)
        self.settings = self.record.settings
        self.steps = self.record.steps

    def __repr__(self) -> str:
        return f"RunFolder({str(self.path)!r})"

    @property
    def finished(self) -> bool:
        """Whether the run reached `steps`."""
        return self.record.model_steps == self.steps

    @property
    def model_path(self) -> Path:
        """The SB3 zip, which is from `record.model_steps` steps. An error if there is none."""
        path = self.path / MODEL_NAME
        if self.record.model_steps is None or not path.is_file():
            cause = "it was deleted" if self.record.model_steps else "the run has not finished"
            raise FileNotFoundError(
                f"{self.path} has no {MODEL_NAME}: {cause}; repeat the run's command to get one"
            )
        if not self.finished:
            warnings.warn(
                f"{path} is from step {self.record.model_steps}: the run has not finished its "
                f"{self.steps} steps",
                stacklevel=2,
            )
        return path

    def curve(self) -> dict[str, FloatArray]:
        """Returns the learning curve's columns by name, `step` among them."""
        return read_curve(self.path / CURVE_NAME)

    def env_id(self, named: str | None = None) -> str:
        """Returns an id that is safe to make: `named`, the user's own choice, or else the run's.

        Raises:
            ValueError: If only the folder names the id, and making it would import a module.
        """
        if named is not None:
            return named
        env = self.settings.env.removeprefix("meta_pomdp_gym:")
        if ":" in env:
            raise ValueError(
                f"making the env {env!r} of {self.path} would import a module that the folder "
                "chose; if you trust it, name that id yourself with --env"
            )
        return env
