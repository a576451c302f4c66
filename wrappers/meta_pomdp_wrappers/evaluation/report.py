"""How every report prints and saves."""

from __future__ import annotations

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from meta_pomdp_wrappers._utils.documents import Document, Table, as_spreadsheet_text
from meta_pomdp_wrappers.evaluation.estimates import CONFIDENCE, Estimate

if TYPE_CHECKING:
    from pandas import DataFrame

# A row of a report: its key in `summary` and in JSON, its printed label, and its number.
Row = tuple[str, str, Estimate]

WORST_CASE_NOTE = (
    "The worst case, when an adversary picks the reward, is return + temperature * entropy: it can "
    "exceed the return, and favour a random policy."
)


class TableReport(ABC):
    """Results that print as a table, show as one in a notebook, and save in several formats."""

    @abstractmethod
    def title(self) -> str:
        """Returns the line above the table."""

    @abstractmethod
    def to_frame(self) -> DataFrame:
        """Returns the numbers as a pandas `DataFrame`, with one row for each."""

    @abstractmethod
    def _document(self) -> Document: ...

    def to_csv(self) -> str:
        """Returns `to_frame` as CSV. Text that a spreadsheet would run as a formula gets a `'`."""
        frame = self.to_frame().map(as_spreadsheet_text).rename(columns=as_spreadsheet_text)
        # Only a cell that holds a character of the terminator is quoted.
        return frame.to_csv(index=False, lineterminator="\r\n").replace("\r\n", "\n")

    def to_markdown(self) -> str:
        """Returns the printed tables and remarks as Markdown."""
        return self._document().markdown()

    def to_latex(self) -> str:
        """Returns the printed tables and remarks as LaTeX, which needs the package `booktabs`."""
        return self._document().latex()

    def _formats(self) -> dict[str, Callable[[], str]]:
        """Returns what writes the text of a file, by the file's suffix."""
        return {".csv": self.to_csv, ".md": self.to_markdown, ".tex": self.to_latex}

    def _repr_html_(self) -> str:
        return self._document().html()

    def __str__(self) -> str:
        return self._document().text()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.title()}>"


class EvaluationReport(TableReport):
    """A dataclass of estimates. It needs `repr=False`, or its arrays would fill its `repr`."""

    @abstractmethod
    def _rows(self) -> Iterable[Row]: ...

    @abstractmethod
    def _remarks(self) -> Iterable[str]: ...

    def summary(self) -> dict[str, Estimate]:
        """Returns each number of the table, under a short key that is also its key in JSON."""
        return {key: estimate for key, _, estimate in self._rows()}

    def to_frame(self) -> DataFrame:
        """Returns the table, with the columns `name`, `value`, `low`, `high` and `kind`."""
        return frame_of({"name": key} | columns_of(each) for key, each in self.summary().items())

    def to_json(self) -> str:
        """Returns the summary and every field as strict JSON.

        JSON has no numbers for them, so `"Infinity"`, `"-Infinity"` and `"NaN"` are strings, which
        Python's `float` reads.
        """
        return json.dumps({"summary": plain(self.summary()), **plain(self)}, allow_nan=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a file: CSV for `.csv`, Markdown for `.md`, LaTeX for `.tex`, and else JSON."""
        write = self._formats().get(Path(path).suffix.lower())
        Path(path).write_text(write() if write else self.to_json() + "\n", encoding="utf-8")

    def _document(self) -> Document:
        rows = [(label, *estimate.cells()) for _, label, estimate in self._rows()]
        header = ("", "mean", f"{CONFIDENCE:.0%} interval", "kind")
        table = Table(header, rows, alignments="<>><")
        return Document(self.title(), [table], list(self._remarks()))


def columns_of(estimate: Estimate) -> dict[str, Any]:
    """Returns an estimate's cells in a `DataFrame`."""
    ends = {"low": estimate.low, "high": estimate.high}
    return {"value": estimate.value, **ends, "kind": str(estimate.kind)}


def frame_of(rows: Iterable[Mapping[str, Any]]) -> DataFrame:
    """Returns rows as a `DataFrame`. pandas is loaded only now."""
    from pandas import DataFrame

    return DataFrame(list(rows))


def plain(value: Any) -> Any:
    """Returns dataclasses, arrays and numbers as what strict JSON can hold."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value
