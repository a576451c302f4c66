"""Makes an environment from its id."""

from typing import Any

import gymnasium as gym

_WORDED = (gym.error.Error, ImportError, OSError, TypeError, ValueError)


def make_env(env_id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    """Calls `gym.make`, but an id that cannot be made is a `ValueError` like other bad input."""
    try:
        return gym.make(env_id, **kwargs)
    # An environment's constructor may refuse an argument with any exception.
    except Exception as error:
        cause = error if isinstance(error, _WORDED) else repr(error)
        raise ValueError(f"cannot make env {env_id!r}: {cause}") from error
