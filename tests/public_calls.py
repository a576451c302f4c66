"""A valid call of everything public, with every argument named."""

from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines import (
    callbacks,
    learn_search,
    learners,
    make_agent,
    pretrained,
    reporting,
    runs,
    search,
    solving,
    sweeps,
    video,
)
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.vec_env import SB3VecEnv
from meta_pomdp_gym.envs.tabular import grid_problem

RUN = Path(__file__).parent / "baselines" / "runs" / "format1"
BANDIT = "MetaPOMDP/Bandit-v0"
ARMS, TORQUE = spaces.Discrete(2), spaces.Box(-2, 2, (1,))
MOVES = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
REWARD = [[1.0, 0.0], [0.0, 2.0]]
UNIFORM = [[0.5, 0.5], [0.5, 0.5]]
MDP = mpg.TabularMDP(MOVES, [1, 0], 2, REWARD)
# Its start is random, so that no solver takes a short cut past an argument.
PROBLEM = mpg.GoalProblem(mpg.TabularMDP(MOVES, [0.5, 0.5], 2), [0.5, 0.5])
GAME = {"mdp": MDP, "rewards": [REWARD, UNIFORM]}
ATTEMPT = mpw.Attempt([np.zeros(2), np.ones(2)], [0])
SMALL = {"learning_starts": 5, "buffer_size": 10, "policy_kwargs": {"net_arch": [4]}}


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=2, disable_env_checker=True)


@cache
def hopper():
    return gym.make("Hopper-v5")


@cache
def agent():
    return make_agent("sac", pendulum(), **SMALL)


def idle(observation):
    return [0.0]


def noise():
    return mpw.GaussianPolicy(lambda observations: (0.0, 0.0), TORQUE)


def saved_adversary():
    mpw.save_adversary(mpw.CountAdversary(ARMS), "saved.npz")
    return "saved.npz"


def sweep_file():
    Path("sweep.toml").write_text('agents = "sac"\nenvs = "Ant-v5"\nsteps = 5\n')
    return "sweep.toml"


def gym_calls():
    with_policy = {"problem": PROBLEM, "policy": UNIFORM}
    robust = mpg.RobustSet([2, 1])
    return {
        mpg.TabularMDP: {"transitions": MOVES, "initial": [1, 0], "horizon": 2},
        mpg.TabularMDP.from_gymnasium: {"env": gym.make("FrozenLake-v1"), "horizon": 2},
        mpg.GoalProblem: {"mdp": MDP, "belief": [0.5, 0.5]},
        mpg.GoalProblem.bandit: {"belief": [0.5, 0.5]},
        mpg.TrajectoryProblem: {"mdp": MDP, "trajectories": [[0, 0, 1]], "belief": [1]},
        mpg.RobustSet: {"reward": REWARD},
        robust.margin: {"other": [3, 2]},
        robust.worst_reward: {"policy": [0.5, 0.5]},
        robust.worst_case: {"policy": [0.5, 0.5]},
        robust.boundary: {},
        mpg.attempts_with_memory: {"problem": mpg.GoalProblem.bandit([0.5, 0.5])},
        mpg.expected_attempts: with_policy,
        mpg.hit_probabilities: with_policy,
        mpg.success_within: with_policy | {"attempts": 2},
        mpg.minimize_regret: {"problem": PROBLEM},
        mpg.maxent_reward: with_policy,
        mpg.floored_maxent_reward: with_policy,
        mpg.paper_reward: {"problem": PROBLEM},
        mpg.floored_paper_reward: {"problem": PROBLEM},
        mpg.occupancy: {"mdp": MDP, "policy": UNIFORM},
        mpg.mix_policies: {"mdp": MDP, "policies": [UNIFORM], "weights": [1]},
        mpg.policy_value: {"mdp": MDP, "policy": UNIFORM, "reward": REWARD},
        mpg.soft_value_iteration: {"mdp": MDP, "reward": REWARD},
        mpg.minimax: GAME,
        mpg.fictitious_play: GAME | {"rounds": 2},
        mpg.lower_bound_maxent: GAME,
        mpg.alternate_lower_bound: GAME | {"rounds": 2},
        mpg.pointwise_minimum_baseline: GAME,
        mpg.uniform_baseline: GAME,
        mpg.score_policy: GAME | {"policy": UNIFORM},
        mpg.minimax_over_mdps: {"mdps": [MDP]},
        mpg.reward_for_policy: {"policy": UNIFORM},
        mpg.meta_pomdp_id: {"env_id": BANDIT},
        mpg.registered_ids: {},
        grid_problem: {},
    }


