"""Random problems, and answers to them that share no code with the solvers."""

import itertools

import cvxpy as cp
import numpy as np
import scipy

from meta_pomdp_gym.problems import GoalProblem, TabularMDP, TrajectoryProblem


def deterministic_mdp(arrivals, horizon, terminal=None):
    """Starts in state 0, and `arrivals[state][action]` is the next state."""
    states = np.eye(len(arrivals))
    return TabularMDP(states[arrivals], states[0], horizon, terminal=terminal)


def random_mdp(rng, n_states=4, n_actions=2, horizon=3, *, outcomes=2, starts=2, terminals=1):
    transitions = np.zeros((n_states, n_actions, n_states))
    transitions[..., :outcomes] = rng.dirichlet(np.ones(outcomes), size=(n_states, n_actions))
    initial = np.zeros(n_states)
    initial[:starts] = rng.dirichlet(np.ones(starts))
    terminal = np.arange(n_states - terminals, n_states)
    return TabularMDP(rng.permuted(transitions, axis=2), initial, horizon, terminal=terminal)


def random_policy(rng, mdp):
    return rng.dirichlet(np.ones(mdp.n_actions), size=(mdp.horizon, mdp.n_states))


def uniform_policy(mdp):
    return np.full(mdp.policy_shape, 1 / mdp.n_actions)


def random_goal_problem(rng, mdp, *, by_action=False, skew=1):
    """Goals that overlap and leave gaps. A large `skew` makes some beliefs tiny."""
    goals = rng.integers(-1, mdp.n_states, (mdp.n_states, mdp.n_actions if by_action else 1))
    reachable = mdp.reachable()[-2 if by_action else -1]
    goals[reachable.argmax(), 0] = 0
    goals[mdp.terminal] = goals[mdp.terminal, :1]
    belief = rng.exponential(size=mdp.n_states) ** skew
    belief *= np.isin(np.arange(mdp.n_states), goals[reachable])
    return GoalProblem(mdp, belief / belief.sum(), goals if by_action else goals[:, 0])


def random_trajectory_problem(rng, mdp, n_targets=6, *, by_action=False, skew=1):
    """Targets are random walks, so they cross, and some may repeat."""
    dense = mdp.transitions.toarray().reshape(mdp.n_states, mdp.n_actions, -1)
    actions = rng.integers(mdp.n_actions, size=(mdp.horizon, n_targets))
    states = [rng.choice(mdp.n_states, n_targets, p=mdp.initial)]
    for action in actions:
        states.append(rng.multinomial(1, dense[states[-1], action]).argmax(axis=1))
    belief = rng.exponential(size=n_targets) ** skew
    actions = actions.T if by_action else None
    return TrajectoryProblem(mdp, np.transpose(states), belief / belief.sum(), actions)


def episodes(mdp, policy):
    """Yields the probability, states and actions of every possible episode."""
    dense = mdp.transitions.toarray().reshape(mdp.n_states, mdp.n_actions, -1)

    def extend(chance, states, actions):
        if len(actions) == mdp.horizon:
            yield chance, states, actions
            return
        for action, arrival in np.argwhere(dense[states[-1]]):
            step = policy[len(actions), states[-1], action] * dense[states[-1], action, arrival]
            if step:
                yield from extend(chance * step, [*states, arrival], [*actions, action])

    for start in np.flatnonzero(mdp.initial):
        yield from extend(mdp.initial[start], [start], [])


def enumerated_hits(problem, policy):
    hits = np.zeros(len(problem.belief) + 1)
    for chance, states, actions in episodes(problem.mdp, policy):
        if isinstance(problem, GoalProblem):
            end = states[-1] if problem.goals.ndim == 1 else (states[-2], actions[-1])
            hits[problem.goals[end]] += chance
            continue
        matches = (problem.trajectories == states).all(axis=1)
        if problem.actions is not None:
            ended = problem.mdp.terminal[states[:-1]]
            matches &= ((problem.actions == actions) | ended).all(axis=1)
        hits[:-1] += chance * matches
    return hits[:-1]


def deterministic_policies(mdp):
    for choices in itertools.product(range(mdp.n_actions), repeat=mdp.horizon * mdp.n_states):
        yield np.eye(mdp.n_actions)[list(choices)].reshape(mdp.policy_shape)


def cvxpy_occupancy(mdp):
    """Returns a variable `(horizon * S * A,)` and the constraint that makes it an occupancy."""
    horizon, n_states, n_actions = mdp.policy_shape
    sparse = scipy.sparse
    leaving = sparse.kron(sparse.eye_array(horizon * n_states), np.ones((1, n_actions)))
    arriving = sparse.kron(sparse.eye_array(horizon, k=-1), mdp.transitions.T)
    visits = cp.Variable(horizon * n_states * n_actions, nonneg=True)
    sources = np.pad(mdp.initial, (0, (horizon - 1) * n_states))
    return visits, [(leaving - arriving) @ visits == sources]


def cvxpy_goal_regret(problem):
    return cvxpy_goal_solution(problem)[0]


def cvxpy_goal_solution(problem):
    """Returns the least regret that Clarabel reports, and its occupancy."""
    mdp, targets = problem.mdp, np.flatnonzero(problem.belief)
    visits, flow = cvxpy_occupancy(mdp)
    ends = visits[-mdp.n_states * mdp.n_actions :]
    if problem.goals.ndim == 1:
        ends = mdp.transitions.T @ ends
    hits = scipy.sparse.csr_array(targets[:, None] == problem.goals.ravel(), dtype=float) @ ends
    regret = problem.belief[targets] @ cp.inv_pos(hits)
    value = cp.Problem(cp.Minimize(regret), flow).solve(cp.CLARABEL)
    return value, visits.value.reshape(mdp.policy_shape)


def cvxpy_trajectory_regret(problem):
    mdp = problem.mdp
    dense = mdp.transitions.toarray().reshape(mdp.n_states, mdp.n_actions, -1)
    policy = cp.Variable((mdp.horizon * mdp.n_states, mdp.n_actions), nonneg=True)
    log_costs = []
    for target, states in enumerate(problem.trajectories):
        chances = dense[states[:-1], :, states[1:]]
        if problem.actions is not None:
            chosen = np.eye(mdp.n_actions, dtype=bool)[problem.actions[target]]
            chances = chances * (chosen | mdp.terminal[states[:-1], None])
        choices = policy[np.arange(mdp.horizon) * mdp.n_states + states[:-1]]
        log_hit = cp.sum(cp.log(cp.sum(cp.multiply(choices, chances), axis=1)))
        log_costs.append(np.log(problem.belief[target] / mdp.initial[states[0]]) - log_hit)
    objective = cp.Minimize(cp.log_sum_exp(cp.hstack(log_costs)))
    return np.exp(cp.Problem(objective, [cp.sum(policy, axis=1) == 1]).solve(cp.CLARABEL))
