"""A title, tables and remarks, written as plain text, Markdown, LaTeX or HTML.

Every cell is text, and each format escapes it, so that a user's label is never read as markup.
"""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from meta_pomdp_wrappers._utils.display import text_table

Cells = Sequence[str]

INDENT = "  "
# In characters: a wide terminal, and a one-column page in a small font.
_TEXT_WIDTH = 140
_LATEX_WIDTH = 110
# An underscore inside a word, and a bracket that starts no link, are no markup.
_MARKDOWN = re.compile(r"[\\`*|&$#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|<(?!~ )|~(?! )")
_MARKDOWN_BLOCK = re.compile(r"^(\d*)([-+>.)])")
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_GREEK += " upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{MINUS SIGN}": "$-$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "≈": r"$\approx$",
        "∞": r"$\infty$",
    }
    | {
        unicodedata.lookup(
            f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mbd', 'md')}"
        ): f"$\\{name}$"
        for name in _GREEK.split()
    }
)
_LATEX_NUMBERS = {
    r"\textless{}\textasciitilde{} ": r"$\stackrel{<}{\scriptstyle\sim}$\,",
    r"\textgreater{}\textasciitilde{} ": r"$\stackrel{>}{\scriptstyle\sim}$\,",
}


@dataclass(frozen=True)
class Table:
    """Rows of text. The first column holds labels, which may start with `INDENT`.

    Attributes:
        header: The name of each column.
        rows: A row of one cell is the heading of the rows below it.
        caption: A line above the table.
        groups: For each column, the name that it shares with its neighbours, or nothing.
        alignments: A `<` or a `>` for each column. By default only the first is `<`.
    """

    header: Cells
    rows: Sequence[Cells]
    caption: str = ""
    groups: Cells = ()
    alignments: str = ""

    @property
    def sides(self) -> str:
        """The alignment of each column."""
        return self.alignments or "<".ljust(len(self.header), ">")

    def split(self, width: int) -> Iterator[Table]:
        """Yields tables of about `width` characters at most, which each repeat the labels."""
        full = [self.header, *(row for row in self.rows if len(row) > 1)]
        label, *sizes = (max(map(len, column)) + 2 for column in zip(*full, strict=True))
        columns, used = [0], label
        for column, size in enumerate(sizes, start=1):
            if used + size > width and len(columns) > 1:
                yield self._select(columns)
                columns, used = [0], label
            columns.append(column)
            used += size
        yield self._select(columns)

    def top(self) -> list[Cells]:
        """Returns the header, beneath a row that names each group once if there are groups."""
        before = ["", *self.groups]
        names = [name * (name != last) for name, last in zip(self.groups, before, strict=False)]
        return [names, self.header] if names else [self.header]

    def _select(self, columns: list[int]) -> Table:
        def of(cells: Cells) -> Cells:
            return [cells[column] for column in columns] if len(cells) > 1 else cells

        rows, sides = list(map(of, self.rows)), "".join(of(self.sides))
        return replace(
            self, header=of(self.header), rows=rows, groups=of(self.groups), alignments=sides
        )


@dataclass(frozen=True)
class Document:
    """What a report shows."""

    title: str
    tables: Sequence[Table]
    remarks: Sequence[str]

    def text(self) -> str:
        """Returns aligned plain text. Several tables are set apart by blank lines."""
        tables = [_text(part) for table in self.tables for part in table.split(_TEXT_WIDTH)]
        blocks = filter(None, [self.title, *tables, "\n".join(self.remarks)])
        return ("\n" if len(tables) == 1 and self.title else "\n\n").join(blocks)

    def markdown(self) -> str:
        """Returns GitHub's flavour of Markdown."""
        remarks = "\n".join(f"- {_markdown_line(remark)}" for remark in self.remarks)
        blocks = [_markdown_line(self.title), *map(_markdown_table, self.tables), remarks]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def latex(self) -> str:
        """Returns `table` floats, with the remarks under the last."""
        lines = ["% These tables need \\usepackage{booktabs}."]
        parts = [part for table in self.tables for part in table.split(_LATEX_WIDTH)]
        for part in parts:
            caption = ". ".join(filter(None, [self.title, part.caption]))
            lines += [r"\begin{table}", r"\centering", f"\\caption{{{_latex(caption)}}}"]
            lines += [r"\scriptsize", r"\setlength{\tabcolsep}{3pt}", *_latex_tabular(part)]
            if part is parts[-1] and self.remarks:
                lines.append(r"\par\smallskip\raggedright")
                lines += (_latex_signs(_latex(remark)) + r"\par" for remark in self.remarks)
            lines.append(r"\end{table}")
        return "\n".join(lines) + "\n"

    def html(self) -> str:
        """Returns a block for a notebook, in which MathJax leaves dollar signs alone."""
        remarks = "<br>".join(map(html.escape, self.remarks))
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(self.title)}</b></p>'
            f"{''.join(map(_html_table, self.tables))}<p><small>{remarks}</small></p></div>"
        )


