"""What the columns of a log mean. `ingest` guesses it, applies it, and writes it as TOML."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo

from jqsp_jax.core.attributes import Attribute, Kind
from jqsp_jax.core.column_names import Side
from jqsp_jax.core.fields import FieldKind, Role
from jqsp_jax.core.file_format import FileFormat, SchemaPart
from jqsp_jax.core.layout import Layout, fits, with_tuples
from jqsp_jax.core.units import UNITS
from jqsp_jax.errors import InputError, unknown

Aggregate = Literal["median", "mean", "p95"]
OutcomeKind = Literal["flag", "http", "error", "loss", "failures", "successes"]
TICKS_PER_SECOND = {"epoch-s": 1, "epoch-ms": 10**3, "epoch-us": 10**6, "epoch-ns": 10**9}
TIME_FORMATS = ("date", "day-first", "month-first", *TICKS_PER_SECOND, "spreadsheet", "slice")


@dataclass(frozen=True, kw_only=True)
class TimeColumn(SchemaPart):
    """The column that says when each call was made.

    Attributes:
        column: Its name.
        format: One of `TIME_FORMATS`, or a pattern for `strptime`, such as "%d %b %Y".
        zone: The time zone of dates that name none, such as "Europe/Berlin".
        time_of_day: A second column, if `column` holds only the day.
    """

    column: str | None = None
    format: str | None = None
    zone: str = "UTC"
    time_of_day: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in TIME_FORMATS and "%" not in self.format:
            raise unknown("time format", self.format, TIME_FORMATS, 'A pattern such as "%d %b %Y" works too.')
        if self.zone != "UTC":
            try:
                ZoneInfo(self.zone)
            except (KeyError, ValueError, OSError):
                raise InputError(f'unknown time zone {self.zone!r}; write it like "Europe/Berlin"') from None


@dataclass(frozen=True, kw_only=True)
class AttributeColumn(SchemaPart):
    """A column of measured values.

    Attributes:
        kind: What it measures; see `Attribute`.
        unit: The unit of its values, which predictions keep.
        unit_column: A column that gives each row's own unit. Values are then converted to `unit`.
        timeout: A value of this or more is no measurement, but marks a call that failed.
        from_outcomes: Whether this is the fraction of calls that succeeded, and not a column of the log.
        unit_in_cells: Whether each cell has its own unit, as in `40 ms`. Values are then converted to `unit`.
    """

    kind: Kind | None = None
    unit: str | None = None
    unit_column: str | None = None
    timeout: float | None = None
    from_outcomes: bool = False
    unit_in_cells: bool = False

    def __post_init__(self) -> None:
        if self.kind is not None and self.unit is not None and self.unit not in UNITS[self.kind]:
            raise unknown(f"unit of a {self.kind}", self.unit, UNITS[self.kind])
        if self.timeout is not None and self.timeout <= 0:
            raise InputError(f"a timeout must be above 0, not {self.timeout:g}")

    def attribute(self, name: str) -> Attribute:
        """The attribute that a column of this name becomes."""
        return Attribute(name, self.kind or "other", self.unit, self.from_outcomes)


@dataclass(frozen=True, kw_only=True)
class OutcomeColumn(SchemaPart):
    """A column that tells whether calls succeeded.

    Attributes:
        kind: "flag" is 1, true or up for a success; "http" is a status code; "error" is blank, 0 or false
            unless the call failed; "loss" is the share that was lost; "failures" and "successes" count calls.
        success: If given, exactly these values mean success, and every other one a failure.
        unit: That of a loss.
    """

    kind: OutcomeKind | None = None
    success: tuple[str, ...] = ()
    unit: Literal["%", "fraction"] | None = None

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left to guess."""
        return bool(self.success) or self.unit is not None or self.kind not in (None, "loss")


