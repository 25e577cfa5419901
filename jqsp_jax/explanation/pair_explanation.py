"""The explanation of one prediction, and the Shapley values that divide it among the inputs."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import comb

from jqsp_jax.explanation.attribute_scale import ByAttribute
from jqsp_jax.explanation.fuzzy.tsk_model import FuzzyRules


@dataclass(frozen=True)
class PairExplanation:
    """Why one pair gets its prediction. All values are in the units of the measurements.

    Attributes:
        user: The user's id.
        service: The service's id.
        cold: Which of "user" and "service" have no measurement.
        predicted: The model's value of each attribute.
        by_rules: The rules' value of each attribute.
        measured: The pair's own measurements, if it has any.
        missed: The attributes that the rules explain poorly for this pair: their error is larger than on
            90% of the held-out pairs.
        typical: What the rules give when every input is at its median.
        inputs: Each `input` with its `value`, its `typical` value and its `effect`. An effect is a factor
            for an attribute on a log scale, and otherwise a difference. Together, the effects lead exactly
            from `typical` to `by_rules`.
        rules: Each `rule` with its `firing` strength (its weight) and its `output` for this pair.
        measurements: The measurements that are most closely related to the pair.
    """

    user: str
    service: str
    cold: list[str]
    predicted: ByAttribute
    by_rules: ByAttribute
    measured: ByAttribute
    missed: list[str]
    typical: ByAttribute
    inputs: list[dict[str, Any]]
    rules: list[dict[str, Any]]
    measurements: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        """Returns all fields as plain values, ready for JSON."""
        return vars(self) | {"measurements": nan_as_none(self.measurements).to_dict("records")}


def shapley_values(
    system: FuzzyRules, start: Float[np.ndarray, " input"], end: Float[np.ndarray, " input"]
) -> Float[np.ndarray, "input attribute"]:
    """Divides the change of the prediction from `start` to `end` among the inputs, exactly.

    An input's value is the change that moving it causes, averaged over all orders of moving the inputs.
    """
    count = len(start)
    moved = np.array(list(product([False, True], repeat=count)))  # every subset of the inputs
    outputs = system.predict(np.where(moved, end, start)).to_numpy()
    others_moved = moved.sum(axis=1, keepdims=True) - moved
    weights = np.where(moved, 1, -1) / (count * comb(count - 1, others_moved))
    return np.asarray(weights.T @ outputs)


def nan_as_none(table: pd.DataFrame) -> pd.DataFrame:
    """Replaces NaN, which JSON does not have, by None."""
    return table.astype(object).where(table.notna(), None)
