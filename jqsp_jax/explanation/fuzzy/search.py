"""Choosing the number of rules, their width and the penalty by cross-validation."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.scale import Scale
from jqsp_jax.core.seeds import check_seed
from jqsp_jax.errors import InputError
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.fitting import fit_each, fit_pooled
from jqsp_jax.explanation.fuzzy.training_tables import PooledRows, TableOrTables, pool_tables
from jqsp_jax.explanation.fuzzy.tsk_model import FuzzyRules
from jqsp_jax.settings import configure

_SEARCHED = ("rules", "width", "alpha")
# On a small table, one split into folds picks a candidate almost at random. So cross-validation is repeated
# until about this many rows have been predicted. Both numbers are tuned choices.
_ROWS_TO_PREDICT = 4000
_MAX_REPEATS = 10


class SearchResult(NamedTuple):
    """What `search_rules` found.

    Attributes:
        best: The rules with the best settings, fitted again on all rows.
        scores: The `rules`, `width`, `alpha` and `error` of every candidate, the best first.
    """

    best: FuzzyRules
    scores: pd.DataFrame


def search_rules(
    inputs: TableOrTables,
    targets: TableOrTables,
    *,
    rules: Sequence[int] | int = (3, 10),
    width: Sequence[float] | float = (1.0, 4.0, 16.0),
    alpha: Sequence[float] | float = (0.1, 1.0, 3.0),
    folds: int = 5,
    seed: int = 0,
    **settings: Any,
) -> SearchResult:
    """Fits fuzzy rules with the best combination of `rules`, `width` and `alpha`, by cross-validation.

    A candidate's error is its cross-validated RMSE, divided by the target's standard deviation and averaged
    over the tasks. On a small table, cross-validation is repeated until about 4,000 rows have been
    predicted, and ten times at most. Candidates with more rules than a fold has distinct rows are left out.

    Args:
        inputs: One table of numbers for all tasks, or a table for each task, as in `fit_rules`.
        targets: A column for each task, as in `fit_rules`.
        rules: The numbers of rules to try.
        width: The widths to try. A width multiplies the variance of each cluster.
        alpha: The penalties on the shared part to try.
        folds: The number of folds.
        seed: Decides the folds, and where the clusters start.
        **settings: The other settings of `fit_rules`, which are the same for all candidates.

    Returns:
        A named tuple. `best` is the best candidate, fitted again on all rows. `scores` is a table with every
        candidate's settings and `error`, the best first.

    Raises:
        InputError: If a table or a setting is wrong, or there are too few rows for the folds or the rules.

    Examples:
        >>> import numpy as np
        >>> import jqsp_jax as jq
        >>> x = np.linspace(-1, 1, 40)
        >>> found = jq.search_rules(x, abs(x), rules=[1, 2], width=1, alpha=0.1, folds=2)
        >>> found.scores["rules"].tolist()  # two lines fit a V shape better than one
        [2, 1]
    """
    check_seed(seed)
    pooled = pool_tables(inputs, targets)
    base = configure(RuleConfig(), settings)
    grid = product(*(np.atleast_1d(values).tolist() for values in (rules, width, alpha)))
    configs = [configure(base, dict(zip(_SEARCHED, values, strict=True))) for values in grid]

    random = np.random.default_rng(seed)
    repeats = np.clip(_ROWS_TO_PREDICT // len(pooled.inputs), 1, _MAX_REPEATS)
    assignments = [_assign_folds(pooled, folds, random) for _ in range(repeats)]
    max_rules = min(
        pooled.take(fold != held).count_distinct_inputs() for fold in assignments for held in range(folds)
    )
    configs = [config for config in configs if config.rules <= max_rules]
    if not configs:
        raise InputError(f"nothing to try: give a width, an alpha, and a number of rules up to {max_rules}")

    errors = np.mean([_cross_validate(pooled, configs, fold, seed) for fold in assignments], axis=0)
    scores = pd.DataFrame({name: [getattr(config, name) for config in configs] for name in _SEARCHED})
    scores = scores.assign(error=errors).sort_values("error", kind="stable", ignore_index=True)
    return SearchResult(fit_pooled(pooled, configs[errors.argmin()], seed), scores)


def _assign_folds(pooled: PooledRows, folds: int, random: np.random.Generator) -> Int[np.ndarray, " row"]:
    """Gives each row a random fold, stratified by task, so that a small task is spread over all folds."""
    observed = ~np.isnan(pooled.targets)
    if not (isinstance(folds, int) and 2 <= folds <= len(observed)):
        raise InputError(
            f"folds cannot be {folds!r}: it takes a whole number from 2 to the {len(observed)} rows"
        )
    order = np.lexsort([random.permutation(len(observed)), *observed.T])
    fold = np.argsort(order) % folds
    for name, rows in zip(pooled.task_names, observed.T, strict=True):
        if len(np.unique(fold[rows])) < 2:
            raise InputError(f"targets: task {name!r} has too few rows ({rows.sum()}) to cross-validate")
    return fold


def _cross_validate(
    pooled: PooledRows, configs: Sequence[RuleConfig], fold: Int[np.ndarray, " row"], seed: int
) -> Float[np.ndarray, " config"]:
    """Returns each config's RMSE, relative to the targets' standard deviations and averaged over tasks."""
    squares = np.zeros((len(configs), len(pooled.task_names)))
    for held in np.unique(fold):
        test = pooled.take(fold == held)
        for number, system in enumerate(fit_each(pooled.take(fold != held), configs, seed)):
            squares[number] += np.nansum((system.predict(test.inputs).to_numpy() - test.targets) ** 2, axis=0)
    rmse = np.sqrt(squares / np.sum(~np.isnan(pooled.targets), axis=0))
    spread = Scale.of(pooled.targets).standardising(pooled.targets).spread
    return np.asarray((rmse / spread).mean(axis=1))
