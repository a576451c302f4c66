"""The MuJoCo runs that Figure 8, the stress result and the adversary result share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from meta_pomdp_baselines.csv_files import Row, read_rows
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.reproduce.training import Records, train_and_record
from meta_pomdp_baselines.runs import RunFolder, RunSettings
from meta_pomdp_baselines.runs.folder import CURVE_NAME, result_file
from meta_pomdp_baselines.sweeps import Job
from meta_pomdp_baselines.tasks import task_source
from meta_pomdp_wrappers import checks, stress_test

ENVS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5")
AGENTS = {"sac": "SAC", "svg": "SVG", "fictitious-play": "fictitious play", "td3": "TD3"}
STRESSED = ("sac", "td3")
STEPS = 1_000_000
SEEDS = 5
_EPISODES = 5


def train(
    kinds: Sequence[tuple[str, str]], out: Path, steps: int, seeds: int, workers: int | None
) -> None:
    """Trains each `(env, agent)`, all of one seed before the next."""
    jobs = [
        Job(RunSettings(agent, env, seed, eval_episodes=_EPISODES), checks.integer("steps", steps))
        for seed in range(checks.integer("seeds", seeds))
        for env, agent in kinds
    ]
    train_and_record(jobs, _records, out, workers=workers)


def _records(job: Job) -> Records:
    is_stressed = job.settings.env in ENVS and job.settings.agent in STRESSED
    return {"curves": _curve, "stress": _stress} if is_stressed else {"curves": _curve}


def _curve(run: RunFolder) -> list[Row]:
    return read_rows(result_file(run.path, run.steps, CURVE_NAME), {})


def _stress(run: RunFolder) -> list[Row]:
    settings = run.settings
    report = stress_test(
        task_source(settings.env, {}),
        {AGENTS[settings.agent]: load_policy(run.model_path)},
        episodes=_EPISODES,
        temperature=settings.temperature,
        seed=settings.seed,
    )
    return [{"step": run.steps, **asdict(record)} for record in report.records]
