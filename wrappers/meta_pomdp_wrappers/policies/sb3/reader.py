"""Checks that a distribution read from an SB3 model is the one that its `predict` draws from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.modules import module as torch_module

from meta_pomdp_wrappers.policies.actions import BoxActions, DiscreteActions
from meta_pomdp_wrappers.policies.distributions import Distribution
from meta_pomdp_wrappers.policies.sb3.isolation import HeldModel, seeded
from meta_pomdp_wrappers.policies.sb3.networks import network_of, uncompiled
from meta_pomdp_wrappers.policies.sb3.observations import Context, counted_from_zero

# The fast path is compared with `predict` on call 1, 256, 256**2 and so on.
_CHECK_SPACING = 256
_FIRST_DRAWS = 16
# On the box rescaled to [-1, 1], and well above float32 rounding.
_TOLERANCE = 1e-4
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
    "_process_sequence",
    "apply_masking",
    "actions_from_params",
    "proba_distribution",
    "get_actions",
    "sample",
    "mode",
    "get_noise",
    "reset_noise",
    "sample_weights",
)


class Reader(HeldModel):
    """Maps a batch of observations to the distribution that the model's `predict` draws from.

    A stock model takes the fast path, which is compared with `predict` on the first batch and at
    ever longer intervals. Any other model runs its own `predict` on every batch, and is refused
    as soon as that returns an action which the distribution that we read would not have given.
    """

    def __init__(self, model: Any, exploration_rate: float) -> None:
        self.policy = uncompiled(getattr(model, "policy", model))
        self.network = network_of(self.policy, exploration_rate)
        # An algorithm holds environments and buffers, so it is kept only if it must be.
        changed = hasattr(model, "policy") and _overrides(model, ["predict"])
        self._predictor = model if changed else self.policy
        self._exploration_rate = exploration_rate
        self._is_stock = not changed
        self._calls = 0
        self._next_check = 1

    @property
    def trains_another_way(self) -> bool:
        """Whether an actor-critic has been changed only in methods that `predict` never calls."""
        changed = _overrides(self.policy, ("forward", "extract_features"))
        acting = _overrides(self.policy, ("predict", "_predict", "get_distribution"))
        return self.network.module is self.policy and bool(changed) and not acting

    def check_again(self) -> None:
        """Treats the next batch as the first, since the model may have been changed."""
        self._calls, self._next_check = 0, 1

    def distribution(self, observations: Any, context: Context) -> Distribution:
        """Returns the distribution of `predict(observations)`."""
        if self._takes_fast_path(observations, context):
            return self.network(observations, context)
        observations = self._as_predict_takes(observations)
        distribution = self._checked_draw(observations, context, self._calls)
        if self._calls == 1:
            for seed in range(_FIRST_DRAWS):
                if not self._alike(distribution, self._checked_draw(observations, context, seed)):
                    self._refuse("gives another distribution each time for the same observation")
        return distribution

    def mode(self, observations: Any, context: Context) -> NDArray[Any]:
        """Returns the actions of `predict(observations, deterministic=True)`."""
        if self._takes_fast_path(observations, context):
            return self.network(observations, context).mode()
        observations = self._as_predict_takes(observations)
        with self._restoring_policy():
            first, second = (
                self._predict(observations, context, 2 * self._calls + draw, deterministic=True)
                for draw in range(2)
            )
        if not self._same(first, second):
            self._refuse("does not repeat its action when deterministic=True")
        return first

    def _takes_fast_path(self, observations: Any, context: Context) -> bool:
        self._calls += 1
        if self._is_stock and self._calls == self._next_check:
            self._next_check *= _CHECK_SPACING
            self._is_stock = self._fast_path_agrees(observations, context)
        return self._is_stock

    def _fast_path_agrees(self, observations: Any, context: Context) -> bool:
        if not _acts_as_stock(self.policy, self.network.module):
            return False
        # Bound anew, in case a layer has been replaced.
        self.network = network_of(self.policy, self._exploration_rate)
        with seeded(self.policy, 0):
            ours = self.network(observations, context)
        observations = self._as_predict_takes(observations)
        with self._restoring_policy():
            actions = self._predict(observations, context, 1, deterministic=True)
            theirs = self._read(observations, actions)
        return self._same(ours.mode(), actions) and self._alike(ours, theirs)

    def _checked_draw(self, observations: Any, context: Context, seed: int) -> Distribution:
        with self._restoring_policy():
            drawn = self._predict(observations, context, seed)
            mode = None
            if self.network.action_dist is None:
                mode = self._predict(observations, context, seed + 1, deterministic=True)
            distribution = self._read(observations, mode)
            with seeded(self.policy, seed):
                follows = not self._changes_sde_noise() and self._same(
                    drawn, self.network.redraw(self._predictor, distribution)
                )
        if not follows:
            self._refuse("returns actions that do not follow its distribution")
        return distribution

    def _changes_sde_noise(self) -> bool:
        """Whether gSDE's matrices are not stock SB3's, or the last `predict` has drawn new ones."""
        noise = self.network.action_dist
        return self.network.uses_sde and bool(
            _overrides(self.network.module, ["reset_noise"])
            or _overrides(noise, ["sample_weights"])
            or noise.weights_dist is not None
        )

    def _read(self, observations: Any, mode: Any) -> Distribution:
        """Returns the distribution of the pass that `predict` has just made."""
        distribution = self.network.read(observations, mode)
        if distribution is None:
            self._refuse("draws from a distribution that is not one of SB3's")
        return distribution

    def _predict(
        self, observations: Any, context: Context, seed: int, **options: bool
    ) -> NDArray[Any]:
        with seeded(self.policy, seed):
            actions, state = self._predictor.predict(observations, **context.arguments(), **options)
        context.next_state = state
        if state is not None and context.state is None:
            self._refuse("keeps a state between steps")
        space = self.network.actions
        if isinstance(space, DiscreteActions):
            actions = np.asarray(actions).astype(np.int64) + space.start.reshape(space.shape)
        return space.checked(actions)

    def _as_predict_takes(self, observations: Any) -> Any:
        return counted_from_zero(observations, self.network.observation_space)

    @contextmanager
    def _restoring_policy(self) -> Iterator[None]:
        """Undoes what `predict` does to a policy: it sets its mode and its distribution."""
        distribution = self.network.action_dist
        modes = [(part, part.training) for part in self.policy.modules()]
        state = {} if distribution is None else vars(distribution)
        before = dict(state)
        # Cleared, so that afterwards they show what this call has set.
        state.update(distribution=None, distributions=None, weights_dist=None)
        try:
            with torch.no_grad():
                yield
        finally:
            state.clear()
            state.update(before)
            for part, training in modes:
                vars(part)["training"] = training

    def _alike(self, first: Distribution, second: Distribution) -> bool:
        (actions, log_probs), (others, other_log_probs) = (
            distribution.sample(np.random.default_rng(0)) for distribution in (first, second)
        )
        return self._same(actions, others) and np.allclose(log_probs, other_log_probs, atol=1e-3)

    def _same(self, first: NDArray[Any], second: NDArray[Any]) -> bool:
        space = self.network.actions
        if not isinstance(space, BoxActions):
            return np.array_equal(first, second)
        gaps = np.abs(space.to_unit(first) - space.to_unit(second))
        return bool((gaps <= _TOLERANCE + 4 * space.spacing).all())

    def _refuse(self, fault: str) -> NoReturn:
        raise ValueError(
            f"the predict method of this {type(self._predictor).__name__} {fault}, so the "
            "probabilities of its actions are not known. To measure its return, pass "
            "PredictPolicy(model), which only calls model.predict; to measure its entropy too, "
            "write it as a Policy or a MemoryPolicy"
        )


def _overrides(owner: Any, names: Iterable[str] = _ACTING) -> list[str]:
    """Returns those of the methods that a subclass or an assignment has replaced."""
    return [name for name in names if not _is_stock(getattr(owner, name, None), owner)]


def _acts_as_stock(policy: Any, actor: Any) -> bool:
    """Whether `policy.predict` is the layers of `actor` called in turn, and nothing else."""
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        return False
    if _overrides(policy) or _overrides(actor) or _overrides(getattr(actor, "action_dist", None)):
        return False
    if hasattr(actor, "lstm_actor") and type(actor.lstm_actor) is not torch.nn.LSTM:
        return False
    for part in actor.modules():
        if part._forward_hooks or part._forward_pre_hooks:
            return False
        # A layer of the user's own class is called as it is, so only a stock one can be bypassed.
        if _is_library(type(part).__module__) and _overrides(part, ("forward", "forward_actor")):
            return False
    # An actor-critic's `forward` is for training, and `predict` does not call it.
    return actor is policy or not _overrides(actor, ["forward"])


def _is_stock(method: Any, owner: Any) -> bool:
    if not callable(method) or hasattr(method, "_torchdynamo_orig_callable"):
        return True
    # Unlike `__module__`, `functools.wraps` does not copy this.
    home = getattr(method, "__globals__", {}).get("__name__", "")
    return _is_library(home) and getattr(method, "__self__", owner) is owner


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in ("stable_baselines3", "sb3_contrib", "torch")
