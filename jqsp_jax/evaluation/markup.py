"""A table of text, and its Markdown and LaTeX forms. Whatever a cell holds stays text."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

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


class Best(str):
    """A cell to set in bold."""


class Section(NamedTuple):
    """A titled table. Its first `labels` columns are names, and the others are figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    note: str = ""


def to_markdown(section: Section) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", _one_line(text))

    rule = ["---" if column < section.labels else "---:" for column in range(len(section.header))]
    header, *rows = _cells(section, escape, "**{}**")
    table = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
    return "\n\n".join(filter(None, [f"### {escape(section.title)}", table, escape(section.note)])) + "\n"


def to_latex(section: Section) -> str:
    """A float that needs the packages booktabs and adjustbox."""

    def escape(text: str) -> str:
        return _one_line(text).translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(row) + r" \\" for row in _cells(section, escape, r"\textbf{{{}}}"))
    alignment = ("l" * section.labels).ljust(len(section.header), "r")
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{escape(f'{section.title}. {section.note}')}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{alignment}}}",
        *[r"\toprule", header, r"\midrule", *rows, r"\bottomrule"],
        *[r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"],
    ]
    return "\n".join(lines) + "\n"


def _cells(section: Section, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    rows = [section.header, *section.rows]
    return [
        [bold.format(escape(cell)) if isinstance(cell, Best) else escape(cell) for cell in row]
        for row in rows
    ]


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text).strip()
