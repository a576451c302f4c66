"""`meta-pomdp demo`."""

from pathlib import Path

import click

from meta_pomdp_baselines.cli.values import count


@click.command("demo", short_help="Search a bandit, train SAC and TD3, and draw both.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="demo")
@click.option("--steps", type=count, default=10_000, help="Training steps for each agent.")
@click.option("--seed", type=click.IntRange(0), default=0)
def command(out: Path, steps: int, seed: int) -> None:
    """Score four policies on a hidden-target bandit, and SAC and TD3 against an adversary.

    The picture of both results is saved as demo.png in the folder --out.
    """
    from meta_pomdp_baselines import demo
    from meta_pomdp_baselines.extras import require

    require("baselines")
    import torch

    torch.set_num_threads(1)  # Networks this small only lose by more.
    out.mkdir(parents=True, exist_ok=True)
    searches = demo.search_bandit(seed)
    click.echo(demo.search_table(searches) + "\n")
    reports = demo.train_and_score(steps, seed)
    click.echo(demo.return_table(reports) + "\n")
    demo.draw(searches, reports).savefig(out / "demo.png", dpi=130)
    click.echo(f"Saved {out / 'demo.png'}")
