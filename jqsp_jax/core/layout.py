"""How a log's table is rearranged, so that it has a row per call. `ingest.reshape` does it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from jqsp_jax.core.file_format import SchemaPart
from jqsp_jax.errors import InputError

PLACEHOLDER = r"\{(\w+)\}"


@dataclass(frozen=True, kw_only=True)
class Pivot(SchemaPart):
    """A log with a row per metric. Each metric becomes a column.

    Rows that agree in all other columns belong to one call. Where a metric repeats among them, its second
    row belongs to a second call, and so on.

    Attributes:
        names: The column that names each row's metric.
        values: The column that holds its value.
        metrics: Patterns for the metrics to keep. By default, all are kept.
        per_metric: Columns that differ between the rows of one call, such as a row's number.
        units: A column with each row's unit. It becomes a column `METRIC_unit` for each metric.
    """

    names: str
    values: str
    metrics: tuple[str, ...] = ()
    per_metric: tuple[str, ...] = ()
    units: str | None = None


@dataclass(frozen=True, kw_only=True)
class Matrix(SchemaPart):
    """A table with a measured value in each cell. Each filled cell becomes a row.

    Attributes:
        down: The column that holds each row's user, or its service if the users are across.
        labels: Other columns that describe a row, such as its time. All the rest hold values.
        across: What the names of the rest say: "{service}", "{user}", or a mix like "{user} - {service}".
        value: The name that the values get.
    """

    down: str | None = None
    labels: tuple[str, ...] = ()
    across: str = "{service}"
    value: str = "rt"

    def __post_init__(self) -> None:
        names = re.findall(PLACEHOLDER, self.across)
        if not names or len(set(names)) < len(names):
            raise InputError(
                f'write `across` like "{{service}}" or "{{user}} - {{service}}", not {self.across!r}'
            )
        if self.down is not None and ("user" in names) == ("service" in names):
            raise InputError("`down` holds one side, so `across` must name the other one, and only that")

    @property
    def row_columns(self) -> tuple[str, ...]:
        """The columns that hold no values."""
        return self.labels if self.down is None else (self.down, *self.labels)


@dataclass(frozen=True, kw_only=True)
class Layout(SchemaPart):
    """The steps from a log's table to a row per call, in their order. In a pattern, `*` is any text.

    Attributes:
        tags: Columns with cells like `a=1&b=2`, or paths of nested objects. Each tag becomes a column.
        columns: New columns. In each row, one takes the first filled cell among the columns that it lists.
        keep: Patterns by column. A row stays only if it fits one in each of these columns.
        drop: Patterns by column. A row is left out if it fits any.
        last_of: A column that counts the steps of a call, such as hops. Only each call's last step stays.
        matrix: Says that it has a value in each cell.
        user_from: Whether the name of each file, or of its folder, is the user of a log with no user column.
        one_user: Otherwise, the name of the only user of such a log.
        pivot: Says that the log has a row per metric.
        unused: Patterns for columns that play a part only if the schema or an argument names them.
    """

    tags: tuple[str, ...] = ()
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    keep: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    drop: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    last_of: str | None = None
    matrix: Matrix | None = None
    user_from: Literal["file", "folder"] | None = None
    one_user: str | None = None
    pivot: Pivot | None = None
    unused: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.user_from and self.one_user:
            raise InputError("give either `user_from` or `one_user`, and not both")
        if self.pivot and self.matrix:
            raise InputError("a log has either a row per metric (`pivot`) or is a `matrix`, and not both")

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> "Layout":
        """Puts together what `dataclasses.asdict` made of a layout."""
        parts = with_tuples(tree)
        for name, kind in ("pivot", Pivot), ("matrix", Matrix):
            parts[name] = kind(**parts[name]) if parts.get(name) else None
        return cls(**parts)


def with_tuples(tree: Mapping[str, Any]) -> dict[str, Any]:
    """A tree from JSON, with tuples in place of its lists."""

    def restored(value: Any) -> Any:
        if isinstance(value, Mapping):
            return with_tuples(value)
        return tuple(value) if isinstance(value, list) else value

    return {name: restored(value) for name, value in tree.items()}


def fits(text: str, patterns: tuple[str, ...]) -> bool:
    """Whether a text fits one of the patterns whole.

    Examples:
        >>> [fits(name, ("http_req_*", "vus")) for name in ("http_req_failed", "vus_max")]
        [True, False]
    """
    # Only `*` is special, because URLs hold `?` and `[`.
    return any(fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern)) for pattern in patterns)
