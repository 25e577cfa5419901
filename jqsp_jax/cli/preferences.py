"""`jqsp select` and `jqsp reweight`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

from jqsp_jax.cli.options import check_table_output, table_output_option
from jqsp_jax.cli.output import print_ranking, print_table
from jqsp_jax.files import check_output

if TYPE_CHECKING:
    from jqsp_jax.selection.preferences import Adjustment, Net
    from jqsp_jax.selection.preferences.adjustment import Method

_PRINTED_SERVICES = 1000
_PRINTED_CONFLICTS = 20

_encoding = click.option("--encoding", help="Of the tables, if it is not detected, such as cp1252.")


@click.command()
@click.argument("net")
@click.argument("candidates")
@click.option("-k", type=click.IntRange(min=1), help="Keep only this many of the best.")
@table_output_option
@_encoding
def select(net: str, candidates: str, k: int | None, output: str | None, encoding: str | None) -> None:
    """Rank a table of services by a preference net.

    NET is a TOML file, and CANDIDATES has a column for each of its attributes. A lower score is better.
    """
    from jqsp_jax.data.writing import write_table
    from jqsp_jax.selection import preferences

    check_table_output(output, [net, candidates])
    # One more than is printed tells that the list goes on.
    wanted = k if k or output else _PRINTED_SERVICES + 1
    ranked = preferences.select(preferences.load_net(net), candidates, wanted, encoding=encoding)
    if output is not None:
        write_table(ranked, None if output == "-" else output)
        return
    shown = ranked.head(k or _PRINTED_SERVICES)
    print_ranking(shown)
    if len(shown) < len(ranked):
        click.echo(f"These are the best {len(shown):,}; -o writes them all.", err=True)


@click.command()
@click.argument("net")
@click.argument("candidates")
@click.option("--ranking", metavar="TABLE", help="Services, best first or with a rank column.")
@click.option(
    "--choices",
    metavar="TABLE",
    help="Columns chosen and offered (ids joined by |), or choice, service and chosen (yes or no).",
)
@click.option("-o", "--output", metavar="NET", required=True, help="Where to write the adjusted net.")
@click.option(
    "--method",
    type=click.Choice(["linear", "backprop", "network"]),
    help="By default linear for a ranking and backprop for choices. network fits what no weights can.",
)
@click.option("--seed", default=0, show_default=True, help="Of the network's starting point.")
@click.option("--service-column", help="The candidates' id column, if its name does not tell.")
@_encoding
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, with every conflict.")
def reweight(
    net: str,
    candidates: str,
    ranking: str | None,
    choices: str | None,
    output: str,
    method: Method | None,
    seed: int,
    service_column: str | None,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Adjust a preference net to a ranking or a log of choices."""
    from jqsp_jax.selection import preferences

    check_output(output, [candidates, ranking, choices])
    stated = preferences.load_net(net)
    adjustment = preferences.reweight(
        stated,
        candidates,
        ranking=ranking,
        choices=choices,
        method=method,
        seed=seed,
        service_column=service_column,
        encoding=encoding,
    )
    preferences.save_net(adjustment.net, output)
    if as_json:
        report = {key: value for key, value in vars(adjustment).items() if key != "net"}
        click.echo(json.dumps(report, indent=2, default=lambda pairs: pairs.to_dict("records")))
    else:
        _print_report(stated, adjustment)
    click.echo(f"Wrote {output}", err=True)


def _print_report(stated: Net, adjustment: Adjustment) -> None:
    import pandas as pd

    before, after = adjustment.conflicts_before, adjustment.conflicts_after
    heading = "effective" if adjustment.net.network else "adjusted"
    weights = pd.DataFrame({"stated": stated.weights, heading: adjustment.weights})
    print_table(weights.reset_index(names="attribute"), f"Weights, by the {adjustment.method} method")
    click.echo(f"\nConflicts among {adjustment.pairs} pairs: {len(before)} before, {len(after)} after.")
    if len(adjustment.impossible):
        click.echo(f"Impossible for any weights, since the rules disagree: {len(adjustment.impossible)}.")
    if adjustment.feasible is False:
        click.echo("No weights fit all the pairs that depend on them, so these are a compromise.")
    for when, pairs in (("before", before), ("after", after)):
        if len(pairs):
            extent = (
                f" (the first {_PRINTED_CONFLICTS}; --json lists all)"
                if len(pairs) > _PRINTED_CONFLICTS
                else ""
            )
            click.echo()
            shown = pairs.head(_PRINTED_CONFLICTS).replace({"impossible": {True: "yes", False: ""}})
            print_table(shown, f"Conflicts {when}{extent}")
