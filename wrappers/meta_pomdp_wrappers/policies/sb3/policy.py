"""The adapter for SB3 models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Protocol

from gymnasium import spaces

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.policies.distributions import Deterministic, Distribution
from meta_pomdp_wrappers.policies.interfaces import DistributionPolicy, require_same_actions
from meta_pomdp_wrappers.policies.sb3.observations import (
    Context,
    ObservationScaler,
    require_same_observations,
)
from meta_pomdp_wrappers.policies.sb3.training import Statistics

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.policies import BasePolicy
    from stable_baselines3.common.vec_env import VecNormalize

    from meta_pomdp_wrappers.policies.sb3.networks import SB3Network

SDE_NOISES = ("episode", "step")

_SDE_NOTES = {
    "episode": "The model uses gSDE. Its noise matrix was drawn once per episode (per attempt on a "
    "meta-POMDP) and then held, as predict holds it. For the policy that draws new noise at every "
    "step, pass sde_noise='step' (--sde-noise step).",
    "step": "The model uses gSDE, and new noise was drawn at every step. The model's own predict "
    "holds its noise, and may get another return.",
}


class _LoadedModel(Protocol):
    """A saved algorithm that was opened without running its code, with SB3's attribute names."""

    @property
    def policy(self) -> BasePolicy: ...


class SB3Policy(DistributionPolicy):
    """An SB3 model that acts as its `predict` does, scored in float64 and without torch's RNG.

    SAC, TQC, CrossQ, PPO, A2C and TRPO sample, TD3 and ARS are deterministic, and DQN and QR-DQN
    are epsilon-greedy at the rate that they had when they were adapted. The networks are shared
    with the model, so further training shows here. RecurrentPPO and MaskablePPO act only inside an
    evaluation, which keeps each episode's state and reads the environment's `action_masks()`.

    A model that a subclass, a hook or a replaced method has changed is read through its own
    `predict`, which is slower. It is refused, with a `ValueError` when it is asked to act, if its
    actions do not follow the distribution that it computes.

    Args:
        model: A model of SB3 or sb3-contrib, or its `.policy`.
        deterministic: Whether to take the action of `predict(deterministic=True)`.
        vec_normalize: The `VecNormalize` (or `ObservationScaler`) that the model was trained
            under. By default it is the one that the model is attached to, if any. A saved model
            does not hold one, and is refused if it shows signs of needing one; `False` says that
            it takes raw observations all the same.
        exploration_rate: DQN's epsilon, in place of the model's own.
        sde_noise: How often an evaluation draws the noise matrix of a gSDE model: once per
            `"episode"`, since `predict` holds it, or at every `"step"`. `sample` knows of no
            episodes, and always draws anew.

    Attributes:
        holds_noise: Whether an evaluation holds gSDE's noise for an episode.
        may_lack_statistics: Whether it takes raw observations only because nothing tells if it was
            trained under `VecNormalize`.
        statistics: How its observations are scaled.
        action_notes: What a report says about how it acts.
        observation_notes: What a report says about what it observes.

    Example:
        >>> import numpy as np
        >>> from stable_baselines3 import PPO
        >>> policy = SB3Policy(PPO("MlpPolicy", "CartPole-v1", device="cpu"))
        >>> np.exp(policy.log_prob(np.zeros((2, 4)), [0, 1]))
        array([0.5, 0.5])
    """

    def __init__(
        self,
        model: BaseAlgorithm | BasePolicy | _LoadedModel,
        *,
        deterministic: bool = False,
        vec_normalize: VecNormalize | ObservationScaler | Literal[False] | None = None,
        exploration_rate: float | None = None,
        sde_noise: str = "episode",
    ) -> None:
        from meta_pomdp_wrappers.policies.sb3.reader import Reader

        if exploration_rate is None:
            exploration_rate = getattr(model, "exploration_rate", 0.0)
        exploration_rate = checks.number("exploration_rate", exploration_rate, minimum=0, maximum=1)
        sde_noise = checks.one_of("sde_noise", sde_noise, SDE_NOISES)
        self._reader = Reader(model, exploration_rate)
        network = self._reader.network
        self.deterministic = checks.flag("deterministic", deterministic)
        self.has_density = network.has_density and not deterministic

        samples_sde = network.uses_sde and not deterministic
        self.holds_noise = samples_sde and sde_noise == "episode"
        self.action_notes: tuple[str, ...] = (_SDE_NOTES[sde_noise],) if samples_sde else ()
        if self._reader.trains_another_way:
            self.action_notes += (
                "The policy overrides forward or extract_features, which SB3 calls in training but "
                "not in predict. These numbers belong to predict.",
            )

        self.statistics = Statistics(model, vec_normalize, network.observation_space)
        self.may_lack_statistics = self.statistics.may_lack
        self.observation_notes = self.statistics.notes

    @property
    def network(self) -> SB3Network:
        """The part of the model that acts."""
        return self._reader.network

    def distribution(self, observations: Any) -> Distribution:
        return self.distribution_at(self._inputs(observations), Context())

    def distribution_at(self, inputs: Any, context: Context) -> Distribution:
        """Returns the distribution at observations that are already scaled."""
        if self.deterministic:
            return Deterministic(self._reader.mode(inputs, context), self.network.actions)
        return self._reader.distribution(inputs, context)

    def mode(self, observations: Any) -> Any:
        return self._reader.mode(self._inputs(observations), Context())

    def for_spaces(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> SB3Policy:
        require_same_observations(self.network.observation_space, observation_space)
        require_same_actions(self.network.actions.space, action_space)
        self._reader.check_again()
        return self

    def shortfall(self, returns: FloatArray) -> str | None:
        """Returns a warning if `returns` are far below those that a loaded model recorded."""
        return self.statistics.shortfall(returns)

    def _inputs(self, observations: Any) -> Any:
        if self.network.needs_context:
            raise TypeError(
                "this model acts on its LSTM state or on action masks, and not on observations "
                "alone; pass it to evaluate, evaluate_regret or stress_test"
            )
        return self.statistics.scaled(observations)
