"""Whether a log has several rows for one call: one per metric, or one per hop. They must never be pooled."""

import re
from collections.abc import Collection

import numpy as np
import tomlkit

from jqsp_jax.core.column_names import is_timestamp_name, normalise
from jqsp_jax.core.layout import Pivot
from jqsp_jax.errors import listing
from jqsp_jax.ingest.infer.attributes import kind_of
from jqsp_jax.ingest.infer.outcomes import outcome_kind_by_name
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.ingest.reshape import MAX_NEW_COLUMNS, cell_codes, groups
from jqsp_jax.io.numbers import share_of_numbers
from jqsp_jax.io.table import Table

# Each pattern is for a normalised name. The first that fits a column counts.
_METRIC_NAMES = (
    r"(data)?field(name|key)?",
    r"(qos)?metric(name|type|key|id)?|kpi|measure|variable|indicator",
)
_VALUE_NAMES = r"(data|metric|measured|field|qos)?(value|val)|reading"
_ROW_NUMBERS = r"(row|record|sample|event|series)?(id|no|number|index)|row|table|unnamed\d+|uuid"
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
    names = _named_like_metrics(table, free)
    if names is None and (plain or measured or not named):
        names = _filled_with_metrics(table, free, least=1 if plain else 2)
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


def _named_like_metrics(table: Table, free: list[str]) -> str | None:
    named = (
        column for pattern in _METRIC_NAMES for column in free if re.fullmatch(pattern, normalise(column))
    )
    found = [column for column in named if _holds_words(table, column)]
    found += [
        column for column in ("__name__", "measurement") if column in free and _holds_words(table, column)
    ]
    return next((column for column in found if len(table.codes(column)[1]) > 1), found[0] if found else None)


def _filled_with_metrics(table: Table, free: list[str], least: int) -> str | None:
    for column in free:
        if _holds_words(table, column) and 1 < len(texts := table.codes(column)[1]) <= MAX_NEW_COLUMNS:
            measures = sum(kind_of(text) != "other" for text in texts)
            if measures and measures + sum(map(bool, map(outcome_kind_by_name, texts))) >= least:
                return column
    return None


def _holds_words(table: Table, column: str) -> bool:
    cells = table.frame[column]
    first = cells.dropna().head(_SAMPLE).astype("str")
    return cells.dtype.kind == "O" and not first.empty and share_of_numbers(first) == 0


def _belongs_to_a_metric(table: Table, column: str, names: str) -> bool:
    """Whether a column would keep the rows of one call apart: it numbers them, or describes their metric."""
    if is_timestamp_name(column):
        return False
    own, metric = cell_codes(table, column), cell_codes(table, names)
    together = groups(table, [column, names]).max() + 1
    if re.fullmatch(_ROW_NUMBERS, normalise(column)):
        return bool(together == len(np.unique(own)))
    return bool(together == len(np.unique(metric)) and len(np.unique(own)) > 1)
