"""The benchmark: models by densities by runs, on identical splits, stored as it goes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from jqsp_jax.data.measurements import Measurements
from jqsp_jax.data.reading import read_more
from jqsp_jax.data.tables import Source
from jqsp_jax.errors import InputError, unknown
from jqsp_jax.evaluation.grid.entries import AnyModel, make_entries
from jqsp_jax.evaluation.grid.outside import export_split, score_outside
from jqsp_jax.evaluation.grid.protocol import density_of, given_pairs
from jqsp_jax.evaluation.grid.store import Store
from jqsp_jax.evaluation.grid.study import Cell, Outcome, Row, Study
from jqsp_jax.evaluation.grid.workers import run_cells
from jqsp_jax.evaluation.published import published_figures
from jqsp_jax.evaluation.report import make_folder, prepare, write_report
from jqsp_jax.evaluation.results import RUN_COLUMNS, Results
from jqsp_jax.evaluation.sections import percent
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.models.registry import name_of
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
        folder: Where the runs and the report go.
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
    """
    _check(data, runs, seed, jobs, shard)
    entries = make_entries(models, data, settings or {}, sweep or {}, context=context, separate=separate)
    labels = _labels([entry.label for entry in entries], outside or {}, gains_over)
    densities = _densities(data, densities, given=test is not None)
    pairs = None if test is None else given_pairs(data, _tests(test, data))
    prepare(folder := as_path(folder))
    study = Study(data, pairs, entries, Store(folder / "runs", reuse_stale))

    # One pass over the splits finds every mistake in them, and in outside files, before any training.
    outcomes: dict[Cell, Outcome | None] = {}
    outsiders: list[Row] = []
    stale = 0
    for density, run in product(densities, range(seed, seed + runs)):
        split = study.split(density, run)
        if export_splits:
            export_split(split, make_folder(folder / "splits"))
        outsiders += [row for rival in (outside or {}).items() for row in score_outside(*rival, split)]
        for cell in (Cell(density, run, entry) for entry in range(len(entries))):
            outcomes[cell] = study.stored(cell)
            stale += outcomes[cell] is None and study.is_stale(cell)
    if stale:
        logger.warning(
            f"{stale} stored results date from other code or context, and will be redone; "
            "--reuse-stale keeps them."
        )

    outcomes = _complete(study, outcomes, jobs, shard or (0, 1))
    done = [outcome for outcome in outcomes.values() if outcome is not None]
    scored = pd.DataFrame([row for outcome in done for row in outcome.runs] + outsiders)
    # A built-in model keeps its place in the Gains and the published figures under any label.
    aliases = {name_of(entry.recipe.predictor): entry.label for entry in reversed(entries)}
    aliases = {name: label for name, label in aliases.items() if name not in labels}
    results = Results(
        runs=_ordered(scored.reindex(columns=RUN_COLUMNS), data, labels),
        sweeps=pd.DataFrame([row for outcome in done for row in outcome.sweeps]),
        curves=pd.DataFrame([row for outcome in done for row in outcome.curves]),
        calibration=pd.DataFrame([row for outcome in done for row in outcome.calibration]),
        published=published_figures(data, densities if test is None else []).replace({"model": aliases}),
        gains_over=gains_over or aliases.get("dnm", "dnm"),
        given_split=test is not None,
        missing=len(outcomes) - len(done),
    )
    if results.missing:
        logger.info(
            f"{results.missing} results are left to other shards; the last to finish writes the report."
        )
    elif report:
        write_report(results, folder)
    return results


def _complete(
    study: Study, outcomes: Mapping[Cell, Outcome | None], jobs: int, shard: tuple[int, int]
) -> dict[Cell, Outcome | None]:
    """Does this shard's missing cells, and then looks for those that other shards have done meanwhile."""
    index, count = shard
    # Dealing the cells model by model gives every shard its share of the slow models.
    own = set(sorted(outcomes, key=lambda cell: cell.entry)[index % count :: count])
    waiting = [cell for cell, outcome in outcomes.items() if outcome is None and cell in own]
    logger.info(f"{len(own) - len(waiting)} of {len(own)} results are stored; {len(waiting)} to run.")
    fresh: dict[Cell, Outcome] = {}
    for cell, outcome in run_cells(study, waiting, jobs):
        fresh[cell] = outcome
        errors = ", ".join(f"{row['attribute']} MAE {row['mae']:.4g}" for row in outcome.runs)
        place = f"{study.entries[cell.entry].label}, density {percent(cell.density)}, seed {cell.seed}"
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


def _ordered(runs: pd.DataFrame, data: Measurements, labels: list[str]) -> pd.DataFrame:
    """Attributes and models keep the order in which they were given."""
    places = {"attribute": pd.Index(data.attribute_names), "model": pd.Index(labels)}
    keys = runs.assign(**{name: order.get_indexer(pd.Index(runs[name])) for name, order in places.items()})
    return runs.loc[keys.sort_values(["attribute", "density", "model", "seed"]).index].reset_index(drop=True)