@dataclass(frozen=True, kw_only=True)
class Schema(SchemaPart):
    """What the columns of a log mean.

    `read` guesses whatever a schema leaves out. The complete schema stays with the measurements and with
    a model, and later tables are read by it.

    Attributes:
        user: The column of user ids.
        service: The column of service ids.
        time: The column that says when each call was made.
        count: A column that says how many calls each row sums up.
        attributes: The measured columns, by name.
        outcomes: The columns that tell whether calls succeeded, by name. A call failed if any says so.
        availability: Whether outcomes also become the attribute `availability`, which models predict.
        aggregate: How the calls of a pair become one value.
        user_context: The columns of the log that describe a user.
        service_context: The columns of the log that describe a service.
        user_fields: What a user's context columns hold, in the log or in a context table.
        service_fields: The same for the services.
        ignore: Columns that play no part, whatever else the schema says of them.
        file: How the log is written.
        mesh: Whether an id that is both a user and a service names one node.
        layout: How the log's table is rearranged first. The other fields name the columns of the result.
        preset: The name of the preset that this schema is, or builds on; "none" if none may be recognised.
        signature: For a preset, the fields that a file must have to be recognised.
        file_names: For a preset, patterns of which such a file's name must fit one.
        advice: For a preset, a sentence that is added whenever one of its files is refused.

    Examples:
        >>> import jqsp_jax as jq
        >>> data = jq.read("data/probes.csv", schema=jq.Schema(ignore=("tp",), aggregate="p95"))
        >>> data.attribute_names, data.schema.time.column
        (('rt', 'availability'), 'timestamp')
    """

    user: str | None = None
    service: str | None = None
    time: TimeColumn | None = None
    count: str | None = None
    attributes: Mapping[str, AttributeColumn] = field(default_factory=dict)
    outcomes: Mapping[str, OutcomeColumn] = field(default_factory=dict)
    availability: bool = True
    aggregate: Aggregate = "median"
    user_context: tuple[str, ...] | None = None
    service_context: tuple[str, ...] | None = None
    user_fields: Mapping[str, Literal[FieldKind, Role]] = field(default_factory=dict)
    service_fields: Mapping[str, Literal[FieldKind, Role]] = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    file: FileFormat = field(default_factory=FileFormat)
    mesh: bool | None = None
    layout: Layout = field(default_factory=Layout)
    preset: str | None = None
    signature: tuple[str, ...] = ()
    file_names: tuple[str, ...] = ()
    advice: str | None = None

    def __post_init__(self) -> None:
        if self.aggregate not in get_args(Aggregate):
            raise unknown("aggregate", str(self.aggregate), get_args(Aggregate))

    @property
    def columns(self) -> set[str]:
        """All columns of the log that play a part."""
        named = [self.user, self.service, self.count, *self.attributes, *self.outcomes]
        named += [*self.context("user"), *self.context("service")]
        named += [column.unit_column for column in self.attributes.values()]
        if self.time is not None:
            named += [self.time.column, self.time.time_of_day]
        return {name for name in named if name is not None}

    @property
    def is_preset(self) -> bool:
        """Whether it says how to recognise its files. It may then name columns that one of them lacks."""
        return bool(self.signature or self.file_names)

    def has_the_preset_of(self, other: "Schema") -> bool:
        """Tells whether two schemas are for the same format of the same tool.

        Args:
            other: Another schema.

        Returns:
            True if they come from one preset, or both from none.
        """
        return all(getattr(self, key) == getattr(other, key) for key in ("preset", "signature", "file_names"))

    def is_unused(self, column: str) -> bool:
        """Tells whether no part may be guessed for a column.

        Args:
            column: Its name.

        Returns:
            True if it fits a pattern of the layout's `unused`.
        """
        return fits(column, self.layout.unused)

    def id_column(self, side: Side) -> str:
        """Names the column of ids.

        Args:
            side: "user" or "service".

        Returns:
            The column's name.
        """
        return (self.user if side == "user" else self.service) or side

    def context(self, side: Side) -> tuple[str, ...]:
        """Names the columns of the log that describe one side.

        Args:
            side: "user" or "service".

        Returns:
            Their names.
        """
        return (self.user_context if side == "user" else self.service_context) or ()

    def fields(self, side: Side) -> Mapping[str, Literal[FieldKind, Role]]:
        """Says what the context columns of one side hold.

        Args:
            side: "user" or "service".

        Returns:
            Each column's kind or role, by its name.
        """
        return self.user_fields if side == "user" else self.service_fields

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> "Schema":
        """Puts a saved schema together.

        Args:
            tree: What `dataclasses.asdict` made of it.

        Returns:
            The schema.
        """
        parts = with_tuples(tree)
        parts["time"] = parts["time"] and TimeColumn(**parts["time"])
        parts["attributes"] = {name: AttributeColumn(**part) for name, part in parts["attributes"].items()}
        parts["outcomes"] = {name: OutcomeColumn(**part) for name, part in parts["outcomes"].items()}
        parts["file"] = FileFormat(**parts["file"])
        parts["layout"] = Layout.from_tree(parts.get("layout", {}))
        return cls(**parts)
