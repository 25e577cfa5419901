"""The chance that a pair's next call succeeds, from its own outcomes and those of its service."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.timeline.cells import Cells, decayed_sums, gather, group_into_cells
from jqsp_jax.timeline.level_rule import replayed_periods
from jqsp_jax.timeline.levels import PerPair
from jqsp_jax.timeline.node_shifts import Ends
from jqsp_jax.timeline.outages import FAILED, find_service_outages, find_user_outages, has_failed

# A saved rule depends on these tuned choices, so a change to one needs a new format of the model file.
_WINDOW = 256
_HALF_LIVES = (512.0, 64.0, 16.0, 4.0)  # in cells; the first wins a tie
_CELLS_OF_THE_SERVICE = 0.3  # how much the service's rate counts in a pair's
_STREAKS = np.array([1, 2, 3, 5])  # a streak's kind is the greatest of these lengths that it reaches
# How much of the way from its usual rate a pair goes, if its streak is of failures, or else of successes.
_PRIOR_PERSISTENCE = np.array([[0.25, 0.65, 0.85, 0.97], [0.05, 0.15, 0.3, 0.6]])
_PRIOR_CELLS = 0.7
_CELLS_OF_A_STREAK = 5  # the latest ones show what fraction a streak of successes stands at
_MOST_REPLAYS = 96  # failures are rare, so it takes many periods to learn from them

PerService = Float[np.ndarray, " service"]


class Record(NamedTuple):
    """What the outcomes up to some period say about each pair. Those of a user's own outage do not count.

    Attributes:
        window: Its latest fractions of successes.
        failures: How many calls in a row have failed at the end: its own, or those of its service.
        successes: How many of its own have succeeded at the end.
        service_failures: How many calls in a row have failed at each service, from any user.
        service: Each pair's service.
    """

    window: Float[np.ndarray, "pair slot"]
    failures: PerPair
    successes: PerPair
    service_failures: PerService
    service: Int[np.ndarray, " pair"]

    @property
    def streak_fraction(self) -> PerPair:
        """Where each pair's streak leads: to 0 for failures, and otherwise to its latest fractions."""
        latest = self.window[:, ::-1][:, :_CELLS_OF_A_STREAK]
        in_streak = np.logical_and.accumulate(latest > FAILED, axis=1) & (self.failures == 0)[:, None]
        return np.asarray(latest.sum(axis=1, where=in_streak) / in_streak.sum(axis=1).clip(min=1))

    def rates(self, half_life: float) -> tuple[PerPair, PerService]:
        """The recent rate of successes of each pair, and of each service. NaN where nothing is known."""
        sums, weights = decayed_sums(self.window, half_life)
        has_cells = weights > 0
        of_pairs = sums[has_cells] / weights[has_cells]
        services = len(self.service_failures)
        pairs = np.bincount(self.service[has_cells], minlength=services)
        of_services = np.bincount(self.service[has_cells], of_pairs, services) / np.where(
            pairs > 0, pairs, np.nan
        )
        prior = _CELLS_OF_THE_SERVICE * of_services[self.service]
        return (sums + prior) / np.where(has_cells, weights + _CELLS_OF_THE_SERVICE, np.nan), of_services


class ChanceRule(NamedTuple):
    """How the chance of success follows from a `Record`.

    Attributes:
        half_life: After how many cells an outcome counts half.
        persistence: For a streak of failures, and one of successes, how much it counts at each length.
    """

    half_life: float
    persistence: Float[np.ndarray, "2 kind"]

    def chances(self, record: Record) -> tuple[PerPair, PerService]:
        """The chance of each pair, and that of a new pair of each service."""
        of_pairs, of_services = record.rates(self.half_life)
        persistence = np.append(self.persistence, 0)
        pair_kind = _streak_kinds(record.failures, record.successes)
        service_kind = _streak_kinds(record.service_failures, np.zeros(len(of_services)))
        return (
            of_pairs + persistence[pair_kind] * (record.streak_fraction - of_pairs),
            of_services * (1 - persistence[service_kind]),
        )


def without_user_outages(cells: Cells, ends: Ends) -> Cells:
    """The cells that say something about their services."""
    return cells.take(find_user_outages(cells, ends).of_cell < 0) if has_failed(cells).any() else cells


def without_past_outages(cells: Cells, ends: Ends) -> Cells:
    """The cells outside those outages of services that are over. `cells` hold no user's outage."""
    if not has_failed(cells).any():
        return cells
    outages = find_service_outages(cells, ends)
    return cells.take(~np.append(outages.is_over, False)[outages.of_cell])


