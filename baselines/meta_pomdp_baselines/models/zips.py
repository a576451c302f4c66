"""Rebuilds the networks in an SB3 zip from its description of them and their weights."""

from __future__ import annotations

import base64
import io
import json
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common import policies, torch_layers
from stable_baselines3.dqn import policies as dqn_policies
from stable_baselines3.sac import policies as sac_policies
from stable_baselines3.td3 import policies as td3_policies
from torch.nn.modules import activation, linear

from meta_pomdp_baselines.models.files import reading
from meta_pomdp_baselines.models.pickles import NeedsCodeError, read_stubs, rebuild
from meta_pomdp_wrappers.limits import MAX_ARCHIVE_BYTES, check_bytes

_MODULES = policies, dqn_policies, sac_policies, td3_policies, torch_layers, activation, linear
_KNOWN_CLASSES = {
    f"{module.__name__}.{name}": member
    for module in _MODULES
    for name, member in vars(module).items()
    if isinstance(member, type) and issubclass(member, torch.nn.Module)
}
_ONLY_FOR_TRAINING = ("optimizer_class", "optimizer_kwargs", "device")


@dataclass(frozen=True)
class SavedModel:
    """The attributes of an SB3 model that `SB3Policy` reads."""

    policy: policies.BasePolicy
    exploration_rate: float
    _last_obs: Any
    _last_original_obs: Any


def read_model(path: Path, *, trusted: bool) -> SavedModel:
    """Reads the zip at `path`. Unless it is `trusted`, only SB3's and torch's classes are built."""
    if not path.is_file() and Path(f"{path}.zip").is_file():
        path = Path(f"{path}.zip")
    with reading(path, "model zip"), zipfile.ZipFile(path) as archive:
        data = _Data(json.loads(_member(archive, "data")), trusted)
        policy = _build_policy(data)
        policy.load_state_dict(_weights(_member(archive, "policy.pth")))
        return SavedModel(
            policy,
            data.get("exploration_rate", 0.0),
            data.get("_last_obs"),
            data.get("_last_original_obs"),
        )


class _Data:
    """The zip's JSON, in which values that JSON cannot hold are pickles."""

    def __init__(self, entries: dict[str, Any], trusted: bool) -> None:
        self._entries = entries
        self._trusted = trusted

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._entries else default

    def __getitem__(self, key: str) -> Any:
        value = self._entries[key]
        if isinstance(value, dict) and ":serialized:" in value:
            pickled = base64.b64decode(value[":serialized:"])
            value = pickle.loads(pickled) if self._trusted else read_stubs(pickled)
        if key == "policy_kwargs":
            value = {name: item for name, item in value.items() if name not in _ONLY_FOR_TRAINING}
        try:
            return value if self._trusted else rebuild(value, _KNOWN_CLASSES.get)
        except NeedsCodeError as error:
            raise ValueError(
                f"its {key} holds {error}, which only code from the file can rebuild; if you trust "
                "its source, pass --trusted (trusted=True in Python)"
            ) from None


def _build_policy(data: _Data) -> policies.BasePolicy:
    policy_class, arguments = data["policy_class"], data["policy_kwargs"]
    if not issubclass(policy_class, policies.BasePolicy):
        raise TypeError(f"its policy_class, {policy_class.__name__}, is not an SB3 policy")
    if issubclass(policy_class, policies.ActorCriticPolicy):
        arguments["use_sde"] = data.get("use_sde", False)
    with torch.random.fork_rng(devices=[]):
        return policy_class(
            data["observation_space"],
            data["action_space"],
            policy_class._dummy_schedule,
            optimizer_class=_no_optimizer,
            **arguments,
        )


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
