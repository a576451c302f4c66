"""Lays out the tables that reports and commands print."""

from collections.abc import Sequence


def text_table(rows: Sequence[Sequence[str]], alignments: str | None = None) -> str:
    """Aligns text in columns, by a `<` or a `>` for each. By default only the first is `<`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = alignments or "<".ljust(len(widths), ">")
    layout = "  ".join(
        f"{{:{side}{width}}}" for side, width in zip(alignments, widths, strict=True)
    )
    return "\n".join(layout.format(*row).rstrip() for row in rows)
