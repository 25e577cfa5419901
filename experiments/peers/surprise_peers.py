"""Surprise's SVD++ and neighbour models, timed on measurements that hold one attribute.

Each function fits on `train` and predicts `test`. Turning measurements into Surprise's objects is not timed.
"""

from time import perf_counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from surprise import Dataset, KNNWithMeans, Reader, SVDpp


class Timed(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    mae: float
    rmse: float
    predictions: np.ndarray


def svdpp(train, test, seed=0):
    """SVD++ with Surprise's defaults, and with the cache that makes it faster."""
    return _timed(SVDpp(cache_ratings=True, random_state=seed), train, test)


def user_knn(train, test, k=10):
    """The counterpart of UPCC. Surprise centres each correlation on the shared services only."""
    return _timed(_knn(k, user_based=True), train, test)


def item_knn(train, test, k=10):
    """The counterpart of IPCC."""
    return _timed(_knn(k, user_based=False), train, test)


def _knn(k, user_based):
    return KNNWithMeans(k=k, sim_options={"name": "pearson", "user_based": user_based}, verbose=False)


def _timed(algorithm, train, test):
    if len(train.attributes) != 1 or test.attribute_names != train.attribute_names:
        raise ValueError("Surprise predicts one attribute; choose it with `select` in both sets")
    values = train.values[:, 0]
    table = pd.DataFrame({"user": train.user, "service": train.service, "value": values})
    trainset = Dataset.load_from_df(
        table, Reader(rating_scale=(values.min(), values.max()))
    ).build_full_trainset()
    pairs = list(zip(test.user.tolist(), test.service.tolist(), strict=True))

    start = perf_counter()
    algorithm.fit(trainset)
    fitted = perf_counter()
    predictions = np.array([algorithm.predict(user, service).est for user, service in pairs])
    done = perf_counter()

    errors = predictions - test.values[:, 0]
    return Timed(
        fitted - start, done - fitted, np.abs(errors).mean(), np.sqrt(np.mean(errors**2)), predictions
    )
