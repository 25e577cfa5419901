"""A table of text, for the terminal, Markdown and LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import pandas as pd

Rows = list[list[str]]

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # At the start of a row these would be arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
# pdfLaTeX stops at a Greek letter, and the labels of models often hold one.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi "
    "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LATEX |= {
    letter: f"$\\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True)
}
_ROWS_PER_FLOAT = 42  # a float cannot break across pages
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


class Best(str):
    """A cell to set in bold."""


class Section(NamedTuple):
    """A titled table. Its first `labels` columns are names, and the others are figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    note: str = ""


def to_frame(section: Section) -> pd.DataFrame:
    """The cells, with the figures padded so that they line up on the right."""
    table = pd.DataFrame(section.rows, columns=list(section.header))
    for name in section.header[section.labels :]:
        table[name] = table[name].str.rjust(max(map(len, [name, *table[name]])))
    return table


def to_markdown(section: Section) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", _one_line(text))

    rule = ["---" if column < section.labels else "---:" for column in range(len(section.header))]
    header, *rows = _cells(section, escape, "**{}**")
    table = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
    return "\n\n".join(filter(None, [f"### {escape(section.title)}", table, escape(section.note)])) + "\n"


def latex_document(sections: Sequence[Section]) -> str:
    return "\n".join([_PREAMBLE, *map(to_latex, sections), "\\EndOfReport\n"])


def to_latex(section: Section) -> str:
    """One float, or several if the table is too long for a page."""

    def escape(text: str) -> str:
        text = _one_line(text).translate(str.maketrans(_LATEX))
        return re.sub(r"^-(?=\d)", "$-$", re.sub("-(?=-)", "-{}", text))  # a minus; and -- is no dash

    header, *rows = _cells(section, escape, r"\textbf{{{}}}")
    alignment = ("l" * section.labels).ljust(len(header), "r")
    lines = []
    for number, groups in enumerate(_floats(rows, grouped=section.labels > 1)):
        caption = f"{section.title} (continued)." if number else f"{section.title}. {section.note}"
        blocks = ["\n".join(" & ".join(row) + r" \\" for row in group) for group in [[header], *groups]]
        lines += [
            r"\begin{table*}[tp]",
            r"\centering\footnotesize",
            rf"\caption{{{escape(caption)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth \linewidth\else \width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            *[r"\toprule", "\n\\midrule\n".join(blocks), r"\bottomrule"],
            *[r"\end{tabular}}", r"\end{table*}"],
        ]
    return "\n".join(lines) + "\n"


def _floats(rows: Rows, *, grouped: bool) -> Iterator[list[Rows]]:
    """Each float's groups of rows. A group shares its first cell, and stays together if it fits a page."""
    page: list[Rows] = []
    for _, members in groupby(rows, lambda row: grouped and row[0]):
        group = list(members)
        for start in range(0, len(group), _ROWS_PER_FLOAT):
            part = group[start : start + _ROWS_PER_FLOAT]
            if sum(map(len, page)) + len(part) > _ROWS_PER_FLOAT:
                yield page
                page = []
            page.append(part)
    yield page


def _cells(section: Section, escape: Callable[[str], str], bold: str) -> Rows:
    rows = [section.header, *section.rows]
    return [
        [bold.format(escape(cell)) if isinstance(cell, Best) else escape(cell) for cell in row]
        for row in rows
    ]


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text).strip()
