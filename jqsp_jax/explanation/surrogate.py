"""Fitting a few rules that imitate a QoS model (a surrogate), and testing them on held-out pairs."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.seeds import check_seed
from jqsp_jax.errors import InputError, unknown
from jqsp_jax.explanation.attribute_scale import AttributeScale
from jqsp_jax.explanation.explanation import Explanation
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.fitting import fit_pooled
from jqsp_jax.explanation.fuzzy.training_tables import pool_tables
from jqsp_jax.explanation.input_selection import forward_select
from jqsp_jax.explanation.pair_inputs import pair_inputs
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.settings import configure

# Narrow rules overlap little, so each one's formula holds on its own around its centre.
_DEFAULT_CONFIG = RuleConfig(rules=5, width=1.0)
# These sizes are tuned choices.
_MAX_PAIRS = 20_000
_HOLD_OUT_EVERY = 5
_MIN_TRAINING_PAIRS = 10
_MIN_HELD_OUT_PAIRS = 6  # with fewer, R² is mostly chance
_FEW_HELD_OUT_PAIRS = 20  # with more, a poor fit is a finding and is reported as one
_MIN_UNMEASURED_PAIRS = 200  # with fewer, measured pairs are drawn too


def explain(
    model: Model,
    *,
    of: Literal["predictions", "measurements"] = "predictions",
    seed: int = 0,
    **settings: Any,
) -> Explanation:
    """Summarises any fitted model in a few IF-THEN rules, in the units of the measurements.

    The rules are a surrogate model. They are fitted to up to 20,000 pairs, of which a fifth is held out to
    test how well they imitate the model. They show association, not cause.

    Args:
        model: The fitted model.
        of: "predictions" explains the model, on pairs that were not measured. "measurements" describes the
            model's training data instead.
        seed: Decides which pairs are drawn and held out, and where the clusters start.
        **settings: The settings of `fit_rules`. Here `rules` is 5 and `width` is 1 by default.

    Returns:
        The explanation. `rules()` lists the rules, `fidelity` has their held-out R², and
        `pair(user, service)` explains one prediction.

    Raises:
        InputError: If an argument is wrong, or there are too few pairs to fit and test rules.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv").select("rt"), "imean")
        >>> explanation = jq.explain(model, rules=2)
        >>> [rule_input.name for rule_input in explanation.inputs]  # what imean predicts from
        ["service's mean rt"]
        >>> explanation.fidelity["r2"].round(2).to_dict()
        {'rt': 1.0}
    """
    if of not in ("predictions", "measurements"):
        raise unknown("subject", of, ["predictions", "measurements"])
    check_seed(seed)
    config = configure(_DEFAULT_CONFIG, settings)
    data = model.data
    random = np.random.default_rng(seed)

    # Draw the pairs, with the values that the rules should give for them.
    if of == "predictions":
        users, services = _unmeasured_pairs(data, random)
        values = model.score(users, services)
        hidden = []
    else:
        rows = _draw(len(data), random)
        users = data.user[rows]
        services = data.service[rows]
        values = data.values[rows]
        hidden = rows[_is_held_out(len(rows))].tolist()  # or they would leak into other pairs' inputs
    held = _is_held_out(len(users))
    targets = pd.DataFrame(AttributeScale(data).transform(values), columns=data.attribute_names)
    _check_enough(targets, held, of)

    # Compute all inputs, and keep the useful ones.
    available = pair_inputs(data, users, services, hidden)
    columns = np.column_stack([compute() for compute in available.values()])
    chosen = forward_select(columns[~held], targets[~held].to_numpy())
    inputs = tuple(list(available)[column] for column in chosen)
    table = pd.DataFrame(columns[:, chosen], columns=[rule_input.name for rule_input in inputs])

    training = pool_tables(table[~held], targets[~held])
    config = configure(config, {"rules": min(config.rules, training.count_distinct_inputs())})
    system = fit_pooled(training, config, seed)
    explanation = Explanation(
        model=model,
        of=of,
        inputs=inputs,
        system=system,
        medians=np.quantile(training.inputs, 0.5, axis=0, method="nearest"),  # so a flag stays 0 or 1
        held_out=targets[held],
        reproduced=system.predict(table[held]),
    )
    if held.sum() < _FEW_HELD_OUT_PAIRS and explanation.fidelity["r2"].max() <= 0:
        raise InputError(
            f"these {of} are too few for any rule to fit them better than their average; "
            "fit the model on more users, services or measurements"
        )
    return explanation


def _draw(population: int, random: np.random.Generator) -> Rows:
    return random.choice(population, min(population, _MAX_PAIRS), replace=False)


def _is_held_out(count: int) -> Bool[np.ndarray, " pair"]:
    """Marks the pairs for testing. The pairs are already in random order."""
    return np.asarray(np.arange(count) % _HOLD_OUT_EVERY == 0)


def _unmeasured_pairs(data: Measurements, random: np.random.Generator) -> tuple[Rows, Rows]:
    """Draws the users and services of unmeasured pairs; or of any pairs, if nearly all were measured."""
    shape = (len(data.services), len(data.users))
    total = len(data.services) * len(data.users)
    if total - len(data) < _MIN_UNMEASURED_PAIRS:
        positions = _draw(total, random)
    else:
        # The matrix may be too large to list. The n-th unmeasured position is n plus the number of measured
        # positions before it, and the measurements are sorted by service and then by user.
        measured = np.ravel_multi_index((data.service, data.user), shape)
        unmeasured_before = measured - np.arange(len(data))
        drawn = _draw(total - len(data), random)
        positions = drawn + np.searchsorted(unmeasured_before, drawn, side="right")
    services, users = np.unravel_index(positions, shape)
    return users, services


def _check_enough(targets: pd.DataFrame, held: Bool[np.ndarray, " pair"], of: str) -> None:
    for name, values in targets.items():
        if values[~held].count() < _MIN_TRAINING_PAIRS or values[held].count() < _MIN_HELD_OUT_PAIRS:
            raise InputError(
                f"{values.count()} {of} of {name!r} are too few to fit rules and to test them; "
                "fit the model on more users, services or measurements"
            )
