"""The optional dependencies, and how to get the one that is missing."""

from importlib.util import find_spec

_MODULES = {
    "baselines": "stable_baselines3",
    "cluster": "distributed",
    "tensorboard": "tensorboard",
    "video": "av",
}


def require(extra: str) -> None:
    """Raises `ModuleNotFoundError`, with the install command, unless `extra` is installed."""
    module = _MODULES[extra]
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f"this feature needs {module}; in your clone of meta-pomdp-gym, run: "
            f'pip install ".[{extra}]"',
            name=module,
        )
