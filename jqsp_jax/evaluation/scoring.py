"""Scoring one fitted model on test measurements."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError, listing
from jqsp_jax.evaluation.metrics import errors, interval_quality
from jqsp_jax.files import PathLike
from jqsp_jax.ingest.context import with_nodes
from jqsp_jax.models.interface import HasDistribution, Values
from jqsp_jax.models.model import Model, check_level
from jqsp_jax.reading import read_more

logger = logging.getLogger(__name__)


def evaluate(
    model: Model,
    test: PathLike | pd.DataFrame | Measurements,
    *,
    weight: str | None = None,
    level: float = 0.9,
    users: PathLike | pd.DataFrame | None = None,
    services: PathLike | pd.DataFrame | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The errors of `model` on `test`, with one row for each attribute that `test` measures.

    Args:
        weight: The column that says how much each pair counts. `Measurements` bring their own weights.
        level: The level of the intervals whose coverage and width are reported.
        users, services: Context tables that describe newcomers.

    Returns:
        `pairs` (how many were scored), `mae`, `rmse`, `nmae`, `mre` and `npre`; `coverage` and `width`
        if the model has a distribution; `cold`, the scored pairs whose user or service had no
        measurement; and `unknown`, the pairs skipped because the model has never heard of an id.
    """
    check_level(level)
    model = model.described(users, services, encoding=encoding)
    if not isinstance(test, Measurements):
        test = read_more(test, model.data, weight=weight, encoding=encoding)
        if not len(test):
            raise InputError(f"the test data has no measured value of {listing(model.data.attribute_names)}")
        newcomers = [test.nodes(side).newcomers(model.data.nodes(side)) for side in SIDES]
        if any(newcomers):
            model = replace(model, data=with_nodes(model.data, *newcomers))
    elif weight is not None and test.weight is None:
        raise InputError(f"these measurements hold no weights; read them with weight={weight!r}")

    all_truth = values_like(model.data, test)
    user = model.data.users.rows(test.users.ids)[test.user]
    service = model.data.services.rows(test.services.ids)[test.service]
    known = (user >= 0) & (service >= 0)
    if np.isnan(all_truth[known]).all():
        raise InputError(
            "no test pair has both a user and a service that the model knows; check the ids, or describe "
            "newcomers in context tables"
        )
    user, service, truth = user[known], service[known], all_truth[known]
    weights = np.ones(len(user)) if test.weight is None else test.weight[known]
    if seen := (~np.isnan(model.data.lookup(user, service) + truth)).any(axis=1).sum():
        logger.warning(f"{seen:,} test pairs were also trained on, so the errors are too low.")

    forecast = model.forecast(user, service, level) if model.has(HasDistribution) else None
    predicted = model.score(user, service) if forecast is None else forecast.point
    cold = model.cold("user")[user] | model.cold("service")[service]
    table = {}
    for column, name in enumerate(model.data.attribute_names):
        if not (measured := np.count_nonzero(~np.isnan(all_truth[:, column]))):
            continue
        rows = np.flatnonzero(~np.isnan(truth[:, column]))
        true = truth[rows, column]
        scores = errors(true, predicted[rows, column], weights[rows])
        if forecast is not None:
            low, high = forecast.low[rows, column], forecast.high[rows, column]
            scores |= interval_quality(true, low, high, weights[rows])
        table[name] = {
            "pairs": len(rows),
            **scores,
            "cold": cold[rows].sum(),
            "unknown": measured - len(rows),
        }
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("attribute")


def values_like(like: Measurements, test: Measurements) -> Values:
    """The values of `test` under the attributes of `like`, matched by name; NaN where it lacks one."""
    if not set(like.attribute_names) & set(test.attribute_names):
        raise InputError(
            f"the test data measure {listing(test.attribute_names)}, and the training data "
            f"{listing(like.attribute_names)}; they need an attribute in common"
        )
    frame = pd.DataFrame(test.values, columns=list(test.attribute_names))
    return frame.reindex(columns=list(like.attribute_names)).to_numpy(float)
