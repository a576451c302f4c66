"""Trains SVG, a stochastic actor with no entropy term, and reports its return and worst case."""

import click

import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines import make_agent


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--env", default="Hopper-v5")
@click.option("--steps", default=100_000, type=click.IntRange(1))
@click.option("--episodes", default=10, type=click.IntRange(1), help="To evaluate on.")
@click.option("--seed", default=0, type=click.IntRange(0))
def main(env: str, steps: int, episodes: int, seed: int) -> None:
    """Any keyword of SB3's `SAC` can be added to `make_agent`."""
    agent = make_agent("svg", env, seed=seed, verbose=1)
    agent.learn(steps, log_interval=50)
    click.echo(mpw.evaluate(env, agent, temperature=0.2, episodes=episodes, seed=seed))


if __name__ == "__main__":
    main()
