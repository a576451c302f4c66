"""The paper's Eq. 17, exactly: the best MaxEnt problem whose robust set holds given rewards.

With `x = exp(reward / temperature)`, the constraints of a state are linear in `x`, and so is the
exponential of its soft value. One backward pass therefore solves Eq. 17, with one small linear
program for each step and state.
"""

from __future__ import annotations

import numpy as np

from meta_pomdp_gym.problems.mdp import TabularMDP
from meta_pomdp_gym.robust.results import LowerBoundSolution
from meta_pomdp_gym.robust.reward_set import Rewards, RewardSet, one_hot
from meta_pomdp_gym.robust.simplex import solve_packing
from meta_pomdp_gym.solvers.soft_values import soft_value_iteration
from meta_pomdp_wrappers.checks import FloatArray, non_negative


def lower_bound_maxent(
    mdp: TabularMDP, rewards: Rewards, temperature: float = 1.0
) -> LowerBoundSolution:
    """Finds the MaxEnt reward that gives the best lower bound on the worst case (Eq. 17).

    Args:
        mdp: The task.
        rewards: The adversary's options, each `(S, A)` or `(horizon, S, A)`. An action that pays
            `-inf` under any of them is forbidden.
        temperature: The bound rises with it. At 0 it is the value of the pointwise minimum; in a
            bandit it tends to the minimax value.

    Returns:
        The `reward`, its MaxEnt `policy`, the bound as `value`, and the policy's true `worst_case`.

    Example:
        >>> two_arms = TabularMDP(np.ones((1, 2, 1)), initial=[1], horizon=1)
        >>> found = lower_bound_maxent(two_arms, [[2, 0], [0, 1]])
        >>> round(found.value, 6), round(found.worst_case, 6)
        (0.454389, 0.577681)
    """
    options = RewardSet(mdp, rewards)
    return solve_lower_bound(options, non_negative("temperature", temperature))


def solve_lower_bound(options: RewardSet, temperature: float) -> LowerBoundSolution:
    """Solves Eq. 17 for rewards that are already checked."""
    mdp = options.mdp
    reward = options.each_step(options.floor).copy()
    if temperature == 0:
        greedy = soft_value_iteration(mdp, reward, 0)
        policy, value = greedy.policy, greedy.value
    else:
        policy, value = _backward_pass(options, temperature, reward)
    return LowerBoundSolution(
        policy=policy, value=value, returns=options.returns(policy), reward=reward
    )


def _backward_pass(
    options: RewardSet, temperature: float, reward: FloatArray
) -> tuple[FloatArray, float]:
    """Returns the policy and the bound, and lowers `reward` from the floor to the solution."""
    mdp = options.mdp
    policy = np.full(mdp.policy_shape, 1 / mdp.n_actions)
    values = np.zeros(mdp.n_states)
    for step in reversed(range(mdp.horizon)):
        if step == mdp.horizon - 1 or len(options.floor) > 1:
            # States go last, where NumPy is fastest: (n, A, S).
            tables = np.ascontiguousarray(options.finite[:, step % len(options.floor)].mT)
            surplus = tables - tables.min(axis=0)
        future = (mdp.transitions @ values).reshape(mdp.n_states, mdp.n_actions)
        floors = np.add(reward[step].T, future.T, order="C")
        values = floors.max(axis=0)
        doomed = values == -np.inf
        reward[step, doomed] -= temperature * np.log(mdp.n_actions)
        live = np.flatnonzero(~(doomed | mdp.terminal))
        if live.size:
            shortfall = values[live] - floors.take(live, axis=-1)
            with np.errstate(over="ignore", divide="ignore"):
                choices, log_ratios, gains = _solve_states(
                    surplus.take(live, axis=-1) / temperature, shortfall / temperature
                )
            policy[step, live] = choices.T
            reward[step, live] += temperature * log_ratios.T
            values[live] += temperature * gains
    return policy, mdp.start_value(values)


def _solve_states(
    surplus: FloatArray, shortfall: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Maximises `min_i -log E[exp(shortfall - surplus_i)]` over the policy of each state.

    Args:
        surplus: `(n, A, S)`: how far each reward lies above the pointwise minimum.
        shortfall: `(A, S)`: how far each action's worst case lies below the safest action's.

    Returns:
        The policy, its MaxEnt reward less the pointwise minimum, and the maximum. All but the
        policy are in units of the temperature, as the arguments are.
    """
    # The game's losses are expm1(shortfall - surplus). Each action's are divided by
    # exp(shortfall), so that low temperatures do not overflow; expm1 keeps high ones precise.
    odds = np.exp(-shortfall)
    complement = -np.expm1(-shortfall)
    losses = np.expm1(-surplus) + complement
    # No policy's loss is below -reach. Where that is 0, the safest action is optimal by itself.
    with np.errstate(invalid="ignore"):
        leads = np.where(odds > 0, surplus - shortfall, -np.inf)
    reach = -np.expm1(-leads.max(axis=1).min(axis=0))
    ratios = one_hot(shortfall.argmin(axis=0), len(shortfall)).T
    mixed = np.flatnonzero(reach > 0)
    if mixed.size:
        # Adding twice the reach to every loss makes the game a packing program.
        shift = (2 * reach * odds).take(mixed, axis=-1)
        scales = complement.take(mixed, axis=-1) + shift
        found = solve_packing((losses.take(mixed, axis=-1) + shift) / scales, shift / scales).primal
        ratios[:, mixed] = found * (scales.min(axis=0) / scales)
    ratios /= (ratios * odds).sum(axis=0)
    # Scoring the policy afresh keeps the bound valid whatever the program's rounding.
    gains = -np.log1p((ratios * losses).sum(axis=1).max(axis=0))
    return ratios * odds, np.log(ratios) + gains, gains
