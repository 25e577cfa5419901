"""Which columns describe a user or a service, and which only repeat what was measured."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.column_names import ID_NAMES, SIDES, Side, id_stem, is_timestamp_name, normalise, words
from jqsp_jax.core.credentials import names_a_secret
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.schema import Schema
from jqsp_jax.errors import InputError
from jqsp_jax.ingest.ids import read_ids
from jqsp_jax.ingest.infer.attributes import kind_of
from jqsp_jax.ingest.infer.fields import infer_fields
from jqsp_jax.io.table import Table

logger = logging.getLogger(__name__)

# What a call returned is measured, even where it happens to be the same for every call to a service.
_RETURNED = (
    r".*(weight|status|errors?|result|outcome|reason|message|response|httpcode|fail|success|loss|jitter).*"
    r"|msg|.*units?"
)
_STATISTIC = r"avg|average|mean|median|min|max|std|stdev|stddev|var|p\d\d|rank|quantile|percentile"
# A value that stands this often per node, on average, is a trait of the node and not a chance.
_LEAST_REPEATS = 1.5
# If a column varies for at most this share of the nodes, it was probably meant as context.
_FEW_NODES = 0.1
_LEAST_NODES = 3  # that a number must match before it counts as computed
_ROUNDING = 0.02


def find_context_columns(table: Table, schema: Schema, free: Sequence[str]) -> Schema:
    """`schema` with the `free` columns of a log that describe its users and services, unless it lists them.

    Such a column has one value per user, or per service. It must also be named after that side, or hold
    something other than a quantity and show that value again and again.
    """
    open_sides = schema.user_context is None or schema.service_context is None
    candidates = [column for column in free if open_sides and may_be_context(column)]
    nodes = {side: read_ids(table, schema.id_column(side))[0] for side in SIDES if candidates}
    sides = {column: _described_side(table, schema, column, nodes) for column in candidates}

    def columns_of(side: Side, stated: tuple[str, ...] | None) -> tuple[str, ...]:
        if stated is None:
            return tuple(column for column in candidates if sides[column] == side)
        if secret := next(filter(names_a_secret, stated), None):
            raise InputError(f"column {secret!r} is named like a credential; rename it if it holds none")
        return tuple(map(table.column, stated))

    return replace(
        schema,
        user_context=columns_of("user", schema.user_context),
        service_context=columns_of("service", schema.service_context),
    )


def find_computed_fields(data: Measurements, side: Side) -> list[str]:
    """The context columns that seem to be computed from the measurements, such as `user_avg_rt`.

    Such a column holds the test pairs too, so it would leak into every split.
    """
    nodes = data.nodes(side)
    computed = [field.name for field in nodes.fields if _is_named_like_a_statistic(field.name, data)]
    if numbers := {name: values for name, values in nodes.numbers().items() if name not in computed}:
        statistics = _node_statistics(data, side)
        computed += [name for name, values in numbers.items() if _follows_one_of(name, values, statistics)]
    return computed


def may_be_context(column: str) -> bool:
    """Whether a column is not named like a measure, a time, a credential or what a call returned."""
    is_other = kind_of(column) != "other" or is_timestamp_name(column) or names_a_secret(column)
    return not is_other and not re.fullmatch(_RETURNED, normalise(column))


def _described_side(
    table: Table, schema: Schema, column: str, nodes: Mapping[Side, Int[np.ndarray, " row"]]
) -> Side | None:
    # Numbers and dates stay as they are: spelling out millions of distinct ones would be slow.
    cells = table.frame[column]
    codes = table.codes(column)[0] if cells.dtype.kind == "O" else pd.factorize(cells)[0]
    if codes.max() < 0:
        return None
    clashes = {side: _clashes(codes, nodes[side]) for side in SIDES}
    sides = [side for side in SIDES if not len(clashes[side])]
    for side in SIDES:
        if not sides and _varies_for_few_nodes(clashes[side], nodes[side]):
            whose = f"{side} {table.text(schema.id_column(side))[clashes[side][0]]!r}"
            logger.info(f"{table.name}: column {column!r} is not context, since it varies for {whose}")
    owner = id_stem("".join(words(column)[:1]))
    if named := [side for side in SIDES if owner in (*ID_NAMES[side], *words(schema.id_column(side))[:1])]:
        sides = [side for side in sides if side in named]
    elif len(sides) == 1:
        field = infer_fields(table.distinct_rows([column]), [column])[0]
        repeats = (codes >= 0).sum() >= _LEAST_REPEATS * len(np.unique(nodes[sides[0]][codes >= 0]))
        sides = sides if repeats and field.kind not in ("number", "unused") else []
    return sides[0] if len(sides) == 1 else None


def _clashes(codes: Int[np.ndarray, " row"], nodes: Int[np.ndarray, " row"]) -> Int[np.ndarray, " clash"]:
    """The rows whose value differs from another one of their node."""
    filled = codes >= 0
    one_of = np.empty(nodes.max() + 1, codes.dtype)
    one_of[nodes[filled]] = codes[filled]
    return np.flatnonzero(filled & (one_of[nodes] != codes))


def _varies_for_few_nodes(clashes: Int[np.ndarray, " clash"], nodes: Int[np.ndarray, " row"]) -> bool:
    return bool(np.count_nonzero(np.bincount(nodes[clashes])) <= _FEW_NODES * (np.bincount(nodes) > 1).sum())


def _is_named_like_a_statistic(column: str, data: Measurements) -> bool:
    parts = words(column)
    runs = [
        " ".join(parts[start:end]) for start in range(len(parts)) for end in range(start + 1, len(parts) + 1)
    ]
    measured = set(map(normalise, data.attribute_names))
    names_an_attribute = any(kind_of(run) != "other" or normalise(run) in measured for run in runs)
    return names_an_attribute and any(re.fullmatch(_STATISTIC, word) for word in parts)


def _node_statistics(data: Measurements, side: Side) -> Float[np.ndarray, "node statistic"]:
    """What a spreadsheet would work out for each node, from its pairs or from its calls."""
    sources = [(data.user if side == "user" else data.service, data.values)]
    if data.log is not None:
        sources.append((data.log.user if side == "user" else data.log.service, data.log.values))
    tables = [
        pd.DataFrame(values).groupby(node).agg(["mean", "median", "min", "max", "std"])
        for node, values in sources
    ]
    return np.hstack([table.reindex(range(len(data.nodes(side)))).to_numpy(float) for table in tables])


def _follows_one_of(
    name: str, values: Float[np.ndarray, " node"], statistics: Float[np.ndarray, "node statistic"]
) -> bool:
    """Whether a column is one of the statistics in some unit, or is a rank or a score in the same order."""
    is_a_rank = not {"rank", "score"}.isdisjoint(words(name))
    for statistic in statistics.T:
        known = np.isfinite(values + statistic) & (statistic != 0)
        if len(np.unique(values[known])) < _LEAST_NODES:
            continue
        ratios = values[known] / statistic[known]
        unit = 10 ** np.round(np.log10(abs(np.median(ratios)) or 1))
        if np.isclose(ratios, unit, rtol=_ROUNDING, atol=0).mean() >= 1 - _FEW_NODES:
            return True
        ranks = pd.DataFrame({"column": values[known], "statistic": statistic[known]}).corr("spearman")
        if is_a_rank and known.sum() > _LEAST_NODES and abs(ranks.to_numpy()[0, 1]) >= 1 - _ROUNDING:
            return True
    return False
