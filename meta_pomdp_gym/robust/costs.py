"""Predicts the work of `minimax`'s three methods, to choose between them.

The unit is about a microsecond. The coefficients were fitted to timings on random problems, and
only their ratios matter. No clock is read, so a problem gets the same solution on every run.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from meta_pomdp_gym.robust.interior_point import BLOCK, MANY_REWARDS
from meta_pomdp_gym.robust.reward_set import RewardSet

# Column generation may always spend this much, which is about what it costs to set up a program.
LEAST_TRIAL = 400.0
# Even where a program should win, a few rewards may decide the game. Trying costs this fraction.
TRIAL = 0.15
# The interior-point method holds dense arrays of up to this many entries.
_LARGEST_ARRAY = 3e7


class Costs(NamedTuple):
    """The predicted work of each method; of column generation, if most rewards bind."""

    columns: float
    interior_point: float
    highs: float


def round_cost(options: RewardSet, n_policies: float, n_played: float) -> float:
    """Returns the cost of one round of column generation, on a restricted game of this size."""
    mdp = options.mdp
    step = 4 + 0.0014 * mdp.transitions.nnz + 0.02 * mdp.n_states * mdp.n_actions
    passes = 24 + mdp.horizon * step + 0.0003 * options.finite.size
    return passes + 83 + len(options) * n_policies * (0.012 + 0.0003 * n_played)


def predict(options: RewardSet) -> Costs:
    """Returns the cost of each method."""
    mdp, usable = options.mdp, options.usable
    widths = usable.any(axis=2).sum(axis=1).astype(np.float64)
    n_states, n_actions = widths.sum(), int(np.count_nonzero(usable))
    n_paid = n_actions if len(options.floor) > 1 else np.count_nonzero(usable.any(axis=0))
    outcomes = mdp.transitions.nnz / mdp.transitions.shape[0]
    # A mixture needs no more policies than there are rewards, or ways to vary an occupancy.
    n_played = min(len(options), n_paid * (1 - 1 / mdp.n_actions) / 2) + 1
    rounds = n_played * (3 + (2 * math.log(mdp.horizon + 1) if outcomes > 1 else 0))
    rounds *= 1 + max(n_played - 10, 0) / 40
    columns = rounds * round_cost(options, 1.5 * n_played, 0.7 * n_played)

    entries = np.count_nonzero(options.finite) * n_paid / options.floor.size
    # Random transitions fill in the factors of the program's bases.
    fill = n_states * min(n_states, 30 * mdp.n_states) * (0.004 + 0.024 * math.log(outcomes))
    highs = 2000 + 10 * n_actions + 0.5 * entries + fill * (mdp.horizon > 1)
    highs += n_played * (1.6 * n_states + 0.0007 * entries)

    blocks = np.maximum(widths if mdp.horizon > 1 else np.zeros(1), min(BLOCK, n_states))
    has_many = len(options) > MANY_REWARDS * n_paid
    border = float(n_paid if has_many else len(options))
    pairs = n_actions * (outcomes + 1) * (outcomes + 2) / 2
    products = widths @ (2.5 * blocks**2 + 3 * blocks * border) + (n_states + n_paid) * border**2
    products += 2 * len(options) * border**2 + 10 * border**3 if has_many else border**3
    step = 130 + 60 * (widths / blocks).sum() + 0.1 * (n_actions + len(options)) + 0.005 * pairs
    step += 0.003 * (options.finite.size + n_actions * outcomes * border / 4) + 4e-5 * products
    fits = max(pairs, 2 * widths @ blocks, n_states * border) <= _LARGEST_ARRAY
    steps = 1.5 * math.log(n_actions + len(options)) + math.log(mdp.horizon)
    return Costs(columns, 500 + steps * step if fits else math.inf, 1.2 * highs)
