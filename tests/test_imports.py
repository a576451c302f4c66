import subprocess
import sys

import pytest


@pytest.mark.parametrize("package", ["meta_pomdp_wrappers", "meta_pomdp_gym"])
def test_the_lower_packages_load_nothing_heavy(package):
    code = f"import sys, {package}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"torch", "stable_baselines3", "mujoco", "matplotlib", "scipy.sparse", "scipy.special"}
    assert not heavy & set(loaded.stdout.split())
