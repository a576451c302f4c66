"""No numeric argument of anything public takes a value that could only give a wrong number."""

import inspect
import math
import re
from dataclasses import is_dataclass
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines import reporting
from tests.public_calls import baseline_calls, gym_calls, wrapper_calls
from tests.public_names import public_callables

NUMERIC = re.compile(r"\b(bool|int|float|ArrayLike|\w+Array|Range)\b")
NOT_A_NUMBER = re.compile(r"Callable|Mapping|\bdict\b|Policy|Env\b")
NONSENSE = {
    "NaN": math.nan,
    "NaNs": [math.nan, math.nan],
    "text": "nonsense",
    "empty": [],
    "wrong shape": np.full((3, 1, 7, 3), 1 / 3),
    "negative": -1,
    "complex": [0.5 + 1j, 0.5],
}
# Python's own error is clear for a wrong type, but it has none for these.
MUST_BE_NAMED = {"NaN", "negative"}

# The values above that do make sense, by argument or by function and argument.
SENSIBLE = {
    "noise": {"empty"},
    "penalty": {"negative"},
    "temperatures": {"empty"},
    "widths": {"empty"},
    "Estimate.of_mean samples": {"NaNs"},
    "NeuralAdversary hidden": {"empty"},
    "RobustSet reward": {"wrong shape"},
    "TabularMDP terminal": {"empty"},
    "WithinRadius position": {"negative", "text"},
    "reward_for_policy policy": {"wrong shape"},
    "env max_episode_steps": {"negative"},
    "min_width_bonus variance": {"wrong shape"},
}

# Beside results and interfaces, these are left out: only the library builds or calls them.
TAKE_NO_INPUT = {
    mpw.Kind,
    mpw.Transition,
    mpw.final_state,
    mpw.whole_trajectory,
    reporting.summarize,  # It has only *folders, and its own tests.
    reporting.stress_runs,  # It checks its numbers in `stress_test`.
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def is_numeric(parameter, valid):
    annotation = str(parameter.annotation)
    is_annotated = NUMERIC.search(annotation) and not NOT_A_NUMBER.search(annotation)
    return is_annotated or isinstance(valid, int | float | np.ndarray)


def faults(label, call, valid, parameters):
    """Yields each nonsensical value that is taken, or whose error fails to name the argument."""
    call(**valid)
    for name, parameter in parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if is_variadic or not is_numeric(parameter, valid.get(name, parameter.default)):
            continue
        sensible = SENSIBLE.get(name, set()) | SENSIBLE.get(f"{label} {name}", set())
        for kind in NONSENSE.keys() - sensible:
            try:
                call(**valid | {name: NONSENSE[kind]})
            except (ValueError, TypeError, OSError) as error:
                if kind in MUST_BE_NAMED and name not in str(error):
                    yield f"{label}({name}={kind}) does not name it: {error}"
            except Exception as error:
                yield f"{label}({name}={kind}) crashes: {error!r}"
            else:
                yield f"{label}({name}={kind}) is taken"


@pytest.mark.parametrize("calls", [gym_calls, wrapper_calls, baseline_calls])
def test_nonsense_is_refused_by_name(calls):
    found = [
        fault
        for call, valid in calls().items()
        for fault in faults(call.__qualname__, call, valid, inspect.signature(call).parameters)
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("env_id", mpg.registered_ids())
def test_an_env_refuses_nonsense_by_name(env_id):
    spec, load = gym.spec(env_id), gym.envs.registration.load_env_creator
    row = mpg.registry.META_POMDPS.get(spec.kwargs.get("task"))
    found = []
    for creator in map(load, filter(None, [spec.entry_point, spec.vector_entry_point])):
        make = partial(creator, **spec.kwargs)
        if row:
            bases = [base for base in creator.__mro__ if "meta_pomdp_gym" in base.__module__]
            parts = [*bases, load(row.task)]
        else:
            parts = [creator, type(make().unwrapped)] if "Bandit" in env_id else [creator]
        parameters = {
            name: parameter
            for part in reversed(parts)
            for name, parameter in inspect.signature(part).parameters.items()
        }
        found += faults("env", make, {}, parameters)
    assert not found, "\n".join(found)


def test_everything_public_is_called():
    called = {*gym_calls(), *wrapper_calls(), *baseline_calls(), *TAKE_NO_INPUT}
    left_out = [
        name
        for name, value in public_callables().items()
        if value not in called
        and not (is_dataclass(value) or inspect.isabstract(value) or value is mpw.Policy)
    ]
    assert not left_out


def test_a_taken_value_and_an_unnamed_error_are_both_found():
    def lax(size, rate):
        return math.sqrt(size)

    found = list(faults("lax", lax, {"size": 1, "rate": 1}, inspect.signature(lax).parameters))
    assert "lax(rate=NaN) is taken" in found
    assert any(fault.startswith("lax(size=negative) does not name it") for fault in found)
