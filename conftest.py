"""Settings for the tests and for the examples in docstrings."""

import os

import mujoco
from hypothesis import settings

# The tests run one process a core.
os.environ["OMP_NUM_THREADS"] = "1"
mujoco.set_mju_user_warning(lambda message: None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
