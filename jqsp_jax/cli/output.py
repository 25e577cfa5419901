"""What commands print. Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from textwrap import wrap
from typing import TYPE_CHECKING

import click

from jqsp_jax.text import spell_out_controls

if TYPE_CHECKING:
    import pandas as pd

    from jqsp_jax.readers import Readers

_INDENT = " " * 7


def emit_table(tables: Iterable[pd.DataFrame], output: str | None, as_json: bool, readers: Readers) -> int:
    """Gives out a result: as JSON, written to `output`, where `-` is standard output, or else printed.

    Returns:
        The number of its rows.
    """
    import pandas as pd

    from jqsp_jax.io.writing import write_table

    sizes = []

    def counted() -> Iterator[pd.DataFrame]:
        for table in tables:
            sizes.append(len(table))
            yield table

    if as_json:
        print_json(counted())
    elif output is not None:
        write_table(counted(), None if output == "-" else output, readers)
    elif len(table := pd.concat(counted())):
        print_ranking(table)
    else:
        click.echo("Nothing is left to list.", err=True)
    return sum(sizes)


def print_json(tables: Iterable[pd.DataFrame]) -> None:
    """Prints one JSON list with an object for each row. A blank cell is null, and times are ISO 8601."""
    opening = "["
    for table in tables:
        if len(table):
            rows = table.to_json(
                orient="records", lines=True, date_format="iso", date_unit="s", double_precision=15
            )
            click.echo(opening + "\n" + rows.rstrip("\n").replace("\n", ",\n"), nl=False)
            opening = ","
    click.echo("[]" if opening == "[" else "\n]")


def print_table(table: pd.DataFrame, title: str | None = None) -> None:
    """Prints aligned columns. Cells are never cut short or read as markup."""
    if title:
        click.echo(printable(title))
    click.echo("\n".join(_aligned(table)))


def print_ranking(table: pd.DataFrame) -> None:
    """As `print_table`. A terminal gets no empty columns, and any reasons under their row."""
    if not sys.stdout.isatty() or table.empty:
        print_table(table)
        return
    sentences = table.columns.intersection(["reason", "reasons"])[-1:]
    reasons = table[sentences[0]].map(printable) if len(sentences) else [""] * len(table)
    cells = table.drop(columns=sentences)
    head, rule, *rows = _aligned(cells.loc[:, [_tells(column) for _, column in cells.items()]])
    click.echo(f"{head}\n{rule}")
    width = shutil.get_terminal_size().columns
    for row, why in zip(rows, reasons, strict=True):
        click.echo("\n".join([row, *wrap(why, width, initial_indent=_INDENT, subsequent_indent=_INDENT)]))


def _tells(column: pd.Series) -> bool:
    return bool(column.any() if column.dtype == bool else column.map(printable).any())


def _aligned(table: pd.DataFrame) -> list[str]:
    """The header, a rule, and then one line per row."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, dtype in table.dtypes.items():
        shown.add_column(printable(name), justify="right" if dtype.kind in "iuf" else "left")
    for row in table.itertuples(index=False):
        shown.add_row(*map(printable, row))
    console = Console(markup=False, emoji=False, highlight=False, color_system=None, width=1_000_000)
    with console.capture() as captured:
        console.print(shown)
    return [line.rstrip() for line in captured.get().splitlines()]


def printable(cell: object) -> str:
    """A number to four digits, a time to the minute, or text with its control characters spelt out."""
    if isinstance(cell, datetime):  # as is the missing time of pandas
        return "" if cell != cell else f"{cell:%Y-%m-%d %H:%M}"
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:.0f}" if 1e4 <= abs(cell) < 1e12 else f"{cell:.4g}"
    return spell_out_controls("" if cell is None else str(cell))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, dict[str, float]], None]]:
    """Yields a callback for `Run.progress`. The bar shows only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    texts = [TextColumn(f"{{task.{field}}}", markup=False) for field in ("description", "fields[note]")]
    columns = texts[0], BarColumn(), TimeRemainingColumn(), texts[1]
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(label, total=1, note="")
        yield lambda done, entry: bar.update(
            task,
            completed=done,
            note="  ".join(f"{name} {printable(value)}" for name, value in entry.items()),
        )
