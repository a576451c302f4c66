"""Learners, agents, runs and reports, as the steps or the runs grow."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np

from benchmarks.scale.case import Case, Job
from benchmarks.scale.folders import finished_runs
from meta_pomdp_baselines import (
    callbacks,
    learn_search,
    learners,
    make_agent,
    pretrained,
    reporting,
    runs,
    solving,
    sweeps,
)
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.search import LearnedSearch

_SEARCH = "MetaPOMDP/ContinuousBandit"
_QUICK = {"learning_starts": 10, "policy_kwargs": {"net_arch": [64, 64]}}


def cases() -> Iterator[Case]:
    """Yields the cases."""
    for learner in (learners.maxent_bandit, learners.fictitious_play_bandit):
        what = f"`{learner.__name__}`, 1,000 problems"
        yield Case(what, 500, "pulls", lambda n, learner=learner: partial(learner, _means(1000), n))
    yield Case(
        "`normalized_regret`, `worst_case_reward`, `best_worst_case_reward`",
        10_000,
        "problems",
        _bandit_scores,
    )
    yield Case("`soft_q_learning` on `FourRoomsMaxEnt`", 100_000, "steps", _soft_q)
    yield Case("`make_agent`, `WorstCaseCallback`, `RegretCallback`, 2 x 64", 100, "steps", _learn)
    yield Case("`learn_search`, `SearchLearner` on `GridWorld`", 50_000, "steps", _tables)
    yield Case("`learn_search`, `SearchSettings` on `PointMass`", 5000, "steps", _networks)
    yield Case("`LearnedSearch`, saved and loaded", 10, "snapshots", _saved_search)
    yield Case("`train`, `RunSettings`, 2 x 64", 100, "steps", _train)
    yield Case("`load_policy` of SAC", 2, "hidden layers", _load)
    yield Case("`pretrained`, loaded and sampled", 1000, "observations", _pretrained)
    yield Case("`plan_sweep`, `read_sweep`, `Job`", 1000, "runs", _plan)
    yield Case("`sweep`, `RunFolder`, all finished", 100, "runs", _skip)
    yield Case("`summarize`, printed", 100, "runs", _summarize)
    yield Case("`stress_runs` on one run, saved", 1, "episodes", _stress_runs)
    yield Case("`over_seeds`, 10 seeds", 1000, "points", _over_seeds)
    yield Case("`compare`, `draw` on a bandit", 10_000, "arms", _compare)


def _means(problems: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(problems, 5))


def _tables(steps: int) -> Job:
    return partial(learn_search, "MetaPOMDP/GridWorld-v0", steps=steps, seed=0)


def _networks(steps: int) -> Job:
    return partial(learn_search, "MetaPOMDP/PointMass-v0", steps=steps, seed=0, hidden=[32, 32])


def _saved_search(count: int) -> Job:
    snapshots = learn_search("MetaPOMDP/PointMass-v0", steps=1, seed=0).policies * count
    search = LearnedSearch(snapshots, np.full(count, 1 / count), steps=1)
    return lambda: (search.save("search.npz"), LearnedSearch.load("search.npz"))


def _bandit_scores(problems: int) -> Job:
    means, policies = _means(problems), np.random.default_rng(0).dirichlet(np.ones(5), problems)
    return lambda: (
        learners.normalized_regret(policies, policies),
        learners.worst_case_reward(means, policies),
        learners.best_worst_case_reward(means),
    )


def _soft_q(steps: int) -> Job:
    envs = gym.make_vec("MetaPOMDP/FourRoomsMaxEnt-v0", 256)
    return partial(learners.soft_q_learning, envs, steps, seed=0)


def _learn(steps: int) -> Job:
    def job() -> object:
        scoring = {"every": 100, "episodes": 5}
        return make_agent("sac", f"{_SEARCH}MaxEnt-v0", seed=0, **_QUICK).learn(
            steps,
            [
                callbacks.WorstCaseCallback(f"{_SEARCH}MaxEnt-v0", temperature=1, **scoring),
                callbacks.RegretCallback(f"{_SEARCH}-v0", **scoring),
            ],
        )

    return job


def _train(steps: int) -> Job:
    def job() -> None:
        settings = runs.RunSettings("sac", "Pendulum-v1", sb3_kwargs=_QUICK, eval_episodes=1)
        with TemporaryDirectory() as out:
            runs.train(settings, out, steps=steps)

    return job


def _stress_runs(episodes: int) -> Job:
    settings = runs.RunSettings("sac", "Pendulum-v1", sb3_kwargs=_QUICK, eval_episodes=1)
    runs.train(settings, "stressed", steps=1)

    def job() -> None:
        with TemporaryDirectory() as out:
            reporting.stress_runs("stressed", out=out, episodes=episodes)

    return job


def _load(layers: int) -> Job:
    widths = {"net_arch": [256] * layers}
    make_agent("sac", "Pendulum-v1", buffer_size=1, policy_kwargs=widths).save("model.zip")
    return partial(load_policy, "model.zip")


def _pretrained(count: int) -> Job:
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(count, 17))
    return lambda: pretrained("sac", "HalfCheetah-v5").sample(observations, rng)


def _plan(count: int) -> Job:
    seeds, path = f"0-{count - 1}", Path("sweep.toml")
    path.write_text(f'agents = "sac"\nenvs = "Ant-v5"\nseeds = "{seeds}"\nsteps = 1000\n')
    return lambda: sweeps.read_sweep(path) == sweeps.plan_sweep("sac", "Ant-v5", seeds, steps=1000)


def _skip(count: int) -> Job:
    folder, jobs = finished_runs(count)
    return lambda: [runs.RunFolder(folder / done.job.name) for done in sweeps.sweep(jobs, folder)]


def _summarize(count: int) -> Job:
    folder, _ = finished_runs(count)
    return lambda: str(reporting.summarize(folder))


def _over_seeds(points: int) -> Job:
    return partial(reporting.over_seeds, np.random.default_rng(0).normal(size=(10, points)))


def _compare(arms: int) -> Job:
    return lambda: solving.draw(solving.compare("MetaPOMDP/Bandit-v0", arms=arms)).savefig("a.png")
