"""Limits on arrays and files, which are checked before anything is allocated or read."""

# 800 MB of float64.
MAX_ENTRIES = 100_000_000
MIB, GIB = 1 << 20, 1 << 30
# A saved model or adversary, and each part of it once unpacked.
MAX_ARCHIVE_BYTES = 2 * GIB


def check_entries(name: str, entries: int) -> None:
    """Refuses an array of more than `MAX_ENTRIES` entries."""
    if entries > MAX_ENTRIES:
        raise ValueError(f"{name} is too large: {entries:,} entries, the limit is {MAX_ENTRIES:,}")


def check_bytes(name: object, size: int, limit: int) -> None:
    """Refuses a file, or an unpacked part of one, of more than `limit` bytes."""
    if size > limit:
        shown = f"{limit // GIB} GiB" if limit >= GIB else f"{limit // MIB} MiB"
        raise ValueError(f"{name} is too large: {size:,} bytes, the limit is {shown}")
