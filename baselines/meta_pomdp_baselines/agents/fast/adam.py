"""Steps a `torch.optim.Adam` with one call to torch's fused kernel."""

import torch

_ONE = torch.ones((), dtype=torch.float32)

# A dead unit's moments decay into subnormal numbers and stay there, and arithmetic on those is
# slow. Moments this small are far below Adam's epsilon, so clearing them moves no weight.
_NEGLIGIBLE = 1e-30
_STEPS_BETWEEN_CLEARING = 100


def adam_step(optimizer: torch.optim.Optimizer) -> None:
    """Does what `optimizer.step()` does, on the same state, without its bookkeeping."""
    for group in optimizer.param_groups:
        parameters = group["params"]
        states = [optimizer.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state.update(_initial_state(parameter))
        steps = [state["step"] for state in states]
        means = [state["exp_avg"] for state in states]
        squares = [state["exp_avg_sq"] for state in states]
        torch._foreach_add_(steps, _ONE, alpha=1.0)
        torch._fused_adam_(
            parameters,
            [parameter.grad for parameter in parameters],
            means,
            squares,
            [],
            steps,
            lr=group["lr"],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            amsgrad=False,
            maximize=False,
        )
        if steps[0].item() % _STEPS_BETWEEN_CLEARING == 0:
            for moment in means + squares:
                moment.masked_fill_(moment.abs() < _NEGLIGIBLE, 0)


@torch.inference_mode(False)  # So that `optimizer.step()` can still change these tensors.
def _initial_state(parameter: torch.Tensor) -> dict[str, torch.Tensor]:
    return {
        "step": torch.zeros_like(_ONE),
        "exp_avg": torch.zeros_like(parameter),
        "exp_avg_sq": torch.zeros_like(parameter),
    }
