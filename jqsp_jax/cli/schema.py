"""`jqsp schema`."""

from typing import Any

import click

from jqsp_jax.cli.reading import data_argument, reading_options, side_files
from jqsp_jax.files import check_output, replacing


@click.command()
@data_argument
@click.option("-o", "--output", metavar="FILE", help="Write to this file; by default, to standard output.")
@reading_options
def schema(data: tuple[str, ...], output: str | None, **reading: Any) -> None:
    """Show what the columns of a log are taken to mean.

    The result is TOML. Correct it where a guess is wrong, and give it to `fit` as --schema.
    """
    import jqsp_jax as jq
    from jqsp_jax.ingest.schema_file import SCHEMA_FILE

    if output in (None, "-"):
        click.echo(jq.schema(data, **reading), nl=False)
        return
    check_output(str(output), [*data, *side_files(reading)], SCHEMA_FILE)
    text = jq.schema(data, **reading)
    with replacing(str(output), SCHEMA_FILE) as draft:
        draft.write_text(text, encoding="utf-8")
    click.echo(f"Wrote {output}", err=True)
