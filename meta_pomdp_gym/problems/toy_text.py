"""Reads the transition table of one of Gymnasium's toy-text environments."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
import scipy

from meta_pomdp_wrappers.checks import BoolArray, FloatArray


def read_toy_text(env: gym.Env) -> tuple[scipy.sparse.coo_array, FloatArray, FloatArray, BoolArray]:
    """Returns the transitions, start distribution, mean reward and terminal states of `env`."""
    if not isinstance(env, gym.Env):
        raise TypeError(f"env must be a Gymnasium environment, got {type(env).__name__}")
    task: Any = env.unwrapped
    if not (hasattr(task, "P") and hasattr(task, "initial_state_distrib")):
        raise TypeError(
            "env must be a toy-text environment with the tables P and initial_state_distrib, "
            f"such as FrozenLake, Taxi or CliffWalking, got {type(task).__name__}"
        )
    if getattr(task, "fickle_passenger", False):
        raise ValueError("env has fickle_passenger=True, which its transition table leaves out")
    n_states, n_actions = int(task.observation_space.n), int(task.action_space.n)
    outcomes = [
        (state * n_actions + action, *outcome)
        for state in range(n_states)
        for action in range(n_actions)
        for outcome in task.P[state][action]
        if outcome[0] != 0
    ]
    rows, chances, arrivals, rewards, ends = map(np.array, zip(*outcomes, strict=True))
    initial = np.asarray(task.initial_state_distrib, dtype=np.float64)
    shape = n_states * n_actions, n_states
    return (
        scipy.sparse.coo_array((chances, (rows, arrivals)), shape=shape),
        initial,
        np.bincount(rows, chances * rewards).astype(np.float64).reshape(n_states, n_actions),
        _terminal_states(rows // n_actions, arrivals, ends.astype(bool), initial),
    )


def _terminal_states(
    sources: np.ndarray, arrivals: np.ndarray, ends: BoolArray, initial: FloatArray
) -> BoolArray:
    """Turns the table's terminal transitions into terminal states.

    Only transitions that an episode can take count: Taxi's table also enters its final states
    without ending, from states that never occur.
    """
    n_states = len(initial)
    moves = scipy.sparse.csr_array(
        (np.ones(np.count_nonzero(~ends)), (sources[~ends], arrivals[~ends])),
        shape=(n_states, n_states),
    )
    starts = np.flatnonzero(initial)
    running = np.isfinite(scipy.sparse.csgraph.dijkstra(moves, indices=starts, min_only=True))
    ambiguous = arrivals[ends & running[sources] & running[arrivals]]
    if ambiguous.size:
        raise ValueError(
            f"env ends some episodes in state {ambiguous[0]} and continues others from it; "
            "a TabularMDP needs a separate terminal state for that"
        )
    return np.isin(np.arange(n_states), arrivals[ends]) & ~running
