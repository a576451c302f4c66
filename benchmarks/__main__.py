"""Prints a Markdown table from each `bench_NAME` module, whose `run()` yields the rows."""

from importlib import import_module
from pathlib import Path

import click
import torch

from benchmarks.harness import HEADER

NAMES = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(names: tuple[str, ...]) -> None:
    """Runs the benchmarks named, or all of them, on one thread."""
    torch.set_num_threads(1)
    for name in names or NAMES:
        module = import_module(f"benchmarks.bench_{name}")
        click.echo(f"\n### {name}\n\n{getattr(module, 'HEADER', HEADER)}")
        for row in module.run():
            click.echo(row)


if __name__ == "__main__":
    main()
