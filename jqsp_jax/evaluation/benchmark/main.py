"""`benchmark`: planning the grid of models, densities and seeds, and doing its missing jobs."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import product
from operator import and_
from pathlib import Path
from typing import Any

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.seeds import check_seed
from jqsp_jax.core.times import Moment
from jqsp_jax.errors import InputError, argument, check_count, unknown
from jqsp_jax.evaluation.benchmark.conditions import Conditions
from jqsp_jax.evaluation.benchmark.external_predictions import export_split, score_external
from jqsp_jax.evaluation.benchmark.extra_scores import AnyMetrics, ExtraScores
from jqsp_jax.evaluation.benchmark.job_runner import JobRunner
from jqsp_jax.evaluation.benchmark.jobs import Job, JobResult, ResultRow
from jqsp_jax.evaluation.benchmark.model_specs import AnyModel, ComparedModel, resolve_models
from jqsp_jax.evaluation.benchmark.output_folder import OutputFolder
from jqsp_jax.evaluation.benchmark.published import published_figures
from jqsp_jax.evaluation.benchmark.report.tables import percent
from jqsp_jax.evaluation.benchmark.report.writing import check_report_files, report_files, write_report
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.evaluation.benchmark.splits import Split, cut_by_time, density_of, given_test_pairs
from jqsp_jax.evaluation.benchmark.store.digests import digest, values_digest
from jqsp_jax.evaluation.benchmark.store.manifest import MANIFEST_FILE, Manifest
from jqsp_jax.evaluation.benchmark.store.records import DamagedError, RunReader
from jqsp_jax.evaluation.benchmark.store.run_store import RunStore, units_of
from jqsp_jax.evaluation.benchmark.workers import run_jobs
from jqsp_jax.files import PathLike, as_path, check_output, make_folder
from jqsp_jax.io.formats import Source
from jqsp_jax.models.baselines.non_parametric import NonParametric
from jqsp_jax.models.interface import HasDistribution
from jqsp_jax.reading import read_more

logger = logging.getLogger(__name__)
DEFAULT_MODELS = ("umean", "imean", "uipcc", "pmf", "dnm", "jqsp", "jqsp-plus")
DEFAULT_DENSITIES = (0.05, 0.1)


def benchmark(
    data: Measurements,
    folder: PathLike,
    *,
    models: Sequence[AnyModel] | Mapping[str, AnyModel] = DEFAULT_MODELS,
    densities: Sequence[float] | None = None,
    test: Source | Measurements | Sequence[Source | Measurements] | None = None,
    before: Moment | None = None,
    cold_users: float = 0.0,
    cold_services: float = 0.0,
    lying_users: float = 0.0,
    corrupted: float = 0.0,
    outliers: float = 0.0,
    metrics: AnyMetrics = (),
    keep_predictions: bool = False,
    runs: int = 5,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    context: bool = True,
    separate: bool = False,
    outside: Mapping[str, PathLike] | None = None,
    export_splits: bool = False,
    against: str | None = None,
    gains_over: str | None = None,
    jobs: int = 1,
    shard: tuple[int, int] | None = None,
    reuse_stale: bool = False,
    report: bool = True,
) -> Results:
    """Compares models by the official WS-DREAM protocol. Called again, it does only the missing runs.

    Args:
        data: The measurements to split, or with `test` to train on.
        folder: Where the runs and the report go. Files that the benchmark did not write stay as they are.
        models: Names, `package:Name`, `LABEL=MODEL`, classes or instances; or a dict of them by label.
        densities: The fractions of all users times all services to train on; 0.05 and 0.1 by default.
        test: One or more test tables, in place of `densities`. All of `data` is then for training. If no
            test value is warm, as after `split_cold`, the figures are those of cold start.
        before: A time, in place of `densities`. The calls before it are for training, and the others for the
            test, also those of pairs that were trained on.
        cold_users: The fraction of the users to hold out whole. The figures are then those of their pairs.
        cold_services: The same for the services.
        lying_users: The fraction of the users whose training values are replaced by random ones.
        corrupted: The fraction of the training values that are replaced by random ones.
        outliers: Also give the errors without this fraction of the values, which an isolation forest picks.
        metrics: Your own metrics: functions of the true values and the predictions, `package:name`, or a
            dict of them by label. They get `sample_weight` too if the test pairs have weights.
        keep_predictions: Write each run's predictions to `folder/predictions`.
        runs: How many seeds to use. Each draws a split, and seeds the fits on it.
        seed: The first seed. The others follow it, up to `seed + runs - 1`.
        settings: `KEY` changes every model that has such a setting, and `MODEL.KEY` only one.
        sweep: Values to try, keyed like `settings`, one setting at a time. Validation pairs pick the winner.
        context: False hides the context tables from every model.
        separate: Fit joint models once per attribute, so that no model learns one from another.
        outside: Folders of predictions made elsewhere, by label, with one file per split.
        export_splits: Write each split's training and test tables to `folder/splits`.
        against: The model that the p-values and the improvement row refer to; by default the best.
        gains_over: The model that Gains are measured against; by default `against`, or else `dnm`.
        jobs: How many jobs (one model on one split) run at once, each in a process of its own. The
            processes take the visible GPUs in turn.
        shard: `(index, count)` does every count-th job. The index counts from 0 or from 1.
        reuse_stale: Keep stored runs although the code or the context has changed since.
        report: Write the tables and plots, once all jobs are finished.

    Returns:
        The results. With `shard`, their `missing` counts the jobs that other shards have yet to finish.

    Raises:
        InputError: If a model, a setting or a split is not valid, or if a file of the user's or a run in a
            newer format is in the way. These are all checked before any training.

    Examples:
        >>> import jqsp_jax as jq
        >>> data = jq.simulate(12, 30, attributes=["rt"])
        >>> models = ["umean", "imean"]
        >>> results = jq.benchmark(data, "results", models=models, densities=[0.4], runs=1, report=False)
        >>> results.summary[["attribute", "density", "model", "runs"]]
          attribute  density  model  runs
        0        rt      0.4  umean     1
        1        rt      0.4  imean     1
    """
    _check_arguments(data, runs, seed, jobs, shard)
    conditions = Conditions(cold_users, cold_services, lying_users, corrupted)
    outside = outside or {}
    test_pairs = None
    if before is not None:
        if densities is not None or test is not None:
            raise InputError(
                f"{argument('before')} decides the split, so give it without {argument('densities')} and "
                f"{argument('test')}"
            )
        data, test_pairs = cut_by_time(data, before)
    by_time = before is not None
    is_fixed = by_time or test is not None
    if is_fixed and (cold_users or cold_services):
        raise InputError(
            f"{argument('cold_users' if cold_users else 'cold_services')} draws the test pairs, so give it "
            f"without {argument('test')} and {argument('before')}"
        )
    compared = resolve_models(models, data, settings or {}, sweep or {}, context=context, separate=separate)
    labels = _labels([model.label for model in compared], outside, [against, gains_over])
    densities = _densities(data, densities, given=is_fixed)
    tests = [] if test is None else _read_tests(test, data)
    if tests:
        test_pairs = given_test_pairs(data, tests)
    readers = reduce(and_, (table.readers for table in tests), data.readers)
    extra = ExtraScores.of(
        outliers, metrics, [part.values for part in (data, test_pairs) if part is not None]
    )
    folder = as_path(folder)
    _prepare_folder(folder, compared, report=report)
    data_digest = digest(values_digest(data), test_pairs)
    store = RunStore(RunReader(folder / "runs"), data_digest, extra, keep_predictions, readers)
    by_label = {model.label: model for model in compared}
    runner = JobRunner(data, test_pairs, by_label, store, by_time, conditions)
    first_split = runner.split(densities[0], seed)
    extra.check(first_split)

    # One pass over the splits finds every mistake in them, and in outside files, before any training.
    grid: dict[Job, JobResult | None] = {}
    outside_rows: list[ResultRow] = []
    stale_count = 0
    for density, split_seed in product(densities, range(seed, seed + runs)):
        split = runner.split(density, split_seed)
        if export_splits:
            export_split(split, OutputFolder(folder), readers)
        for label, predictions_folder in outside.items():
            outside_rows += score_external(label, predictions_folder, split, extra)
        for model in compared:
            job, is_stale = _plan_job(runner, model, split, reuse_stale=reuse_stale)
            grid[job] = runner.stored_result(job)
            stale_count += is_stale
    _announce_stale(stale_count, reuse_stale=reuse_stale)

    relabelled = _labels_by_model_name(compared, labels)
    is_official = not is_fixed and not conditions.in_force
    published = published_figures(data, densities if is_official else []).replace({"model": relabelled})
    manifest = Manifest(
        attributes=list(data.attribute_names),
        labels=labels,
        jobs=list(grid),
        outside=outside_rows,
        published=[{str(name): value for name, value in row.items()} for row in published.to_dict("records")],
        gains_over=gains_over or against or relabelled.get("dnm", "dnm"),
        given_split=is_fixed,
        stale=stale_count if reuse_stale else 0,
        by_time=by_time,
        against=against,
        conditions=conditions.in_force,
        cold_start=first_split.cold_start,
        metrics=list(extra.metrics),
        units=units_of(data),
        keeps_predictions=keep_predictions,
    )
    manifest.save(folder)  # before training, so that a killed benchmark can be reported on

    results = manifest.results(_complete_grid(runner, grid, processes=jobs, shard=shard or (0, 1)))
    if results.missing:
        logger.info(
            f"{results.missing} results are left to other shards; the last to finish writes the report."
        )
    elif report:
        write_report(results, folder)
    return results


def _prepare_folder(folder: Path, models: list[ComparedModel], *, report: bool) -> None:
    """Makes the folder, and refuses one that cannot be written or where something would be lost."""
    make_folder(folder / "runs")
    make_folder((folder / MANIFEST_FILE).parent)
    check_output(folder / MANIFEST_FILE)
    with suppress(DamagedError):
        Manifest.load(folder)  # refuses a newer format
    if report:
        predictors = [model.spec.predictor for model in models]
        names = report_files(
            swept=[candidate.setting for model in models for candidate in model.candidates],
            curves=not all(isinstance(predictor, NonParametric) for predictor in predictors),
            calibration=any(isinstance(predictor, HasDistribution) for predictor in predictors),
        )
        check_report_files(folder, names)


def _plan_job(
    runner: JobRunner, model: ComparedModel, split: Split, *, reuse_stale: bool
) -> tuple[Job, bool]:
    """Plans a job, and tells whether it uses stale runs or, without `reuse_stale`, could have used them."""
    current = runner.plan(model, split, reuse_stale=False)
    if runner.stored_result(current) is not None:
        return current, False
    with_stale = runner.plan(model, split, reuse_stale=True)
    if reuse_stale:
        return with_stale, with_stale != current
    return current, runner.stored_result(with_stale) is not None


def _announce_stale(count: int, *, reuse_stale: bool) -> None:
    if count and reuse_stale:
        logger.info(f"{count} stored results date from other code or context, and are kept as asked.")
    elif count:
        logger.warning(
            f"{count} stored results date from other code or context, and will be redone; "
            f"{argument('reuse_stale', True)} keeps them."
        )


def _labels_by_model_name(models: list[ComparedModel], labels: list[str]) -> dict[str, str]:
    """Maps a model's own name to its first label, so that it keeps its Gains and published figures."""
    first_labels: dict[str, str] = {}
    for model in models:
        name = model.spec.fingerprint.model
        if name not in labels:
            first_labels.setdefault(name, model.label)
    return first_labels


