"""From tables to a rule system: scale, cluster, and solve for the consequents."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import pdist

from jqsp_jax.errors import InputError
from jqsp_jax.explanation.fuzzy.antecedents import Antecedents
from jqsp_jax.explanation.fuzzy.clustering import Clusters, cluster, starting_centres
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.scaling import NORMAL_TERCILE, Scaling
from jqsp_jax.explanation.fuzzy.solver import Loss, solve, squared_loss
from jqsp_jax.explanation.fuzzy.training_tables import Tables, Tasks, read_tasks
from jqsp_jax.explanation.fuzzy.tsk_model import FuzzyRules
from jqsp_jax.settings import configure

logger = logging.getLogger(__name__)


def fit_rules(inputs: Tables, targets: Tables, *, seed: int = 0, **settings: Any) -> FuzzyRules:
    """Fits fuzzy rules whose IF parts all tasks share.

    Args:
        inputs: One table of numbers for all tasks; or a dict or list with a table for each task, all
            with the same columns.
        targets: With one table of inputs, a column per task, in which NaN means not observed. Otherwise
            a dict or list with one column for each task. Rows are matched by position.
        seed: Decides where the clusters start.
        **settings: Any of the fields of `RuleConfig`.
    """
    return fit_tasks(read_tasks(inputs, targets), configure(RuleConfig(), settings), seed)


def fit_tasks(tasks: Tasks, config: RuleConfig, seed: int) -> FuzzyRules:
    """One fit, with a warning for anything about it that the caller should know."""
    if config.rules > (distinct := tasks.distinct_rows()):
        raise InputError(f"setting rules cannot be {config.rules}: inputs has only {distinct} distinct rows")
    (system,) = fit_each(tasks, [config], seed)
    for doubt in _doubts(system):
        logger.warning("Warning: %s", doubt)
    return system


def fit_each(tasks: Tasks, configs: Iterable[RuleConfig], seed: int) -> Iterator[FuzzyRules]:
    """A system for each config. Neighbouring configs share whatever stages they have in common."""
    scalings = Scaling.of(tasks.inputs), Scaling.of(tasks.targets)
    points, targets = scalings[0].standardise(tasks.inputs), scalings[1].standardise(tasks.targets)
    cuts = _cuts(tasks.inputs, scalings[0])

    @cache
    def clusters(rules: int, fuzzifier: float) -> Clusters:
        return cluster(points, starting_centres(points, rules, seed), fuzzifier)

    @lru_cache(maxsize=1)
    def problem(rules: int, fuzzifier: float, width: float) -> tuple[Antecedents, np.ndarray, Loss]:
        found = clusters(rules, fuzzifier)
        antecedents = Antecedents(found.centres, found.widths(width))
        return (
            antecedents,
            antecedents.firing(points).mean(axis=0),
            squared_loss(antecedents, points, targets),
        )

    for config in configs:
        antecedents, shares, loss = problem(config.rules, config.fuzzifier, config.width)
        solution = solve(loss, config, seed)
        yield FuzzyRules(
            config, tasks.input_names, tasks.names, *scalings, antecedents, solution, shares, cuts
        )


def _cuts(inputs: Float[np.ndarray, "row input"], scaling: Scaling) -> Float[np.ndarray, "2 input"]:
    terciles = np.quantile(inputs, [1 / 3, 2 / 3], axis=0)
    # Where one value fills the middle third, a centre a hair away from it is still medium.
    margin = np.where(terciles[0] == terciles[1], NORMAL_TERCILE * scaling.scale, 0.0)
    return np.stack([terciles[0] - margin, terciles[1] + margin])


def _doubts(system: FuzzyRules) -> Iterator[str]:
    config, tasks = system.config, len(system.tasks)
    if not system.solution.converged:
        yield f"the solver stopped at its limit of {config.iterations} iterations; raise `iterations`"
    if (pdist(system.antecedents.centres) < 1e-3).any():
        yield "two rules have the same centre; use fewer rules, or a fuzzifier nearer to 1"
    low, high = config.beta_range(tasks)
    if tasks > 1 and config.beta is not None and not low < config.beta < high:
        lost = "the tasks share nothing" if config.beta <= low else "no task has a part of its own"
        yield f"with beta = {config.beta:g}, {lost}; both parts are used between {low:.3g} and {high:.3g}"
