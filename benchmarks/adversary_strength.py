"""Measures how well the adversaries of the `Robust` tasks predict the pretrained agents.

An adversary does not affect a fixed policy, so each policy's steps are recorded once and then shown
to every adversary, one step at a time.
"""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np

from meta_pomdp_baselines import pretrained
from meta_pomdp_wrappers import LearningAdversary
from meta_pomdp_wrappers.evaluation.environments import make_env

ROBOTS = "HalfCheetah", "Hopper", "Walker2d", "Ant"
STEPS, SCORED, SUB_ENVIRONMENTS = 100_000, 10_000, 64
MIN_WIDTH = 0.1
# The ends of the windows that are scored after a switch of agents.
WINDOWS = 0, 1000, 5000, 20_000, 50_000
# Each takes a generator and the step's number, and gives an action of Hopper.
SIMPLE_POLICIES: dict[str, Callable[[np.random.Generator, int], Any]] = {
    "uniform": lambda rng, step: rng.uniform(-1, 1, 3),
    "constant at a bound": lambda rng, step: np.ones(3),
    "a random bound": lambda rng, step: rng.choice([-1, 1], 3),
    "the other bound at each step": lambda rng, step: np.full(3, (-1) ** step),
    "the other bound every 100 steps": lambda rng, step: np.full(3, (-1) ** (step // 100)),
    "-0.95 or 0.95 at random": lambda rng, step: rng.choice([-0.95, 0.95], 3),
}
SIMPLE_STEPS = 2000


class Stream:
    """A pretrained agent's steps, with the bonus of the best Gaussian `q` at each."""

    def __init__(self, robot: str, agent: str, folder: Path | None) -> None:
        policy, rng = pretrained(agent, f"{robot}-v5"), np.random.default_rng(0)
        path = folder and folder / f"{robot}_{agent}.npz"
        if path and path.exists():
            with np.load(path) as file:
                self.observations, self.actions = file.values()
        else:
            self.observations, self.actions = record(
                robot, lambda observation, _: policy.sample(observation[None], rng)[0][0], STEPS
            )
            if path:
                np.savez(path, self.observations, self.actions)
        parts = np.split(self.observations, 100)
        variance = np.concatenate([policy.distribution(part).moments()[1] for part in parts])
        spread = np.maximum(variance, MIN_WIDTH**2)
        self.best = 0.5 * (np.log(2 * np.pi * spread) + variance / spread).sum(axis=1)
        self.uniform = self.actions.shape[1] * math.log(2)

    def closed(self, bonuses: np.ndarray, steps: Any) -> str:
        """Returns the fraction of the gap that is closed on these steps."""
        gap = self.uniform - self.best[steps].mean()
        return f"{(self.uniform - bonuses[steps].mean()) / gap:.1%}"


def record(robot: str, act: Callable[[Any, int], Any], steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the observations and the actions of consecutive episodes."""
    observations, actions = [], []
    with make_env(f"{robot}-v5") as env:
        observation, _ = env.reset(seed=0)
        for step in range(steps):
            observations.append(observation)
            actions.append(np.asarray(act(observation, step), np.float32))
            observation, _, terminated, truncated, _ = env.step(actions[-1])
            if terminated or truncated:
                observation, _ = env.reset()
    return np.array(observations), np.array(actions)


def adversary_of(robot: str, version: int) -> LearningAdversary:
    """Returns a `Robust` task's default adversary."""
    with make_env(f"meta_pomdp_gym:MetaPOMDP/Robust{robot}-v{version}") as env:
        return env.get_wrapper_attr("adversary")


def replay(adversary: LearningAdversary, observations: Any, actions: Any) -> np.ndarray:
    """Returns `-log q` at each step, as the scalar wrapper would."""
    return -np.array([adversary.answer(*step) for step in zip(observations, actions, strict=True)])


def closed_when_shared(robot: str, stream: Stream) -> str:
    """Gives each sub-environment a consecutive part of the stream, as the vector wrapper would."""
    adversary, bonuses = adversary_of(robot, 1), np.empty(STEPS)
    grid = np.arange(STEPS - STEPS % SUB_ENVIRONMENTS).reshape(SUB_ENVIRONMENTS, -1).T
    for steps in grid:
        bonuses[steps] = -adversary.answer_batch(stream.observations[steps], stream.actions[steps])
    return stream.closed(bonuses, grid[-SCORED // SUB_ENVIRONMENTS :])


def at_the_bounds(trained: dict[int, LearningAdversary]) -> Iterator[list[str]]:
    """Yields the bonus per dimension of each simple policy, after a switch from Hopper's SAC."""
    for name, policy in SIMPLE_POLICIES.items():
        rng = np.random.default_rng(0)
        steps = record("Hopper", lambda _, step: policy(rng, step), SIMPLE_STEPS)  # noqa: B023
        linear, neural = (replay(deepcopy(trained[version]), *steps) for version in (0, 1))
        frozen, new = -trained[1].log_prob(*steps), replay(adversary_of("Hopper", 1), *steps)
        parts = linear[1000:], neural[:100], neural[1000:], frozen, new
        yield [name, *(f"{part.mean() / 3:.2f}" for part in parts)]


@click.command(help=__doc__)
@click.option("--robot", "robots", multiple=True, type=click.Choice(ROBOTS), default=ROBOTS)
@click.option(
    "--streams",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder that keeps the recorded steps for the next time.",
)
def main(robots: tuple[str, ...], streams: Path | None) -> None:
    """Prints three Markdown tables."""
    gaps, switches, bounds = [], [], []
    last = slice(STEPS - SCORED, STEPS)
    for robot in robots:
        of_agent = {agent: Stream(robot, agent, streams) for agent in ("sac", "td3")}
        trained = {}
        for agent, stream in of_agent.items():
            trained[agent] = {version: adversary_of(robot, version) for version in (0, 1)}
            linear, neural = (
                replay(each, stream.observations, stream.actions)
                for each in trained[agent].values()
            )
            nats = (
                stream.uniform,
                linear[last].mean(),
                neural[last].mean(),
                stream.best[last].mean(),
            )
            closed = [stream.closed(bonuses, last) for bonuses in (linear, neural)]
            shared = closed_when_shared(robot, stream)
            gaps.append([robot, agent.upper(), *(f"{each:.2f}" for each in nats), *closed, shared])
        if robot == "Hopper":
            bounds = list(at_the_bounds(trained["sac"]))
        second, end = of_agent["td3"], WINDOWS[-1]
        bonuses = replay(trained["sac"][1], second.observations[:end], second.actions[:end])
        switches.append([robot, *(second.closed(bonuses, slice(*at)) for at in pairwise(WINDOWS))])

    _print("robot,agent,uniform,-v0,-v1,best Gaussian,closed by -v0,closed by -v1,shared", gaps)
    _print(
        ",".join(["robot", *(f"{low + 1} to {high}" for low, high in pairwise(WINDOWS))]), switches
    )
    if bounds:
        _print("actions,-v0 later,-v1 first 100,-v1 later,-v1 frozen,-v1 new", bounds)


def _print(header: str, rows: list[list[str]]) -> None:
    names = header.split(",")
    for row in (names, ["---"] * len(names), *rows):
        click.echo(f"| {' | '.join(row)} |")
    click.echo()


if __name__ == "__main__":
    main()
