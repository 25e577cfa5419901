"""`evaluate`: scoring one fitted model on test measurements."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.schema import Schema
from jqsp_jax.core.times import Moment
from jqsp_jax.errors import InputError, argument, listing
from jqsp_jax.evaluation.held_out import HeldOutPairs
from jqsp_jax.evaluation.protocol import score_predictions
from jqsp_jax.files import PathLike
from jqsp_jax.ingest.context import with_nodes
from jqsp_jax.ingest.opening import Sources
from jqsp_jax.io.formats import Source
from jqsp_jax.models.interface import HasDistribution
from jqsp_jax.models.model import Model, check_level
from jqsp_jax.reading import check_already_read, read_more

logger = logging.getLogger(__name__)
_WARM_AND_COLD = ["warm_mae", "warm_rmse", "cold_mae", "cold_rmse"]


def evaluate(
    model: Model,
    test: Sources | Measurements,
    *,
    weight: str | None = None,
    level: float = 0.9,
    users: Source | None = None,
    services: Source | None = None,
    schema: Schema | PathLike | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Measures the errors of a model on test data.

    A test value is *cold* if its user or its service has no training value of that attribute, and *warm*
    otherwise. `mae` and the other errors cover both kinds, whereas those of `benchmark` cover only the warm.

    If every test call is later than every training call, the model predicts for the next period. Otherwise
    it predicts as `Model.timeless` does.

    Args:
        model: A fitted model.
        test: A table that is read like the training data, or measurements. Attributes that the model does
            not have are ignored.
        weight: The column that says how much each pair counts. Measurements bring their own weights.
        level: The level of the intervals whose coverage and width are reported.
        users: A context table that describes new users, so that their pairs can be scored.
        services: A context table that describes new services.
        schema: What holds for the test log alone, such as a unit or the format of its dates.
        since: Leave out the test calls before this time.
        until: Leave out the test calls at or after this time.
        encoding: The encoding of the text files, if it is detected wrongly.

    Returns:
        A row for each attribute that `test` measures. The columns are `pairs` (how many were scored),
        `mae`, `rmse`, `nmae`, `mre` and `npre`; `coverage` and `width` if the model gives intervals; `cold`
        (how many scored pairs were cold); and `unknown` (how many were skipped because of an unknown id).
        If any pair is cold, `warm_mae`, `warm_rmse`, `cold_mae` and `cold_rmse` follow.

    Raises:
        InputError: If no test pair can be scored, or if `level` is not between 0 and 1.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> train = pd.DataFrame({"user": ["a", "a", "b"], "service": ["x", "y", "x"], "rt": [1.0, 5.0, 3.0]})
        >>> test = pd.DataFrame({"user": ["b"], "service": ["y"], "rt": [4.5]})
        >>> scores = jq.evaluate(jq.fit(jq.read(train), "imean"), test)
        >>> scores[["pairs", "mae", "cold"]]
                   pairs  mae  cold
        attribute
        rt             1  0.5     0
    """
    check_level(level)
    model = model.described(users, services, encoding=encoding)
    if not isinstance(test, Measurements):
        test = read_more(
            test, model.data, schema=schema, since=since, until=until, weight=weight, encoding=encoding
        )
        if not len(test) and (since, until) != (None, None):
            raise InputError(f"no test call lies within {argument('since')} and {argument('until')}")
        model = _with_described_nodes(model, test)
    else:
        check_already_read(test, schema=schema, since=since, until=until, weight=weight)

    all_pairs = HeldOutPairs.of(test, model.data)
    pairs = all_pairs.take(all_pairs.has_known_ids)
    if np.isnan(all_pairs.values).all():
        raise InputError(f"the test data has no measured value of {listing(model.data.attribute_names)}")
    if np.isnan(pairs.values).all():
        raise InputError(
            "no test pair has both a user and a service that the model knows; check the ids, or describe "
            "the new users and services in context tables"
        )
    if not _is_later(test, model.data):
        # The value of the next period is no answer for calls that were made alongside the training calls.
        model = model.timeless()
        _warn_of_training_pairs(model.data, pairs)

    forecast = model.forecast(pairs.user, pairs.service, level) if model.has(HasDistribution) else None
    predicted = model.score(pairs.user, pairs.service) if forecast is None else forecast.point
    scores = score_predictions(model.data, pairs, predicted, forecast, include_cold=True, with_ndcg=False)

    table = pd.DataFrame.from_dict(scores, orient="index").rename_axis("attribute")
    table = table.rename(columns={"cold_pairs": "cold"})
    measured = np.count_nonzero(~np.isnan(all_pairs.values), axis=0)
    table.insert(list(table).index("cold") + 1, "unknown", measured - table["pairs"])
    if not table["cold"].any():
        table = table.drop(columns=_WARM_AND_COLD)
    return table.drop(index=table.index[measured == 0])


def _with_described_nodes(model: Model, test: Measurements) -> Model:
    """Adds to the model the new users and services whose context the test table holds."""
    newcomers = [test.nodes(side).newcomers(model.data.nodes(side)) for side in SIDES]
    return replace(model, data=with_nodes(model.data, *newcomers)) if any(newcomers) else model


def _warn_of_training_pairs(train: Measurements, pairs: HeldOutPairs) -> None:
    """Warns if test values were also trained on."""
    in_both = ~np.isnan(train.lookup(pairs.user, pairs.service)) & ~np.isnan(pairs.values)
    if count := in_both.any(axis=1).sum():
        logger.warning(f"{count:,} test pairs were also trained on, so the errors are too low.")


def _is_later(test: Measurements, train: Measurements) -> bool:
    """Tells whether every test call has a time, and is later than every training call.

    A training call with no time counts as early, as it does in `split`.
    """
    end_of_training = np.nanmax(train.calls.time, initial=-np.inf)
    return bool((test.calls.time > end_of_training).all())
