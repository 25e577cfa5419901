"""The benchmark: models by densities by runs, on identical splits, stored as it goes."""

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
from jqsp_jax.errors import InputError, unknown
from jqsp_jax.evaluation.benchmark.cells import Cell, Outcome, Row
from jqsp_jax.evaluation.benchmark.contents import CONTENTS_FILE, Contents
from jqsp_jax.evaluation.benchmark.digests import digest, values_digest
from jqsp_jax.evaluation.benchmark.external_predictions import export_split, score_outside
from jqsp_jax.evaluation.benchmark.model_specs import AnyModel, Entry, make_entries
from jqsp_jax.evaluation.benchmark.published import published_figures
from jqsp_jax.evaluation.benchmark.records import DamagedError, RunReader
from jqsp_jax.evaluation.benchmark.report.ledger import Ledger, make_folder
from jqsp_jax.evaluation.benchmark.report.sections import percent
from jqsp_jax.evaluation.benchmark.report.writing import claim, report_files, write_report
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.evaluation.benchmark.splits import Split, density_of, given_pairs
from jqsp_jax.evaluation.benchmark.store import Store
from jqsp_jax.evaluation.benchmark.study import Study
from jqsp_jax.evaluation.benchmark.workers import run_cells
from jqsp_jax.files import PathLike, as_path, check_output
from jqsp_jax.io.formats import Source
from jqsp_jax.models.baselines.means import NonParametric
from jqsp_jax.models.interface import HasDistribution
from jqsp_jax.reading import read_more
from jqsp_jax.training.run import Run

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
    runs: int = 5,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    context: bool = True,
    separate: bool = False,
    outside: Mapping[str, PathLike] | None = None,
    export_splits: bool = False,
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
        densities: The shares of all users times all services to train on; 0.05 and 0.1 by default.
        test: One or more test tables, in place of `densities`. All of `data` is then for training.
        runs, seed: The seeds `seed` to `seed + runs - 1` each draw a split and seed its fits.
        settings: `KEY` changes every model that has such a setting, and `MODEL.KEY` only one.
        sweep: Values to try, keyed like `settings`, one setting at a time. Validation pairs pick the winner.
        context: False hides the context tables from every model.
        separate: Fit joint models once per attribute, so that no model learns one from another.
        outside: Folders of predictions made elsewhere, by label, with one file per split.
        export_splits: Write each split's training and test tables to `folder/splits`.
        gains_over: The model that Gains are measured against; `dnm` by default.
        jobs: How many processes work at once. Each takes one GPU, if there are any.
        shard: `(index, count)` does every count-th cell of the grid. The index counts from 0 or from 1.
        reuse_stale: Keep stored runs although the code or the context has changed since.
        report: Write the tables and plots, once the grid is complete.

    Returns:
        The results. With `shard`, their `missing` counts the cells that other shards have yet to finish.

    Raises:
        InputError: Before any training, if a file of the user's or a run in a newer format is in the way.
    """
    _check(data, runs, seed, jobs, shard)
    entries = make_entries(models, data, settings or {}, sweep or {}, context=context, separate=separate)
    labels = _labels([entry.label for entry in entries], outside or {}, gains_over)
    densities = _densities(data, densities, given=test is not None)
    tests = [] if test is None else _tests(test, data)
    pairs = given_pairs(data, tests) if tests else None
    readers = reduce(and_, (table.readers for table in tests), data.readers)
    folder = as_path(folder)
    _prepare(folder, entries, report=report)
    store = Store(RunReader(folder / "runs"), digest(values_digest(data), pairs))
    study = Study(data, pairs, {entry.label: entry for entry in entries}, store)

    # One pass over the splits finds every mistake in them, and in outside files, before any training.
    outcomes: dict[Cell, Outcome | None] = {}
    outsiders: list[Row] = []
    stale = 0
    for density, run in product(densities, range(seed, seed + runs)):
        split = study.split(density, run)
        if export_splits:
            export_split(split, Ledger(folder), readers)
        outsiders += [row for rival in (outside or {}).items() for row in score_outside(*rival, split)]
        for entry in entries:
            cell, is_stale = _plan(study, entry, split, reuse_stale=reuse_stale)
            outcomes[cell] = study.stored(cell)
            stale += is_stale
    if stale and reuse_stale:
        logger.info(f"{stale} stored results date from other code or context, and are kept as asked.")
    elif stale:
        logger.warning(
            f"{stale} stored results date from other code or context, and will be redone; "
            "--reuse-stale keeps them."
        )

    # A built-in model keeps its place in the Gains and the published figures under any label.
    aliases = {entry.recipe.fingerprint.model: entry.label for entry in reversed(entries)}
    aliases = {name: label for name, label in aliases.items() if name not in labels}
    published = published_figures(data, [] if tests else densities).replace({"model": aliases})
    contents = Contents(
        attributes=list(data.attribute_names),
        labels=labels,
        cells=list(outcomes),
        outside=outsiders,
        published=[{str(name): value for name, value in row.items()} for row in published.to_dict("records")],
        gains_over=gains_over or aliases.get("dnm", "dnm"),
        given_split=bool(tests),
        stale=stale if reuse_stale else 0,
    )
    contents.save(folder)  # before training, so that a killed benchmark can be reported on
    results = contents.results(_complete(study, outcomes, jobs, shard or (0, 1)).values())
    if results.missing:
        logger.info(
            f"{results.missing} results are left to other shards; the last to finish writes the report."
        )
    elif report:
        write_report(results, folder)
    return results


def _prepare(folder: Path, entries: list[Entry], *, report: bool) -> None:
    """Refuses a folder that cannot be written, or where something would be lost."""
    make_folder(folder / "runs")
    make_folder((folder / CONTENTS_FILE).parent)
    check_output(folder / CONTENTS_FILE)
    with suppress(DamagedError):
        Contents.load(folder)  # refuses a newer format
    if report:
        predictors = [entry.recipe.predictor for entry in entries]
        names = report_files(
            swept=[candidate.setting for entry in entries for candidate in entry.candidates],
            curves=not all(isinstance(predictor, NonParametric) for predictor in predictors),
            calibration=any(isinstance(predictor, HasDistribution) for predictor in predictors),
        )
        claim(folder, names)


def _plan(study: Study, entry: Entry, split: Split, *, reuse_stale: bool) -> tuple[Cell, bool]:
    """The cell to fill, and whether stale runs go into it or, without `reuse_stale`, would complete it."""
    current = study.plan(entry, split, reuse_stale=False)
    if study.stored(current) is not None:
        return current, False
    with_stale = study.plan(entry, split, reuse_stale=True)
    if reuse_stale:
        return with_stale, with_stale != current
    return current, study.stored(with_stale) is not None


def _complete(
    study: Study, outcomes: Mapping[Cell, Outcome | None], jobs: int, shard: tuple[int, int]
) -> dict[Cell, Outcome | None]:
    """Does this shard's missing cells, and then looks for those that other shards have done meanwhile."""
    index, count = shard
    # Dealing the cells model by model gives every shard its share of the slow models.
    labels = list(study.entries)
    own = set(sorted(outcomes, key=lambda cell: labels.index(cell.label))[index % count :: count])
    waiting = [cell for cell, outcome in outcomes.items() if outcome is None and cell in own]
    logger.info(f"{len(own) - len(waiting)} of {len(own)} results are stored; {len(waiting)} to run.")
    fresh: dict[Cell, Outcome] = {}
    for cell, outcome in run_cells(study, waiting, jobs):
        fresh[cell] = outcome
        errors = ", ".join(f"{row['attribute']} MAE {row['mae']:.4g}" for row in outcome.runs)
        place = f"{cell.label}, density {percent(cell.density)}, seed {cell.seed}"
        logger.info(f"[{len(fresh)}/{len(waiting)}] {place}: {errors}")
    return {cell: outcome or fresh.get(cell) or study.stored(cell) for cell, outcome in outcomes.items()}


