"""`jqsp predict` and `jqsp evaluate`."""

from typing import Any

import click

from jqsp_jax.cli.options import check_table_output, level_option, model_argument, predictor_option
from jqsp_jax.cli.output import print_table
from jqsp_jax.cli.reading import batch_options, context_options


@click.command()
@model_argument
@click.argument("pairs", required=False)
@click.option("-o", "--output", metavar="OUT", help="A .csv or .parquet file; by default, standard output.")
@context_options
@level_option
@click.option("--allow-unknown", is_flag=True, help="Treat an id found nowhere as a newcomer.")
@predictor_option
def predict(
    model_path: str,
    pairs: str | None,
    output: str | None,
    level: float,
    allow_unknown: bool,
    predictor: str | None,
    **context: Any,
) -> None:
    """Predict for a table of pairs, or for every pair."""
    import jqsp_jax as jq
    from jqsp_jax.io.writing import write_table

    check_table_output(output, [model_path, pairs, context["users"], context["services"]])
    model = jq.load(model_path, predictor).described(**context)
    tables = model.stream(pairs, level=level, allow_unknown=allow_unknown, encoding=context["encoding"])
    write_table(tables, None if output == "-" else output, model.data.readers)


@click.command()
@model_argument
@click.argument("test")
@click.option("--weight", metavar="COLUMN", help="The column that says how much each pair counts.")
@batch_options
@level_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, keyed by attribute.")
@predictor_option
def evaluate(model_path: str, test: str, as_json: bool, predictor: str | None, **options: Any) -> None:
    """Score a model on held-out measurements."""
    import jqsp_jax as jq

    scores = jq.evaluate(jq.load(model_path, predictor), test, **options)
    if as_json:
        click.echo(scores.to_json(orient="index", indent=2))
    else:
        print_table(scores.reset_index())
