"""Rebuilds the networks in an SB3 zip from its description of them and their weights."""

from __future__ import annotations

import base64
import io
import json
import pickle
import re
import sys
import zipfile
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from stable_baselines3.common import policies, torch_layers
from stable_baselines3.dqn import policies as dqn_policies
from stable_baselines3.sac import policies as sac_policies
from stable_baselines3.td3 import policies as td3_policies
from torch.nn.modules import activation, linear

from meta_pomdp_baselines.models.pickles import (
    NeedsCodeError,
    packages_named,
    read_stubs,
    reading,
    rebuild,
)
from meta_pomdp_wrappers._utils.checks import MAX_ARCHIVE_BYTES, check_bytes

_MODULES = policies, dqn_policies, sac_policies, td3_policies, torch_layers, activation, linear
_CONTRIB_MODULES = {
    f"sb3_contrib.{name}.policies"
    for name in ("ars", "crossq", "qrdqn", "tqc", "common.maskable", "common.recurrent")
}
_ONLY_FOR_TRAINING = ("optimizer_class", "optimizer_kwargs", "device")
_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")


@dataclass(frozen=True)
class SavedModel:
    """The attributes of an SB3 model that `SB3Policy` reads."""

    policy: policies.BasePolicy
    exploration_rate: float
    num_timesteps: int
    ep_info_buffer: list[dict[str, float]]
    _last_obs: Any
    _last_original_obs: Any


def read_model(path: Path, *, trusted: bool) -> SavedModel:
    """Reads the zip at `path`. Unless it is `trusted`, only stock networks are built."""
    with reading(path, "model zip"), zipfile.ZipFile(path) as archive:
        _check_layout(archive.namelist())
        data = _Data(json.loads(_member(archive, "data")), trusted, _saved_python(archive))
        data.check_algorithm()
        policy = _build_policy(data)
        _load_weights(policy, _weights(_member(archive, "policy.pth")))
        return SavedModel(
            policy,
            data.get("exploration_rate", 0.0),
            data.get("num_timesteps", 0),
            data.episodes(),
            data.get("_last_obs"),
            data.get("_last_original_obs"),
        )


def _check_layout(names: list[str]) -> None:
    """Names the zips that are often taken for an SB3 model."""
    if "parameter_list" in names:
        raise ValueError(
            "it was saved by Stable-Baselines 2, which used TensorFlow; only models of "
            "Stable-Baselines3 can be read"
        )
    if "data" in names:
        return
    for member in map(PurePosixPath, names):
        if member.parts[:1] == ("__MACOSX",):
            continue
        if member.name == "policy.pth" and member.parent.name:
            raise ValueError(
                f"its files are inside the folder {member.parent}/, so it was unpacked and zipped "
                "again; use the original zip, or zip the files of that folder without the folder"
            )
        if member.suffix == ".zip":
            raise ValueError(f"it is an archive that holds {member}; unpack it, and pass that file")
        if member.name == "data.pkl":
            raise ValueError("it was written by torch.save, and not by an SB3 model's save")


def _saved_python(archive: zipfile.ZipFile) -> str | None:
    if "system_info.txt" not in archive.namelist():
        return None
    found = re.search(rb"Python: (\d+\.\d+)", _member(archive, "system_info.txt"))
    return found[1].decode() if found else None


class _Data:
    """The zip's JSON, in which values that JSON cannot hold are pickles."""

    def __init__(self, entries: dict[str, Any], trusted: bool, python: str | None) -> None:
        self._entries = entries
        self._trusted = trusted
        self._python = python

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._entries else default

    def __getitem__(self, key: str) -> Any:
        # As data first, even if trusted: the spaces of an old zip name Gym, which may be missing.
        try:
            return self._as_data(key)
        except NeedsCodeError as error:
            obstacle = self._obstacle()
            if self._trusted and not obstacle:
                return _for_acting(key, pickle.loads(self._pickled(key) or b""))
            advice = "if you trust its source, pass --trusted (trusted=True in Python)"
            raise ValueError(
                f"its {key} holds {error}, which only code from the file can rebuild; "
                f"{obstacle or advice}"
            ) from None

    def check_algorithm(self) -> None:
        """Refuses a model that would not be scored as it acts, however far it is trusted."""
        packages = self._packages("policy_class")
        if "sbx" in packages:
            raise ValueError(
                "its policy comes from SBX, whose files only SBX can read; load it with SBX, and "
                "pass the model itself to evaluate"
            )
        if "sb3_contrib" in packages and not find_spec("sb3_contrib"):
            raise ValueError("its policy comes from sb3-contrib; run: pip install sb3-contrib")
        if "model_class" in self._entries and "goal_selection_strategy" in self._entries:
            raise ValueError("it was saved by the HER class of SB3 1.0, which SB3 has dropped")
        if "predict" in self._entries:
            raise ValueError(
                "the model's predict was replaced before it was saved; load it with SB3, and pass "
                "the model itself to evaluate"
            )

    def episodes(self) -> list[dict[str, float]]:
        """Returns the returns of the last episodes of training, and no other key of `Monitor`'s."""
        pickled = self._pickled("ep_info_buffer")
        try:
            episodes = read_stubs(pickled).items.values() if pickled else ()
            return [{"r": rebuild(episode["r"])} for episode in episodes]
        except NeedsCodeError:  # The model acts as well without them.
            return []

    def _obstacle(self) -> str | None:
        """Says why the zip's code could not run here even if it were trusted."""
        for key in _NEEDED:
            try:
                self._as_data(key)
            except NeedsCodeError:
                packages = self._packages(key)
                # Finding a top-level package runs none of its code.
                for package in sorted(packages - sys.modules.keys()):
                    if not find_spec(package):
                        return (
                            f"that needs the module {package}: install it or add it to PYTHONPATH"
                        )
                running = f"{sys.version_info.major}.{sys.version_info.minor}"
                if "cloudpickle" in packages and self._python not in (None, running):
                    return f"that code runs only on Python {self._python}, and this is {running}"
        return None

    def _as_data(self, key: str) -> Any:
        pickled = self._pickled(key)
        value = self._entries[key] if pickled is None else read_stubs(pickled)
        return rebuild(_for_acting(key, value), _known_class)

    def _packages(self, key: str) -> set[str]:
        pickled = self._pickled(key)
        return set() if pickled is None else packages_named(pickled)

    def _pickled(self, key: str) -> bytes | None:
        value = self._entries.get(key)
        if isinstance(value, dict) and ":serialized:" in value:
            return base64.b64decode(value[":serialized:"])
        return None


