"""Hidden-target problems, their exact solvers, and the `MetaPOMDP/` environments."""

from meta_pomdp_gym.problems import *  # noqa: F403
from meta_pomdp_gym.registry import meta_pomdp_id  # noqa: F401
from meta_pomdp_gym.robust import *  # noqa: F403
from meta_pomdp_gym.solvers import *  # noqa: F403
