"""What a model predicts for a user or a service with no measurement: the other side's mean."""

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.interface import Rows, Scorer, Values


def node_means(node: Rows, values: Values, count: int) -> Float[np.ndarray, "node attribute"]:
    """Each node's mean of each attribute; NaN where it has no value."""
    sums = np.stack([np.bincount(node, np.nan_to_num(column), count) for column in values.T], axis=1)
    sizes = np.stack([np.bincount(node, ~np.isnan(column), count) for column in values.T], axis=1)
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), np.nan)


def with_cold_fallback(scorer: Scorer, data: Measurements) -> Scorer:
    """Makes a scorer answer for cold start: for a user or a service with no value of an attribute.

    There the prediction is the other side's mean, or the overall mean if neither side has a value.

    Args:
        scorer: A function from user rows and service rows to predictions. It is called for all pairs.
        data: The measurements.

    Returns:
        A scorer that is `scorer` for every other pair.

    Examples:
        >>> import numpy as np
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> log = pd.DataFrame({"user": ["a"], "service": ["x"], "rt": [40]})
        >>> data = jq.read(log, users=pd.DataFrame({"user": ["a", "new"]}))
        >>> scorer = jq.with_cold_fallback(lambda user, service: np.ones((len(user), 1)), data)
        >>> scorer(np.array([0, 1]), np.array([0, 0])).tolist()
        [[1.0], [40.0]]
    """
    user_means = node_means(data.user, data.values, len(data.users))
    service_means = node_means(data.service, data.values, len(data.services))
    overall = np.nanmean(data.values, axis=0)

    def score(user: Rows, service: Rows) -> Values:
        by_user = user_means[user]
        by_service = service_means[service]
        cold_user = np.isnan(by_user)
        cold_service = np.isnan(by_service)
        fallback = np.where(cold_user, np.where(cold_service, overall, by_service), by_user)
        return np.where(cold_user | cold_service, fallback, scorer(user, service))

    return score
