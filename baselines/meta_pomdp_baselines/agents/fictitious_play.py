"""The paper's fictitious play: an agent with no entropy term, paid `-temperature * log policy`."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.noise import ActionNoise

from meta_pomdp_wrappers.distributions.gaussian import tanh_log_prob


class FictitiousPlay(SAC):
    """SVG whose replay buffer holds `reward - temperature * log policy(action)`.

    The policy is the one that acted, which during the warm-up is uniform, and its density is on
    `[-1, 1]`. Only the buffer sees the bonus: `Monitor` and callbacks see the nominal reward.

    Args:
        *args: As for SB3's `SAC`.
        temperature: The weight of the bonus.
        **kwargs: As for SB3's `SAC`, without `ent_coef`.
    """

    def __init__(self, *args: Any, temperature: float = 0.2, **kwargs: Any) -> None:
        for setting in ("action_noise", "use_sde"):
            if kwargs.get(setting):
                raise ValueError(
                    f"fictitious play cannot take {setting}: its bonus needs actions that are "
                    "drawn from the policy's own density"
                )
        self.temperature = temperature
        super().__init__(*args, ent_coef=0.0, **kwargs)  # type: ignore[misc]

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.num_timesteps < learning_starts:
            actions, scaled = super()._sample_action(learning_starts, action_noise, n_envs)
            self._log_probs = np.full(n_envs, -scaled[0].size * math.log(2))
            return actions, scaled
        mean, log_std = self._gaussian(self._last_obs)
        noise = torch.randn(mean.shape).numpy().astype(np.float64)
        pre_tanh = mean + np.exp(log_std) * noise
        self._log_probs = tanh_log_prob(pre_tanh, noise, log_std)
        scaled = np.tanh(pre_tanh).astype(np.float32).reshape(-1, *self.action_space.shape or ())
        return self.policy.unscale_action(scaled), scaled

    def _gaussian(self, observations: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the actor's mean and log deviation before the tanh."""
        with torch.no_grad():
            tensor, _ = self.policy.obs_to_tensor(observations)
            mean, log_std, _ = self.actor.get_action_dist_params(tensor)
        return mean.cpu().numpy(), log_std.cpu().numpy()

    def _store_transition(self, replay_buffer: ReplayBuffer, *args: Any, **kwargs: Any) -> None:
        # Under VecNormalize, SB3 stores a reward other than the one it is passed.
        row = replay_buffer.pos
        super()._store_transition(replay_buffer, *args, **kwargs)
        replay_buffer.rewards[row] -= self.temperature * self._log_probs

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_log_probs"]
