"""Which columns are measured, what they measure, and in which unit."""

import re
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import replace

import numpy as np

from jqsp_jax.core.attributes import Attribute, Kind
from jqsp_jax.core.column_names import SIDES, normalise, words
from jqsp_jax.core.schema import AttributeColumn
from jqsp_jax.core.units import UNITS, parse_unit
from jqsp_jax.ingest.cell_units import NUMBER_AND_UNIT, split_units
from jqsp_jax.io.table import Table

_NAMES: dict[Kind, str] = {
    "time": r"rtt?|ttfb|ping|delay|elapsed(time)?|timetotal|totaltime|(probe|request|httpreq)?duration"
    r"|.*(resp(onse)?time|roundtriptime|latency)",
    "rate": r"tp|.*throughput",
    "share": r"uptime|successrate|successability|.*(reliability|availability)",
    "rating": r"rating|stars",
}
_UNIT_WORD = r"[mnuμ]?s|[mnuμ]?secs?|(milli|micro|nano)?seconds?|millis|[kmg]?(bps|b|bits?)|in|pct|percent"
_STATISTIC = r"avg|mean|median|p\d+"
_SETTINGS = r"interval|timeout|limit|period|step|every|^age|ttl|window"
_ROWS_TO_SHOW_A_CONSTANT = 10
_KINDS_IN_CELLS: tuple[Kind, ...] = ("time", "rate")
_SAMPLE = 200  # rows


def kind_of(name: str) -> Kind:
    """The kind of attribute that a column's name tells, with or without a unit.

    Examples:
        >>> [kind_of(name) for name in ("rt", "Latency (ms)", "throughput_kbps", "port")]
        ['time', 'time', 'rate', 'other']
    """
    stem = "".join(word for word in words(name) if not re.fullmatch(f"{_UNIT_WORD}|{_STATISTIC}", word))
    return next((kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, stem)), "other")


def unit_of(name: str, kind: Kind) -> str | None:
    """The unit that a column's name tells, as `Latency (ms)` and `throughput_MB/s` do."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    if kind == "rate":
        spaced = re.sub(r"_s$", "/s", spaced)  # as in `mbit_s`
    for part in reversed(re.findall(r"%|[^\W_]+(?:/s(?:ec)?)?", spaced)):
        # As a word of a name, `min` is the minimum.
        if part.casefold() != "min" and (unit := parse_unit(part, kind)):
            return unit
    return None


def without_unit(name: str) -> str:
    """The form in which `rt_ms`, `RT (s)` and `rt` are equal."""
    return "".join(word for word in words(name) if not re.fullmatch(_UNIT_WORD, word))


def find_attribute_columns(table: Table, free: Sequence[str]) -> list[str]:
    """Those of the `free` columns that are named like a measure of quality."""
    found = [column for column in free if kind_of(column) != "other" and not _sums_up_a_node(column)]
    found = found or [
        column
        for column in free
        if not re.search(_SETTINGS, normalise(column)) and _kind_in_cells(table, column)
    ]
    times = [column for column in found if kind_of(column) == "time"]
    if len(times) > 1 and len(table) >= _ROWS_TO_SHOW_A_CONSTANT:
        # Beside a time that varies, one that never does is a setting, such as the interval between checks.
        constant = [column for column in times if table.frame[column].nunique() == 1]
        if len(constant) < len(times):
            return [column for column in found if column not in constant]
    return found


def complete_attribute(
    table: Table, column: str, stated: AttributeColumn, free: Iterable[str]
) -> AttributeColumn:
    """`stated` with the kind, the unit and the column of units that the table shows."""
    in_cells = _kind_in_cells(table, column)
    kind = stated.kind or in_cells or kind_of(column)
    if in_cells == kind or stated.unit_in_cells:
        usual = split_units(table, column, kind)[1].mode()
        unit = stated.unit or unit_of(column, kind) or next(iter(usual), None)
        return replace(stated, kind=kind, unit=unit, unit_in_cells=True)
    unit_column = table.column(stated.unit_column) if stated.unit_column else None
    unit_column = unit_column or _find_unit_column(table, column, kind, free)
    is_duration = kind == "time" and table.frame[column].dtype.kind == "m"  # which is read in seconds
    unit = "s" if is_duration else stated.unit or unit_of(column, kind)
    if unit is None and unit_column is not None:
        unit = parse_unit(table.text(unit_column).mode().iloc[0], kind)
    if unit is None and kind == "share" and has_percent_signs(table, column):
        unit = "%"
    return replace(stated, kind=kind, unit=unit, unit_column=unit_column)


def unit_of_shares(values: np.ndarray) -> str | None:
    """The unit that the values of a share show, where its name does not."""
    most = values.max(where=np.isfinite(values), initial=0)
    return "fraction" if 0 < most <= 1 else "%" if 1 < most <= 100 else None


def has_percent_signs(table: Table, column: str) -> bool:
    """Whether a column's cells are written like `99.5%`."""
    return table.frame[column].dtype.kind == "O" and bool(table.codes(column)[1].str.endswith("%").any())


def _kind_in_cells(table: Table, column: str) -> Kind | None:
    """The kind whose units stand in most of a column's first cells, as in `40 ms`."""
    cells = table.frame[column]
    if cells.dtype.kind != "O":
        return None
    first = cells.head(_SAMPLE).dropna()
    texts = (cells.dropna().head(_SAMPLE) if first.empty else first).astype("str").str.strip()
    texts = texts[texts.str.match(r"[-+.,]?\d")]
    units = texts.str.extract(NUMBER_AND_UNIT)["unit"].value_counts()
    for kind in _KINDS_IN_CELLS:
        if 2 * sum(count for unit, count in units.items() if parse_unit(str(unit), kind)) > len(texts):
            return kind
    return None


def _sums_up_a_node(column: str) -> bool:
    """`user_avg_latency` is computed from the measurements, and is not one of them."""
    parts = words(column)
    return parts[0] in SIDES and any(re.fullmatch(_STATISTIC, word) for word in parts)


def _find_unit_column(table: Table, column: str, kind: Kind, free: Iterable[str]) -> str | None:
    own_names = [normalise(column) + ending for ending in ("unit", "units")]
    named = [other for names in (own_names, ["unit", "units"]) for other in free if normalise(other) in names]
    holds_units = (
        other
        for other in named
        if UNITS[kind] and any(parse_unit(text, kind) for text in table.codes(other)[1])
    )
    return next(holds_units, None)


def find_namesake(attribute: Attribute, names: Collection[str], taken: Container[str]) -> str | None:
    """The one of `names` that spells this attribute, perhaps with another unit.

    `taken` are other attributes.
    """
    if attribute.name in names:
        return attribute.name
    for plain in normalise, without_unit:
        alike = [name for name in names if name not in taken and plain(name) == plain(attribute.name)]
        if len(alike) == 1:
            return alike[0]
    return None
