"""Starts, resumes or extends the run in a folder."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path

from meta_pomdp_baselines.extras import require
from meta_pomdp_baselines.runs.claim import check_unchanged, existing_run, locked
from meta_pomdp_baselines.runs.folder import MODEL_NAME, RunFolder
from meta_pomdp_baselines.runs.record import RECORD_NAME, Record
from meta_pomdp_baselines.runs.settings import RunSettings
from meta_pomdp_wrappers import checks


def train(
    settings: RunSettings,
    out: str | PathLike[str],
    *,
    steps: int,
    progress: bool = False,
    wait: float = 0.0,
) -> RunFolder:
    """Trains in the folder `out` until the run there has `steps` steps.

    The same call again resumes a stopped run and returns a finished one at once, and more `steps`
    extend it. On one machine the weights are those of an unbroken run, bit for bit. In the main
    thread, SIGTERM and Ctrl-C take effect after a checkpoint.

    Args:
        settings: What to train.
        out: A new or empty folder, or one that holds a run with these settings.
        steps: Environment steps in all, earlier ones included.
        progress: Show a progress bar.
        wait: Seconds to wait for another process to leave the folder.

    Raises:
        ValueError: If `out` holds a run with other settings, or with more steps.
        FileExistsError: If `out` holds anything else.
        BlockingIOError: If another process is training there.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as out:
        ...     run = train(RunSettings("sac", "Pendulum-v1", eval_episodes=2), out, steps=200)
        ...     run.curve()["step"], run.model_path.name
        (array([  0., 200.]), 'model.zip')
    """
    if not isinstance(settings, RunSettings):
        raise TypeError(f"settings must be a RunSettings, got {type(settings).__name__}")
    steps = checks.integer("steps", steps)
    wait = checks.number("wait", wait, minimum=0)
    path = Path(out).absolute()
    if is_done(settings, path, steps):
        return RunFolder(out)
    require("baselines")
    from meta_pomdp_baselines.runs.learner import make_learner
    from meta_pomdp_baselines.runs.loop import Loop

    # The agent comes first, so that settings that it refuses leave no folder behind.
    with make_learner(settings) as learner, locked(path, wait):
        if is_done(settings, path, steps):  # by the process that we waited for
            return RunFolder(out)
        run = existing_run(path, settings, steps)
        record = run.record if run else Record(settings, learner.hyperparameters(), steps, None, [])
        check_unchanged(path, "other defaults", record.hyperparameters, learner.hyperparameters())
        loop = Loop(learner, path, steps)
        record = replace(record, steps=steps, starts=[*record.starts, loop.describe_start()])
        record.write(path / RECORD_NAME)
        loop.run(progress)
        replace(record, model_steps=steps).write(path / RECORD_NAME)
    return RunFolder(out)


def is_done(settings: RunSettings, path: Path, steps: int) -> bool:
    """Tells whether `path` holds this very run, finished. Refuses a folder as `train` does."""
    run = existing_run(path, settings, steps)
    return run is not None and run.finished and run.steps == steps and (path / MODEL_NAME).exists()
