"""The nearest neighbours of a user or a service, by the cosine similarity of embeddings."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.column_names import Side, deduplicate_names
from jqsp_jax.errors import InputError, argument, check_count
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.selection.query import (
    Candidates,
    NodeRef,
    label_columns,
    locate_one,
    read_candidates,
)


def similar(
    model: Model,
    *,
    service: NodeRef | None = None,
    user: NodeRef | None = None,
    k: int = 5,
    among: Candidates = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Lists the services, or the users, whose embeddings have the highest cosine similarity with one.

    Args:
        model: A fitted model that has embeddings, such as `jqsp-plus`, `two-tower` or `pmf`.
        service: The service to compare with: an id, or the context of a new service.
        user: The user to compare with: an id, or a context such as `{"country": "Japan"}`.
        k: How many to list.
        among: The services to choose from: ids, or a table with a column of them. By default, all.
        encoding: The text encoding of the table `among`, if it is detected wrongly.

    Returns:
        A row per neighbour, nearest first: `rank`, `service` or `user`, `cosine`, and `cold`, which marks
        a neighbour without measurements. The node itself is not listed.

    Raises:
        InputError: Unless exactly one of `service` and `user` is given. Also if an id is unknown, or the
            model has no embeddings.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv"), "pmf")
        >>> neighbours = jq.similar(model, service="api-00", among=["api-00", "api-04", "api-09"])
        >>> sorted(neighbours["service"]), neighbours["cosine"].is_monotonic_decreasing
        (['api-04', 'api-09'], True)
    """
    check_count("k", k)
    side: Side
    if service is not None and user is None:
        side = "service"
        model, row = locate_one(model, side, service)
        pool, _ = read_candidates(model, among, encoding)
    elif user is not None and service is None:
        if among is not None:
            raise InputError(f"{argument('among')} lists services, so it cannot narrow similar users")
        side = "user"
        model, row = locate_one(model, side, user)
        pool = np.arange(len(model.data.users))
    else:
        raise InputError("give either a service or a user to compare with")

    neighbours, cosine = nearest_neighbours(model, side, row, pool, k)
    columns = [
        ("rank", np.arange(1, len(neighbours) + 1)),
        *label_columns(model, side, neighbours),
        ("cosine", cosine),
        ("cold", np.where(model.cold(side)[neighbours], side, "")),
    ]
    return pd.DataFrame(deduplicate_names(columns))


def nearest_neighbours(
    model: Model, side: Side, row: int, pool: Rows, k: int
) -> tuple[Rows, Float[np.ndarray, " neighbour"]]:
    """The `k` other nodes in `pool` that are nearest to the node `row`, and their cosine similarities."""
    user_embeddings, service_embeddings = model.vectors()
    embeddings = np.asarray(user_embeddings if side == "user" else service_embeddings, float)
    length = np.linalg.norm(embeddings, axis=1, keepdims=True)
    directions = np.divide(embeddings, length, out=np.zeros_like(embeddings), where=length > 0)
    others = pool[pool != row]
    # Not a matrix product, whose rounding depends on the row: equal embeddings must tie.
    cosine = (directions[others] * directions[row]).sum(axis=1).clip(-1, 1)
    top = np.argsort(-cosine, kind="stable")[:k]
    return others[top], cosine[top]
