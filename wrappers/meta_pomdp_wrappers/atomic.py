"""Replaces a file so that a crash or a full disk leaves either the old one or the new one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedWriter
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[BufferedWriter]:
    """Yields a file that takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
    _sync_folder(path.parent)


def delete_partial_files(folder: Path) -> None:
    """Deletes what killed writers left in `folder`, where nobody may be writing."""
    for partial in folder.glob(".*.partial"):
        partial.unlink()


def _sync_folder(folder: Path) -> None:
    # Without it, a power cut could keep a later rename and lose this one.
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
