"""How sure a model is of a pair's true value, apart from the noise between its calls."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jqsp_jax.models.interface import Forecast, Forecaster, HasDistribution, Rows
from jqsp_jax.models.model import Model, check_level
from jqsp_jax.models.rough_intervals import rough_forecaster
from jqsp_jax.timeline.horizon import HorizonErrors, replay_horizons
from jqsp_jax.timeline.outlook import LevelOutlook

PerPair = Float[np.ndarray, " pair"]

_DOUBT_LEVEL = 0.8
_DEVIATIONS_PER_INTERVAL = 2 * NormalDist().inv_cdf((1 + _DOUBT_LEVEL) / 2)
# A distribution is known at the ends of two intervals and at its median. Its log odds are linear in between.
_CHANCES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_TINY = 1e-9


class Doubt(NamedTuple):
    """What is believed of some pairs. For a time or a rate, the deviations are those of the logarithm.

    Attributes:
        value: The value to expect.
        doubt: The standard deviation of the true value. More calls lower it, and it grows with their age.
        noise: The standard deviation of one call around the true value.
    """

    value: PerPair
    doubt: PerPair
    noise: PerPair


@dataclass(frozen=True, eq=False)
class Beliefs:
    """The uncertainty of any model. A predictor with no intervals of its own gets rough ones."""

    model: Model

    def forecast(self, user: Rows, service: Rows, level: float) -> Forecast:
        """As `Model.forecast`, but a measurement that the prediction ignores is the centre of its interval.

        One call cannot show how much calls scatter. The predictor's interval holds that scatter, so it is
        moved to the measurement.
        """
        check_level(level)
        forecast = self._of_a_call(user, service, level)
        measured = self.model.data.lookup(user, service)
        measured[:, self.followed] = np.nan
        is_positive = [attribute.is_positive for attribute in self.model.data.attributes]
        with np.errstate(divide="ignore", invalid="ignore"):
            moved = [
                np.where(is_positive, measured * end / forecast.point, measured + end - forecast.point)
                for end in forecast
            ]
        point, mean, low, high = np.where(np.isfinite(moved), np.clip(moved, 0, None), forecast)
        return Forecast(point, mean, low, np.minimum(high, np.maximum(self._ceilings, point)))

    def doubt(self, position: int, user: Rows, service: Rows) -> Doubt:
        """Splits the uncertainty of an attribute. A log of one call per pair shows no noise."""
        outlook = self._level_outlook(position)
        forecaster = self.forecast if outlook is None else self._of_the_predictor
        point, _, low, high = (column[:, position] for column in forecaster(user, service, _DOUBT_LEVEL))
        doubt = (self.scaled(position, high) - self.scaled(position, low)) / _DEVIATIONS_PER_INTERVAL
        if outlook is not None:
            own = outlook.doubt(user, service)
            return Doubt(
                outlook.point(user, service, point),
                np.where(np.isnan(own), np.hypot(doubt, outlook.usual_doubt()), own),
                outlook.noise(user, service),
            )
        if position not in self.followed:
            doubt = np.where(np.isnan(self.model.data.lookup(user, service)[:, position]), doubt, 0)
        return Doubt(point, doubt, np.zeros(len(user)))

    def quantiles(self, position: int, user: Rows, service: Rows, *, of_tail: bool = False) -> "Quantiles":
        """The distribution of an attribute over the coming calls, or that of their 95th percentile."""
        outlook = self._level_outlook(position)
        forecaster = self.forecast if outlook is None else self._of_the_predictor
        outer, inner = (forecaster(user, service, 1 - 2 * chance) for chance in _CHANCES[:2])
        ends = np.stack([outer.low, inner.low, inner.point, inner.high, outer.high], axis=-1)[:, position]
        values = self.scaled(position, ends)
        if outlook is not None:
            expected = outlook.point(user, service, inner.point[:, position])
            if of_tail:
                expected = outlook.tail(user, service, expected)
            errors = self._horizon_errors(position)
            steps = np.quantile(errors.tail if of_tail else errors.usual, _CHANCES)
            own = outlook.doubt(user, service, of_tail=of_tail)[:, None] * steps
            of_predictor = values - values[:, [2]]
            of_others = outlook.usual_doubt(of_tail=of_tail) * (steps - steps[2])
            without_calls = np.sign(_CHANCES - 0.5) * np.hypot(of_predictor, of_others)
            values = self.scaled(position, expected)[:, None] + np.where(np.isnan(own), without_calls, own)
        return Quantiles(np.sort(values, axis=1), self.model.data.attributes[position].is_positive)

    def has_tail(self, position: int) -> bool:
        """Whether the log shows how this attribute's calls scatter around their median."""
        return self._level_outlook(position) is not None and self.model.data.schema.aggregate == "median"

    @property
    def followed(self) -> list[int]:
        """The positions of the attributes whose predictions already weigh the pair's own calls."""
        return [] if self.model.next_period is None else list(self.model.next_period.outlooks)

    def _of_a_call(self, user: Rows, service: Rows, level: float) -> Forecast:
        if self.model.has(HasDistribution):
            return self.model.forecast(user, service, level)
        if self.model.next_period is None:
            return self._of_the_predictor(user, service, level)
        return self.model.next_period.forecast(user, service, self._of_the_predictor, level)

    @cached_property
    def _ceilings(self) -> Float[np.ndarray, " attribute"]:
        """The most that each attribute can be: the whole of a share, or the best rating that was given."""
        data = self.model.data
        ceilings = np.full(len(data.attributes), np.inf)
        for at, attribute in enumerate(data.attributes):
            if attribute.kind == "share":
                ceilings[at] = attribute.whole(data.values[:, at])
            elif attribute.kind == "rating":
                ceilings[at] = np.nanmax(data.values[:, at])
        return ceilings

    @cached_property
    def _of_the_predictor(self) -> Forecaster:
        plain = self.model.timeless()
        return plain.forecast if plain.has(HasDistribution) else rough_forecaster(plain.score, plain.data)

    def _level_outlook(self, position: int) -> LevelOutlook | None:
        outlook = self.model.next_period and self.model.next_period.outlooks.get(position)
        return outlook if isinstance(outlook, LevelOutlook) else None

    def _horizon_errors(self, position: int) -> HorizonErrors:
        if position not in self._replays and (outlook := self._level_outlook(position)):
            self._replays[position] = replay_horizons(outlook)
        return self._replays[position]

    @cached_property
    def _replays(self) -> dict[int, HorizonErrors]:
        return {}

    def scaled(self, position: int, values: np.ndarray) -> np.ndarray:
        """An attribute's values on the scale of its doubt, which is logarithmic for a time or a rate."""
        return np.log(values.clip(min=_TINY)) if self.model.data.attributes[position].is_positive else values


class Quantiles(NamedTuple):
    """A distribution for each pair, given by five of its quantiles.

    Attributes:
        values: The quantiles, ascending.
        are_logarithms: Whether they are those of the logarithm.
    """

    values: Float[np.ndarray, "pair 5"]
    are_logarithms: bool

    def chance_below(self, limit: float, *, or_equal: bool) -> PerPair:
        """The chance of a value below `limit`. The tails beyond the outer quantiles are logistic."""
        if self.are_logarithms:
            limit = np.log(max(limit, _TINY))
        limit += _TINY if or_equal else -_TINY  # ratings and shares pile up on some values
        rows = np.arange(len(self.values))
        part = (np.count_nonzero(self.values < limit, axis=1) - 1).clip(0, len(_CHANCES) - 2)
        start, end = self.values[rows, part], self.values[rows, part + 1]
        log_odds = np.log(_CHANCES / (1 - _CHANCES))
        with np.errstate(divide="ignore"):
            steps = (limit - start) / (end - start)
        return np.asarray((1 + np.tanh((log_odds[part] + steps * np.diff(log_odds)[part]) / 2)) / 2)
