"""What the readers of saved files share: a size limit, and one error for any damage."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_BYTES = 2 << 30


def check_size(size: int) -> None:
    """Refuses a file, or an unpacked part of one, before it is read."""
    if size > MAX_BYTES:
        raise ValueError(f"it holds {size:,} bytes, and the limit is {MAX_BYTES >> 30} GiB")


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turns any failure to parse `path` into a `ValueError` that names it."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no {what} at {path}")
    try:
        check_size(path.stat().st_size)
        yield
    except PermissionError:
        raise
    # Damage can surface from zipfile, json, pickle or torch as nearly any exception.
    except Exception as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:400]
        raise ValueError(f"cannot read {path} as a {what}: {cause or repr(error)}") from error
