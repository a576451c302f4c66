"""The subcommands. Each imports its work only when it runs, so that `--help` stays quick."""

import warnings
from inspect import signature
from pathlib import Path
from typing import Any

import click

from meta_pomdp_baselines._extras import require
from meta_pomdp_baselines.agents import PRESETS
from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.cli.errors import Subcommand
from meta_pomdp_baselines.cli.options import count, env_kwarg_option, given, run_options, words
from meta_pomdp_baselines.cli.outputs import TABLES, check_picture, check_places, check_tables
from meta_pomdp_baselines.cli.stress_options import ranges_option, stress_options

_PATH = click.Path(path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


class _Commands(click.Group):
    command_class = Subcommand

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the order of this file, and not of the alphabet.


@click.group(cls=_Commands, context_settings={"show_default": True})
@click.version_option(package_name="meta-pomdp-gym")
def cli() -> None:
    """Tasks with a hidden target, adversarial rewards, and reference MaxEnt RL agents."""


@cli.command(short_help="Run three small experiments and draw the results.")
@click.option("--out", type=_FOLDER, default="demo", help="The folder for demo.png.")
@click.option("--steps", type=count, default=10_000, help="Training steps per agent.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Seed of all three experiments.")
def demo(out: Path, steps: int, seed: int) -> None:
    """Run three small experiments, print their results, and draw them in demo.png.

    Four policies search for the hidden arm of a bandit. A pretrained SAC on Hopper is scored
    against an adversary that picks the reward. Then SAC and TD3 are trained on a small task, and
    scored in the same way.
    """
    require("baselines")
    import torch

    from meta_pomdp_baselines.demo import draw, run

    torch.set_num_threads(1)  # More threads only slow down networks this small.
    out.mkdir(parents=True, exist_ok=True)
    panels = []
    for panel in run(steps, seed):
        click.echo(f"{panel}\n")
        panels.append(panel)
    draw(panels).savefig(out / "demo.png", dpi=130)
    click.echo(f"Saved {out / 'demo.png'}")


@cli.command("list", short_help="List the environments, with their spaces and optima.")
def list_environments() -> None:
    """List the environments, with their spaces and optima.

    In a meta-POMDP, the agent makes attempts until one hits a hidden target. Its optimum is the
    least expected number of attempts of any policy that does not remember earlier attempts.
    """
    from meta_pomdp_baselines.solving.comparison import describe_gap, optimum_gap
    from meta_pomdp_gym.registry import meta_pomdp_id, registered_ids
    from meta_pomdp_wrappers._utils.display import text_table
    from meta_pomdp_wrappers.evaluation.environments import make_env

    def describe(space: Any) -> str:  # The bounds of a Box would fill lines.
        return f"Box{list(space.shape)}" if hasattr(space, "low") else str(space)

    rows = [("id", "observations", "actions", "optimum", "")]
    optima: dict[str | None, tuple[str, str]] = {None: ("-", "")}
    for env_id in registered_ids():
        # Gymnasium warns of each id that has a later version.
        quiet = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
        with quiet, make_env(env_id) as env:
            search = meta_pomdp_id(env_id)
            if search not in optima:
                optimum, gap = env.get_wrapper_attr("optimum"), optimum_gap(env)
                optima[search] = f"{optimum:.3f}", describe_gap(gap) if gap else ""
            spaces = describe(env.observation_space), describe(env.action_space)
        rows.append((env_id, *spaces, *optima[search]))
    click.echo(text_table(rows, "<<<><"))


@cli.command(short_help="Compute the fewest attempts that find a hidden target.")
@click.argument("env_id", metavar="ID")
@env_kwarg_option
@click.option(
    "--plot",
    type=_FILE,
    help="Draw where each policy's attempts end, in this PNG, PDF or SVG file.",
)
def solve(env_id: str, env_kwargs: dict[str, Any], plot: Path | None) -> None:
    """Print how many attempts each of three policies needs to hit the hidden target of task ID.

    They are the optimal policy, the paper's recipe and the uniform policy. The recipe is MaxEnt RL
    on the reward log(belief) / 2, where the belief is the probability of each target.
    """
    from meta_pomdp_baselines.solving import compare, draw

    check_picture(plot)
    comparison = compare(env_id, **env_kwargs)
    click.echo(comparison)
    if plot is not None:
        draw(comparison).savefig(plot, format=plot.suffix[1:] or "png")
        click.echo(f"Wrote {plot}")


@cli.command(short_help="Train an agent, in a run that can be resumed.")
@click.option("--agent", type=click.Choice(tuple(AGENTS)), required=True, help="The algorithm.")
@click.option("--env", metavar="ID", required=True, help="A Gymnasium id, such as Hopper-v5.")
@click.option("--steps", type=count, required=True, help="Total number of environment steps.")
@click.option("--seed", type=int, default=0, help="Seed of the run.")
@click.option("--out", type=_PATH, required=True, help="The run's folder.")
@run_options
def train(steps: int, out: Path, tensorboard: bool | None, **options: Any) -> None:
    """Train an agent, and save the model and its learning curve in a folder.

    The agent search learns to find the hidden target of any meta-POMDP, and is saved as model.npz.
    The others are Stable-Baselines3 (SB3) agents, and are saved as model.zip.

    Repeat the command to resume a run that was stopped. A larger --steps extends a finished run.
    """
    from meta_pomdp_baselines import runs

    settings = runs.RunSettings(**given(options))
    run = runs.train(settings, out, steps=steps, progress=True, tensorboard=bool(tensorboard))
    try:
        holder = run.model_path
    except FileNotFoundError:  # The model was deleted, as train has said, and the curve remains.
        holder = run.path
    click.echo(f"{holder} holds {run.settings.agent} after {steps:,} steps.")


@cli.command(short_help="Score a run folder, an SB3 zip or a pretrained agent.")
@click.argument("models", nargs=-1, type=_PATH)
@click.option("--env", metavar="ID", help="The task. A lone zip needs it.  [default: the run's]")
@env_kwarg_option
@click.option(
    "--episodes", type=count, help="Episodes to run.  [default: 10, or 1000 on a meta-POMDP]"
)
@click.option(
    "--temperature",
    type=float,
    help="Entropy temperature of the worst-case return and of a Robust task's adversary.  "
    "[default: the run's, or the task's]",
)
@click.option("--seed", type=int, default=0, help="Seed of the episodes.")
@click.option("--deterministic", is_flag=True, help="Take each model's action without its noise.")
@click.option(
    "--sde-noise",
    type=click.Choice(["episode", "step"]),
    default="episode",
    help="How often a model with state-dependent exploration (gSDE) draws new noise.",
)
@click.option(
    "--vec-normalize",
    type=_FILE,
    help="The model's VecNormalize statistics.  [default: those saved with it]",
)
@click.option("--raw-observations", is_flag=True, help="Use no VecNormalize statistics.")
@click.option("--trusted", is_flag=True, help="Run the code in the zip, as custom classes need.")
@click.option("--stress", is_flag=True, help="Compare models under changes of the task and reward.")
@click.option(
    "--method",
    "named",
    multiple=True,
    metavar="NAME=MODELS",
    help="The training seeds of one method, to be pooled, such as 'SAC=logs/sac/Hopper*'. Can be "
    "repeated.",
)
@stress_options
@ranges_option("--grid", "Give it for two keys, to score the models on a 10 x 10 grid over them.")
@ranges_option("--worst", "Search these ranges for one model's worst dynamics. Can be repeated.")
@click.option("--json", "json_path", type=_FILE, help="Save the report in this JSON file.")
@click.option(
    "--save",
    "tables",
    type=_FILE,
    multiple=True,
    help="Save the report in this .csv, .md, .tex or .json file. Can be repeated.",
)
@click.option("--plot", "plot_path", type=_FILE, help="Draw --stress or --grid in this file.")
@click.option("--video", type=_FILE, help="Record one episode in this .gif or .mp4 file.")
def evaluate(
    models: tuple[Path, ...],
    named: tuple[str, ...],
    episodes: int | None,
    seed: int,
    stress: bool,
    dynamics: dict[str, Any] | None,
    disturbances: dict[str, Any] | None,
    workers: int | None,
    grid: dict[str, Any],
    worst: dict[str, Any],
    json_path: Path | None,
    tables: tuple[Path, ...],
    plot_path: Path | None,
    video: Path | None,
    vec_normalize: Path | None,
    raw_observations: bool,
    **options: Any,
) -> None:
    """Print the return of MODELS, and the worst case when an adversary picks the reward.

    A model is a run folder, a Stable-Baselines3 (SB3) zip, the .npz file of a search, or a
    pretrained agent such as pretrained:search:MetaPOMDP/Maze-v0 or pretrained:sac:Hopper-v5. Add :3
    to that for another training seed, or :0-4 for five that are pooled. A run folder of RL
    Baselines3 Zoo stands for its final model, with its statistics, frame stack and time feature.

    On a task with a hidden target (a meta-POMDP, or its MaxEnt variant), the command prints the
    attempts needed to hit the target. No code in a model's files is run unless you pass --trusted.
    """
    if not (models or named):
        raise click.UsageError("name at least one model")
    if stress + bool(grid) + bool(worst) > 1:
        raise click.UsageError("choose one of --stress, --grid and --worst")
    if not stress and (dynamics, disturbances) != (None, None):
        raise click.UsageError("--dynamics and --disturbance need --stress")

    from meta_pomdp_baselines.cli.models import files_of, find_methods
    from meta_pomdp_baselines.cli.scoring import Evaluation
    from meta_pomdp_baselines.reporting.stress import noting_determinism

    methods = find_methods(models, named)
    paths = [path for seeds in methods.values() for path in seeds]
    if not (stress or grid) and (len(paths) > 1 or plot_path):
        raise click.UsageError("--plot, and more than one model, need --stress or --grid")
    if vec_normalize and (raw_observations or len(paths) > 1):
        raise click.UsageError("--vec-normalize is for one model, without --raw-observations")
    if video and len(paths) > 1:
        raise click.UsageError("--video is for one model")
    inputs = [*files_of(paths), *filter(None, [vec_normalize])]
    check_places([json_path, plot_path, video, *tables], inputs)
    check_tables(tables, (*TABLES, ".json"))
    check_picture(plot_path)
    evaluation = Evaluation.open(
        methods, vec_normalize=False if raw_observations else vec_normalize, **options
    )
    if video:  # First, so that a machine that cannot draw says so at once.
        click.echo(evaluation.record(video, seed), err=True)
    report: Any
    if stress:
        changes = {"dynamics": dynamics, "disturbances": disturbances}
        report = evaluation.stress(episodes, seed, workers, **changes)
    elif grid:
        report = evaluation.grid(episodes, seed, workers, grid)
    elif worst:
        report = evaluation.worst(episodes, seed, worst)
    else:
        report = evaluation.score(episodes, seed)
    if stress or grid or worst:
        report = noting_determinism(report, options["deterministic"])
    click.echo(report)
    if json_path:
        json_path.write_text(report.to_json() + "\n", encoding="utf-8")
    for path in tables:
        report.save(path)
    if plot_path:
        report.plot(plot_path)


@cli.command(short_help="Train many runs, on this machine or on a Dask cluster.")
@click.argument("file", required=False, type=_FILE)
@click.option(
    "--agents", "--agent", multiple=True, callback=words, metavar="NAMES", help="Such as sac,td3."
)
@click.option(
    "--envs",
    "--env",
    multiple=True,
    callback=words,
    metavar="IDS",
    help="Such as Ant-v5,Hopper-v5.",
)
@click.option(
    "--seeds",
    "--seed",
    multiple=True,
    callback=words,
    metavar="SEEDS",
    help="Such as 0,1,2 or 0-4.  [default: 0]",
)
@click.option("--steps", type=count, help="Environment steps per run.")
@click.option("--out", type=_PATH, required=True, help="The folder for the runs' folders.")
@run_options
@click.option(
    "--workers", type=int, help="Runs at a time on this machine.  [default: one per core]"
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="Use this Dask cluster, whose workers must share --out."
)
def sweep(
    file: Path | None, out: Path, workers: int | None, scheduler: str | None, **options: Any
) -> None:
    """Train every agent on every task with every seed, as given by flags or a TOML FILE.

    Flags override the file. Repeating the command skips finished runs and resumes the others.
    """
    from meta_pomdp_baselines import sweeps

    options = given(options)
    jobs = sweeps.read_sweep(file, **options) if file else sweeps.plan_sweep(**options)
    outcomes = sweeps.sweep(jobs, out, workers=workers, scheduler=scheduler, progress=True)
    statuses = [outcome.status for outcome in outcomes]
    click.echo(", ".join(f"{statuses.count(s)} {s}" for s in sorted(set(statuses))) + f", in {out}")
    if left := [outcome for outcome in outcomes if not outcome.finished]:
        raise click.ClickException(
            f"{len(left)} of {len(outcomes)} runs did not finish; the first is {left[0]}"
        )


@cli.command(short_help="Summarise runs over their seeds, or stress test them.")
@click.argument("folders", nargs=-1, required=True, type=_PATH)
@click.option(
    "--out",
    type=_FOLDER,
    help="Also write summary.csv, curves.csv and curves.png in this folder. With --stress, the "
    "folder for its files.  [default with --stress: stress, inside the first of FOLDERS]",
)
@click.option(
    "--save",
    "tables",
    type=_FILE,
    multiple=True,
    help="Save the summary in this .csv, .md or .tex file. Can be repeated.",
)
@click.option("--stress", is_flag=True, help="Score the models under changes of the task.")
@click.option("--episodes", type=count, help="Episodes per model and change.  [default: 10]")
@click.option("--seed", type=int, help="Seed of the episodes.  [default: 0]")
@click.option("--env", metavar="ID", help="Score every run on this task.  [default: its own]")
@env_kwarg_option
@click.option(
    "--temperature",
    type=float,
    help="Entropy temperature of the worst-case return.  [default: the runs', or the task's if "
    "they differ]",
)
@click.option(
    "--deterministic",
    is_flag=True,
    default=None,
    help="Take each model's action without its noise.",
)
@stress_options
@click.option("--scheduler", metavar="ADDRESS", help="Run the episodes on this Dask cluster.")
def report(
    folders: tuple[Path, ...],
    out: Path | None,
    tables: tuple[Path, ...],
    stress: bool,
    **options: Any,
) -> None:
    """Summarise the runs in or beneath FOLDERS over their seeds.

    Runs share a row if they differ only in their seed. Each value is an interquartile mean, with a
    95% bootstrap interval where there are at least five seeds.

    With --stress, to which the flags after it belong, it runs each model under changed dynamics,
    noise and delays. It writes a table (Markdown, LaTeX, CSV and JSON) and a figure (PNG and PDF)
    for each task. Repeating the command skips the episodes that are done.
    """
    from meta_pomdp_baselines.cli.models import files_of
    from meta_pomdp_baselines.reporting import stress_runs, summarize

    options["env_kwargs"] = options["env_kwargs"] or None
    options = {name: value for name, value in options.items() if value is not None}
    if stress:
        from meta_pomdp_baselines.tasks import log_mujoco_warnings

        if tables:
            raise click.UsageError("--stress saves every format in --out, and takes no --save")
        log_mujoco_warnings()
        out, options = out or folders[0] / "stress", {"workers": None} | options
        for name, each in stress_runs(*folders, out=out, progress=True, **options).items():
            click.echo(f"{each}\n\nWrote {out / name}.png, and .pdf, .md, .tex, .csv and .json")
        return
    for name in options:
        raise click.UsageError(f"--{name.replace('env_kwargs', 'env-kwarg')} needs --stress")
    check_tables(tables, TABLES)
    summary = summarize(*folders)
    check_places(tables, files_of(run.path for group in summary.groups for run in group.runs))
    click.echo(summary)
    written = [path for each in (*tables, *filter(None, [out])) for path in summary.save(each)]
    if written:
        click.echo(f"\nWrote {', '.join(map(str, written))}")
    if out is None:
        click.echo("\nAdd --out FOLDER for the learning curves.")


@cli.command(short_help="Run and draw a figure of the paper, or one of ours.")
@click.argument("figure")
@click.option("--out", type=_FOLDER, default="results", help="The folder for the files it writes.")
@click.option("--redraw", is_flag=True, help="Run nothing, and draw from the published CSV files.")
@click.option("--from", "source", type=_FOLDER, help="Run nothing, and draw from this folder.")
@click.option("--problems", type=count, help="Number of random bandits.  [default: 1000]")
@click.option("--pulls", type=count, help="Pulls per bandit.  [default: 10000]")
@click.option("--steps", type=count, help="Steps per training run.  [default: the figure's]")
@click.option("--seeds", type=count, help="Training runs per agent and task.  [default: 5]")
@click.option(
    "--preset",
    type=click.Choice(PRESETS),
    help="The hyperparameters of the MuJoCo agents.  [default: fast for walking and stress, "
    "otherwise paper]",
)
@click.option("--workers", type=count, help="Processes at a time.  [default: one per core]")
@click.option(
    "--zoo", type=_FOLDER, help="For zoo, your copy of the repository DLR-RM/rl-trained-agents."
)
def reproduce(figure: str, out: Path, redraw: bool, source: Path | None, **options: Any) -> None:
    """Run the experiment behind FIGURE, print its table, and save its picture and CSV files.

    FIGURE is 1 to 8, walking, search, continuous, tabular, stress, zoo or adversary. By default 8,
    walking, stress and adversary train for a million steps per run, which takes hours under the
    fast preset and days under the paper's. Repeat the command to resume it.
    """
    from meta_pomdp_baselines import reproduce
    from meta_pomdp_baselines.shipped import PUBLISHED
    from meta_pomdp_wrappers._utils.display import text_table

    name = reproduce.figure_name(figure)
    experiment, source = reproduce.FIGURES[name], source or (PUBLISHED if redraw else None)
    options = given({"preset": experiment.preset}) | given(options)
    taken = set(signature(experiment.run).parameters)
    for flag in sorted(options.keys() - (taken & {"preset"} if source else taken)):
        raise click.UsageError(f"--{flag} does not apply to {'redrawing' if source else figure}")
    if source is None:
        out.mkdir(parents=True, exist_ok=True)
        experiment.run(out, **options)
    for table in reproduce.redraw(name, source or out, out, options.get("preset")):
        click.echo(f"{text_table(table)}\n")
    click.echo(f"Saved {out / name}.png")
