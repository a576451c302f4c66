"""A run's learning curve, as a CSV file."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from meta_pomdp_baselines.runs.atomic import replacing
from meta_pomdp_wrappers.checks import FloatArray


def write_curve(path: Path, rows: Sequence[Mapping[str, float]]) -> None:
    """Replaces the file with `rows`, which share their keys. Numbers read back exactly."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode())


def read_curve(path: Path) -> dict[str, FloatArray]:
    """Returns the file's columns by name, in the order of rising `step`."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file)
            lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} is not a CSV file in UTF-8: {error}") from None
    if len(lines) < 2:
        raise ValueError(f"{path} must hold a header and at least one row")
    names = [name.strip().lower() for name in lines[0][1]]
    if "step" not in names or len(set(names)) < len(names):
        raise ValueError(
            f"{path} must start with distinct column names, 'step' among them, separated by "
            f"commas; it starts with {','.join(lines[0][1])!r}"
        )
    table = np.array([_numbers(f"{path}, line {line}", names, cells) for line, cells in lines[1:]])
    table = table[np.argsort(table[:, names.index("step")])]
    columns = dict(zip(names, table.T, strict=True))
    if not (np.diff(columns["step"], prepend=-1) > 0).all():
        raise ValueError(f"{path} must have one row a step, with no step repeated or negative")
    return columns


def _numbers(where: str, names: list[str], cells: list[str]) -> list[float]:
    if len(cells) != len(names):
        raise ValueError(f"{where}: expected {len(names)} cells, got {len(cells)}")
    numbers = []
    for name, cell in zip(names, cells, strict=True):
        try:
            numbers.append(float(cell))
        except ValueError:
            raise ValueError(
                f"{where}: {name} must be a number like 1234.5 or -inf, got {cell!r}"
            ) from None
    return numbers
