"""The game in which the adversary picks the whole MDP (the paper's Appendix B.8)."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from meta_pomdp_gym.problems.mdp import TabularMDP
from meta_pomdp_gym.robust.equilibrium import as_mixture, solve_reward_game
from meta_pomdp_gym.robust.hidden_mdp import HiddenMDP, mean_return
from meta_pomdp_gym.robust.restricted_game import RestrictedGame
from meta_pomdp_gym.robust.results import MixtureSolution, warn_of_gap
from meta_pomdp_gym.robust.reward_set import RewardSet, one_hot
from meta_pomdp_wrappers.checks import (
    FloatArray,
    IntArray,
    instance,
    integer,
    listed,
    non_negative,
)
from meta_pomdp_wrappers.limits import check_entries

# Local search gives way to branch and bound once it gains less than this share of the open gap.
_WORTHWHILE = 0.01


def minimax_over_mdps(
    mdps: Iterable[TabularMDP], *, tolerance: float = 1e-9, max_nodes: int | None = None
) -> MixtureSolution:
    """Returns a mixture of Markov policies with a high least return over `mdps`, by double oracle.

    `value` is always the exact worst case of the mixture, and no mixture of Markov policies
    guarantees more than `bound`. The two meet if the MDPs share their dynamics, or are small enough
    for the search to finish; otherwise it warns that `gap` is open. A policy with memory can tell
    the MDPs apart as it goes, and may earn more than `bound`.

    Args:
        mdps: The adversary's options. Each has a `reward`, and all have one `policy_shape`.
        tolerance: The relative gap to aim for.
        max_nodes: The budget for branch and bound, in pairs of passes over the MDPs. The default
            falls with their size, and takes a few seconds.

    Example:
        One MDP pays for going left twice, the other for going right twice.

        >>> on, off = [1, 0], [0, 1]
        >>> left = TabularMDP([[on, off], [off, off]], on, 2, [[[0, 0]] * 2, [[1, 0], [0, 0]]])
        >>> right = TabularMDP([[off, on], [off, off]], on, 2, [[[0, 0]] * 2, [[0, 1], [0, 0]]])
        >>> best = minimax_over_mdps([left, right])
        >>> round(best.value, 6), round(best.bound, 6), best.shares.round(6)
        (0.5, 0.5, array([0.5, 0.5]))
    """
    options = _check_mdps(mdps)
    tolerance = non_negative("tolerance", tolerance)
    if max_nodes is not None:
        max_nodes = integer("max_nodes", max_nodes, minimum=0)
    first = options[0]
    if all(_same_dynamics(first, mdp) for mdp in options[1:]):
        rewards = RewardSet(first, [np.asarray(mdp.reward) for mdp in options])
        game = as_mixture(solve_reward_game(rewards, tolerance), rewards)
        warn_of_gap("minimax_over_mdps", game.gap(), tolerance)
    else:
        game = _double_oracle(HiddenMDP(options, max_nodes), tolerance)
        warn_of_gap("minimax_over_mdps", game.gap(), tolerance, "raise max_nodes or tolerance")

    if game.policies:
        played = np.flatnonzero(game.shares)
        actions, shares = np.array([game.policies[k] for k in played]), game.shares[played]
        returns = game.payoffs @ game.shares
    else:
        actions, shares = np.zeros((1, first.horizon, first.n_states), np.int64), np.ones(1)
        returns = HiddenMDP(options, 0).evaluate(actions[0])[0]
    return MixtureSolution(
        policy=one_hot(actions, first.n_actions),
        shares=shares,
        value=float(returns.min()),
        gap=game.gap(),
        returns=returns,
        weights=game.weights,
        bound=max(game.bound, float(returns.min())),
    )


def _double_oracle(hidden: HiddenMDP, tolerance: float) -> RestrictedGame:
    optima, informed_values = hidden.informed()
    game = RestrictedGame(len(optima))
    game.prove(optima.min(), one_hot(np.array(optima.argmin()), len(optima)))

    def offer(actions: IntArray, returns: FloatArray, to_beat: float) -> bool:
        useful = mean_return(game.reply, returns) > to_beat
        if useful:
            game.add([actions], returns)
        return useful

    while game.bound > -np.inf and not game.is_solved(tolerance):
        to_beat = worthwhile = -np.inf
        if game.policies:
            to_beat = game.to_beat() + game.margin(tolerance) / 2
            worthwhile = to_beat + _WORTHWHILE * (game.bound - game.value)
        if offer(*hidden.climb(game.reply, informed_values), worthwhile):
            continue
        # Every policy of the mixture is a best reply so far, and a different hill to climb.
        starts = (hidden.evaluate(game.policies[k])[1] for k in np.flatnonzero(game.shares))
        if any(offer(*hidden.climb(game.reply, start), worthwhile) for start in starts):
            continue
        found, bound = hidden.search(game.reply, to_beat)
        game.prove(bound, game.reply)
        if found is None:
            break
        climbed = hidden.climb(game.reply, hidden.evaluate(found)[1])
        if not offer(*climbed, to_beat):
            break
    return game


def _check_mdps(mdps: Iterable[TabularMDP]) -> list[TabularMDP]:
    options = listed("mdps", mdps)
    if not options:
        raise ValueError("mdps is empty: the adversary needs at least one MDP to choose from")
    for index, mdp in enumerate(options):
        if instance(f"mdps[{index}]", mdp, TabularMDP).reward is None:
            raise ValueError(f"mdps[{index}] has no reward: build it with TabularMDP(reward=...)")
        if mdp.policy_shape != options[0].policy_shape:
            raise ValueError(
                f"mdps must share one (horizon, S, A), but mdps[0] has {options[0].policy_shape} "
                f"and mdps[{index}] has {mdp.policy_shape}"
            )
    check_entries("mdps", len(options) * int(np.prod(options[0].policy_shape)))
    return options


def _same_dynamics(first: TabularMDP, second: TabularMDP) -> bool:
    return (
        np.array_equal(first.initial, second.initial)
        and np.array_equal(first.terminal, second.terminal)
        and (first.transitions != second.transitions).nnz == 0
    )
