"""Trains stock SAC on `PointMassMaxEnt`, and scores it on `PointMass` beside random search."""

import click
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import SAC

import meta_pomdp_gym  # noqa: F401  (registers the ids)
import meta_pomdp_wrappers as mpw

SEARCH = "MetaPOMDP/PointMass-v0"
TRAINING = "MetaPOMDP/PointMassMaxEnt-v0"


@click.command(help=__doc__)
@click.option("--steps", default=60_000, type=click.IntRange(1), show_default=True)
@click.option("--episodes", default=2000, type=click.IntRange(1), show_default=True)
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True)
def main(steps: int, episodes: int, seed: int) -> None:
    """Prints the attempts of both, and each as a multiple of the optimum."""
    torch.set_num_threads(1)
    agent = SAC(
        "MlpPolicy",
        gym.make(TRAINING),
        policy_kwargs={"net_arch": [64, 64]},
        learning_rate=1e-3,
        tau=0.02,
        gamma=1.0,
        ent_coef=1.0,
        # After a short random warm-up, the agent may hardly have seen the rarest goal.
        learning_starts=steps * 3 // 5,
        seed=seed,
        device="cpu",
    ).learn(steps)

    search = gym.make(SEARCH).unwrapped
    learned = mpw.evaluate_regret(SEARCH, agent, episodes=episodes, seed=seed)
    multiple = np.mean(learned.attempts) / search.optimum
    click.echo(f"optimum: {search.optimum:.2f} attempts")
    click.echo(
        f"random: {search.uniform_regret:.2f}, {search.uniform_regret / search.optimum:.2f}x"
    )
    click.echo(f"SAC: {learned.regret}, {multiple:.2f}x")


if __name__ == "__main__":
    main()
