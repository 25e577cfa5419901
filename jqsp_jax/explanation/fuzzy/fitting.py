"""From tables to a rule system: scale, cluster, and solve for the consequents."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import pdist

from jqsp_jax.core.scale import Scale
from jqsp_jax.core.seeds import check_seed
from jqsp_jax.errors import InputError
from jqsp_jax.explanation.fuzzy.antecedents import Antecedents
from jqsp_jax.explanation.fuzzy.clustering import Clusters, cluster, starting_centres
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.solver import QuadraticLoss, solve, squared_loss
from jqsp_jax.explanation.fuzzy.training_tables import PooledRows, TableOrTables, pool_tables
from jqsp_jax.explanation.fuzzy.tsk_model import FuzzyRules
from jqsp_jax.settings import configure

logger = logging.getLogger(__name__)

NORMAL_TERCILE = 0.43
"""The middle third of a normal distribution lies within this many standard deviations of its mean."""
_SAME_CENTRE_DISTANCE = 1e-3  # in standard deviations of the inputs


def fit_rules(inputs: TableOrTables, targets: TableOrTables, *, seed: int = 0, **settings: Any) -> FuzzyRules:
    """Fits fuzzy IF-THEN rules that predict one or more targets from a table of numbers.

    Each target is one task. All tasks share the IF parts, and each task has its own linear THEN parts. The
    log gets a warning if the solver reaches its limit, if two rules have the same centre, or if `beta`
    switches off the shared or the task-specific part.

    Args:
        inputs: One table of numbers for all tasks; or a dict or list with a table for each task, all
            with the same columns.
        targets: With one table of inputs, a column per task, in which NaN means not observed. Otherwise
            a dict or list with one column for each task. Rows are matched by position.
        seed: Decides where the clusters start.
        **settings: Any of `rules` (10), `width` (4), `fuzzifier` (1.3), `alpha` (1), `beta`, `schedule`,
            `growth`, `tolerance` and `iterations`. The manual's page on fuzzy rules describes them.

    Returns:
        The fitted rules.

    Raises:
        InputError: If an input is not a finite number, the tables do not match, a setting is wrong, or
            there are more rules than distinct rows.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> table = pd.DataFrame({"load": [0, 10, 20, 30], "delay": [5, 25, 45, 65]})
        >>> system = jq.fit_rules(table[["load"]], table[["delay"]], rules=1, alpha=0, tolerance=1e-9)
        >>> print(system.rules()[0])
        Rule 1 (100% of the rows)
          IF   load is medium (about 15)
          THEN delay = 5 + 2 load
    """
    check_seed(seed)
    return fit_pooled(pool_tables(inputs, targets), configure(RuleConfig(), settings), seed)


def fit_pooled(pooled: PooledRows, config: RuleConfig, seed: int) -> FuzzyRules:
    """Fits one system to checked rows, and logs any warnings about it."""
    if config.rules > (distinct := pooled.count_distinct_inputs()):
        raise InputError(f"setting rules cannot be {config.rules}: inputs has only {distinct} distinct rows")
    (system,) = fit_each(pooled, [config], seed)
    for warning in _warnings(system):
        logger.warning("Warning: %s", warning)
    return system


def fit_each(pooled: PooledRows, configs: Iterable[RuleConfig], seed: int) -> Iterator[FuzzyRules]:
    """Fits a system for each config. Consecutive configs reuse the stages that they have in common."""
    input_scale = Scale.of(pooled.inputs).standardising(pooled.inputs)
    target_scale = Scale.of(pooled.targets).standardising(pooled.targets)
    points = input_scale.transform(pooled.inputs)
    targets = target_scale.transform(pooled.targets)
    cuts = _label_cuts(pooled.inputs, input_scale)

    @cache
    def clusters(rules: int, fuzzifier: float) -> Clusters:
        return cluster(points, starting_centres(points, rules, seed), fuzzifier)

    @lru_cache(maxsize=1)
    def problem(rules: int, fuzzifier: float, width: float) -> tuple[Antecedents, np.ndarray, QuadraticLoss]:
        found = clusters(rules, fuzzifier)
        antecedents = Antecedents(found.centres, found.widths(width))
        shares = antecedents.firing(points).mean(axis=0)
        return antecedents, shares, squared_loss(antecedents, points, targets)

    for config in configs:
        antecedents, shares, loss = problem(config.rules, config.fuzzifier, config.width)
        yield FuzzyRules(
            config=config,
            inputs=pooled.input_names,
            tasks=pooled.task_names,
            input_scale=input_scale,
            target_scale=target_scale,
            antecedents=antecedents,
            solution=solve(loss, config, seed),
            shares=shares,
            cuts=cuts,
        )


def _label_cuts(inputs: Float[np.ndarray, "row input"], scale: Scale) -> Float[np.ndarray, "2 input"]:
    """Returns the values at which "low" ends and "high" begins: the terciles of each input."""
    lower, upper = np.quantile(inputs, [1 / 3, 2 / 3], axis=0)
    # Where one value fills the middle third, a centre that is very close to it should still be medium.
    margin = np.where(lower == upper, NORMAL_TERCILE * scale.spread, 0.0)
    return np.stack([lower - margin, upper + margin])


def _warnings(system: FuzzyRules) -> Iterator[str]:
    config = system.config
    if not system.solution.converged:
        yield f"the solver stopped at its limit of {config.iterations} iterations; raise `iterations`"
    if (pdist(system.antecedents.centres) < _SAME_CENTRE_DISTANCE).any():
        yield "two rules have the same centre; use fewer rules, or a fuzzifier nearer to 1"
    low, high = config.beta_range(len(system.tasks))
    if len(system.tasks) > 1 and config.beta is not None and not low < config.beta < high:
        lost = "the tasks share nothing" if config.beta <= low else "no task has a part of its own"
        yield f"with beta = {config.beta:g}, {lost}; both parts are used between {low:.3g} and {high:.3g}"
