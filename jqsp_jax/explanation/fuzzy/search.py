"""Choosing the number of rules, their width and the penalty by cross-validation."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.errors import InputError
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.fitting import fit_each, fit_tasks
from jqsp_jax.explanation.fuzzy.scaling import Scaling
from jqsp_jax.explanation.fuzzy.training_tables import Tables, Tasks, read_tasks
from jqsp_jax.explanation.fuzzy.tsk_model import FuzzyRules
from jqsp_jax.settings import configure

_SEARCHED = ("rules", "width", "alpha")
_ROWS_TO_JUDGE_BY, _MOST_REPEATS = 4000, 10


class Search(NamedTuple):
    """The best system, refitted on all rows, and every candidate's `error`, best first."""

    best: FuzzyRules
    scores: pd.DataFrame


def search_rules(
    inputs: Tables,
    targets: Tables,
    *,
    rules: Sequence[int] | int = (3, 10),
    width: Sequence[float] | float = (1.0, 4.0, 16.0),
    alpha: Sequence[float] | float = (0.1, 1.0, 3.0),
    folds: int = 5,
    seed: int = 0,
    **settings: Any,
) -> Search:
    """Tries every combination of `rules`, `width` and `alpha`. The other arguments are `fit_rules`'s.

    A candidate's error is its cross-validated RMSE over each target's standard deviation, averaged over
    the tasks. On a small table one deal of the folds picks nearly at random, so the deal is repeated until
    about 4,000 rows have been predicted, ten times at most. Candidates with more rules than a fold has
    distinct rows are left out.
    """
    tasks, base = read_tasks(inputs, targets), configure(RuleConfig(), settings)
    grid = product(*(np.atleast_1d(values).tolist() for values in (rules, width, alpha)))
    configs = [configure(base, dict(zip(_SEARCHED, values, strict=True))) for values in grid]
    random, repeats = (
        np.random.default_rng(seed),
        np.clip(_ROWS_TO_JUDGE_BY // len(tasks.inputs), 1, _MOST_REPEATS),
    )
    deals = [_deal(tasks, folds, random) for _ in range(repeats)]
    room = min(tasks.take(fold != held).distinct_rows() for fold in deals for held in range(folds))
    configs = [config for config in configs if config.rules <= room]
    if not configs:
        raise InputError(f"nothing to try: give a width, an alpha, and a number of rules up to {room}")

    errors = np.mean([_cross_validate(tasks, configs, fold, seed) for fold in deals], axis=0)
    scores = pd.DataFrame({name: [getattr(config, name) for config in configs] for name in _SEARCHED})
    scores = scores.assign(error=errors).sort_values("error", kind="stable", ignore_index=True)
    return Search(fit_tasks(tasks, configs[errors.argmin()], seed), scores)


def _deal(tasks: Tasks, folds: int, random: np.random.Generator) -> Int[np.ndarray, " row"]:
    """Each row's fold. Rows are dealt out task by task, so that a small task is spread over all folds."""
    observed = ~np.isnan(tasks.targets)
    if not (isinstance(folds, int) and 2 <= folds <= len(observed)):
        raise InputError(
            f"folds cannot be {folds!r}: it takes a whole number from 2 to the {len(observed)} rows"
        )
    order = np.lexsort([random.permutation(len(observed)), *observed.T])
    fold = np.argsort(order) % folds
    for name, rows in zip(tasks.names, observed.T, strict=True):
        if len(np.unique(fold[rows])) < 2:
            raise InputError(f"targets: task {name!r} has too few rows ({rows.sum()}) to cross-validate")
    return fold


def _cross_validate(
    tasks: Tasks, configs: Sequence[RuleConfig], fold: Int[np.ndarray, " row"], seed: int
) -> Float[np.ndarray, " config"]:
    squares = np.zeros((len(configs), len(tasks.names)))
    for held in np.unique(fold):
        test = tasks.take(fold == held)
        for number, system in enumerate(fit_each(tasks.take(fold != held), configs, seed)):
            squares[number] += np.nansum((system.predict(test.inputs).to_numpy() - test.targets) ** 2, axis=0)
    rmse = np.sqrt(squares / np.sum(~np.isnan(tasks.targets), axis=0))
    return np.asarray((rmse / Scaling.of(tasks.targets).scale).mean(axis=1))
