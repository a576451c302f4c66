"""Sets a meta-POMDP's optimum beside simpler searches, as text and as a picture. Needs no SB3."""

from meta_pomdp_baselines.solving.comparison import Comparison, Search, compare
from meta_pomdp_baselines.solving.plot import draw

__all__ = ["Comparison", "Search", "compare", "draw"]
