"""Trains PPO on a MaxEnt variant, and reports its regret on that variant's meta-POMDP."""

import click

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines import make_agent


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--env", default="MetaPOMDP/GridWorldMaxEnt-v0")
@click.option("--steps", default=50_000, type=click.IntRange(1))
@click.option("--episodes", default=1000, type=click.IntRange(1), help="To evaluate on.")
@click.option("--seed", default=0, type=click.IntRange(0))
def main(env: str, steps: int, episodes: int, seed: int) -> None:
    """Any keyword of SB3's `PPO` can be added to `make_agent`."""
    if (search := mpg.meta_pomdp_id(env)) is None:
        raise click.BadParameter("it must be a meta-POMDP or a MaxEnt variant", param_hint="--env")
    agent = make_agent("ppo", env, seed=seed, verbose=1)
    agent.learn(steps, log_interval=10)
    click.echo(mpw.evaluate_regret(search, agent, episodes=episodes, seed=seed))


if __name__ == "__main__":
    main()
