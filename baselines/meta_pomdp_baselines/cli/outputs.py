"""Refuses a file that a command could not write, or must not, before any work is done."""

from collections.abc import Iterable
from pathlib import Path

import click

TABLES = (".csv", ".md", ".tex")


def check_picture(path: Path | None) -> None:
    """Refuses a format that Matplotlib cannot write."""
    if path and path.suffix:
        from matplotlib.backend_bases import FigureCanvasBase

        formats = FigureCanvasBase.get_supported_filetypes()
        if path.suffix[1:].lower() not in formats:
            raise click.UsageError(f"cannot draw {path}: end it in one of {', '.join(formats)}")


def check_tables(paths: Iterable[Path], suffixes: tuple[str, ...]) -> None:
    """Refuses a file whose suffix names no format."""
    for path in paths:
        if path.suffix.lower() not in suffixes:
            raise click.UsageError(f"cannot write {path}: end it in one of {', '.join(suffixes)}")


def check_places(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuses a file that has no folder, is given twice, or would replace one of `inputs`."""
    taken = dict.fromkeys((path.resolve() for path in inputs), "is one of the files being scored")
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise click.UsageError(f"cannot write {path}: there is no folder {path.parent}")
        if path.resolve() in taken:
            raise click.UsageError(f"cannot write {path}: it {taken[path.resolve()]}")
        taken[path.resolve()] = "is given twice"
