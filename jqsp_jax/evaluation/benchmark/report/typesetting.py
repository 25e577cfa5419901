"""A table of text, for the terminal, Markdown and LaTeX. Whatever a cell holds is shown as text.

tabulate lays out the rows. The escaping is done here, because tabulate escapes nothing in Markdown, and in
LaTeX it would also escape the markup for bold text.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

import pandas as pd
from tabulate import SEPARATING_LINE, DataRow, Line, TableFormat, tabulate

TextRows = list[list[str]]


def _greek_macro(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")  # Unicode's spelling differs
    return f"$\\{name.capitalize() if letter.isupper() else name.lower()}$"


_LATEX_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    # At the start of a row these would be arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    # pdfLaTeX stops at a Greek letter, and the labels of models often hold one.
    **{letter: _greek_macro(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
}
# Like tabulate's `latex_booktabs`, but without its escaping.
_BOOKTABS = TableFormat(
    lineabove=Line(r"\toprule", "", "", ""),
    linebelowheader=Line(r"\midrule", "", "", ""),
    linebetweenrows=None,
    linebelow=Line(r"\bottomrule", "", "", ""),
    headerrow=DataRow("", "&", r"\\"),
    datarow=DataRow("", "&", r"\\"),
    padding=1,
    with_header_hide=None,
)
# A float cannot break across pages. A `longtable` can, but it does not work in a two-column paper.
_ROWS_PER_FLOAT = 42
_FLOAT = r"""\begin{table*}[tp]
\centering\footnotesize
\caption{%(caption)s}%(label)s\smallskip
\resizebox{\ifdim\width>\linewidth \linewidth\else \width\fi}{!}{%%
\begin{tabular}{%(alignment)s}
%(rows)s
\end{tabular}}
\end{table*}
"""
_PREAMBLE = r"""% Compile this file as it is, or \input it into a paper that loads booktabs and graphicx.
\ifdefined\section
  \def\EndOfReport{}
\else
  \documentclass{article}
  \usepackage[margin=2cm]{geometry}
  \usepackage{booktabs, graphicx}
  \def\EndOfReport{\end{document}}
  \begin{document}
\fi
"""


class BoldText(str):
    """The text of a cell that is set in bold."""


class ReportTable(NamedTuple):
    """A table whose cells are already text.

    Attributes:
        title: Its heading or caption.
        header: The names of the columns.
        rows: The cells, row by row.
        label_columns: How many columns hold names. They come first, and the others hold figures.
        note: A remark on how to read the table.
        groups: For each column, the heading that it shares with its neighbours, or "". It may be empty.
        footer_rows: How many rows at the end sum up the others.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_columns: int = 1
    note: str = ""
    groups: Sequence[str] = ()
    footer_rows: int = 0

    def with_one_header_row(self) -> "ReportTable":
        """Puts each group's heading into the names of its columns, for formats with one row of headings."""
        header = [
            f"{group} {name}".strip() for group, name in zip_longest(self.groups, self.header, fillvalue="")
        ]
        return self._replace(header=header, groups=())


def to_frame(table: ReportTable) -> pd.DataFrame:
    """Gives the cells for the terminal, with the figures padded so that they line up on the right."""
    table = table.with_one_header_row()
    frame = pd.DataFrame(table.rows, columns=list(table.header))
    for name in table.header[table.label_columns :]:
        frame[name] = frame[name].str.rjust(max(map(len, [name, *frame[name]])))
    return frame


def to_markdown(table: ReportTable) -> str:
    """Writes the title, the table and the note in Markdown."""
    header, *rows = _escaped_cells(table.with_one_header_row(), _escape_markdown, bold="**{}**")
    alignment = _alignment(table) if rows else None  # tabulate cannot align an empty table
    body = tabulate(rows, header, tablefmt="pipe", colalign=alignment, disable_numparse=True)
    parts = [f"### {_escape_markdown(table.title)}", body, _escape_markdown(table.note)]
    return "\n\n".join(filter(None, parts)) + "\n"


