"""Makes an agent say when a call of `learn` has learned nothing."""

import warnings
from functools import partial
from typing import Any


def warn_of_unfinished_warm_up(agent: Any) -> None:
    """Overrides `learn` on the instance, so that a stock agent keeps SB3's own class."""
    agent.learn = partial(_learn, agent)
    agent._excluded_save_params = partial(_excluded_save_params, agent)


def _learn(agent: Any, *args: Any, **kwargs: Any) -> Any:
    type(agent).learn(agent, *args, **kwargs)
    if agent.num_timesteps <= agent.learning_starts:
        # The text holds no count of steps, so Python shows it only once for a loop of short calls.
        warnings.warn(
            "nothing was learned: learn() ended inside the warm-up, which takes random actions for "
            f"learning_starts={agent.learning_starts:,} steps. Train for longer or lower "
            "learning_starts. Each call starts the warm-up again unless reset_num_timesteps=False.",
            stacklevel=2,
        )
    return agent


def _excluded_save_params(agent: Any) -> list[str]:
    """Keeps both overrides out of a saved model, which would otherwise need this package."""
    return [*type(agent)._excluded_save_params(agent), "learn", "_excluded_save_params"]
