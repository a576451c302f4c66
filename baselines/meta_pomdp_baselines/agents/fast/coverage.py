"""Tells whether the fast update computes the same thing as SB3's for a given agent."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3
from torch import nn

# Exact types: a subclass may compute anything.
_NETWORKS = {sac.SACPolicy, sac.Actor, td3.TD3Policy, td3.Actor, ContinuousCritic}
_PARTS = {FlattenExtractor, nn.Flatten, nn.Sequential, nn.Linear, nn.ReLU, nn.Tanh}
_ADAM_VARIANTS = ("amsgrad", "maximize", "decoupled_weight_decay")


def reason_not_covered(agent: Any) -> str | None:
    """Returns what makes `agent`, a SAC or a TD3, need SB3's own update, or None."""
    if agent.device.type != "cpu":
        return f"the device is {agent.device.type}"
    space = agent.observation_space
    if not isinstance(space, spaces.Box) or is_image_space(space):
        return "the observations are images, or not a Box"
    if agent.use_sde:
        return "use_sde is on"
    if agent.policy.activation_fn is not nn.ReLU:
        return "the activation is not ReLU"
    for module in agent.policy.modules():
        if type(module) not in _NETWORKS | _PARTS:
            return f"the policy contains a {type(module).__name__}"
        if _has_hooks(module):
            return "a module has hooks"
    if not (agent.actor.net_arch and agent.policy.critic_kwargs["net_arch"]):
        return "a network has no hidden layer"
    for network in (agent.actor, agent.critic):
        if not all(_is_plain(parameter) for parameter in network.parameters()):
            return "a parameter is frozen, has hooks or is not float32"
        if not _is_plain_adam(network.optimizer):
            return "the optimizer is not plain Adam"
    entropy_optimizer = getattr(agent, "ent_coef_optimizer", None)
    if entropy_optimizer is not None and not _is_plain_adam(entropy_optimizer):
        return "the optimizer is not plain Adam"
    return None


def _has_hooks(module: nn.Module) -> bool:
    forward = module._forward_hooks or module._forward_pre_hooks
    return bool(forward or module._backward_hooks or module._backward_pre_hooks)


def _is_plain(parameter: nn.Parameter) -> bool:
    has_hooks = parameter._backward_hooks or parameter._post_accumulate_grad_hooks
    return parameter.requires_grad and parameter.dtype is torch.float32 and not has_hooks


def _is_plain_adam(optimizer: torch.optim.Optimizer) -> bool:
    return (
        type(optimizer) is torch.optim.Adam
        and not (optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
        and not any(group.get(key) for group in optimizer.param_groups for key in _ADAM_VARIANTS)
    )
