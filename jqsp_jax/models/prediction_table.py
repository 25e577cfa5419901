"""The table that `Model.predict` returns."""

from typing import Any

import pandas as pd

from jqsp_jax.core.column_names import deduplicate_names
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.interface import Forecast, Rows, Values
from jqsp_jax.models.next_period import NextPeriod


def prediction_table(
    data: Measurements,
    user: Rows,
    service: Rows,
    predicted: Forecast | Values,
    next_period: NextPeriod | None,
) -> pd.DataFrame:
    """Lays out the predictions for some pairs, with their ids and what was measured of them."""
    if isinstance(predicted, Forecast):
        point = predicted.point
        details = {"mean": predicted.mean, "low": predicted.low, "high": predicted.high}
    else:
        point = predicted
        details = {}
    tails = {} if next_period is None else next_period.tails(user, service, point)
    measured = data.lookup(user, service)

    columns: list[tuple[str, Any]] = [
        ("user", data.users.ids.array.take(user)),
        ("service", data.services.ids.array.take(service)),
    ]
    # The predictions come first, so that they keep their names if two columns would share one.
    columns += zip(data.attribute_names, point.T, strict=True)
    for at, name in enumerate(data.attribute_names):
        columns += [(f"{name}_{detail}", values[:, at]) for detail, values in details.items()]
        if at in tails:
            columns.append((f"{name}_p95", tails[at]))
        columns.append((f"{name}_measured", measured[:, at]))
    if next_period is not None:
        columns += next_period.evidence(user, service)
    columns.append(("cold", data.cold_sides(user, service)))
    return pd.DataFrame(deduplicate_names(columns))
