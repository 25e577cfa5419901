"""Fitting a few rules to what a QoS model predicts, and testing them on pairs that they have not seen."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError, unknown
from jqsp_jax.explanation.explanation import Explanation
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.fitting import fit_tasks
from jqsp_jax.explanation.fuzzy.scaling import Scaling
from jqsp_jax.explanation.fuzzy.training_tables import read_tasks
from jqsp_jax.explanation.pair_inputs import pair_inputs
from jqsp_jax.explanation.side_view import pair_codes
from jqsp_jax.explanation.units import to_scale
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.settings import configure

# Narrow rules overlap little, so each one's formula holds on its own around its centre.
_READABLE = RuleConfig(rules=5, width=1.0)
_PAIRS, _FEWEST_PAIRS, _ENOUGH_UNMEASURED = 20_000, 10, 200
_MOST_INPUTS, _LEAST_GAIN = 8, 0.005


def explain(
    model: Model,
    *,
    of: Literal["predictions", "measurements"] = "predictions",
    seed: int = 0,
    **settings: Any,
) -> Explanation:
    """A few rules in real units, with each attribute as one task.

    Args:
        of: "predictions" explains the model, on pairs that were not measured. "measurements" describes the
            network instead, from the model's training data.
        seed: Decides the pairs drawn, the fifth of them that is held out, and the clusters.
        **settings: Fields of `RuleConfig`. Here `rules` is 5 and `width` is 1 by default.
    """
    if of not in ("predictions", "measurements"):
        raise unknown("subject", of, ["predictions", "measurements"])
    data, config, random = model.data, configure(_READABLE, settings), np.random.default_rng(seed)
    if of == "predictions":
        users, services = _unmeasured_pairs(data, random)
        values, hidden = model.score(users, services), []
    else:
        rows = _draw(len(data), random)
        users, services, values = data.user[rows], data.service[rows], data.values[rows]
        hidden = rows[_held_out(len(rows))].tolist()
    held, targets = _held_out(len(users)), pd.DataFrame(to_scale(values, data), columns=data.attribute_names)
    _check_enough(targets, held, of)

    offers = pair_inputs(data, users, services, hidden)
    columns = np.column_stack([compute() for compute in offers.values()])
    chosen = _most_telling(columns[~held], targets[~held].to_numpy())
    inputs = tuple(list(offers)[column] for column in chosen)
    table = pd.DataFrame(columns[:, chosen], columns=[one.name for one in inputs])

    tasks = read_tasks(table[~held], targets[~held])
    system = fit_tasks(tasks, configure(config, {"rules": min(config.rules, tasks.distinct_rows())}), seed)
    quantiles = np.quantile(tasks.inputs, [0, 0.5, 1], axis=0, method="nearest")
    return Explanation(model, of, inputs, system, quantiles, targets[held], system.predict(table[held]))


def _draw(population: int, random: np.random.Generator) -> Rows:
    return random.choice(population, min(population, _PAIRS), replace=False)


def _held_out(count: int) -> Bool[np.ndarray, " pair"]:
    return np.asarray(np.arange(count) % 5 == 0)


def _unmeasured_pairs(data: Measurements, random: np.random.Generator) -> tuple[Rows, Rows]:
    """Pairs of the kind that a model is asked about; or any pairs, if nearly all were measured."""
    cells, measured = len(data.users) * len(data.services), pair_codes(data, data.user, data.service)
    if cells - len(data) < _ENOUGH_UNMEASURED:
        codes = _draw(cells, random)
    else:
        gaps = _draw(cells - len(data), random)
        codes = gaps + np.searchsorted(measured - np.arange(len(data)), gaps, side="right")
    return codes % len(data.users), codes // len(data.users)


def _check_enough(targets: pd.DataFrame, held: Bool[np.ndarray, " pair"], of: str) -> None:
    for name, values in targets.items():
        if values[~held].count() < _FEWEST_PAIRS or values[held].count() < 2:
            raise InputError(
                f"{values.count()} {of} of {name!r} are too few to fit rules and to test them; "
                "fit the model on more users, services or measurements"
            )


def _most_telling(
    columns: Float[np.ndarray, "pair input"], targets: Float[np.ndarray, "pair task"]
) -> list[int]:
    """Forward selection: each next input adds most to the tasks' linear R², while it adds enough to one."""
    seen = [~np.isnan(target) for target in targets.T]
    tables = [np.column_stack([columns[rows], y[rows]]) for y, rows in zip(targets.T, seen, strict=True)]
    # Unit columns with the target last. Each chosen input is projected out of all of them.
    tables = [Scaling.of(table).standardise(table) / np.sqrt(len(table)) for table in tables]
    chosen: list[int] = []
    while len(chosen) < _MOST_INPUTS:
        gains = np.array(
            [(t[:, -1] @ t[:, :-1]) ** 2 / (np.square(t[:, :-1]).sum(axis=0) + 1e-9) for t in tables]
        )
        worthwhile = gains.sum(axis=0) * (gains.max(axis=0) >= _LEAST_GAIN)
        if not worthwhile.any():
            return chosen or [int(gains.sum(axis=0).argmax())]
        chosen.append(best := int(worthwhile.argmax()))
        tables = [
            t - np.outer(t[:, best], t[:, best] @ t) / (t[:, best] @ t[:, best] + 1e-12) for t in tables
        ]
    return chosen
