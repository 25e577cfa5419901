"""`jqsp predict` and `jqsp evaluate`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from jqsp_jax.cli.options import (
    check_table_output,
    json_option,
    level_option,
    model_argument,
    predictor_option,
)
from jqsp_jax.cli.output import emit_table, print_ranking, print_table, printable
from jqsp_jax.cli.reading import batch_options, context_options

if TYPE_CHECKING:
    import pandas as pd

    from jqsp_jax.models.model import Model

_ROWS_ON_A_TERMINAL = 100


@click.command()
@model_argument
@click.argument("pairs", required=False)
@click.option("--user", metavar="ID", multiple=True, help="Predict for this user; may be repeated.")
@click.option("--service", metavar="ID", multiple=True, help="Predict for this service; may be repeated.")
@click.option("-o", "--output", metavar="OUT", help="A .csv or .parquet file; by default, standard output.")
@json_option
@context_options
@level_option
@click.option("--allow-unknown", is_flag=True, help="Treat an id found nowhere as a newcomer.")
@predictor_option
def predict(
    model_path: str,
    pairs: str | None,
    output: str | None,
    as_json: bool,
    user: tuple[str, ...],
    service: tuple[str, ...],
    level: float,
    allow_unknown: bool,
    predictor: str | None,
    **context: Any,
) -> None:
    """Predict for a table of pairs, for some users and services, or for every pair.

    A terminal gets a short table. A file, a pipe and `-o -` get every column as CSV.
    """
    import jqsp_jax as jq

    if pairs and (user or service):
        raise click.UsageError("give either a table of PAIRS, or --user and --service")
    check_table_output(output, [model_path, pairs, context["users"], context["services"]], as_json)
    model = jq.load(model_path, predictor).described(**context)
    asked = _named_pairs(model, user, service, allow_unknown) if user or service else pairs
    tables = model.stream(asked, level=level, allow_unknown=allow_unknown, encoding=context["encoding"])
    if output is None and not as_json and sys.stdout.isatty():
        _print_briefly(model, tables)
    else:
        emit_table(tables, output or "-", as_json, model.data.readers)


def _named_pairs(
    model: Model, user: Sequence[str], service: Sequence[str], allow_unknown: bool
) -> pd.DataFrame:
    """Every pair of these users and services. A side with no id stands for all of its nodes."""
    import pandas as pd

    from jqsp_jax.core.column_names import SIDES

    ids = []
    for side, named in zip(SIDES, (user, service), strict=True):
        if named and not allow_unknown:
            model.rows(side, named)  # its message for an unknown id names no table
        ids.append(list(named or model.data.nodes(side).ids))
    return pd.MultiIndex.from_product(ids, names=SIDES).to_frame(index=False)


def _print_briefly(model: Model, tables: Iterator[pd.DataFrame]) -> None:
    """Prints the first rows, with each attribute and its interval in one rounded cell."""
    table = next(tables)
    shown = table.head(_ROWS_ON_A_TERMINAL)
    names = model.data.attribute_names
    # By position, since an attribute may bear the name of another column.
    brief = shown.iloc[:, : 2 + len(names)].copy()
    for name, column in zip(names, brief.columns[2:], strict=True):
        if f"{name}_low" in shown and f"{name}_low" not in names:
            cells = zip(brief[column], shown[f"{name}_low"], shown[f"{name}_high"], strict=True)
            brief[column] = [_with_interval(cell) for cell in cells]
    print_ranking(brief.join(shown[shown.columns.intersection(["calls", "cold"]).difference(brief.columns)]))
    if len(table) > len(shown):
        click.echo(f"These are the first {len(shown)} rows. -o FILE writes them all.", err=True)


def _with_interval(values: Sequence[float]) -> str:
    point, low, high = (printable(float(f"{value:.3g}")) for value in values)
    return f"{point} ({low} to {high})"


@click.command()
@model_argument
@click.argument("test", nargs=-1, required=True)
@click.option("--weight", metavar="COLUMN", help="The column that says how much each pair counts.")
@batch_options
@level_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, keyed by attribute.")
@predictor_option
def evaluate(
    model_path: str, test: tuple[str, ...], as_json: bool, predictor: str | None, **options: Any
) -> None:
    """Score a model on held-out measurements."""
    import jqsp_jax as jq

    scores = jq.evaluate(jq.load(model_path, predictor), test, **options)
    if as_json:
        click.echo(scores.to_json(orient="index", indent=2))
    else:
        print_table(scores.reset_index())
