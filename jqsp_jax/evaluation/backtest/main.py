"""`backtest`: one fit, the replay, and the scores."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.seeds import check_seed
from jqsp_jax.core.times import spell_time
from jqsp_jax.errors import InputError, argument, listing
from jqsp_jax.evaluation.backtest.replay import replay
from jqsp_jax.evaluation.backtest.results import Backtest
from jqsp_jax.evaluation.backtest.schedule import Schedule, make_schedule
from jqsp_jax.evaluation.backtest.scores import score
from jqsp_jax.evaluation.backtest.simple_rules import simple_predictions
from jqsp_jax.models import next_period
from jqsp_jax.models.interface import Predictor, Updatable
from jqsp_jax.models.model import check_level, fit
from jqsp_jax.models.registry import DEFAULT, find_predictor, models_with, name_of
from jqsp_jax.training.run import Run

logger = logging.getLogger(__name__)
_FIT_SHARE = 0.5  # of the progress; the replay has the rest


def backtest(
    data: Measurements,
    model: str | Predictor | type[Predictor] = DEFAULT,
    *,
    periods: int | None = None,
    hide: float = 0.0,
    seed: int = 0,
    level: float = 0.9,
    progress: Callable[[float, dict[str, float]], None] = Run.progress,
    **settings: Any,
) -> Backtest:
    """Replays the last periods of a log, and scores a model beside three simple rules.

    The model is fitted once, on the earlier calls. For each period in turn it then predicts the calls, and is
    updated with them. A period is the usual time between two calls of a pair.

    Args:
        data: A log with times, as `read` returns it.
        model: A built-in name, `package:Name`, or a predictor of your own. It must be `Updatable`.
        periods: How many periods to replay. By default a fifth of them, and at most 20.
        hide: The fraction of the pairs to hide from the fit, the updates and the rules. Their calls are
            scored as unmeasured.
        seed: The source of all randomness, in the fit and in the choice of the hidden pairs.
        level: The level of the intervals whose coverage is reported.
        progress: Called during the fit and after each period, with the fraction done and any figures of the
            training.
        **settings: The model's settings, such as `effort="quick"`.

    Returns:
        The errors, the coverage and the regret, over all periods and for each.

    Raises:
        InputError: If the log has no times or too few periods, if the model cannot be updated, or if a value
            is out of range. These are all checked before the fit.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> days = pd.date_range("2026-03-02", periods=4)
        >>> log = pd.DataFrame({"user": "a", "service": "x", "time": days, "rt": [10, 10, 40, 40]})
        >>> summary = jq.backtest(jq.read(log), "imean", periods=1).summary
        >>> summary.query("pairs == 'measured' and method != 'model'")[["method", "error"]].round(2)
                     method  error
        1        last value   0.00
        2     pair's median   1.39
        3  service's median   1.39
    """
    if not isinstance(data, Measurements):
        raise InputError(f"backtest takes measurements, not a {type(data).__name__}; pass it through `read`")
    check_level(level)
    check_seed(seed)
    predictor = find_predictor(model, **settings)
    name = name_of(predictor)
    if not isinstance(predictor, Updatable):
        raise InputError(
            f"a backtest updates the model after each period, and {name} cannot be updated; these models "
            f"can: {listing(models_with(Updatable))}. `benchmark` with {argument('before')} tests any model "
            "on later calls"
        )
    schedule = make_schedule(data, periods, hide, seed)
    past = schedule.visible(schedule.past)
    _check_values(schedule, past)
    _announce(schedule, past)

    with _without_notes_on_the_latest_calls():
        fitted = fit(
            past, predictor, seed=seed, progress=lambda done, entry: progress(_FIT_SHARE * done, entry)
        )
        predicted = replay(
            fitted, schedule, level, lambda done: progress(_FIT_SHARE + (1 - _FIT_SHARE) * done, {})
        )
    by_rule, is_measured = simple_predictions(schedule)
    summary, by_period = score(schedule, {"model": predicted} | by_rule, is_measured)
    return Backtest(summary, by_period, name, len(schedule.periods), level, hide, data.readers)


@contextmanager
def _without_notes_on_the_latest_calls() -> Iterator[None]:
    """Such notes would be repeated for each period, and would tell of the past as if it were the present."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    next_period.logger.addFilter(drop)
    try:
        yield
    finally:
        next_period.logger.removeFilter(drop)


def _check_values(schedule: Schedule, past: Measurements) -> None:
    """Refuses a cut that leaves an attribute nothing to learn from, or the replay nothing to score."""
    for name, values in zip(past.attribute_names, past.values.T, strict=True):
        if np.isnan(values).all():
            raise InputError(
                f"no call before the replayed periods has a value of {name}; replay fewer with "
                f"{argument('periods')}, or leave it out with {argument('attributes')}"
            )
    truths = (schedule.observed(column)[0][schedule.replayed] for column in range(len(past.attributes)))
    if all(np.isnan(truth).all() for truth in truths):
        raise InputError(
            f"no replayed call has a value of {listing(past.attribute_names)}; replay more periods with "
            f"{argument('periods')}"
        )


def _announce(schedule: Schedule, past: Measurements) -> None:
    calls = schedule.calls
    start = calls.time[schedule.replayed.start]
    clock = schedule.data.schema.time
    since = "" if clock is None or np.isnan(start) else f" from {spell_time(start, clock)}"
    count = len(schedule.periods)
    replayed = calls.count[schedule.replayed].sum()
    logger.info(
        f"Fitting on {past.calls.count.sum():,.0f} calls, and replaying {replayed:,.0f} "
        f"in {count:,} period{'' if count == 1 else 's'}{since}."
    )
    if (aggregate := schedule.data.schema.aggregate) != "median":
        logger.warning(
            f"The model predicts each pair's {aggregate}, but it is scored on single calls, which favours "
            f"the median. For a fair comparison, read the log with {argument('aggregate', 'median')}."
        )
