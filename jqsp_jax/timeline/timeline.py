"""One log as series over its periods, and the rules that are learned from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.aggregation import aggregate_calls, weighted_means, weighted_quantiles, without_zero_times
from jqsp_jax.core.attributes import AVAILABILITY, Attribute
from jqsp_jax.core.calls import Calls
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.pair_keys import Keys, group_by_pair, pair_keys, split_keys
from jqsp_jax.core.periods import number_periods
from jqsp_jax.storage import Tree
from jqsp_jax.timeline.cells import Cells, Window, group_into_cells
from jqsp_jax.timeline.chances import learn_chance_rule
from jqsp_jax.timeline.level_rule import learn_level_rule
from jqsp_jax.timeline.node_shifts import Ends

OUTCOMES = "outcomes"
"""The key of the rule for the outcomes of calls."""


def is_followed(attribute: Attribute) -> bool:
    """Whether an attribute's course over time is followed. That of a rating, for one, is not."""
    return attribute.is_positive or attribute.kind == "share"


def has_timeline(data: Measurements) -> bool:
    """Whether the calls say more than one value per pair does: they have times, or some pair has several."""
    log = data.log
    if log is None or not len(log) or not any(map(is_followed, data.attributes)):
        return False
    return not np.isnan(log.time).all() or len(group_by_pair(log.keys)[0]) < len(log)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The calls of some measurements, by pair and period. Its pairs include those whose calls all failed."""

    data: Measurements

    @cached_property
    def calls(self) -> Calls:
        """The log."""
        return self.data.calls

    @cached_property
    def period(self) -> Int[np.ndarray, " call"]:
        """The period of each call."""
        return number_periods(self.calls)

    @property
    def periods(self) -> int:
        """The number of periods so far, which is also the number of the next."""
        return int(self.period.max()) + 1

    @property
    def pair(self) -> Int[np.ndarray, " call"]:
        """The pair of each call."""
        return self._pairs[1]

    @cached_property
    def ends(self) -> Ends:
        """The user and the service of each pair."""
        user, service = split_keys(self._pairs[0])
        return {"user": user, "service": service}

    def find(self, user: np.ndarray, service: np.ndarray) -> Int[np.ndarray, " query"]:
        """The number of each of these pairs; -1 for one that was never called."""
        keys = self._pairs[0]
        wanted = pair_keys(user, service)
        rows = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[rows] == wanted, rows, -1)

    def logarithms(self, attribute: Attribute) -> tuple[Cells, Float[np.ndarray, " pair"]]:
        """The cells of a time or a rate, and how far each pair's calls lie from their cell's median."""
        rows, logs = self._logarithms_of_calls(attribute)
        weights = self.calls.value_weights[rows]
        owner, period, cell = group_into_cells(self.pair[rows], self.period[rows])
        cells = Cells(
            owner,
            period,
            weighted_quantiles(cell, len(owner), logs, weights, 0.5),
            np.bincount(cell, weights, len(owner)),
        )
        pairs = len(self._pairs[0])
        distances = np.bincount(self.pair[rows], weights * np.abs(logs - cells.value[cell]), pairs)
        return cells, distances / np.bincount(self.pair[rows], weights, pairs).clip(min=1)

    def log_aggregates(
        self, attribute: Attribute, cells: Cells, window: Window
    ) -> Float[np.ndarray, " pair"]:
        """The logarithm of each pair's aggregate over its latest cells, once these are moved to `window`."""
        slots = cells.latest(*window.shape)
        moves = np.full(len(cells.value), np.nan)
        moves[slots[slots >= 0]] = window[slots >= 0] - cells.value[slots[slots >= 0]]
        rows, logs = self._logarithms_of_calls(attribute)
        _, _, cell = group_into_cells(self.pair[rows], self.period[rows])
        moved = replace(
            self.calls.take(rows), attributes=(attribute,), values=np.exp(logs + moves[cell])[:, None]
        )
        keys, values = aggregate_calls(moved, [attribute], self.data.schema.aggregate)
        aggregates = np.full(len(window), np.nan)
        aggregates[self.find(*split_keys(keys))] = np.log(values[:, 0])
        return aggregates

    def fractions(self, attribute: Attribute = AVAILABILITY) -> Cells:
        """The cells of a share, from 0 to 1. By default, that is the fraction of the calls that succeeded."""
        values = self.calls.success
        if not attribute.from_outcomes:
            values = self.calls.values[:, self.calls.attributes.index(attribute)]
            values = (values / attribute.whole(values)).clip(max=1)
        rows = np.flatnonzero(~np.isnan(values))
        weights = self.calls.count[rows]
        owner, period, cell = group_into_cells(self.pair[rows], self.period[rows])
        return Cells(
            owner,
            period,
            weighted_means(cell, len(owner), values[rows], weights),
            np.bincount(cell, weights, len(owner)),
        )

    def learn_rules(self) -> Tree:
        """Learns a rule for the outcomes and for each attribute that is followed, as a model saves them."""
        rules: Tree = {"periods": self.periods, "attributes": {}}
        rules[OUTCOMES] = learn_chance_rule(self.fractions(), self.ends)._asdict()
        for attribute in self.data.attributes:
            if attribute.is_positive:
                rules["attributes"][attribute.name] = learn_level_rule(
                    self.logarithms(attribute)[0], self.ends
                )._asdict()
            elif is_followed(attribute) and not attribute.from_outcomes:
                rules["attributes"][attribute.name] = learn_chance_rule(
                    self.fractions(attribute), self.ends
                )._asdict()
        return rules

    def _logarithms_of_calls(
        self, attribute: Attribute
    ) -> tuple[Int[np.ndarray, " row"], Float[np.ndarray, " row"]]:
        """The calls that have a value of a time or a rate, and its logarithm."""
        column = self.calls.attributes.index(attribute)
        values = without_zero_times(self.calls.values[:, column], self.calls, column)
        rows = np.flatnonzero(~np.isnan(values))
        return rows, np.log(values[rows])

    @cached_property
    def _pairs(self) -> tuple[Keys, Int[np.ndarray, " call"]]:
        return group_by_pair(self.calls.keys)
