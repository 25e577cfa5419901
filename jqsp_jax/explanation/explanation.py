"""The result of `explain`: rules that imitate a QoS model, and how closely they do."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.column_names import Side
from jqsp_jax.errors import InputError
from jqsp_jax.explanation.attribute_scale import AttributeScale, ScaleKind
from jqsp_jax.explanation.fuzzy.tsk_model import FuzzyRules
from jqsp_jax.explanation.nearest_measurements import nearest_measurements
from jqsp_jax.explanation.pair_explanation import PairExplanation, nan_as_none, shapley_values
from jqsp_jax.explanation.pair_inputs import RuleInput, pair_inputs
from jqsp_jax.explanation.qos_rules import QosRule, qos_rules
from jqsp_jax.models.model import Model

_ROUNDING_VARIANCE = 1e-12  # relative to the mean square; below it, an attribute counts as constant
# The rules miss a pair if their error is above this quantile of the held-out errors. Where the rules are
# almost exact, that is too small to mention, so the error must also exceed a part of the attribute's spread.
_MISS_QUANTILE = 0.9
_MISS_DEVIATIONS = 0.1


@dataclass(frozen=True, eq=False)
class Explanation:
    """A few rules that imitate a model, as `explain` returns them.

    The last four attributes are on the scale of the rules, where times and rates are logarithms. The methods
    answer in the units of the measurements.

    Attributes:
        model: The model that is explained.
        of: What the rules were fitted to: "predictions" or "measurements".
        inputs: The inputs that the rules use.
        system: The fitted rules, with a task for each attribute.
        medians: The median of each input. Together they make the typical pair.
        held_out: The targets of the pairs that were held out for testing.
        reproduced: The rules' values for the same pairs.
    """

    model: Model
    of: Literal["predictions", "measurements"]
    inputs: tuple[RuleInput, ...]
    system: FuzzyRules
    medians: Float[np.ndarray, " input"]
    held_out: pd.DataFrame
    reproduced: pd.DataFrame

    @cached_property
    def attribute_scale(self) -> AttributeScale:
        """The conversion between the units of the measurements and the scale of the rules."""
        return AttributeScale(self.model.data)

    @property
    def scales(self) -> dict[str, ScaleKind]:
        """For each attribute, whether the rules see it on a "log" or a "linear" scale."""
        return dict(self.attribute_scale.kinds)

    @property
    def fidelity(self) -> pd.DataFrame:
        """How well the rules fit the held-out pairs, with a row for each attribute.

        The columns are the number of `pairs`, `r2` on the attribute's scale, and the `median_error`, which is
        a factor on a log scale. R² is NaN where the target does not vary.
        """
        errors = self.reproduced - self.held_out
        variance = self.held_out.var(ddof=0)
        varies = variance > _ROUNDING_VARIANCE * self.held_out.pow(2).mean()
        columns = {
            "pairs": errors.count(),
            "r2": 1 - errors.pow(2).mean() / variance.where(varies),
            "median_error": pd.Series(self.attribute_scale.by_attribute(errors.abs().median().to_numpy())),
        }
        return pd.DataFrame(columns).rename_axis("attribute")

    def rules(self) -> list[QosRule]:
        """Returns the rules, each with its `number`, `share`, `conditions` and `then`."""
        return qos_rules(self.system, self.inputs, self.attribute_scale)

    def pair(self, user: object, service: object, measurements: int = 8) -> PairExplanation:
        """Explains one prediction.

        Args:
            user: The user's id.
            service: The service's id.
            measurements: The largest number of related measurements to list.

        Returns:
            The prediction, the effect of each input on it, the weight of each rule, and related measurements.

        Raises:
            InputError: If the model does not know an id, or if `measurements` is no count.
        """
        if not isinstance(measurements, int | np.integer) or measurements < 0:
            raise InputError(f"measurements must be a whole number of 0 or more, not {measurements!r}")
        data = self.model.data
        scale = self.attribute_scale
        users = self.model.rows("user", [user])
        services = self.model.rows("service", [service])
        rows: dict[Side, int] = {"user": users[0], "service": services[0]}

        available = pair_inputs(data, users, services)
        point = np.concatenate([available[rule_input]() for rule_input in self.inputs])
        typical, by_rules = self.system.predict(np.stack([self.medians, point])).to_numpy()
        predicted = self.model.score(users, services)
        measured = zip(data.attribute_names, data.lookup(users, services)[0].tolist(), strict=True)
        return PairExplanation(
            user=data.users.ids[users[0]],
            service=data.services.ids[services[0]],
            cold=[side for side, row in rows.items() if self.model.cold(side)[row]],
            predicted=dict(zip(data.attribute_names, predicted[0].tolist(), strict=True)),
            by_rules=scale.by_attribute(by_rules),
            measured={name: value for name, value in measured if not np.isnan(value)},
            missed=self._missed(scale.transform(predicted)[0] - by_rules),
            typical=scale.by_attribute(typical),
            inputs=self._input_effects(point),
            rules=self._rule_outputs(point),
            measurements=nearest_measurements(data, users[0], services[0], measurements),
        )

    def to_dict(self) -> dict[str, Any]:
        """Returns the rules, their inputs and their fidelity as plain values, ready for JSON."""
        return {
            "model": self.model.name,
            "of": self.of,
            "scales": self.scales,
            "fidelity": nan_as_none(self.fidelity).to_dict("index"),
            "inputs": [{"name": one.name, "meaning": one.meaning, "scale": one.scale} for one in self.inputs],
            "rules": [asdict(rule) for rule in self.rules()],
        }

    def _input_effects(self, point: Float[np.ndarray, " input"]) -> list[dict[str, Any]]:
        effects = shapley_values(self.system, self.medians, point)
        return [
            {
                "input": rule_input.name,
                "value": rule_input.in_units(point[column]),
                "typical": rule_input.in_units(self.medians[column]),
                "effect": self.attribute_scale.by_attribute(effects[column]),
            }
            for column, rule_input in enumerate(self.inputs)
        ]

    def _rule_outputs(self, point: Float[np.ndarray, " input"]) -> list[dict[str, Any]]:
        tables = [self.system.explain(point, attribute).rules for attribute in self.scales]
        outputs = np.column_stack([table["output"] for table in tables])
        firing = tables[0]["firing"]  # the same for every attribute
        return [
            {"rule": row + 1, "firing": strength, "output": self.attribute_scale.by_attribute(outputs[row])}
            for row, strength in enumerate(firing)
        ]

    def _missed(self, errors: Float[np.ndarray, " attribute"]) -> list[str]:
        usual = (self.reproduced - self.held_out).abs().quantile(_MISS_QUANTILE).to_numpy()
        is_missed = np.abs(errors) > np.maximum(usual, _MISS_DEVIATIONS * self.system.target_scale.spread)
        return [name for name, missed in zip(self.scales, is_missed, strict=True) if missed]
