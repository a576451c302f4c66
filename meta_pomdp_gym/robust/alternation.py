"""The paper's own method for Eq. 17 (Appendix B.7), kept as a baseline."""

from __future__ import annotations

import numpy as np

from meta_pomdp_gym.problems.mdp import TabularMDP
from meta_pomdp_gym.robust.lower_bound import solve_lower_bound
from meta_pomdp_gym.robust.results import AlternationSolution, relative_gap, warn_of_gap
from meta_pomdp_gym.robust.reward_set import Rewards, RewardSet
from meta_pomdp_gym.solvers.soft_values import soft_value_iteration
from meta_pomdp_wrappers.checks import FloatArray, integer, non_negative, positive
from meta_pomdp_wrappers.limits import check_entries

_NEWTON_STEPS = 50
_RESIDUAL = 1e-11
_STATES_AT_ONCE = 2048


def alternate_lower_bound(
    mdp: TabularMDP,
    rewards: Rewards,
    temperature: float = 1.0,
    *,
    rounds: int = 1000,
    tolerance: float = 1e-4,
) -> AlternationSolution:
    """Climbs Eq. 17 by turns: the best reward for the policy, then the MaxEnt policy for it.

    It starts from the uniform policy and converges to what `lower_bound_maxent` finds directly.

    Args:
        mdp: The task.
        rewards: The adversary's options, each `(S, A)` or `(horizon, S, A)`.
        temperature: A positive number. The higher it is, the more rounds are needed.
        rounds: The most rounds to run. It warns if they end above `tolerance`.
        tolerance: Stop at this relative gap to the exact solution.

    Example:
        >>> two_arms = TabularMDP(np.ones((1, 2, 1)), initial=[1], horizon=1)
        >>> alternate_lower_bound(two_arms, [[2, 0], [0, 1]]).history.round(4)
        array([0.4544])
    """
    options, temperature = RewardSet(mdp, rewards), positive("temperature", temperature)
    rounds, tolerance = integer("rounds", rounds), non_negative("tolerance", tolerance)
    check_entries("rewards x horizon", len(options) * int(np.prod(mdp.policy_shape)))
    optimum = solve_lower_bound(options, temperature).value
    with np.errstate(over="ignore"):
        costs = np.exp((options.finite.min(axis=0) - options.finite) / temperature)
    costs = options.each_step(np.moveaxis(costs, 0, 2)).reshape(-1, len(options), mdp.n_actions)
    log_policy = np.full(mdp.policy_shape, -np.log(mdp.n_actions))
    history = []
    for _ in range(rounds):
        policy = np.exp(log_policy).reshape(-1, mdp.n_actions)
        blocks = (slice(at, at + _STATES_AT_ONCE) for at in range(0, len(costs), _STATES_AT_ONCE))
        prices = np.concatenate([_action_prices(costs[block], policy[block]) for block in blocks])
        reward = options.floor + temperature * (
            log_policy - np.log(prices).reshape(log_policy.shape)
        )
        reward[:, mdp.terminal] = 0
        soft = soft_value_iteration(mdp, reward, temperature)
        log_policy = soft.log_policy
        history.append(soft.value)
        if relative_gap(soft.value, optimum) <= tolerance:
            break
    gap = relative_gap(soft.value, optimum)
    warn_of_gap("alternate_lower_bound", gap, tolerance, "raise rounds, or use lower_bound_maxent")
    return AlternationSolution(
        policy=soft.policy,
        value=soft.value,
        gap=gap,
        returns=options.returns(soft.policy),
        reward=reward,
        history=np.array(history),
    )


def _action_prices(costs: FloatArray, policy: FloatArray) -> FloatArray:
    """Maximises `policy @ log(x)` subject to `costs @ x <= 1` in each state, at `policy / prices`.

    The dual maximises `policy @ log(weights @ costs) - sum(weights)` over `weights >= 0`, here by a
    primal-dual interior-point method. `costs` is `(states, n, A)` and `policy` is `(states, A)`.
    """
    n_rewards = costs.shape[1]
    weights = np.full(costs.shape[:2], 1 / n_rewards)
    slack, diagonal = np.ones(weights.shape), np.arange(n_rewards)
    for _ in range(_NEWTON_STEPS):
        prices = np.einsum("si,sia->sa", weights, costs)
        spent = np.einsum("sia,sa->si", costs, policy / prices)
        # Scaling by the tightest constraint makes every iterate feasible, and costs its logarithm.
        overspent = spent.max(axis=1, keepdims=True)
        if (overspent * weights.sum(axis=1, keepdims=True)).max() < 1 + _RESIDUAL:
            break
        target = np.maximum(0.1 * (weights * slack).mean(axis=1, keepdims=True), _RESIDUAL / 1e3)
        curvature = (costs * (policy / prices**2)[:, None]) @ costs.mT
        curvature[:, diagonal, diagonal] += slack / weights + _RESIDUAL
        move = np.linalg.solve(curvature, (spent - 1 + target / weights)[..., None])[..., 0]
        slack_move = (target - slack * move) / weights - slack
        shrinkage = np.maximum(-move / weights, -slack_move / slack).max(axis=1, keepdims=True)
        length = 0.99 / np.maximum(shrinkage, 0.99)
        weights, slack = weights + length * move, slack + length * slack_move
    return prices * overspent