def _check(data: Measurements, runs: int, seed: int, jobs: int, shard: tuple[int, int] | None) -> None:
    if not isinstance(data, Measurements):
        raise InputError(f"benchmark takes measurements, not a {type(data).__name__}; pass it through `read`")
    for name, count in ("runs", runs), ("jobs", jobs):
        if count < 1:
            raise InputError(f"{name} must be 1 or more, not {count}")
    if shard is not None and not (0 <= shard[0] <= shard[1] and shard[1] > 0):
        raise InputError(f"there is no shard {shard[0]} of {shard[1]}; number N shards 1 to N, or 0 to N-1")
    for extreme in seed, seed + runs - 1:
        Run(extreme)  # refuses a seed out of range


def _labels(models: list[str], outside: Mapping[str, PathLike], gains_over: str | None) -> list[str]:
    labels = [*models, *outside]
    if not labels:
        raise InputError("the benchmark needs at least one model")
    if taken := set(models) & set(outside):
        raise InputError(f"{taken.pop()} names both a model and outside predictions; rename the latter")
    if gains_over is not None and gains_over not in labels:
        raise unknown("model", gains_over, labels, "Gains need a model of this benchmark.")
    return labels


def _tests(test: Any, data: Measurements) -> list[Measurements]:
    tables = test if isinstance(test, list | tuple) else [test]
    if not tables:
        raise InputError("the list of test tables is empty; leave it out to draw splits by density")
    return [table if isinstance(table, Measurements) else read_more(table, data) for table in tables]


def _densities(data: Measurements, densities: Sequence[float] | None, *, given: bool) -> list[float]:
    if given and densities is not None:
        raise InputError(
            "give densities or a test table, not both: with a test table, all data is trained on"
        )
    chosen = [density_of(data)] if given else DEFAULT_DENSITIES if densities is None else densities
    if not np.size(chosen):
        raise InputError("the benchmark needs at least one density, such as 0.05")
    return sorted(set(map(float, np.ravel(chosen))))
