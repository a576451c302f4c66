"""Random problems, and their solutions by CVXPY and HiGHS. The benchmark uses these too."""

import cvxpy as cp
import numpy as np
import scipy

from meta_pomdp_gym import TabularMDP


def bandit(arms):
    return TabularMDP(np.ones((1, arms, 1)), [1], 1)


def figure_7_rewards(rng, problems):
    rewards = rng.normal(size=(problems, 5, 5))
    return rewards - rewards.min(axis=-1, keepdims=True)


def random_mdp(rng, states, actions, horizon, outcomes=2, **kwargs):
    rows = np.repeat(np.arange(states * actions), outcomes)
    chances = rng.dirichlet(np.ones(outcomes), states * actions).ravel()
    arrivals = rng.integers(states, size=len(rows))
    transitions = scipy.sparse.csr_array((chances, (rows, arrivals)), (states * actions, states))
    return TabularMDP(transitions, rng.dirichlet(np.ones(states)), horizon, **kwargs)


def random_problem(seed):
    """Odd seeds have a terminal state, and every third mixes in step-dependent rewards."""
    rng = np.random.default_rng(seed)
    states, actions, horizon, count = map(int, rng.integers(2, 5, size=4))
    mdp = random_mdp(rng, states, actions, horizon, terminal=[0] if seed % 2 else None)
    rewards = list(rng.normal(size=(count, states, actions)))
    if seed % 3 == 0:
        rewards.append(rng.normal(size=mdp.policy_shape))
    return mdp, rewards


def flow_equations(mdp):
    """Returns the matrix and the right side of the equations that an occupancy meets."""
    leaving = scipy.sparse.kron(scipy.sparse.eye(mdp.n_states), np.ones((1, mdp.n_actions)))
    flow = scipy.sparse.kron(scipy.sparse.eye(mdp.horizon), leaving)
    flow -= scipy.sparse.kron(scipy.sparse.eye(mdp.horizon, k=-1), mdp.transitions.T)
    sources = np.pad(mdp.initial, (0, (mdp.horizon - 1) * mdp.n_states))
    return flow, sources


def highs_minimax(mdp, rewards, method="highs-ipm"):
    """The linear program in SciPy, for finite `(S, A)` rewards, which are in it only once."""
    flow, sources = flow_equations(mdp)
    pairs, count = rewards[0].size, len(rewards)
    totals = scipy.sparse.kron(np.ones((1, mdp.horizon)), scipy.sparse.eye(pairs))
    equal = scipy.sparse.block_array([[flow, None], [totals, -scipy.sparse.eye(pairs, pairs + 1)]])
    earnings = np.column_stack([-rewards.reshape(count, -1), np.ones(count)])
    below = scipy.sparse.hstack([scipy.sparse.csr_array((count, flow.shape[1])), earnings])
    size = equal.shape[1]
    bounds = np.column_stack([np.append(np.zeros(size - 1), -np.inf), np.full(size, np.inf)])
    program = below, np.zeros(count), equal, np.pad(sources, (0, pairs)), bounds
    return -scipy.optimize.linprog(-np.eye(1, size, size - 1)[0], *program, method).fun


def cvxpy_minimax(mdp, rewards, not_negative=None):
    """The linear program over occupancies. The return of `not_negative` must be at least 0."""
    tables = np.array([mdp.check_reward(reward).ravel() for reward in rewards])
    flow, sources = flow_equations(mdp)
    visits = cp.Variable(tables.shape[1], nonneg=True)
    forbidden = np.isneginf(tables).any(axis=0)
    constraints = [flow @ visits == sources, forbidden.astype(float) @ visits == 0]
    if not_negative is not None:
        constraints.append(mdp.check_reward(not_negative).ravel() @ visits >= 0)
    objective = cp.Maximize(cp.min(np.where(forbidden, 0, tables) @ visits))
    return cp.Problem(objective, constraints).solve(cp.CLARABEL)


def cvxpy_lower_bound(mdp, rewards, temperature):
    """Eq. 17 as one linear program for each step and state, in `exp(reward / temperature)`."""
    tables = np.array([mdp.check_reward(reward) for reward in rewards])
    live, values = np.flatnonzero(~mdp.terminal), np.zeros(mdp.n_states)
    for step in reversed(range(mdp.horizon)):
        future = (mdp.transitions @ values).reshape(mdp.n_states, -1)
        costs = np.exp(-(tables[:, step] + future)[:, live] / temperature)
        amounts = cp.Variable(costs.shape[1:], nonneg=True)
        constraints = [cp.sum(cp.multiply(cost, amounts), axis=1) <= 1 for cost in costs]
        cp.Problem(cp.Maximize(cp.sum(amounts)), constraints).solve(cp.HIGHS)
        values[live] = temperature * np.log(amounts.value.sum(axis=1))
    return mdp.initial @ values


def cvxpy_alternation(rewards):
    """Yields the objective after each round of Appendix B.7's method, on a bandit."""
    arms = rewards.shape[1]
    reward, policy = cp.Variable(arms), cp.Parameter(arms, value=np.full(arms, 1 / arms))
    constraints = [cp.log_sum_exp(reward - other) <= 0 for other in rewards]
    # With a parameter, CVXPY compiles the problem once for all rounds.
    problem = cp.Problem(cp.Maximize(policy @ reward), constraints)
    while True:
        problem.solve(cp.CLARABEL)
        policy.value = scipy.special.softmax(reward.value)
        yield scipy.special.logsumexp(reward.value)
