"""`jqsp select` and `jqsp reweight`."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING

import click

from jqsp_jax.cli.options import check_table_output, table_output_option
from jqsp_jax.cli.output import print_ranking, print_table
from jqsp_jax.files import check_output

if TYPE_CHECKING:
    from jqsp_jax.selection.preferences import Adjustment, Net
    from jqsp_jax.selection.preferences.adjustment import AdjustmentMethod

# Without -o or --json, longer lists are cut, so that they do not flood the terminal.
_PRINTED_SERVICES = 1000
_PRINTED_CONFLICTS = 20

_encoding_option = click.option(
    "--encoding", help="The tables' text encoding, if it is detected wrongly, such as cp1252."
)


@click.command()
@click.argument("net")
@click.argument("candidates")
@click.option("-k", type=click.IntRange(min=1), help="Keep only this many of the best.")
@table_output_option
@_encoding_option
def select(net: str, candidates: str, k: int | None, output: str | None, encoding: str | None) -> None:
    """Rank a table of services by a preference net.

    NET is a TOML file, and CANDIDATES has a column for each of its attributes. A lower score is better.
    """
    from jqsp_jax.io.writing import write_table
    from jqsp_jax.selection import preferences

    check_table_output(output, [net, candidates])
    wanted = k
    if k is None and not output:
        wanted = _PRINTED_SERVICES + 1  # one more than is printed tells whether the list goes on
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
@click.option("--seed", default=0, show_default=True, help="The seed of the network's initial parameters.")
@click.option("--service-column", help="The candidates' id column, if its name does not tell.")
@_encoding_option
@click.option(
    "--json", "as_json", is_flag=True, help="Print the report as JSON, with up to 100,000 pairs a list."
)
def reweight(
    net: str,
    candidates: str,
    ranking: str | None,
    choices: str | None,
    output: str,
    method: AdjustmentMethod | None,
    seed: int,
    service_column: str | None,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Adjust a preference net to a ranking or a log of choices."""
    from jqsp_jax.selection import preferences
    from jqsp_jax.selection.preferences.toml import NET_FILE

    check_output(output, [candidates, ranking, choices], kind=NET_FILE)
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
        json.dump(report, sys.stdout, indent=2, default=lambda pairs: pairs.to_dict("records"))
        click.echo()
    else:
        _print_report(stated, adjustment)
    click.echo(f"Wrote {output}", err=True)


def _print_report(start: Net, adjustment: Adjustment) -> None:
    """Prints the weights and the conflicts, before and after the adjustment of the net `start`."""
    import pandas as pd

    weights = {"stated": start.stated}
    if start.weights != start.stated:
        weights["before"] = start.weights
    weights["effective" if adjustment.net.network else "adjusted"] = adjustment.weights
    title = f"Weights, by the {adjustment.method} method"
    print_table(pd.DataFrame(weights).reset_index(names="attribute"), title)
    counts = adjustment.counts
    click.echo(
        f"\nConflicts among {adjustment.pairs} pairs: "
        f"{counts['conflicts_before']} before, {counts['conflicts_after']} after."
    )
    if counts["impossible"]:
        click.echo(f"Impossible for any weights, since the rules disagree: {counts['impossible']}.")
    if adjustment.feasible is False:
        click.echo("No weights fit all the pairs that depend on them, so these are a compromise.")
    for when, pairs in (("before", adjustment.conflicts_before), ("after", adjustment.conflicts_after)):
        if len(pairs):
            shown = pairs.head(_PRINTED_CONFLICTS).replace({"impossible": {True: "yes", False: ""}})
            extent = f" (the first {len(shown)}; --json lists more)" if len(shown) < len(pairs) else ""
            click.echo()
            print_table(shown, f"Conflicts {when}{extent}")
