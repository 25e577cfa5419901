"""One run: fitting a model on a split, and measuring all that the report needs."""

import math
import sys
import time
from typing import Any, TypedDict

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.splits import hold_out
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.extra_scores import ExtraScores
from jqsp_jax.evaluation.benchmark.model_specs import ModelSpec
from jqsp_jax.evaluation.benchmark.splits import Split
from jqsp_jax.evaluation.metrics import interval_quality
from jqsp_jax.evaluation.protocol import Scores, score_predictions
from jqsp_jax.models.batches import in_batches
from jqsp_jax.models.interface import Forecast, HasDistribution, Predictor, Rows, Values
from jqsp_jax.models.model import Model, fit
from jqsp_jax.training.run import Run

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


def fit_and_score(
    spec: ModelSpec, split: Split, extra: ExtraScores, *, validate: bool
) -> tuple[RunResult, Values]:
    """Does one run, and gives its result and its predictions for the test pairs.

    With `validate`, some training pairs are kept from the fit and scored as well.
    """
    train = split.train if spec.context else split.train.without_context()
    test = split.test
    held_out = hold_out(train, VALIDATION_FRACTION, split.seed) if validate else np.zeros(len(train), bool)

    start = time.perf_counter()
    parts = _parts_to_fit(spec, train.take(~held_out))
    fit_part = fit if split.by_time else _fit_timeless
    models = [fit_part(part, spec.predictor, seed=split.seed) for part in parts]
    # The first prediction does the work that all pairs share, which is all of UIPCC's training.
    _predict(models, test.user[:1], test.service[:1])
    end_of_fit = time.perf_counter()
    predicted, forecast = _predict(models, test.user, test.service)
    end_of_prediction = time.perf_counter()

    result = RunResult(
        fit_seconds=end_of_fit - start,
        predict_seconds=end_of_prediction - end_of_fit,
        scores=score_on_split(split, predicted, extra, forecast),
        validation=_validation_errors(models, train.take(held_out)) if validate else {},
        calibration=[] if forecast is None else _calibration(models, split),
        histories=[
            [{name: float(value) for name, value in entry.items()} for entry in model.history]
            for model in models
        ],
    )
    return result, predicted


def score_on_split(
    split: Split, predicted: Values, extra: ExtraScores, forecast: Forecast | None = None
) -> Scores:
    """Scores the attributes that have a value to score. A figure that JSON cannot hold is left out."""
    scores = score_predictions(
        split.train, split.test, predicted, forecast, include_cold=split.cold_start, with_ndcg=True
    )
    stored = {}
    for column, (attribute, figures) in enumerate(scores.items()):
        if figures["pairs"]:
            if math.isfinite(figures["mae"]):  # outside predictions may leave an attribute out
                figures |= extra.score(split, predicted, column)
            stored[attribute] = {name: value for name, value in figures.items() if math.isfinite(value)}
    return stored


def device_kind() -> str:
    """Names the device that this process fits on. It does not import JAX, which baselines do without."""
    return str(sys.modules["jax"].local_devices()[0].device_kind) if "jax" in sys.modules else "cpu"


def _parts_to_fit(spec: ModelSpec, train: Measurements) -> list[Measurements]:
    """Gives the data of one fit for all attributes, or of one fit for each."""
    return [train.select([name]) for name in train.attribute_names] if spec.separate else [train]


def _fit_timeless(train: Measurements, predictor: Predictor, *, seed: int) -> Model:
    """Gives what `fit(...).timeless()` gives, without spending time on rules for the next period.

    The test values of a split by pairs sum up the same span of time as the training values.
    """
    if train.log is None or np.isnan(train.values).all(axis=0).any():
        return fit(train, predictor, seed=seed).timeless()  # it learns no rules, or refuses the data
    fitted = predictor.fit(train, Run(seed))
    return Model(predictor, train.with_bounded_log(), fitted.state, fitted.history)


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
    """Measures the coverage of intervals at several levels, on a sample of the scored test pairs."""
    scored_rows = np.flatnonzero(split.scored.any(axis=1))
    rows = np.random.default_rng(split.seed).permutation(scored_rows)[:_CALIBRATION_PAIRS]
    sample = split.test.take(rows)
    points = []
    for level in _CALIBRATION_LEVELS:
        _, forecast = _predict(models, sample.user, sample.service, level)
        assert forecast is not None
        for column, name in enumerate(split.train.attribute_names):
            scored = split.scored[rows, column]
            if scored.any():
                quality = interval_quality(
                    truth=sample.values[scored, column],
                    low=forecast.low[scored, column],
                    high=forecast.high[scored, column],
                    weight=sample.weight[scored],
                )
                points.append({"attribute": name, "level": level, "coverage": quality["coverage"]})
    return points