def wrapper_calls():
    rollouts = {"env": pendulum, "policy": noise(), "episodes": 1}
    stressed = {"env": pendulum, "policies": noise(), "episodes": 1}
    ranges = {"action_noise": (0, 1), "random_actions": (0, 1)}
    regret = {"env": BANDIT, "policy": mpw.TabularPolicy([[[0.2] * 5]]), "episodes": 2}
    counts, gaussian = mpw.CountAdversary(ARMS, ARMS), mpw.GaussianAdversary(TORQUE, TORQUE)
    neural = mpw.NeuralAdversary(TORQUE, TORQUE, memory=100)
    report, scaled = mpw.evaluate(**rollouts), {"env": hopper(), "factor": 2}
    return {
        mpw.MetaPOMDP: {"env": pendulum(), "sample_target": idle, "is_success": mpw.final_state},
        mpw.ObserveStep: {"env": pendulum(), "horizon": 2},
        mpw.SearchReward: {"env": gym.make(BANDIT)},
        mpw.SearchReward(gym.make(BANDIT)).recompute: {"hits": [1, 0, 0, 0, 0], "ends": [0]},
        mpw.vector.SearchReward: {"env": gym.make_vec(BANDIT, 2)},
        mpw.MixturePolicy: {"policies": [idle], "weights": [1]},
        mpw.best_mixture: {"env": BANDIT, "policies": [regret["policy"]], "attempts": 2},
        mpw.TaskInfo: {},
        mpw.get_task_info: {"env": pendulum()},
        mpw.Targets: {"targets": [3, 4]},
        mpw.WithinRadius: {"radius": 1},
        mpw.AdversarialReward: {"env": pendulum(), "adversary": noise()},
        mpw.vector.AdversarialReward: {
            "env": gym.make_vec("CartPole-v1", 2),
            "adversary": mpw.CountAdversary(ARMS),
        },
        mpw.TakeawayReward: {"env": pendulum(), "adversary": noise()},
        mpw.CountAdversary: {"action_space": ARMS},
        counts.learn: {"observations": [0], "actions": [1]},
        counts.log_prob: {"observations": [0], "actions": [1]},
        counts.load_state_dict: {"state": counts.state_dict()},
        mpw.GaussianAdversary: {"action_space": TORQUE},
        gaussian.learn: {"observations": [[0.0]], "actions": [[1.0]]},
        gaussian.log_prob: {"observations": [[0.0]], "actions": [[1.0]]},
        gaussian.centres: {"observations": [[0.0]]},
        mpw.NeuralAdversary: {"action_space": TORQUE},
        neural.learn: {"observations": [[0.0]], "actions": [[1.0]]},
        neural.log_prob: {"observations": [[0.0]], "actions": [[1.0]]},
        neural.centres: {"observations": [[0.0]]},
        mpw.save_adversary: {"adversary": counts, "path": "counts.npz"},
        mpw.load_adversary: {"path": saved_adversary()},
        mpw.ScaleMass: scaled,
        mpw.ScaleDamping: scaled,
        mpw.ScaleGear: scaled,
        mpw.ScaleGravity: scaled,
        mpw.ScaleFriction: scaled,
        mpw.ObservationNoise: {"env": pendulum(), "level": 0.1},
        mpw.ActionNoise: {"env": pendulum(), "level": 0.1},
        mpw.ObservationDelay: {"env": pendulum(), "level": 1},
        mpw.ActionDelay: {"env": pendulum(), "level": 1},
        mpw.RandomActions: {"env": pendulum(), "level": 0.1},
        mpw.make_randomized: {"env": "Pendulum-v1", "ranges": {"g": (5, 15)}},
        mpw.observation_spread: {"env": pendulum()},
        mpw.Push: {"env": hopper(), "force": 1},
        mpw.Push.by_weight: {"env": hopper(), "share": 1},
        mpw.TabularPolicy: {"probabilities": UNIFORM},
        mpw.GaussianPolicy: {"fn": idle, "action_space": TORQUE},
        mpw.CategoricalPolicy: {"fn": idle, "action_space": ARMS},
        mpw.NoisyPolicy: {"policy": idle, "width": 0.1, "action_space": TORQUE},
        mpw.FunctionPolicy: {"fn": idle},
        mpw.SB3Policy: {"model": agent()},
        mpw.PredictPolicy: {"model": agent()},
        mpw.RewardFunctions: {"functions": [idle]},
        mpw.TermWeights: {"weights": {"term": (0, 1)}},
        mpw.evaluate: rollouts,
        report.at_temperature: {"temperature": 1},
        report.min_width_score: {"width": 0.1},
        report.save: {"path": "report.json"},
        mpw.evaluate_regret: regret,
        mpw.evaluate_regret(**regret).success_within: {"k": 2},
        mpw.evaluate_rewards: rollouts | {"rewards": [lambda step: step.reward]},
        mpw.stress_test: stressed,
        mpw.count_stress_episodes: stressed,
        mpw.dynamics_grid: stressed | {"ranges": ranges, "points": 2},
        mpw.worst_dynamics: rollouts | {"ranges": ranges, "points": 2},
        mpw.min_width_bonus: {"variance": [0.1, 0.2], "width": 0.1},
        mpw.Estimate.of_mean: {"samples": [1, 2]},
    }


