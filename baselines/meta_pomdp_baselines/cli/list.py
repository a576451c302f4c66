"""`meta-pomdp list`."""

from typing import Any

import click


@click.command("list")
def command() -> None:
    """List the environments, with their spaces and optima.

    The optimum is the least mean number of attempts of any policy without memory.
    """
    from meta_pomdp_baselines.tasks import make_task
    from meta_pomdp_gym.registry import meta_pomdp_id, registered_ids
    from meta_pomdp_wrappers.evaluation.report import table

    rows = [("id", "observations", "actions", "optimum", "")]
    optima: dict[str | None, tuple[str, str]] = {None: ("-", "")}
    for env_id in registered_ids():
        with make_task(env_id) as env:
            search = meta_pomdp_id(env_id)
            if search not in optima:
                optima[search] = _optimum(env.unwrapped)
            spaces = _describe(env.observation_space), _describe(env.action_space)
        rows.append((env_id, *spaces, *optima[search]))
    click.echo(table(rows, "<<<><"))


def _optimum(env: Any) -> tuple[str, str]:
    """Returns the figure and, if it was found by iteration, how close it is."""
    from meta_pomdp_baselines.solving.comparison import describe_gap

    gap = env.solution.gap if hasattr(env, "solution") else 0
    return f"{env.optimum:.3f}", describe_gap(gap) if gap else ""


def _describe(space: Any) -> str:
    """Leaves out the bounds of a box, which fill lines."""
    return f"Box{list(space.shape)}" if hasattr(space, "low") else str(space)
