"""The `MetaPOMDP/` environments. The registry names them by string, so each loads when made."""

# What a `MaxEnt` task can pay.
REWARDS = ("corrected", "paper")
