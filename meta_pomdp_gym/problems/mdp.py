"""A finite-horizon MDP with sparse transitions."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
import scipy
from numpy.typing import ArrayLike

from meta_pomdp_gym.problems.checks import distribution, index_array, reward_array
from meta_pomdp_gym.problems.immutable import Immutable
from meta_pomdp_gym.problems.limits import check_size
from meta_pomdp_gym.problems.toy_text import read_toy_text
from meta_pomdp_wrappers.checks import (
    SUM_TOLERANCE,
    BoolArray,
    FloatArray,
    float_array,
    instance,
    integer,
    probabilities,
    sized_array,
)
from meta_pomdp_wrappers.limits import check_entries


class TabularMDP(Immutable):
    """An MDP with `S` states and `A` actions that lasts for `horizon` actions.

    Args:
        transitions: Probabilities of the next state: dense `(S, A, S)`, or SciPy sparse
            `(S * A, S)` with row `state * A + action`.
        initial: The distribution of the first state, `(S,)`.
        horizon: The number of actions in an episode.
        reward: Optional, `(S, A)` or `(horizon, S, A)`. It may hold `-inf`.
        terminal: The states that end an episode, as indices or a boolean mask `(S,)`. They absorb
            and earn neither reward nor entropy, whatever their rows of `transitions` and `reward`.

    Attributes:
        transitions: A CSR array `(S * A, S)` with no stored zeros.
        terminal: A boolean mask `(S,)`.

    Example:
        >>> stay_or_switch = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
        >>> TabularMDP(stay_or_switch, initial=[1, 0], horizon=3)
        TabularMDP(n_states=2, n_actions=2, horizon=3)
    """

    transitions: scipy.sparse.csr_array
    initial: FloatArray
    horizon: int
    reward: FloatArray | None
    terminal: BoolArray
    n_states: int
    n_actions: int

    def __init__(
        self,
        transitions: Any,
        initial: ArrayLike,
        horizon: int,
        reward: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
    ) -> None:
        horizon = integer("horizon", horizon)
        if not scipy.sparse.issparse(transitions):
            transitions = sized_array("transitions", transitions)
        n_states, n_actions = _count_states_and_actions(transitions)
        check_size(n_states, n_actions, horizon)
        initial = distribution("initial", initial)
        if len(initial) != n_states:
            raise ValueError(f"initial must have {n_states} entries, one a state: {len(initial)}")
        terminal = _terminal_mask(terminal, n_states)
        self._freeze(
            transitions=_stochastic_matrix(transitions, terminal, n_actions),
            initial=initial,
            horizon=horizon,
            terminal=terminal,
            n_states=n_states,
            n_actions=n_actions,
        )
        if reward is not None:
            reward = float_array("reward", reward)
            self.check_reward(reward)
        self._freeze(reward=reward)

    @classmethod
    def from_gymnasium(cls, env: gym.Env, horizon: int) -> TabularMDP:
        """Reads a toy-text environment, such as FrozenLake, Taxi or CliffWalking.

        States keep their numbers, those in which an episode ends become terminal, and `reward` is
        the mean reward `(S, A)`. Wrappers are not read: `horizon` takes the time limit's place.

        Example:
            >>> TabularMDP.from_gymnasium(gym.make("FrozenLake-v1"), horizon=100)
            TabularMDP(n_states=16, n_actions=4, horizon=100)
        """
        transitions, initial, reward, terminal = read_toy_text(env)
        return cls(transitions, initial, horizon, reward, terminal)

    @property
    def policy_shape(self) -> tuple[int, int, int]:
        """`(horizon, S, A)`, the shape of a policy, a reward and an occupancy."""
        return self.horizon, self.n_states, self.n_actions

    @property
    def is_deterministic(self) -> bool:
        """Whether there is one start state and each action has one outcome."""
        one_outcome = self.transitions.nnz == self.n_states * self.n_actions
        return bool(one_outcome and np.count_nonzero(self.initial) == 1)

    def reachable(self) -> BoolArray:
        """Returns `(horizon + 1, S)`: whether some policy can be in a state after so many steps."""
        arrivals = self.transitions.T
        reached = np.empty((self.horizon + 1, self.n_states), dtype=bool)
        reached[0] = self.initial > 0
        for step in range(self.horizon):
            reached[step + 1] = arrivals @ np.repeat(reached[step], self.n_actions) > 0
        return reached

    def start_value(self, values: FloatArray) -> float:
        """Returns the mean of `values` `(S,)`, which may hold `-inf`, over the first state."""
        starts = self.initial > 0
        return float(self.initial[starts] @ values[starts])

    def check_policy(self, policy: ArrayLike, name: str = "policy") -> FloatArray:
        """Returns `policy` as read-only `(horizon, S, A)`. One of `(S, A)` serves every step."""
        return np.broadcast_to(
            probabilities(name, self._check_shape(name, policy)), self.policy_shape
        )

    def check_reward(self, reward: ArrayLike, name: str = "reward") -> FloatArray:
        """Returns `reward` as read-only `(horizon, S, A)`, with 0 in terminal states."""
        array = reward_array(name, self._check_shape(name, reward))
        return np.broadcast_to(np.where(self.terminal[:, None], 0.0, array), self.policy_shape)

    def _check_shape(self, name: str, value: ArrayLike) -> np.ndarray:
        array = sized_array(name, value)
        one_per_arm = self.n_states == 1 and array.shape == (self.n_actions,)
        if array.shape not in (self.policy_shape, self.policy_shape[1:]) and not one_per_arm:
            raise ValueError(
                f"{name} must have shape (horizon, S, A) = {self.policy_shape} or "
                f"(S, A) = {self.policy_shape[1:]}, got {array.shape}"
            )
        return array

    def __repr__(self) -> str:
        sizes = f"n_states={self.n_states}, n_actions={self.n_actions}, horizon={self.horizon}"
        return f"TabularMDP({sizes})"


def check_mdp(mdp: Any) -> TabularMDP:
    """Returns `mdp`, which must be a `TabularMDP`."""
    return instance("mdp", mdp, TabularMDP)


def _count_states_and_actions(transitions: Any) -> tuple[int, int]:
    shape = transitions.shape
    if scipy.sparse.issparse(transitions):
        check_entries("transitions", transitions.nnz)
        if len(shape) == 2 and 0 not in shape and shape[0] % shape[1] == 0:
            return int(shape[1]), int(shape[0] // shape[1])
    elif len(shape) == 3 and 0 not in shape and shape[0] == shape[2]:
        return shape[:2]
    raise ValueError(f"transitions must be dense (S, A, S) or sparse (S * A, S), got shape {shape}")


def _terminal_mask(terminal: ArrayLike | None, n_states: int) -> BoolArray:
    given = sized_array("terminal", [] if terminal is None else terminal)
    if given.dtype == bool:
        if given.shape != (n_states,):
            raise ValueError(f"a terminal mask must have shape ({n_states},), got {given.shape}")
        return given.copy()
    indices = index_array("terminal", given, n_states)
    # A mask of zeros and ones would otherwise be read as "states 0 and 1".
    if np.unique(indices).size < indices.size:
        raise ValueError("terminal must list each state once, or be a mask of booleans")
    return np.isin(np.arange(n_states), indices)


def _stochastic_matrix(given: Any, terminal: BoolArray, n_actions: int) -> scipy.sparse.csr_array:
    """Returns a checked CSR copy whose rows sum to 1 and whose terminal states absorb."""
    if not scipy.sparse.issparse(given):
        given = float_array("transitions", given).reshape(-1, len(terminal))
    entries = scipy.sparse.coo_array(given, dtype=np.float64)
    absorbing = np.repeat(terminal, n_actions)
    kept, loops = ~absorbing[entries.row], np.flatnonzero(absorbing)
    rows = np.concatenate([entries.row[kept], loops])
    columns = np.concatenate([entries.col[kept], loops // n_actions])
    data = np.concatenate([entries.data[kept], np.ones(len(loops))])

    for at in np.flatnonzero(~(np.isfinite(data) & (data >= 0)))[:1]:
        state, action = divmod(rows[at], n_actions)
        raise ValueError(
            f"transitions must be finite and non-negative, but state {state}, action {action} "
            f"leads to state {columns[at]} with probability {data[at]}"
        )
    totals = np.bincount(rows, data, minlength=len(absorbing))
    for row in np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)[:1]:
        state, action = divmod(row, n_actions)
        raise ValueError(
            f"transitions must sum to 1 over next states, but those of state {state}, "
            f"action {action} sum to {totals[row]:.7g}"
        )
    matrix = scipy.sparse.csr_array((data / totals[rows], (rows, columns)), shape=entries.shape)
    matrix.eliminate_zeros()
    return matrix
