"""Digests of plain values, which no moved file or renamed class can change."""

import json
from hashlib import sha256

import numpy as np

from jqsp_jax.core.measurements import Measurements


def digest(*parts: object) -> str:
    """Hashes values.

    Args:
        *parts: JSON values and arrays of numbers, nested in any way. The order of a dict does not count.

    Returns:
        A SHA-256 digest in hexadecimal.
    """
    return sha256(json.dumps(parts, sort_keys=True, default=_array_digest).encode()).hexdigest()


def values_digest(data: Measurements) -> str:
    """Hashes measurements without their context.

    Args:
        data: The measurements.

    Returns:
        A digest of the ids, the pairs, the values, and the attributes' names and kinds.
    """
    attributes = [[attribute.name, attribute.kind] for attribute in data.attributes]
    ids = [nodes.ids.tolist() for nodes in (data.users, data.services)]
    return digest(ids, attributes, data.user, data.service, data.values)


def calls_digest(data: Measurements) -> str:
    """Hashes the log behind measurements.

    Args:
        data: The measurements.

    Returns:
        A digest of every call, with its time and its outcome, whatever the order of the rows.
    """
    calls = data.calls
    columns = [
        calls.user,
        calls.service,
        calls.period,
        calls.time,
        calls.count,
        calls.success,
        *calls.values.T,
    ]
    # Machines disagree on the bits of a NaN.
    table = np.nan_to_num(np.stack(columns), nan=-np.inf)
    return digest(table[:, np.lexsort(table)])


def context_digest(data: Measurements) -> str:
    """Hashes the context of measurements.

    Args:
        data: The measurements.

    Returns:
        A digest of the users' and the services' context tables.
    """
    sides = data.users, data.services
    return digest([nodes.context.to_csv(index=False, lineterminator="\n") for nodes in sides])


def _array_digest(array: np.ndarray) -> list[object]:
    # One type for all, so that machines agree whatever their default integer.
    return [array.shape, sha256(np.ascontiguousarray(array, "<f8").data).hexdigest()]