def as_spreadsheet_text(cell: object) -> object:
    """Keeps a spreadsheet from reading text as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell


def _text(table: Table) -> str:
    top, blank = table.top(), [""] * len(table.header)
    # A heading may run past the labels' column, so it is left out of the layout.
    laid_out = (map(_one_line, row if len(row) > 1 else blank) for row in [*top, *table.rows])
    lines = text_table([list(row) for row in laid_out], table.sides).split("\n")
    for index, row in enumerate(table.rows, start=len(top)):
        lines[index] = lines[index] or row[0]
    return "\n".join([table.caption, *lines] if table.caption else lines)


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _markdown(text: str) -> str:
    def escaped(sign: re.Match[str]) -> str:
        # Not every flavour of Markdown takes a backslash before these.
        return f"&#{ord(sign[0])};" if sign[0] in "<&$~" else f"\\{sign[0]}"

    return _MARKDOWN.sub(escaped, _one_line(text).strip())


def _markdown_line(text: str) -> str:
    return _MARKDOWN_BLOCK.sub(r"\1\\\2", _markdown(text))


def _markdown_table(table: Table) -> str:
    groups = table.groups or [""] * len(table.header)
    names = (": ".join(filter(None, pair)) for pair in zip(groups, table.header, strict=True))
    rows = [list(map(_markdown, names)), [":--" if side == "<" else "--:" for side in table.sides]]
    for row in table.rows:
        cells = list(map(_markdown, row))
        rows.append(cells if len(row) > 1 else [f"**{cells[0]}**", *[""] * (len(groups) - 1)])
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{_markdown_line(table.caption)}\n\n{lines}" if table.caption else lines


def _latex(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", _one_line(text).strip().translate(_LATEX))
    # After the end of a row, either of these would be read as its argument.
    return "{}" + escaped if escaped.startswith(("[", "*")) else escaped


def _latex_signs(escaped: str) -> str:
    for sign, symbol in _LATEX_NUMBERS.items():
        escaped = escaped.replace(sign, symbol)
    return escaped


def _latex_number(cell: str) -> str:
    signed = re.sub(r"(?<!e)-(?=\d|inf)", "$-$", _latex_signs(_latex(cell)))
    return re.sub(r"\binf\b", r"$\\infty$", signed)


def _latex_tabular(table: Table) -> Iterator[str]:
    yield f"\\begin{{tabular}}{{{table.sides.replace('<', 'l').replace('>', 'r')}}}"
    yield r"\toprule"
    yield from (" & ".join(map(_latex, row)) + r" \\" for row in table.top())
    yield r"\midrule"
    for label, *cells in table.rows:
        if cells:
            numbers = map(_latex_number, cells)
            indent = r"\quad " * label.startswith(INDENT)
            yield " & ".join([indent + _latex(label), *numbers]) + r" \\"
        else:
            yield f"\\multicolumn{{{len(table.header)}}}{{l}}{{\\emph{{{_latex(label)}}}}} \\\\"
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _html_table(table: Table) -> str:
    def line(tag: str, row: Cells) -> str:
        span = "" if len(row) > 1 else f' colspan="{len(table.header)}"'
        cells = (
            f'<{tag}{span} style="text-align: {"left" if side == "<" else "right"}; '
            f'white-space: pre">{html.escape(cell)}</{tag}>'
            for cell, side in zip(row, table.sides, strict=False)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head = "".join(line("th", row) for row in table.top())
    body = "".join(line("td" if len(row) > 1 else "th", row) for row in table.rows)
    caption = f"<caption>{html.escape(table.caption)}</caption>" if table.caption else ""
    return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"
