"""Makes an environment from its id."""

from typing import Any

import gymnasium as gym


def make_env(env_id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    """Calls `gym.make`, but an id that cannot be made is a `ValueError` like other bad input."""
    try:
        return gym.make(env_id, **kwargs)
    except gym.error.Error as error:
        raise ValueError(f"cannot make env {env_id!r}: {error}") from None
