"""One fit of one recipe on one split, and everything that a report needs from it."""

import sys
import time
from typing import Any

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.splits import hold_out
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.model_specs import Recipe
from jqsp_jax.evaluation.benchmark.splits import Split
from jqsp_jax.evaluation.metrics import interval_quality
from jqsp_jax.models.interface import Forecast, HasDistribution, Rows, Values
from jqsp_jax.models.model import Model, fit

Trial = dict[str, Any]
"""JSON values: `scores`, `validation`, `calibration`, `histories`, `fit_seconds` and `predict_seconds`."""

LEVEL = 0.9
VALIDATION_SHARE = 0.1
_CALIBRATION_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_CALIBRATION_PAIRS = 20_000
_CHUNK = 1 << 19


def run_trial(recipe: Recipe, split: Split, *, validate: bool) -> Trial:
    """Fits and scores. With `validate`, some training pairs are kept from the fit and scored as well."""
    train = split.train if recipe.context else split.train.without_context()
    held = hold_out(train, VALIDATION_SHARE, split.seed) if validate else np.zeros(len(train), bool)
    start = time.perf_counter()
    models = _fit(recipe, train.take(~held), split.seed)
    # The first prediction does the work that all pairs share, which is all of UIPCC's training.
    _predict(models, split.test.user[:1], split.test.service[:1])
    fitted = time.perf_counter()
    predicted, forecast = _predict(models, split.test.user, split.test.service)
    seconds = {"fit_seconds": fitted - start, "predict_seconds": time.perf_counter() - fitted}
    return seconds | {
        "scores": split.scores(predicted, forecast),
        "validation": _validation(models, train.take(held)) if validate else {},
        "calibration": [] if forecast is None else _calibration(models, split),
        "histories": [
            [{name: float(value) for name, value in entry.items()} for entry in model.history]
            for model in models
        ],
    }


def device_kind() -> str:
    """Where this process fits. The baselines run without JAX, so asking must not import it."""
    return str(sys.modules["jax"].local_devices()[0].device_kind) if "jax" in sys.modules else "cpu"


def _fit(recipe: Recipe, train: Measurements, seed: int) -> list[Model]:
    """Models whose attributes, side by side, are those of `train`."""
    parts = [train.select([name]) for name in train.attribute_names] if recipe.separate else [train]
    return [fit(part, recipe.predictor, seed=seed) for part in parts]


def _predict(
    models: list[Model], user: Rows, service: Rows, level: float = LEVEL
) -> tuple[Values, Forecast | None]:
    chunks = [(user[at : at + _CHUNK], service[at : at + _CHUNK]) for at in range(0, len(user), _CHUNK)]
    if models[0].has(HasDistribution):
        blocks = [[np.stack(model.forecast(*chunk, level)) for model in models] for chunk in chunks]
        forecast = Forecast(*np.block(blocks))
        predicted = forecast.point
    else:
        forecast, predicted = None, np.block([[model.score(*chunk) for model in models] for chunk in chunks])
    shape = len(user), sum(len(model.data.attributes) for model in models)
    if predicted.shape != shape or not np.isfinite(predicted).all():
        raise InputError(
            "its scorer must give one finite number per pair and attribute, also for a node with no "
            "measurement; `with_cold_fallback` sees to those"
        )
    return predicted, forecast


def _validation(models: list[Model], held: Measurements) -> dict[str, float]:
    """The MAE of each attribute that has a held-out value."""
    errors = np.abs(_predict(models, held.user, held.service)[0] - held.values)
    named = zip(held.attribute_names, errors.T, strict=True)
    return {name: float(np.nanmean(error)) for name, error in named if not np.isnan(error).all()}


def _calibration(models: list[Model], split: Split) -> list[dict[str, Any]]:
    """How often intervals of several levels hold the truth, on a sample of the warm test pairs."""
    warm = np.flatnonzero(split.warm.any(axis=1))
    rows = np.random.default_rng(split.seed).permutation(warm)[:_CALIBRATION_PAIRS]
    sample = split.test.take(rows)
    points = []
    for level in _CALIBRATION_LEVELS:
        _, forecast = _predict(models, sample.user, sample.service, level)
        assert forecast is not None
        for column, name in enumerate(split.train.attribute_names):
            if (counted := split.warm[rows, column]).any():
                truth, low, high = (x[counted, column] for x in (sample.values, forecast.low, forecast.high))
                quality = interval_quality(truth, low, high, sample.weight[counted])
                points.append({"attribute": name, "level": level, "coverage": quality["coverage"]})
    return points
