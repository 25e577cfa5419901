"""`jqsp fit` and `jqsp update`."""

import sys
from typing import Any

import click

from jqsp_jax.cli.options import (
    chosen_predictor,
    model_argument,
    model_options,
    predictor_option,
    report_devices,
)
from jqsp_jax.cli.output import printable, progress_bar
from jqsp_jax.cli.reading import batch_options, data_argument, reading_options, side_files
from jqsp_jax.errors import InputError
from jqsp_jax.files import as_path, check_output, exclusive

_output_option = click.option(
    "-o", "--output", required=True, metavar="MODEL", help="The model file to write."
)


@click.command()
@data_argument
@_output_option
@reading_options
@model_options
@click.option("--devices", default=1, show_default=True, help="How many devices share each step.")
@click.option(
    "--cluster",
    type=(str, int, int),
    metavar="HOST:PORT COUNT INDEX",
    help="Share the fit among COUNT processes; this is INDEX. Process 0 runs at HOST and writes MODEL.",
)
@click.option(
    "--checkpoint",
    metavar="FILE",
    help="Save a network's training here after each validation. The same command then resumes from it.",
)
def fit(
    data: tuple[str, ...],
    output: str,
    model: str,
    effort: str | None,
    seed: int,
    settings: dict[str, str],
    devices: int,
    cluster: tuple[str, int, int] | None,
    checkpoint: str | None,
    **reading: Any,
) -> None:
    """Fit a model to measurements.

    DATA is a log: one file or several, a folder of them, or - for standard input. What well-known tools
    write is recognised. DATA may also be a WS-DREAM or MovieLens folder.
    """
    import jqsp_jax as jq
    from jqsp_jax.storage import file_kind

    writes = cluster is None or cluster[2] == 0
    if writes:
        check_output(output, [*data, *side_files(reading)], file_kind("model"))
    if checkpoint is not None:
        _check_checkpoint(checkpoint, output, processes=cluster[1] if cluster else 1)
    if cluster:
        from jqsp_jax.training.cluster import join_cluster

        devices = join_cluster(*cluster)
    predictor = chosen_predictor(model, effort, settings)
    measurements = jq.read(data, **reading)
    if "jax" in sys.modules:  # the baselines run without it
        report_devices(devices)
    with progress_bar(model) as progress:
        fitted = jq.fit(
            measurements, predictor, seed=seed, devices=devices, progress=progress, checkpoint=checkpoint
        )
    if writes:
        fitted.save(output)
        click.echo(f"Saved {fitted.name} to {output}", err=True)
        if trust := fitted.trust():
            click.echo(printable(trust), err=True)
    if checkpoint is not None and not as_path(checkpoint).exists():
        click.echo(f"This fit trained no network, so it did not write {checkpoint}.", err=True)


def _check_checkpoint(checkpoint: str, output: str, processes: int) -> None:
    """Refuses, before any long work, a checkpoint that could not serve."""
    from jqsp_jax.training.checkpoint import require_one_process

    require_one_process(processes)
    if as_path(checkpoint).resolve() == as_path(output).resolve():
        raise InputError(f"--checkpoint and --output are both {output}; give each a file of its own")


@click.command()
@model_argument
@data_argument
@_output_option
@batch_options
@predictor_option
def update(
    model_path: str, data: tuple[str, ...], output: str, predictor: str | None, **context: Any
) -> None:
    """Add calls, users and services with no retraining."""
    import jqsp_jax as jq
    from jqsp_jax.storage import file_kind

    check_output(output, [*data, context["users"], context["services"]], file_kind("model"))
    with exclusive(output):  # overlapping updates take turns, so that each builds on the one before
        model = jq.load(model_path, predictor).update(data, **context)
        model.save(output)
    click.echo(f"Saved {model.name} to {output}, with {len(model.data):,} measured pairs", err=True)
