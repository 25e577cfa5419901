"""One run: fitting a model on a split, and measuring all that the report needs."""

import math
import sys
import time
from typing import Any, TypedDict

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.splits import hold_out
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.model_specs import ModelSpec
from jqsp_jax.evaluation.benchmark.splits import Split
from jqsp_jax.evaluation.metrics import interval_quality
from jqsp_jax.evaluation.protocol import Scores, score_predictions
from jqsp_jax.models.batches import in_batches
from jqsp_jax.models.interface import Forecast, HasDistribution, Rows, Values
from jqsp_jax.models.model import Model, fit

INTERVAL_LEVEL = 0.9  # of the intervals whose coverage and width the tables show
VALIDATION_FRACTION = 0.1  # of the training pairs, on which a sweep picks its winner
_CALIBRATION_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_CALIBRATION_PAIRS = 20_000  # a sample, because the pairs are predicted again for every level
_PAIRS_PER_BATCH = 2**19  # limits the memory that predicting takes


class RunResult(TypedDict):
    """What a run measured, as JSON values.

    Attributes:
        fit_seconds: The time to fit, and to do the work that all predictions share.
        predict_seconds: The time to predict the test pairs.
        scores: The figures on the test pairs.
        validation: Each attribute's MAE on the validation pairs, for a candidate of a sweep.
        calibration: The coverage of the intervals, by attribute and level.
        histories: The training history of each fit. There are several if attributes are fitted separately.
    """

    fit_seconds: float
    predict_seconds: float
    scores: Scores
    validation: dict[str, float]
    calibration: list[dict[str, Any]]
    histories: list[list[dict[str, float]]]


def fit_and_score(spec: ModelSpec, split: Split, *, validate: bool) -> RunResult:
    """Does one run. With `validate`, some training pairs are kept from the fit and scored as well."""
    train = split.train if spec.context else split.train.without_context()
    test = split.test
    held_out = hold_out(train, VALIDATION_FRACTION, split.seed) if validate else np.zeros(len(train), bool)

    start = time.perf_counter()
    models = _fit(spec, train.take(~held_out), split.seed)
    if not split.by_time:
        # The test values sum up the same span of time as the training values, and not the next period.
        models = [model.timeless() for model in models]
    # The first prediction does the work that all pairs share, which is all of UIPCC's training.
    _predict(models, test.user[:1], test.service[:1])
    end_of_fit = time.perf_counter()
    predicted, forecast = _predict(models, test.user, test.service)
    end_of_prediction = time.perf_counter()

    return RunResult(
        fit_seconds=end_of_fit - start,
        predict_seconds=end_of_prediction - end_of_fit,
        scores=score_on_split(split, predicted, forecast),
        validation=_validation_errors(models, train.take(held_out)) if validate else {},
        calibration=[] if forecast is None else _calibration(models, split),
        histories=[
            [{name: float(value) for name, value in entry.items()} for entry in model.history]
            for model in models
        ],
    )


def score_on_split(split: Split, predicted: Values, forecast: Forecast | None = None) -> Scores:
    """Scores the attributes that have a warm test value. JSON has no NaN, so such figures are left out."""
    scores = score_predictions(
        split.train, split.test, predicted, forecast, include_cold=False, with_ndcg=True
    )
    return {
        attribute: {name: value for name, value in figures.items() if not math.isnan(value)}
        for attribute, figures in scores.items()
        if figures["pairs"]
    }


def device_kind() -> str:
    """Names the device that this process fits on. It does not import JAX, which baselines do without."""
    return str(sys.modules["jax"].local_devices()[0].device_kind) if "jax" in sys.modules else "cpu"


def _fit(spec: ModelSpec, train: Measurements, seed: int) -> list[Model]:
    """Fits one model for all attributes, or one for each."""
    parts = [train.select([name]) for name in train.attribute_names] if spec.separate else [train]
    return [fit(part, spec.predictor, seed=seed) for part in parts]


def _predict(
    models: list[Model], user: Rows, service: Rows, level: float = INTERVAL_LEVEL
) -> tuple[Values, Forecast | None]:
    """Predicts in batches, and puts the attributes of the models side by side."""
    batches = list(in_batches(len(user), _PAIRS_PER_BATCH))
    forecast = None
    if models[0].has(HasDistribution):
        blocks = [
            [np.stack(model.forecast(user[batch], service[batch], level)) for model in models]
            for batch in batches
        ]
        forecast = Forecast(*np.block(blocks))
        predicted = forecast.point
    else:
        blocks = [[model.score(user[batch], service[batch]) for model in models] for batch in batches]
        predicted = np.block(blocks)
    attribute_count = sum(len(model.data.attributes) for model in models)
    if predicted.shape != (len(user), attribute_count) or not np.isfinite(predicted).all():
        raise InputError(
            "its scorer must give one finite number per pair and attribute, also for a user or a service "
            "with no measurement; `with_cold_fallback` handles those"
        )
    return predicted, forecast


def _validation_errors(models: list[Model], validation: Measurements) -> dict[str, float]:
    """Computes the MAE of each attribute that has a validation value."""
    # These values sum up the span of the training calls, even if the test values come from later ones.
    predicted, _ = _predict([model.timeless() for model in models], validation.user, validation.service)
    errors = np.abs(predicted - validation.values)
    return {
        name: float(np.nanmean(error))
        for name, error in zip(validation.attribute_names, errors.T, strict=True)
        if not np.isnan(error).all()
    }


def _calibration(models: list[Model], split: Split) -> list[dict[str, Any]]:
    """Measures the coverage of intervals at several levels, on a sample of the warm test pairs."""
    warm_rows = np.flatnonzero(split.warm.any(axis=1))
    rows = np.random.default_rng(split.seed).permutation(warm_rows)[:_CALIBRATION_PAIRS]
    sample = split.test.take(rows)
    points = []
    for level in _CALIBRATION_LEVELS:
        _, forecast = _predict(models, sample.user, sample.service, level)
        assert forecast is not None
        for column, name in enumerate(split.train.attribute_names):
            warm = split.warm[rows, column]
            if warm.any():
                quality = interval_quality(
                    truth=sample.values[warm, column],
                    low=forecast.low[warm, column],
                    high=forecast.high[warm, column],
                    weight=sample.weight[warm],
                )
                points.append({"attribute": name, "level": level, "coverage": quality["coverage"]})
    return points
