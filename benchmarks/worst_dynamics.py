"""Does `worst_dynamics` find a 10 x 10 grid's worst return? Run it with `python -m`."""

import click

import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines import pretrained
from meta_pomdp_baselines.reproduce.locomotion import ENVS
from meta_pomdp_baselines.tasks import log_mujoco_warnings

RANGES = {"mass": (0.5, 1.5), "friction": (0.5, 1.5)}
EPISODES = 3


@click.command()
def main() -> None:
    """Prints the returns of pretrained SAC at the grid's worst cell and at the search's point."""
    log_mujoco_warnings()
    click.echo("task | unchanged | the grid's worst | the search's, on fresh episodes | episodes")
    for env in ENVS:
        policy = pretrained("sac", env)
        unchanged = mpw.evaluate(env, policy, episodes=10, seed=0).returns.mean()
        grid = mpw.dynamics_grid(env, policy, RANGES, episodes=EPISODES, seed=0)
        worst = mpw.worst_dynamics(env, policy, RANGES, episodes=EPISODES, seed=0)
        returns = unchanged, grid.means().min(), worst.estimate.value
        spent = f"{worst.episodes} of {grid.returns['policy'].size}"
        click.echo(" | ".join([env, *(f"{each:.0f}" for each in returns), spent]))


if __name__ == "__main__":
    main()