def latex_document(tables: Sequence[ReportTable]) -> str:
    """Writes a LaTeX file that compiles alone, and also as an input of a paper."""
    names = [re.sub(r"[^a-z0-9]+", "-", table.title.lower()).strip("-") for table in tables]
    # Names in other scripts leave nothing in a label, so two may be alike.
    labels = [f"tab:{name}-{at}" if name in names[:at] else f"tab:{name}" for at, name in enumerate(names)]
    return "\n".join([_PREAMBLE, *map(to_latex, tables, labels), "\\EndOfReport\n"])


def to_latex(table: ReportTable, label: str = "") -> str:
    """Writes one LaTeX float, or several if the table is too long for a page. `label` is for `ref`."""
    header, *rows = _escaped_cells(table, _escape_latex, bold=r"\textbf{{{}}}")
    alignment = "".join("l" if side == "left" else "r" for side in _alignment(table))
    caption = f"{table.title}. {table.note}"
    body_rows = len(rows) - table.footer_rows
    pages = list(_pages(rows[:body_rows], grouped=table.label_columns > 1))
    if table.footer_rows:
        pages[-1].append(rows[body_rows:])
    floats = []
    for first_group, *other_groups in pages:
        lines: list[Sequence[str]] = list(first_group)
        for group in other_groups:
            lines += [SEPARATING_LINE, *group]
        top_rule, *body = tabulate(lines, header, tablefmt=_BOOKTABS, disable_numparse=True).split("\n")
        parts = {
            "caption": _escape_latex(caption),
            "label": label and f"\\label{{{label}}}",
            "alignment": alignment,
            "rows": "\n".join([top_rule, *_group_headings(table.groups), *body]),
        }
        floats.append(_FLOAT % parts)
        caption = f"{table.title} (continued)."
        label = ""
    return "".join(floats)


def _group_headings(groups: Sequence[str]) -> list[str]:
    """Writes the row of headings that span several columns, and the rules below them."""
    cells = []
    rules = []
    for heading, members in groupby(enumerate(groups, start=1), lambda column: column[1]):
        columns = [number for number, _ in members]
        cells.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{_escape_latex(heading)}}}")
        if heading:
            rules.append(rf"\cmidrule(lr){{{columns[0]}-{columns[-1]}}}")
    return [" & ".join(cells) + r" \\", " ".join(rules)] if groups else []


def _pages(rows: TextRows, *, grouped: bool) -> Iterator[list[TextRows]]:
    """Yields each page's groups of rows, and keeps a group together if it fits.

    A group's rows share their first cell, or leave it blank after the first row.
    """
    groups: list[TextRows] = []
    for row in rows:
        if not groups or (grouped and row[0] not in ("", groups[-1][0][0])):
            groups.append([])
        groups[-1].append(row)
    page: list[TextRows] = []
    for group in groups:
        for start in range(0, len(group), _ROWS_PER_FLOAT):
            part = group[start : start + _ROWS_PER_FLOAT]
            if sum(map(len, page)) + len(part) > _ROWS_PER_FLOAT:
                yield page
                page = []
            page.append(part)
    if page:
        yield page


def _alignment(table: ReportTable) -> list[str]:
    return ["left" if column < table.label_columns else "right" for column in range(len(table.header))]


def _escaped_cells(table: ReportTable, escape: Callable[[str], str], bold: str) -> TextRows:
    """Escapes the header and the rows, and puts bold cells into the template `bold`."""
    return [
        [bold.format(escape(cell)) if isinstance(cell, BoldText) else escape(cell) for cell in row]
        for row in [table.header, *table.rows]
    ]


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", _one_line(text))


def _escape_latex(text: str) -> str:
    text = _one_line(text).translate(str.maketrans(_LATEX_ESCAPES))
    text = re.sub("-(?=-)", "-{}", text)  # two hyphens would become a dash
    return re.sub(r"^-(?=\d)", "$-$", text)  # a minus sign


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text).strip()
