"""Rules that stand in for a QoS model, and what they say about one pair. Everything is in real units."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import comb

from jqsp_jax.core.column_names import Side
from jqsp_jax.explanation.fuzzy.scaling import NORMAL_TERCILE
from jqsp_jax.explanation.fuzzy.tsk_model import FuzzyRules, Rule
from jqsp_jax.explanation.nearest_measurements import closest_measurements
from jqsp_jax.explanation.pair_inputs import Input, pair_inputs
from jqsp_jax.explanation.units import Scale, attribute_scales, real, to_scale
from jqsp_jax.models.model import Model

ByAttribute = dict[str, float]


@dataclass(frozen=True)
class Condition:
    """One input's part in a rule.

    Attributes:
        level: "low", "medium" or "high"; for a yes-or-no input also "no" or "yes".
        around, low, high: The rule's centre, and one standard deviation of its Gaussian to either side,
            within the input's range.
        effect: What the rule's output does when the input takes a `step`. On a log scale, a step or an
            effect is a factor; otherwise it is a difference.
    """

    input: str
    level: str
    around: float
    low: float
    high: float
    step: float
    effect: ByAttribute


@dataclass(frozen=True)
class QosRule:
    """IF the `conditions` hold THEN each attribute is about `then`. It covers `share` of the pairs."""

    number: int
    share: float
    conditions: list[Condition]
    then: ByAttribute


@dataclass(frozen=True)
class PairExplanation:
    """Why one pair gets its prediction. Factors stand for differences on a log scale, as in `Condition`.

    Attributes:
        cold: Which of "user" and "service" have no measurement.
        predicted, by_rules, measured: The model's value, the rules' and, where there is one, the measured.
        missed: The attributes on which the rules are further from the model than on nine in ten held-out
            pairs, so that they explain this prediction poorly.
        typical: What the rules give when every input is at its median.
        inputs: Each `input` with its `value`, its `typical` value and its `effect`. Together the effects
            lead from `typical` to `by_rules` exactly.
        rules: Each `rule` with its `firing` and its `output` for this pair.
        measurements: Those that lie closest to the pair.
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
        """Plain values, ready for JSON."""
        return vars(self) | {"measurements": _plain(self.measurements).to_dict("records")}


