"""One number for a pair of a user and a service, by which pairs are sorted, grouped and found."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

Keys = Int[np.ndarray, "*pair"]


def pair_keys(user: Int[np.ndarray, "*pair"], service: Int[np.ndarray, "*pair"]) -> Keys:
    """One number per pair, which sorts by service and then by user."""
    keys: np.ndarray = (np.asarray(service, np.int64) << 32) + np.asarray(user)
    return keys


def split_keys(keys: Keys) -> tuple[Int[np.ndarray, "*pair"], Int[np.ndarray, "*pair"]]:
    """The users and the services of `pair_keys`."""
    return (keys & 0xFFFFFFFF).astype(np.int32), (keys >> 32).astype(np.int32)


def group_by_pair(keys: Int[np.ndarray, " call"]) -> tuple[Keys, Int[np.ndarray, " call"]]:
    """The distinct keys in order, and each call's place among them, in the narrowest type that holds it."""
    ordered = np.sort(keys)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(keys)]]
    if 2 * len(distinct) < len(keys):  # a small hash table is faster than sorting the calls by pair
        return distinct, pd.Index(distinct).get_indexer(keys).astype(np.min_scalar_type(len(distinct)))
    return distinct, np.unique(keys, return_inverse=True)[1].astype(np.min_scalar_type(len(distinct)))


def look_up(
    keys: Keys, values: Float[np.ndarray, "pair column"], wanted: Keys
) -> Float[np.ndarray, "... column"]:
    """The rows of `values` that belong to the `wanted` ones among the sorted `keys`; NaN for the others."""
    if not len(keys):
        return np.full((*wanted.shape, values.shape[1]), np.nan)
    rows = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where((keys[rows] == wanted)[..., None], values[rows], np.nan)
