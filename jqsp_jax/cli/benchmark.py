"""`jqsp benchmark`."""

from typing import Any

import click

from jqsp_jax.cli.options import parse_settings
from jqsp_jax.cli.reading import data_argument, reading_options, side_files
from jqsp_jax.cli.report import print_results


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _parse_densities(ctx: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(part, option, ctx) for part in _listed(text)]


def _parse_shard(ctx: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise click.BadParameter(f"{text!r} is not I/N, such as 2/8")
    return int(index), int(count)


def _parse_outside(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    parts = [text.partition("=") for text in texts]
    if not all(name and folder for name, _, folder in parts):
        raise click.BadParameter("write each as NAME=FOLDER")
    return {name: folder for name, _, folder in parts}


@click.command()
@data_argument
@click.option("-o", "--output", required=True, metavar="DIR", help="Where the runs and the report go.")
@click.option(
    "--models",
    metavar="A,B",
    help="Each is a name or package:Name, perhaps after LABEL=.  "
    "[default: umean,imean,uipcc,pmf,dnm,jqsp,jqsp-plus]",
)
@click.option(
    "--densities",
    metavar="D,E",
    callback=_parse_densities,
    help="Fractions of all pairs to train on.  [default: 0.05,0.1]",
)
@click.option(
    "--test", "tests", multiple=True, metavar="TABLE", help="Train on all of DATA, and test on this."
)
@click.option("--before", metavar="TIME", help="Train on the calls before this time, and test on the others.")
@click.option("--cold-users", default=0.0, metavar="SHARE", help="Hold out these users, and test on them.")
@click.option("--cold-services", default=0.0, metavar="SHARE", help="The same for services.")
@click.option("--lying-users", default=0.0, metavar="SHARE", help="Give these users random training values.")
@click.option("--corrupted", default=0.0, metavar="SHARE", help="Make these training values random.")
@click.option("--outliers", default=0.0, metavar="SHARE", help="Also give the errors without outliers.")
@click.option("--metrics", metavar="A,B", help="Your own metrics: package:name, perhaps after LABEL=.")
@click.option("--keep-predictions", is_flag=True, help="Write each run's predictions to DIR/predictions.")
@click.option("--weight", metavar="COLUMN", help="The column that says how much each test pair counts.")
@click.option("--runs", default=5, show_default=True, help="How many splits, each with its own seed.")
@click.option("--seed", default=0, show_default=True, help="The first run's seed.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="[MODEL.]KEY=VALUE",
    callback=parse_settings,
    help="A setting.",
)
@click.option(
    "--sweep",
    multiple=True,
    metavar="[MODEL.]KEY=V1,V2",
    callback=parse_settings,
    help="Values to choose among.",
)
@click.option(
    "--context/--no-context", default=True, help="Let models that can read the context tables do so."
)
@click.option("--separate", is_flag=True, help="Fit joint models once per attribute.")
@click.option("--export-splits", is_flag=True, help="Write each split's tables to DIR/splits.")
@click.option(
    "--outside",
    multiple=True,
    metavar="NAME=FOLDER",
    callback=_parse_outside,
    help="Predictions made elsewhere.",
)
@click.option("--against", metavar="MODEL", help="The model that p-values and the improvement row refer to.")
@click.option("--gains-over", metavar="MODEL", help="The model that Gains refer to, if not --against or dnm.")
@click.option("--jobs", default=1, show_default=True, help="Processes at once, one per GPU.")
@click.option("--shard", metavar="I/N", callback=_parse_shard, help="Do one of N parts of the grid.")
@click.option("--reuse-stale", is_flag=True, help="Keep stored runs although the code has changed since.")
@reading_options
def benchmark(
    data: tuple[str, ...],
    output: str,
    models: str | None,
    densities: list[float] | None,
    tests: tuple[str, ...],
    before: str | None,
    cold_users: float,
    cold_services: float,
    lying_users: float,
    corrupted: float,
    outliers: float,
    metrics: str | None,
    keep_predictions: bool,
    weight: str | None,
    runs: int,
    seed: int,
    settings: dict[str, str],
    sweep: dict[str, str],
    context: bool,
    separate: bool,
    export_splits: bool,
    outside: dict[str, str],
    against: str | None,
    gains_over: str | None,
    jobs: int,
    shard: tuple[int, int] | None,
    reuse_stale: bool,
    **reading: Any,
) -> None:
    """Compare models on identical splits.

    Finished runs are kept in DIR, so the same command resumes after an interruption, and a larger grid
    does only what is new. A SHARE is a fraction, such as 0.1 for 10%.
    """
    import jqsp_jax as jq
    from jqsp_jax.evaluation.benchmark.main import DEFAULT_MODELS
    from jqsp_jax.evaluation.benchmark.report.writing import check_inputs

    check_inputs(output, [*data, *tests, *side_files(reading)], export_splits=export_splits)
    measurements = jq.read(data, weight=None if tests else weight, **reading)
    test_data = [
        jq.read_more(test, measurements, weight=weight, encoding=reading["encoding"]) for test in tests
    ]
    results = jq.benchmark(
        measurements,
        output,
        models=DEFAULT_MODELS if models is None else _listed(models),
        densities=densities,
        test=test_data or None,
        before=before,
        cold_users=cold_users,
        cold_services=cold_services,
        lying_users=lying_users,
        corrupted=corrupted,
        outliers=outliers,
        metrics=_listed(metrics or ""),
        keep_predictions=keep_predictions,
        runs=runs,
        seed=seed,
        settings=settings,
        sweep={key: _listed(values) for key, values in sweep.items()},
        context=context,
        separate=separate,
        outside=outside,
        export_splits=export_splits,
        against=against,
        gains_over=gains_over,
        jobs=jobs,
        shard=shard,
        reuse_stale=reuse_stale,
    )
    if not results.missing:
        print_results(results, output)
