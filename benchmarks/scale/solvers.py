"""Problems and solvers, as the states, the horizon or the targets grow."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import meta_pomdp_gym as mpg
from benchmarks.scale.case import Case, Job
from meta_pomdp_gym.envs.tabular import grid_problem
from tests.gym.robust.references import random_mdp


class Inputs:
    """A random MDP with 4 actions of 3 outcomes, 20 goals, 5 rewards and a policy."""

    def __init__(self, states: int, horizon: int) -> None:
        rng = np.random.default_rng(0)
        self.mdp = random_mdp(rng, states, 4, horizon, outcomes=3)
        self.belief, self.goals = rng.dirichlet(np.ones(20)), np.arange(states) % 20
        self.problem = mpg.GoalProblem(self.mdp, self.belief, self.goals)
        self.policy = rng.dirichlet(np.ones(4), (horizon, states))
        self.rewards = rng.random((5, states, 4))
        self.mdps = [
            random_mdp(rng, states, 4, horizon, reward=reward) for reward in self.rewards[:2]
        ]


def _build(x: Inputs) -> object:
    mdp = mpg.TabularMDP(x.mdp.transitions, x.mdp.initial, x.mdp.horizon)
    return mpg.GoalProblem(mdp, x.belief, x.goals)


def _robust_set(x: Inputs) -> object:
    robust = mpg.RobustSet(mpg.reward_for_policy(x.policy))
    return robust.worst_case(x.policy), robust.worst_reward(x.policy) in robust


def _both(*functions: Callable[..., object]) -> Callable[..., object]:
    return lambda *arguments: [function(*arguments) for function in functions]


# Each of these is timed as the states grow, and those that are marked as the horizon does too.
_CALLS: list[tuple[str, Callable[[Inputs], object], bool]] = [
    ("`TabularMDP`, `GoalProblem`", _build, True),
    ("`minimize_regret`", lambda x: mpg.minimize_regret(x.problem), True),
    (
        "`expected_attempts`, `hit_probabilities`, `success_within`",
        lambda x: _both(
            mpg.expected_attempts, mpg.hit_probabilities, partial(mpg.success_within, attempts=5)
        )(x.problem, x.policy),
        True,
    ),
    (
        "`maxent_reward`, `floored_maxent_reward`, given the policy",
        lambda x: [
            pay(x.problem, policy=x.policy)
            for pay in (mpg.maxent_reward, mpg.floored_maxent_reward)
        ],
        False,
    ),
    (
        "`paper_reward`, `floored_paper_reward`",
        lambda x: _both(mpg.paper_reward, mpg.floored_paper_reward)(x.problem),
        False,
    ),
    ("`soft_value_iteration`", lambda x: mpg.soft_value_iteration(x.mdp, x.rewards[0]), True),
    ("`policy_value`", lambda x: mpg.policy_value(x.mdp, x.policy, x.rewards[0], 1), False),
    ("`occupancy`", lambda x: mpg.occupancy(x.mdp, x.policy), False),
    ("`mix_policies`", lambda x: mpg.mix_policies(x.mdp, [x.policy] * 2, [0.5] * 2), False),
    ("`minimax`", lambda x: mpg.minimax(x.mdp, x.rewards), True),
    ("`lower_bound_maxent`", lambda x: mpg.lower_bound_maxent(x.mdp, x.rewards), True),
    (
        "`fictitious_play`, 20 rounds",
        lambda x: mpg.fictitious_play(x.mdp, x.rewards, rounds=20),
        False,
    ),
    (
        "`alternate_lower_bound`, 1 round",
        lambda x: mpg.alternate_lower_bound(x.mdp, x.rewards, rounds=1),
        False,
    ),
    (
        "`score_policy`, `uniform_baseline`, `pointwise_minimum_baseline`",
        lambda x: _both(
            lambda mdp, rewards: mpg.score_policy(mdp, x.policy, rewards),
            mpg.uniform_baseline,
            mpg.pointwise_minimum_baseline,
        )(x.mdp, x.rewards),
        False,
    ),
    (
        "`minimax_over_mdps`, two MDPs, 10 nodes",
        lambda x: mpg.minimax_over_mdps(x.mdps, max_nodes=10),
        False,
    ),
    ("`RobustSet`, `reward_for_policy`", _robust_set, False),
]


def cases() -> Iterator[Case]:
    """Yields the cases."""
    for what, call, by_horizon in _CALLS:
        yield Case(what, 1000, "states", lambda n, call=call: partial(call, Inputs(n, 20)))
        if by_horizon:
            yield Case(what, 200, "horizon", lambda n, call=call: partial(call, Inputs(100, n)))
    yield Case("`minimize_regret`, `attempts_with_memory` on a bandit", 10_000, "arms", _bandit)
    yield Case("`minimax`, `lower_bound_maxent` on a bandit", 10_000, "arms", _robust_bandit)
    yield Case("`minimax`, 100 states", 5, "rewards", _many_rewards)
    yield Case("`TrajectoryProblem`, `minimize_regret`", 1000, "targets", _trajectories)
    yield Case("`grid_problem`, slippery, horizon 100", 1000, "cells", _grid)
    yield Case("`TabularMDP.from_gymnasium`", 1000, "cells", _lake)


def _bandit(arms: int) -> Job:
    belief = np.random.default_rng(0).dirichlet(np.ones(arms))
    solve = _both(mpg.minimize_regret, mpg.attempts_with_memory)
    return lambda: solve(mpg.GoalProblem.bandit(belief))


def _robust_bandit(arms: int) -> Job:
    mdp = mpg.TabularMDP(np.ones((1, arms, 1)), [1], 1)
    rewards = np.random.default_rng(0).random((5, arms))
    return partial(_both(mpg.minimax, mpg.lower_bound_maxent), mdp, rewards)


def _many_rewards(count: int) -> Job:
    rewards = np.random.default_rng(0).random((count, 100, 4))
    return partial(mpg.minimax, Inputs(100, 20).mdp, rewards)


def _trajectories(count: int) -> Job:
    rng, mdp = np.random.default_rng(0), Inputs(1000, 20).mdp
    states = [rng.integers(mdp.n_states, size=count)]
    for actions in rng.integers(mdp.n_actions, size=(mdp.horizon, count)):
        firsts = mdp.transitions.indptr[states[-1] * mdp.n_actions + actions]
        states.append(mdp.transitions.indices[firsts])
    belief = rng.dirichlet(np.ones(count))
    return lambda: mpg.minimize_regret(mpg.TrajectoryProblem(mdp, np.transpose(states), belief))


def _rows(cells: int, floor: str) -> list[str]:
    return ["S" + floor * 24, *[floor * 25] * (cells // 25 - 1)]


def _grid(cells: int) -> Job:
    return partial(grid_problem, map=_rows(cells, "."), slip=0.2, horizon=100)


def _lake(cells: int) -> Job:
    lake: Any = gym.make("FrozenLake-v1", desc=_rows(cells, "F"))
    return partial(mpg.TabularMDP.from_gymnasium, lake, 100)