def _complete_grid(
    runner: JobRunner, grid: Mapping[Job, JobResult | None], processes: int, shard: tuple[int, int]
) -> list[JobResult | None]:
    """Does this shard's missing jobs, and then looks for those that other shards have done meanwhile."""
    index, count = shard
    # Sorting the jobs by model gives every shard an equal part of the slow models.
    labels = list(runner.models)
    by_model = sorted(grid, key=lambda job: labels.index(job.label))
    own_jobs = set(by_model[index % count :: count])
    waiting = [job for job, result in grid.items() if result is None and job in own_jobs]
    logger.info(
        f"{len(own_jobs) - len(waiting)} of {len(own_jobs)} results are stored; {len(waiting)} to run."
    )
    finished: dict[Job, JobResult] = {}
    for job, result in run_jobs(runner, waiting, processes):
        finished[job] = result
        errors = ", ".join(f"{row['attribute']} MAE {row['mae']:.4g}" for row in result.runs)
        name = f"{job.label}, density {percent(job.density)}, seed {job.seed}"
        logger.info(f"[{len(finished)}/{len(waiting)}] {name}: {errors}")
    return [stored or finished.get(job) or runner.stored_result(job) for job, stored in grid.items()]


def _check_arguments(
    data: Measurements, runs: int, seed: int, jobs: int, shard: tuple[int, int] | None
) -> None:
    if not isinstance(data, Measurements):
        raise InputError(f"benchmark takes measurements, not a {type(data).__name__}; pass it through `read`")
    check_count("runs", runs)
    check_count("jobs", jobs)
    if shard is not None:
        index, count = shard
        if count < 1 or not 0 <= index <= count:
            raise InputError(f"there is no shard {index} of {count}; number N shards 1 to N, or 0 to N-1")
    check_seed(seed)
    check_seed(seed + runs - 1)


