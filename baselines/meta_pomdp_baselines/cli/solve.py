"""`meta-pomdp solve`."""

import click


@click.command("solve")
def command() -> None:
    """Print the optimum of a meta-POMDP."""
