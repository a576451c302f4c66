"""Opens saved Stable-Baselines3 (SB3) models and searches, without running code from the files."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any, Literal

from meta_pomdp_baselines._extras import require
from meta_pomdp_wrappers import MemoryPolicy, SB3Policy
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers.policies.sb3.memory import SB3MemoryPolicy


def load_policy(
    path: str | PathLike[str],
    *,
    vec_normalize: str | PathLike[str] | Literal[False] | None = None,
    deterministic: bool = False,
    trusted: bool = False,
    sde_noise: str = "episode",
    env_wrappers: bool = True,
) -> SB3Policy | MemoryPolicy:
    """Opens the zip of a model of SB3 or sb3-contrib, or the `.npz` file of a search.

    SB3's own `load` unpickles parts of the zip, which runs any code in them, and reseeds the global
    random generators. This does neither.

    A model of RL Baselines3 Zoo gets the statistics, the time feature and the frame stack of its
    run, and so acts on the bare task.

    Args:
        path: The file. As in SB3, `.zip` may be left off. A run folder, ours or one of RL
            Baselines3 Zoo, stands for its final model.
        vec_normalize: The file that `VecNormalize.save` wrote, if the model was trained under one.
            `False` says that the model takes raw observations all the same. By default it is the
            file that belongs to the zip in the layout of RL Baselines3 Zoo or of SB3's
            `CheckpointCallback`, or one beside it that was saved at the same step.
        deterministic: Whether to take the action of `predict(deterministic=True)`.
        trusted: Whether to unpickle the zip as SB3 does, which only a model with its own classes
            needs.
        sde_noise: As in `SB3Policy`.
        env_wrappers: `False` says that your environment has the wrappers that a zoo run's
            `config.yml` names under `env_wrapper` and `vec_env_wrapper`. Otherwise a run with one
            that a policy cannot stand in for, such as `AtariWrapper`, is refused.

    Returns:
        A policy that `evaluate`, `evaluate_regret` and `stress_test` take. It is a `MemoryPolicy`
        if it needs more than the present observation. A search is a `LearnedSearch`, which needs no
        torch.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from stable_baselines3 import PPO
        >>> from meta_pomdp_wrappers import evaluate
        >>> with TemporaryDirectory() as folder:
        ...     PPO("MlpPolicy", "CartPole-v1", device="cpu").save(f"{folder}/model.zip")
        ...     policy = load_policy(f"{folder}/model.zip")
        >>> len(evaluate("CartPole-v1", policy, episodes=3, seed=0).returns)
        3
    """
    from meta_pomdp_baselines.models.layouts import find_statistics, find_zip, read_statistics
    from meta_pomdp_baselines.models.zoo import ZooRun
    from meta_pomdp_baselines.runs.folder import RunFolder
    from meta_pomdp_baselines.runs.record import RECORD_NAME

    path = RunFolder(path).model_path if Path(path, RECORD_NAME).is_file() else find_zip(Path(path))
    if path.suffix == ".npz":
        from meta_pomdp_baselines.models.searches import load_search

        return load_search(path, deterministic, vec_normalize)
    require("baselines")
    from meta_pomdp_baselines.models.zips import read_model

    env_wrappers, run = checks.flag("env_wrappers", env_wrappers), ZooRun.of(path)
    time_feature, frame_stack = run.history(env_wrappers) if run else (None, None)
    model = read_model(path, trusted=checks.flag("trusted", trusted))
    found = find_statistics(path, model) if vec_normalize is None else None
    scaler: Any = found if vec_normalize is None else vec_normalize
    if scaler is not None and scaler is not False:
        scaler = read_statistics(Path(scaler))
    policy = SB3Policy(
        model, deterministic=deterministic, vec_normalize=scaler, sde_noise=sde_noise
    )
    if found and scaler:
        policy.observation_notes += (f"Observations were scaled by the statistics in {found}.",)
    policy.observation_notes += run.notes() if run else ()
    if run and (time_feature or frame_stack):
        return SB3MemoryPolicy(policy, time_feature, frame_stack, run.episodes_were_attempts)
    return SB3MemoryPolicy(policy) if policy.network.needs_context else policy