def _known_class(origin: str) -> type | None:
    """Returns the network of SB3, sb3-contrib or torch that a pickle names, if it is one."""
    module, _, name = origin.rpartition(".")
    if module not in _CONTRIB_MODULES and not any(module == each.__name__ for each in _MODULES):
        return None
    member = vars(import_module(module)).get(name)
    return member if isinstance(member, type) and issubclass(member, torch.nn.Module) else None


def _for_acting(key: str, value: Any) -> Any:
    if key != "policy_kwargs":
        return value
    return {name: item for name, item in value.items() if name not in _ONLY_FOR_TRAINING}


def _build_policy(data: _Data) -> policies.BasePolicy:
    policy_class, arguments = data["policy_class"], data["policy_kwargs"]
    if not issubclass(policy_class, policies.BasePolicy):
        raise TypeError(f"its policy_class, {policy_class.__name__}, is not an SB3 policy")
    if issubclass(policy_class, policies.ActorCriticPolicy):
        arguments["use_sde"] = data.get("use_sde", False)
    _update_arguments(arguments)
    # ARS trains without gradients, so its policies take neither a schedule nor an optimizer.
    has_optimizer = not any(each.__name__ == "ARSPolicy" for each in policy_class.__mro__)
    schedule = [policy_class._dummy_schedule] if has_optimizer else []
    if has_optimizer:
        arguments["optimizer_class"] = _no_optimizer
    with torch.random.fork_rng(devices=[]):
        return policy_class(data["observation_space"], data["action_space"], *schedule, **arguments)


def _update_arguments(arguments: dict[str, Any]) -> None:
    """Rewrites the arguments of a policy from before SB3 1.8 in today's form."""
    if arguments.pop("sde_net_arch", None) is not None:
        raise ValueError("it has a separate network for gSDE, which SB3 has dropped (sde_net_arch)")
    layers = arguments.get("net_arch")
    if isinstance(layers, list) and layers and isinstance(layers[-1], dict):
        # Any layers before the dict are shared ones, which `_load_weights` refuses.
        arguments["net_arch"] = layers[-1]


def _load_weights(policy: policies.BasePolicy, saved: dict[str, torch.Tensor]) -> None:
    # `torch.compile` puts this into the names.
    weights = {name.replace("_orig_mod.", ""): value for name, value in saved.items()}
    if any(name.startswith("mlp_extractor.shared_net.") for name in weights):
        raise ValueError("its actor and critic share layers, which SB3 dropped in version 1.8")
    if hasattr(policy, "pi_features_extractor") and policy.share_features_extractor:
        # Since SB3 1.7 a shared extractor is saved under two more names.
        for name in [name for name in weights if name.startswith("features_extractor.")]:
            weights.setdefault(f"pi_{name}", weights[name])
            weights.setdefault(f"vf_{name}", weights[name])
    if isinstance(getattr(policy, "action_net", None), torch.nn.Sequential):
        # The one layer of a linear ARS policy had no number before sb3-contrib 1.7.
        for name in weights.keys() & {"action_net.weight", "action_net.bias"}:
            weights[name.replace(".", ".0.")] = weights.pop(name)
    policy.load_state_dict(weights)


def _no_optimizer(*args: Any, **kwargs: Any) -> None:
    """Saves the second that torch takes to make its first optimizer."""


def _weights(saved: bytes) -> dict[str, torch.Tensor]:
    try:
        return torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        # Torch's own message advises loading without `weights_only`.
        raise ValueError("its policy.pth is damaged, or holds more than weights") from None


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise KeyError(name)
    check_bytes(f"its {name}", archive.getinfo(name).file_size, MAX_ARCHIVE_BYTES)
    return archive.read(name)
