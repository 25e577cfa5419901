"""The regret of a method's choices: how much worse its first service did than the best one.

A *choice* is one user in one period, among the services that this user called then. It counts if there are
at least two, and one of them gave a value.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.aggregation import weighted_means
from jqsp_jax.core.attributes import Attribute
from jqsp_jax.evaluation.backtest.schedule import Schedule

_EXPECTED_TO_FAIL = 0.5  # the predicted availability below which a method passes a service over

Sums = dict[str, Float[np.ndarray, " period"]]
"""Totals for each replayed period, by name."""


@dataclass(frozen=True, eq=False)
class Choices:
    """The choices by one attribute. Their *candidates*, one for each service, are sorted by choice.

    Attributes:
        attribute: What the choice goes by.
        call: One replayed call of each candidate. All its calls have the same prediction.
        first: Where each choice's candidates begin.
        regret: How much worse each candidate did than the best; NaN if all its calls failed.
        period: Each choice's period.
        period_count: How many periods were replayed.
    """

    attribute: Attribute
    call: Int[np.ndarray, " candidate"]
    first: Int[np.ndarray, " choice"]
    regret: Float[np.ndarray, " candidate"]
    period: Int[np.ndarray, " choice"]
    period_count: int

    @classmethod
    def among(cls, schedule: Schedule, column: int, is_included: Bool[np.ndarray, " replayed"]) -> "Choices":
        """Finds the choices among some of the replayed calls."""
        attribute = schedule.data.attributes[column]
        calls = schedule.calls
        truth, weight = (per_call[schedule.replayed] for per_call in schedule.observed(column))
        has_result = ~np.isnan(truth) | (calls.success[schedule.replayed] == 0)
        rows = np.flatnonzero(is_included & has_result & (attribute.lower_is_better is not None))
        chooser = schedule.period[rows] * len(calls.users) + calls.user[schedule.replayed][rows]
        keys = chooser * len(calls.services) + calls.service[schedule.replayed][rows]
        _, one_call, candidate = np.unique(keys, return_index=True, return_inverse=True)

        scaled = np.log(truth[rows]) if attribute.is_positive else truth[rows]
        cost = weighted_means(candidate, len(one_call), _as_cost(attribute, scaled), weight[rows])
        _, first, choice, sizes = np.unique(
            chooser[one_call], return_index=True, return_inverse=True, return_counts=True
        )
        best = np.fmin.reduceat(cost, first)
        counts = (sizes > 1) & ~np.isnan(best)
        call = rows[one_call]
        return cls(
            attribute,
            call=call[counts[choice]],
            first=np.cumsum(sizes[counts]) - sizes[counts],
            regret=(cost - best[choice])[counts[choice]],
            period=schedule.period[call[first[counts]]],
            period_count=len(schedule.periods),
        )

    def sums(
        self, predicted: Float[np.ndarray, " replayed"], availability: Float[np.ndarray, " replayed"] | None
    ) -> Sums:
        """Lets a method choose, and sums up its `choices`, those that `failed`, and the others' `regret`.

        Args:
            predicted: The method's predictions of the attribute.
            availability: Those of the availability, if the log has outcomes.
        """
        choice = np.repeat(np.arange(len(self.first)), np.diff(self.first, append=len(self.call)))
        cost = _as_cost(self.attribute, predicted[self.call])
        if availability is not None:
            # Or a dead service would stay first for ever, by the times of its last answers.
            is_doubtful = availability[self.call] < _EXPECTED_TO_FAIL
            cost = np.where(
                is_doubtful & ~np.logical_and.reduceat(is_doubtful, self.first)[choice], np.inf, cost
            )
        is_first = cost == np.minimum.reduceat(cost, self.first)[choice]
        chance = is_first / np.bincount(choice, is_first)[choice]  # as if a tie were broken at random
        period = self.period[choice]
        return {
            "choices": np.bincount(self.period, minlength=self.period_count).astype(float),
            "failed": np.bincount(period, chance * np.isnan(self.regret), self.period_count),
            "answered": np.bincount(period, chance * ~np.isnan(self.regret), self.period_count),
            "regret": np.bincount(period, chance * np.nan_to_num(self.regret), self.period_count),
        }


def _as_cost(attribute: Attribute, values: np.ndarray) -> np.ndarray:
    return values if attribute.lower_is_better else -values
