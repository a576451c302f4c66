import inspect
import re
from dataclasses import is_dataclass

import numpy as np

import meta_pomdp_gym as mpg
from benchmarks import bench_scale
from benchmarks.scale.case import cost
from benchmarks.scale.commands import commands
from meta_pomdp_baselines.cli import COMMANDS
from tests.public_names import public_callables

# Records and interfaces do no work, and the look-ups have no size.
UNTIMED = {"Kind", "Policy", "Transition", "get_task_info", "meta_pomdp_id", "registered_ids"}


def test_the_scale_benchmark_names_everything_public():
    rows = [*bench_scale.cases(), *commands()]
    named = {name for row in rows for name in re.findall(r"`(?:meta-pomdp )?([\w.]+)", row.what)}
    public = {
        name.rpartition(".")[2]
        for name, value in public_callables().items()
        if not (is_dataclass(value) or inspect.isabstract(value))
    }
    envs = {env_id.split("/")[1].removesuffix("-v0") for env_id in mpg.registered_ids()}
    assert not {*public, *envs, *COMMANDS} - named - UNTIMED


def test_the_peak_is_the_jobs_own():
    np.ones(20_000_000)  # An earlier and higher peak must not hide it.
    _, peak = cost(lambda: np.ones(5_000_000))
    assert 35e6 < peak < 50e6
