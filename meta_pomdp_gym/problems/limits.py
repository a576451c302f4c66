"""Limits on the size of a problem. They are checked before anything is allocated."""

MAX_HORIZON = 100_000
# The entries of one array: a policy, the transitions or the target trajectories. 800 MB of float64.
MAX_ENTRIES = 100_000_000


def check_entries(name: str, entries: int) -> None:
    """Refuses an array of more than `MAX_ENTRIES` entries."""
    if entries > MAX_ENTRIES:
        raise ValueError(f"{name} is too large: {entries:,} entries, the limit is {MAX_ENTRIES:,}")


def check_size(n_states: int, n_actions: int, horizon: int) -> None:
    """Refuses an MDP whose horizon or policy is past the limits."""
    if horizon > MAX_HORIZON:
        raise ValueError(f"horizon is too large: {horizon:,}, the limit is {MAX_HORIZON:,}")
    check_entries(
        f"a policy for horizon {horizon:,}, {n_states:,} states and {n_actions:,} actions",
        horizon * n_states * n_actions,
    )