def _labels(models: list[str], outside: Mapping[str, PathLike], references: list[str | None]) -> list[str]:
    """Lists the rows of the tables, and checks that they are distinct and include the `references`."""
    labels = [*models, *outside]
    if not labels:
        raise InputError("the benchmark needs at least one model")
    if taken := set(models) & set(outside):
        raise InputError(f"{taken.pop()} names both a model and outside predictions; rename the latter")
    for name in references:
        if name is not None and name not in labels:
            raise unknown("model", name, labels, "The reference must be a model of this benchmark.")
    return labels


def _read_tests(test: Any, data: Measurements) -> list[Measurements]:
    tables = test if isinstance(test, list | tuple) else [test]
    if not tables:
        raise InputError("the list of test tables is empty; leave it out to draw splits by density")
    return [table if isinstance(table, Measurements) else read_more(table, data) for table in tables]


def _densities(data: Measurements, densities: Sequence[float] | None, *, given: bool) -> list[float]:
    """Sorts the densities to run. A `given` split has one, which is that of the data."""
    if given and densities is not None:
        raise InputError(
            "give densities or a test table, not both: with a test table, all data is trained on"
        )
    if given:
        return [density_of(data)]
    chosen = DEFAULT_DENSITIES if densities is None else densities
    if not np.size(chosen):
        raise InputError("the benchmark needs at least one density, such as 0.05")
    return sorted(set(map(float, np.ravel(chosen))))
