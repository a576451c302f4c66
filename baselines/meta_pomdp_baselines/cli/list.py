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

    rows = [("id", "observations", "actions", "optimum")]
    optima: dict[str | None, str] = {None: "-"}
    for env_id in registered_ids():
        with make_task(env_id) as env:
            search = meta_pomdp_id(env_id)
            if search not in optima:
                optima[search] = f"{env.get_wrapper_attr('optimum'):.3f}"
            spaces = _describe(env.observation_space), _describe(env.action_space)
        rows.append((env_id, *spaces, optima[search]))
    click.echo(table(rows, "<<<>"))


def _describe(space: Any) -> str:
    """Leaves out the bounds of a box, which fill lines."""
    return f"Box{list(space.shape)}" if hasattr(space, "low") else str(space)
