"""The arguments of `read` that stand for parts of a schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast, get_args

from jqsp_jax.core.attributes import AVAILABILITY, Kind
from jqsp_jax.core.column_names import normalise
from jqsp_jax.core.schema import Aggregate, AttributeColumn, OutcomeColumn, Schema, TimeColumn
from jqsp_jax.errors import InputError, argument, unknown
from jqsp_jax.ingest.infer.schema import Inference, infer_schema
from jqsp_jax.ingest.infer.users import doubt_about_one_user, possible_user_columns
from jqsp_jax.ingest.opening import Log, Sources, open_first_log
from jqsp_jax.io.table import Table


@dataclass(frozen=True, kw_only=True)
class SchemaArguments:
    """Each field is the argument of `read` with that name, and wins over what a schema says."""

    attributes: str | Sequence[str] | None = None
    user_column: str | None = None
    service_column: str | None = None
    time_column: str | None = None
    time_format: str | None = None
    success: str | None = None
    failure: str | None = None
    timeout: float | None = None
    ignore: str | Sequence[str] | None = None
    aggregate: Aggregate | None = None

    def open(self, sources: Sources, stated: Schema, encoding: str | None) -> Log:
        """Reads and reshapes a first log, with those of these arguments that bear on its layout."""
        given = Schema(user=self.user_column, service=self.service_column, ignore=tuple(listed(self.ignore)))
        measured = [entry.rpartition(":")[0] or entry for entry in listed(self.attributes)]
        return open_first_log(sources, stated, given, measured, encoding)

    def infer(self, log: Log, weight: str | None = None) -> Inference:
        """Completes the schema of what `open` returned by the other arguments, and then by guessing."""
        table, stated = log.table.without([weight] if weight else []), log.stated
        if log.questions:
            return Inference(stated, log.questions)
        time = stated.time or TimeColumn()
        stated = replace(
            stated,
            time=replace(
                time, column=self.time_column or time.column, format=self.time_format or time.format
            ),
            outcomes={**stated.outcomes, **self._outcomes(table)},
            aggregate=self.aggregate or stated.aggregate,
        )
        if self.attributes is not None:
            named = dict(_with_kind(entry, table) for entry in listed(self.attributes))
            columns = {name: stated.attributes.get(name, AttributeColumn()) for name in named}
            attributes = {
                name: replace(columns[name], kind=named[name] or columns[name].kind) for name in named
            }
            stated = replace(
                stated, attributes=attributes, availability=AVAILABILITY.name in map(normalise, named)
            )
        schema, questions = infer_schema(table, stated)
        if schema.layout.one_user and (others := possible_user_columns(table, schema)):
            if log.is_one_user_in_doubt:
                questions.append(doubt_about_one_user(table, others))
                schema = replace(schema, user=None, layout=replace(schema.layout, one_user=None))
            else:  # so that later logs do not raise the question either
                schema = replace(
                    schema, layout=replace(schema.layout, unused=(*schema.layout.unused, *others))
                )
        return Inference(self._with_timeout(schema), questions)

    def _outcomes(self, table: Table) -> dict[str, OutcomeColumn]:
        outcomes = {}
        if self.success is not None:
            column, _, values = (
                (self.success, "", "") if table.find(self.success) else self.success.partition("=")
            )
            outcomes[table.column(column.strip())] = OutcomeColumn(success=tuple(listed(values)))
        if self.failure is not None:
            if table.column(self.failure) in outcomes:
                raise InputError(f"column {self.failure!r} tells either successes or failures, and not both")
            outcomes[table.column(self.failure)] = OutcomeColumn(kind="error")
        return outcomes

    def _with_timeout(self, schema: Schema) -> Schema:
        if self.timeout is None:
            return schema
        times = {name: column for name, column in schema.attributes.items() if column.kind == "time"}
        if len({column.unit for column in times.values()}) != 1:
            raise InputError(
                f"{argument('timeout')} needs the log's times to be in one unit, and at least one of them; "
                "set `timeout` for each column in a schema"
            )
        limited = {name: replace(column, timeout=self.timeout) for name, column in times.items()}
        return replace(schema, attributes={**schema.attributes, **limited})


def listed(names: str | Sequence[str] | None) -> list[str]:
    """Names that are given as a list, or as one text with commas."""
    parts = names.split(",") if isinstance(names, str) else names or ()
    return [part.strip() for part in parts if part.strip()]


def _with_kind(entry: str, table: Table) -> tuple[str, Kind | None]:
    """The two parts of `total:time`."""
    name, colon, kind = map(str.strip, entry.rpartition(":"))
    if not colon or table.find(entry):
        return entry, None
    if kind not in get_args(Kind):
        raise unknown("kind of attribute", kind, get_args(Kind))
    return name, cast(Kind, kind)
