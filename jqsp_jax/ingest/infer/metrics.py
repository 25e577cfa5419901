"""Whether a log has several rows for one call: one per metric, or one per hop. They must never be pooled."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import tomlkit

from jqsp_jax.core.column_names import is_timestamp_name, normalise, words
from jqsp_jax.core.layout import Pivot
from jqsp_jax.errors import listing
from jqsp_jax.ingest.infer.attributes import kind_of
from jqsp_jax.ingest.infer.context import may_be_context
from jqsp_jax.ingest.infer.outcomes import outcome_kind_by_name
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.ingest.reshape import MAX_NEW_COLUMNS, cell_codes, groups
from jqsp_jax.io.table import Table

# These three patterns are for normalised names.
_METRIC_NAMES = (
    r"(qos)?metric(name|type|key|id)?|kpi|(data)?field(name|key)?|measure(ment)?|variable|indicator"
)
_VALUE_NAMES = r"(data|metric|measured|field|qos)?(value|val)|reading"
_ROW_NUMBERS = r"(row|record|sample|event|series)?(id|no|number|index)|row|table|unnamed\d+|uuid"
_METRIC_WORDS = (
    r"dns|connect(ing)?|tls|waiting|jitter|loss|cpu|memory|size|bytes|seconds|ms|duration|count|total|rate"
)
_SAMPLE = 1000


def find_pivot(table: Table, ids: Collection[str], measured: Collection[str]) -> Pivot | Question | None:
    """The pivot of a table in which one column names the metrics.

    Args:
        table: The log.
        ids: Its columns of ids.
        measured: The columns that the user has named as measured.
    """
    free = [column for column in table.columns if column not in ids]
    plain = [column for column in free if re.fullmatch(_VALUE_NAMES, normalise(column))]
    named = [column for column in free if column in measured or kind_of(column) != "other"]
    values = plain or named
    candidates = [column for column in free if _names_metrics(table, column, beside_a_value=bool(plain))]
    names = max(
        candidates, key=lambda column: (len(table.codes(column)[1]) > 1, _is_named(column)), default=None
    )
    if names is None:
        return None
    metrics = table.codes(names)[1]
    if len(metrics) == 1 and (not plain or plain[0] in measured):
        return None
    if len(values) != 1:
        return Question(
            f"{table.name}, column {names!r} names several metrics ({listing(sorted(metrics))}), which "
            "cannot be pooled. Which column holds their values?",
            "[layout.pivot]\n" + tomlkit.dumps({"names": names, "values": "COLUMN"}).strip(),
            "Name that column `value`.",
        )
    others = [column for column in free if column not in (names, *values)]
    units = next((column for column in others if normalise(column) in ("unit", "units")), None)
    per_metric = [
        column for column in others if column != units and _belongs_to_a_metric(table, column, names)
    ]
    return Pivot(names=names, values=values[0], per_metric=tuple(per_metric), units=units)


def doubt_about_hops(table: Table, ids: Collection[str]) -> Question | None:
    """A question if the rows of a pair are the hops of its route, as `mtr` and `traceroute` write them."""
    for column in table.columns:
        is_named = re.fullmatch(r"(.*\.)?hop[ _]?(no|nr|num|number|index)?", column.casefold())
        if is_named and column not in ids and groups(table, [*ids, column]).max() > groups(table, ids).max():
            return Question(
                f"{table.name} has a row for each hop (column {column!r}). Only a route's last hop is the "
                "service, so the hops cannot be pooled.",
                "[layout]\n" + tomlkit.dumps({"last_of": column}).strip(),
                "Keep only the last ones, with `last_of` in a schema.",
            )
    return None


def _is_named(column: str) -> bool:
    return column == "__name__" or re.fullmatch(_METRIC_NAMES, normalise(column)) is not None


def _names_metrics(table: Table, column: str, *, beside_a_value: bool) -> bool:
    """Beside a column with a plain name such as `value`, less evidence is enough."""
    cells = table.frame[column]
    if cells.dtype.kind != "O" or not (_is_named(column) or may_be_context(column)):
        return False
    # An export may list one metric after the other, so the sample comes from all of it.
    sample = cells.iloc[:: 1 + len(cells) // _SAMPLE].dropna()
    texts = pd.Series((cells.dropna().head(_SAMPLE) if sample.empty else sample).astype("str").unique())
    if (
        texts.empty
        or (len(texts) > MAX_NEW_COLUMNS and not _is_named(column))
        or texts.str.match(r"[-+.]?\d").any()
    ):
        return False
    if _is_named(column) and (beside_a_value or re.search("metric|^_", column.casefold())):
        return True
    kinds = set(map(kind_of, texts)) - {"other"}
    known = sum(map(_is_named_like_a_metric, texts))
    if beside_a_value:
        return len(texts) > 1 and 2 * known >= len(texts)
    return known == len(texts) > 1 and (len(kinds) > 1 or _is_named(column))


def _is_named_like_a_metric(text: str) -> bool:
    has_word = any(re.fullmatch(_METRIC_WORDS, word) for word in words(text))
    return has_word or kind_of(text) != "other" or outcome_kind_by_name(text) is not None


def _belongs_to_a_metric(table: Table, column: str, names: str) -> bool:
    """Whether a column would keep the rows of one call apart: it numbers them, or describes their metric."""
    if is_timestamp_name(column):
        return False
    own, metric = cell_codes(table, column), cell_codes(table, names)
    together = groups(table, [column, names]).max() + 1
    if re.fullmatch(_ROW_NUMBERS, normalise(column)):
        return bool(together == len(np.unique(own)))
    return bool(together == len(np.unique(metric)) and len(np.unique(own)) > 1)
