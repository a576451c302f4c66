"""Reads and writes `run.json`, which says what a run is and how far it has come."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.runs.checkpoint import naming_damage
from meta_pomdp_baselines.runs.settings import RunSettings
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import MIB, check_bytes
from meta_pomdp_wrappers._utils.files import replacing

FORMAT = 2
RECORD_NAME = "run.json"
_MAX_BYTES = 16 * MIB


@dataclass(frozen=True)
class RunRecord:
    """The contents of `run.json`.

    Attributes:
        settings: What the user asked for.
        hyperparameters: The agent's main settings, defaults included.
        steps: The length that was last asked for.
        model_steps: The steps that the model was trained for, or None before there is one.
        starts: For each process that trained: its first step, precision, platform and versions.
        never_hit: The first few of the targets that a search had not hit by `model_steps`, as text.
    """

    settings: RunSettings
    hyperparameters: dict[str, Any]
    steps: int
    model_steps: int | None
    starts: list[dict[str, Any]]
    never_hit: list[str] = field(default_factory=list)

    @property
    def is_all_warm_up(self) -> bool:
        """Whether the model, or the run if it has none yet, ends before the first update."""
        return (self.model_steps or self.steps) <= self.hyperparameters.get("learning_starts", 0)

    def write(self, path: Path) -> None:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=2)
        with replacing(path) as file:
            file.write(f"{text}\n".encode())

    @classmethod
    def read(cls, path: Path) -> RunRecord:
        check_bytes(path, path.stat().st_size, _MAX_BYTES)
        with naming_damage(path):
            data = json.loads(path.read_bytes())
            if data["format"] <= FORMAT:
                data["settings"] = _read_settings(data["settings"], data["format"])
                data["never_hit"] = list(map(str, data.get("never_hit", ())))
                return cls(*(data[each.name] for each in fields(cls)))
        raise ValueError(
            f"{path} has format {data['format']}, but this version of meta-pomdp-gym reads only up "
            f"to {FORMAT}; to upgrade, run in your clone of it: git pull && pip install ."
        )


def name_targets(first: list[str], count: int) -> str:
    """Names `count` targets, given the first few of them."""
    more = f" and {count - len(first):,} more" if count > len(first) else ""
    return f"the target{'s' * (count > 1)} {', '.join(first)}{more}"


def _read_settings(saved: dict[str, Any], version: int) -> RunSettings:
    if version == 1:  # It has no presets, and always used the paper's settings.
        saved = {"preset": "paper", **saved}
    saved = {"search_kwargs": {}, "randomize": {}, **saved}
    kind = AGENTS[checks.one_of("agent", saved["agent"], tuple(AGENTS))]
    # To find a default for one of these, `RunSettings` would import the module that the id names.
    needed = ["temperature", "eval_every"] * (not kind.is_search) + ["preset"] * kind.is_off_policy
    for name in needed:
        if saved[name] is None:
            raise ValueError(f"{name} is null")
    return RunSettings(**{each.name: saved[each.name] for each in fields(RunSettings)})
