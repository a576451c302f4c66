"""`meta-pomdp report`."""

from pathlib import Path

import click


@click.command("report", short_help="Turn run folders into a table and learning curves.")
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write summary.csv, curves.csv and curves.png into this folder.",
)
def command(folders: tuple[Path, ...], out: Path | None) -> None:
    """Summarise the runs in or beneath FOLDERS, over their seeds.

    Each figure is an interquartile mean with a bootstrap interval. Runs are pooled only if they
    differ in nothing but the seed.
    """
    from meta_pomdp_baselines.reporting import summarize

    report = summarize(*folders)
    click.echo(report)
    if out is None:
        click.echo("\nAdd --out FOLDER for the learning curves.")
    else:
        click.echo(f"\nWrote {', '.join(map(str, report.save(out)))}")
