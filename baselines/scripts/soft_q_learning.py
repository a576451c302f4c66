"""Trains soft Q-learning on a tabular MaxEnt task, and prints its regret beside the optimum."""

import click
import gymnasium as gym

import meta_pomdp_gym as mpg
from meta_pomdp_baselines.learners import soft_q_learning


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--env", default="MetaPOMDP/FourRoomsMaxEnt-v0")
@click.option("--steps", default=1_000_000, type=click.IntRange(1))
@click.option("--seed", default=0, type=click.IntRange(0))
def main(env: str, steps: int, seed: int) -> None:
    """The learner sees only steps, but the score is exact."""
    envs = gym.make_vec(env, num_envs=256)
    learned = soft_q_learning(envs, steps, seed=seed)
    attempts = mpg.expected_attempts(envs.unwrapped.problem, learned.policy)
    optimum = envs.unwrapped.optimum
    click.echo(f"{attempts:.2f} attempts, {attempts / optimum:.3f}x the optimum of {optimum:.2f}")


if __name__ == "__main__":
    main()
