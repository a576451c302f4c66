"""Tells whether a model still acts through SB3's own code."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torch.nn.modules import module as torch_module

# The methods that `predict` passes through, on any part of any SB3 policy.
_ACTING = (
    "__call__",
    "predict",
    "_predict",
    "obs_to_tensor",
    "set_training_mode",
    "unscale_action",
    "extract_features",
    "forward_actor",
    "get_action_dist_params",
    "get_distribution",
    "_get_action_dist_from_latent",
    "actions_from_params",
    "proba_distribution",
    "get_actions",
    "sample",
    "mode",
    "get_noise",
    "reset_noise",
    "sample_weights",
)


def uncompiled(module: Any) -> Any:
    """Returns the module that `torch.compile` wrapped, or else `module` itself."""
    return getattr(module, "_orig_mod", module)


def overrides(owner: Any, names: Iterable[str] = _ACTING) -> list[str]:
    """Returns those of the methods that a subclass or an assignment has replaced."""
    return [name for name in names if not _is_stock(getattr(owner, name, None), owner)]


def acts_as_stock(policy: Any, actor: Any) -> bool:
    """Whether `policy.predict` is the layers of `actor` called in turn, and nothing else."""
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        return False
    if overrides(policy) or overrides(actor) or overrides(getattr(actor, "action_dist", None)):
        return False
    for part in actor.modules():
        if part._forward_hooks or part._forward_pre_hooks:
            return False
        # A layer of the user's own class is called as it is, so only a stock one can be bypassed.
        if _is_library(type(part).__module__) and overrides(part, ("forward", "forward_actor")):
            return False
    # An actor-critic's `forward` is for training, and `predict` does not call it.
    return actor is policy or not overrides(actor, ["forward"])


def _is_stock(method: Any, owner: Any) -> bool:
    if not callable(method) or hasattr(method, "_torchdynamo_orig_callable"):
        return True
    # Unlike `__module__`, `functools.wraps` does not copy this.
    home = getattr(method, "__globals__", {}).get("__name__", "")
    return _is_library(home) and getattr(method, "__self__", None) is owner


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in ("stable_baselines3", "torch")
