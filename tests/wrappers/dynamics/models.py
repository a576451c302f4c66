"""Ways to look at a MuJoCo task from the outside."""

import numpy as np


def snapshot(env):
    """Returns every array of the model, and its statistics, as bytes."""
    model = env.unwrapped.model
    return {
        name: np.asarray(value).tobytes()
        for holder in (model, model.stat)
        for name in dir(holder)
        if not name.startswith("_")
        and isinstance(value := getattr(holder, name), np.ndarray | float)
    }


def trajectory(env, seed=0, steps=40):
    """Returns the observations under fixed actions, past any fall."""
    actions = np.random.default_rng(1).uniform(-0.4, 0.4, (steps, *env.action_space.shape))
    return np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)])