@dataclass(frozen=True, eq=False)
class Explanation:
    """What `explain` returns.

    Attributes:
        of: "predictions" or "measurements".
        system: The rules on their own scales, on which times and rates are logs.
        quantiles: Each input's least, median and greatest value, on its scale.
        held_out, reproduced: The targets of the held-out pairs and the rules' values, on the same scales.
    """

    model: Model
    of: str
    inputs: tuple[Input, ...]
    system: FuzzyRules
    quantiles: Float[np.ndarray, "3 input"]
    held_out: pd.DataFrame
    reproduced: pd.DataFrame

    @property
    def scales(self) -> dict[str, Scale]:
        return attribute_scales(self.model.data)

    @property
    def fidelity(self) -> pd.DataFrame:
        """By attribute, over the held-out `pairs`: `r2` on its scale, and the `median_error`.

        That error is a factor on a log scale. R² is NaN where the target does not vary.
        """
        errors, variance = self.reproduced - self.held_out, self.held_out.var(ddof=0)
        varies = variance > 1e-12 * self.held_out.pow(2).mean()
        columns = {
            "pairs": errors.count(),
            "r2": 1 - errors.pow(2).mean() / variance.where(varies),
            "median_error": pd.Series(self._real(errors.abs().median().to_numpy())),
        }
        return pd.DataFrame(columns).rename_axis("attribute")

    def rules(self) -> list[QosRule]:
        return [self._readable(rule) for rule in self.system.rules()]

    def pair(self, user: object, service: object, measurements: int = 8) -> PairExplanation:
        """Explains one prediction, and lists up to `measurements` that bear on it."""
        data = self.model.data
        users, services = self.model.rows("user", [user]), self.model.rows("service", [service])
        offers = pair_inputs(data, users, services)
        middle, point = self.quantiles[1], np.concatenate([offers[one]() for one in self.inputs])
        typical, by_rules = self.system.predict(np.stack([middle, point])).to_numpy()
        parts = [self.system.explain(point, task).rules for task in self.system.tasks]
        outputs = np.column_stack([part["output"] for part in parts])
        own = data.lookup(users, services)[0].tolist()
        predicted = self.model.score(users, services)
        ends: dict[Side, int] = {"user": users[0], "service": services[0]}
        inputs = zip(self.inputs, point, middle, _shapley(self.system, middle, point), strict=True)
        return PairExplanation(
            user=data.users.ids[users[0]],
            service=data.services.ids[services[0]],
            cold=[side for side, row in ends.items() if self.model.cold(side)[row]],
            predicted=dict(zip(data.attribute_names, predicted[0].tolist(), strict=True)),
            by_rules=self._real(by_rules),
            measured={name: x for name, x in zip(data.attribute_names, own, strict=True) if not np.isnan(x)},
            missed=self._missed(to_scale(predicted, data)[0] - by_rules),
            typical=self._real(typical),
            inputs=[
                {"input": one.name, "value": real(x, one.scale), "typical": real(usual, one.scale)}
                | {"effect": self._real(effect)}
                for one, x, usual, effect in inputs
            ],
            rules=[
                {"rule": row + 1, "firing": firing, "output": self._real(outputs[row])}
                for row, firing in enumerate(parts[0]["firing"])
            ],
            measurements=closest_measurements(data, users[0], services[0], measurements),
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "model": self.model.name,
            "of": self.of,
            "scales": self.scales,
            "fidelity": _plain(self.fidelity).to_dict("index"),
            "inputs": [asdict(one) for one in self.inputs],
            "rules": [asdict(rule) for rule in self.rules()],
        }

    def _readable(self, rule: Rule) -> QosRule:
        slopes, centre = pd.DataFrame(rule.slopes), pd.Series(rule.centre)
        conditions = []
        columns = zip(self.inputs, *self.system.input_scaling, *self.quantiles[::2], strict=True)
        for one, mean, deviation, least, greatest in columns:
            around, spread = rule.centre[one.name], rule.spread[one.name]
            step = {"log": np.log(2), "flag": 1.0, "linear": 10 ** np.floor(np.log10(deviation))}[one.scale]
            low, high = max(around - spread, least), min(around + spread, greatest)
            numbers = {"around": around, "low": low, "high": high, "step": step}
            in_units = {name: real(x, one.scale) for name, x in numbers.items()}
            level = _level(around, mean, deviation, one.scale)
            conditions.append(
                Condition(one.name, level, effect=self._real(slopes.loc[one.name] * step), **in_units)
            )
        then = pd.Series(rule.intercepts) + centre @ slopes
        return QosRule(rule.number, rule.share, conditions, self._real(then))

    def _missed(self, gaps: Float[np.ndarray, " attribute"]) -> list[str]:
        usual = (self.reproduced - self.held_out).abs().quantile(0.9)
        # Where the rules are all but exact, their largest errors are still too small to mention.
        limits = np.maximum(usual, 0.1 * self.system.target_scaling.scale)
        return [name for name, gap, limit in zip(self.scales, gaps, limits, strict=True) if abs(gap) > limit]

    def _real(self, values: Any) -> ByAttribute:
        return {name: real(x, scale) for (name, scale), x in zip(self.scales.items(), values, strict=True)}


def _level(centre: float, mean: float, deviation: float, scale: Scale) -> str:
    """By deviations from the mean. Most reliabilities are 1, so terciles would call 0.98 low."""
    if abs(centre - mean) <= NORMAL_TERCILE * deviation:
        return "medium"
    if scale == "flag" and (centre > mean) == (centre > 0.5):
        return "yes" if centre > mean else "no"
    return "high" if centre > mean else "low"


def _shapley(system: FuzzyRules, start: np.ndarray, end: np.ndarray) -> Float[np.ndarray, "input task"]:
    """Each input's part in the change from `start` to `end`, averaged over all orders of moving them."""
    count = len(start)
    moved = np.indices([2] * count).reshape(count, -1).T.astype(bool)
    outputs = system.predict(np.where(moved, end, start)).to_numpy()
    others = moved.sum(axis=1, keepdims=True) - moved
    return np.asarray((np.where(moved, 1, -1) / (count * comb(count - 1, others))).T @ outputs)


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """JSON has no NaN."""
    return table.astype(object).where(table.notna(), None)
