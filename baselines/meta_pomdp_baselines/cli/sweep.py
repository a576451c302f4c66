"""`meta-pomdp sweep`."""

from pathlib import Path
from typing import Any

import click

from meta_pomdp_baselines.cli.run_options import run_options
from meta_pomdp_baselines.cli.values import count, given


def _words(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return [word for value in values for word in value.replace(",", " ").split()] or None


@click.command("sweep", short_help="Train many runs, on this machine or on a Dask cluster.")
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--agents", "--agent", multiple=True, callback=_words, metavar="NAMES", help="As in sac,td3."
)
@click.option(
    "--envs", "--env", multiple=True, callback=_words, metavar="IDS", help="As in Ant-v5,Hopper-v5."
)
@click.option(
    "--seeds",
    "--seed",
    multiple=True,
    callback=_words,
    metavar="SEEDS",
    help="As in 0,1,2 or 0-4.  [default: 0]",
)
@click.option("--steps", type=count, help="Environment steps of each run.")
@click.option(
    "--out", type=click.Path(path_type=Path), required=True, help="Gets a folder for each run."
)
@run_options
@click.option("--workers", type=int, help="Runs at a time on this machine.  [default: one a core]")
@click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which shares --out."
)
def command(
    file: Path | None, out: Path, workers: int | None, scheduler: str | None, **options: Any
) -> None:
    """Train every agent on every task with every seed, from flags or a TOML FILE.

    Flags win over the file. The same command again skips finished runs and resumes the others.
    """
    from meta_pomdp_baselines.sweeps import plan_sweep, read_sweep, sweep

    jobs = read_sweep(file, **given(options)) if file else plan_sweep(**given(options))
    outcomes = sweep(jobs, out, workers=workers, scheduler=scheduler, progress=True)
    statuses = [outcome.status for outcome in outcomes]
    click.echo(", ".join(f"{statuses.count(s)} {s}" for s in sorted(set(statuses))) + f", in {out}")
    if left := [outcome for outcome in outcomes if not outcome.finished]:
        raise click.ClickException(
            f"{len(left)} of {len(outcomes)} runs did not finish; the first is {left[0]}"
        )