def describe_record(cells: Cells, ends: Ends) -> Record:
    """Sums up cells that hold fractions of successes, and no user's outage."""
    pairs = len(ends["service"])
    services = ends["service"].max() + 1
    service_failures = np.zeros(services)
    if has_failed(cells).any():
        # A pair that has not been called since its service came back is as good as it was before.
        outages = find_service_outages(cells, ends)
        is_past = np.append(outages.is_over, False)[outages.of_cell]
        last_outage = gather(outages.of_cell, cells.latest(pairs, 1)[:, 0], fill=-1)
        service_failures = _streaks(_by_service(cells, ends), services, failed=True)
        cells = cells.take(~(is_past & (outages.of_cell == last_outage[cells.owner])))
    return Record(
        gather(cells.value, cells.latest(pairs, _WINDOW)),
        _failures_that_count(_streaks(cells, pairs, failed=True), service_failures[ends["service"]]),
        _streaks(cells, pairs, failed=False),
        service_failures,
        ends["service"],
    )


def learn_chance_rule(cells: Cells, ends: Ends) -> ChanceRule:
    """Predicts each of the latest periods from those before it, and fits the rule by the Brier score."""
    cells = without_user_outages(cells, ends)
    rows = [np.empty((0, 3 + len(_HALF_LIVES)))]
    for period in replayed_periods(cells, _MOST_REPLAYS) if (cells.value < 1).any() else []:
        record = describe_record(cells.take(cells.period < period), ends)
        coming = cells.take(cells.period == period)
        rates = [record.rates(half_life)[0] for half_life in _HALF_LIVES]
        kinds = _streak_kinds(record.failures, record.successes)
        known = np.column_stack([kinds, record.streak_fraction, *rates])[coming.owner]
        rows.append(np.column_stack([coming.value, known])[known[:, 0] >= 0])
    table = np.concatenate(rows)
    table = table[~np.isnan(table).any(axis=1)]
    outcome, kind, streak_fraction = table[:, 0], table[:, 1].astype(int), table[:, 2]

    rules: dict[float, ChanceRule] = {}
    for half_life, rate in zip(_HALF_LIVES, table[:, 3:].T, strict=True):
        way = streak_fraction - rate
        gains = np.bincount(kind, way * (outcome - rate), _PRIOR_PERSISTENCE.size)
        sizes = np.bincount(kind, way**2, _PRIOR_PERSISTENCE.size)
        persistence = (gains + _PRIOR_CELLS * _PRIOR_PERSISTENCE.ravel()) / (sizes + _PRIOR_CELLS)
        persistence = persistence.clip(0, 1)
        score = float(np.sum(np.square(rate + persistence[kind] * way - outcome)))
        rules.setdefault(score, ChanceRule(half_life, persistence.reshape(_PRIOR_PERSISTENCE.shape)))
    return rules[min(rules)]


def _by_service(cells: Cells, ends: Ends) -> Cells:
    """For each service and period, the best fraction that any user had, and the number of calls."""
    service, period, cell = group_into_cells(ends["service"][cells.owner], cells.period)
    best = np.zeros(len(service))
    np.maximum.at(best, cell, cells.value)
    return Cells(service, period, best, np.bincount(cell, cells.count))


def _failures_that_count(own: PerPair, of_service: PerPair) -> PerPair:
    """One other user's lone failure says nothing about a pair, and a streak of failures does."""
    return np.asarray(np.maximum(own, np.where(of_service > 1, of_service, 0)))


def _streaks(cells: Cells, owners: int, *, failed: bool) -> Float[np.ndarray, " owner"]:
    """How many calls each owner has in its final run of cells that failed, or of cells that did not."""
    rows = np.arange(len(cells.owner))
    breaks = has_failed(cells) != failed
    last_break = np.full(owners, -1)
    last_break[cells.owner[breaks]] = rows[breaks]  # of several rows the last one stays
    return np.bincount(cells.owner, cells.count * (rows > last_break[cells.owner]), owners)


def _streak_kinds(failures: np.ndarray, successes: np.ndarray) -> Int[np.ndarray, " owner"]:
    """Each streak's place in the flattened table of persistence; -1 where there is no streak."""
    length = np.where(failures > 0, failures, successes)
    kind = np.searchsorted(_STREAKS, length.clip(min=1), side="right") - 1 + len(_STREAKS) * (failures == 0)
    return np.where(length > 0, kind, -1)