def baseline_calls():
    means, policies = [1.0, 2.0], [0.5, 0.5]
    settings = runs.RunSettings("sac", "Pendulum-v1", sb3_kwargs=SMALL, eval_episodes=1)
    learned = learn_search(BANDIT, steps=1)
    run = next(RUN.rglob("run.json")).parent
    return {
        make_agent: {"name": "sac", "env": pendulum(), **SMALL},
        learn_search: {"env": BANDIT, "steps": 1},
        search.SearchSettings: {},
        search.SearchLearner: {"env": BANDIT},
        search.LearnedSearch: {"policies": learned.policies, "weights": [1], "steps": 1},
        learned.save: {"path": "search.npz"},
        search.LearnedSearch.load: {"path": "search.npz"},
        pretrained: {"agent": "sac", "env": "HalfCheetah-v5"},
        load_policy: {"path": run / "model.zip"},
        SB3VecEnv: {"envs": gym.make_vec(BANDIT, 2)},
        callbacks.WorstCaseCallback: {"env": "Pendulum-v1", "temperature": 1},
        callbacks.RegretCallback: {"env": BANDIT},
        learners.maxent_bandit: {"means": means, "pulls": 2},
        learners.fictitious_play_bandit: {"means": means, "pulls": 2},
        learners.normalized_regret: {"belief": policies, "policies": policies},
        learners.worst_case_reward: {"means": means, "policies": policies},
        learners.best_worst_case_reward: {"means": means},
        learners.soft_q_learning: {"envs": gym.make_vec("MetaPOMDP/BanditMaxEnt-v0"), "steps": 2},
        runs.RunSettings: {"agent": "sac", "env": "Pendulum-v1"},
        runs.RunFolder: {"path": run},
        runs.train: {"settings": settings, "out": "run", "steps": 1},
        sweeps.Job: {"settings": settings, "steps": 1},
        sweeps.plan_sweep: {"agents": "sac", "envs": "Ant-v5", "steps": 1},
        sweeps.read_sweep: {"path": sweep_file()},
        sweeps.sweep: {"jobs": [], "out": "sweep"},
        reporting.over_seeds: {"values": [[1.0]]},
        reporting.summarize(run).save: {"out": "report"},
        video.check_video_path: {"path": "episode.gif"},
        video.record_video: {
            "env": "MetaPOMDP/PointMass-v0",
            "policy": lambda _: [0, 0],
            "path": "episode.gif",
            "max_seconds": 0.1,
        },
        solving.compare: {"env_id": BANDIT},
        solving.draw: {"comparison": solving.compare(BANDIT)},
    }
