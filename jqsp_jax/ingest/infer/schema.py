"""Completing a schema: for a first log, and for a later one that is read like the first."""

from dataclasses import replace
from typing import NamedTuple

from jqsp_jax.core.attributes import AVAILABILITY
from jqsp_jax.core.column_names import SIDES, Side, normalise
from jqsp_jax.core.credentials import names_a_secret
from jqsp_jax.core.layout import Layout
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.schema import AttributeColumn, OutcomeColumn, Schema, TimeColumn
from jqsp_jax.core.units import convert
from jqsp_jax.errors import InputError, argument, listing, unknown
from jqsp_jax.ingest.infer.attributes import (
    complete_attribute,
    find_attribute_columns,
    find_namesake,
    unit_of_shares,
)
from jqsp_jax.ingest.infer.context import find_context_columns
from jqsp_jax.ingest.infer.ids import find_id_column, find_remembered_ids, named_like_ids
from jqsp_jax.ingest.infer.outcomes import find_count_column, guess_outcome
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.ingest.infer.times import complete_time, find_time_column
from jqsp_jax.io.table import Table

_FROM_OUTCOMES = AttributeColumn(kind="share", unit="fraction", from_outcomes=True)


class Inference(NamedTuple):
    """A schema that is complete except for what its questions are about."""

    schema: Schema
    questions: list[Question]

    def settled(self, *, is_later_log: bool = False) -> Schema:
        """The schema, if there is no question.

        Raises:
            InputError: With the first question. That about a later log can be answered only in a schema.
        """
        if not self.questions:
            return self.schema
        text, answer, advice = self.questions[0]
        if is_later_log:
            lines = ", and below it ".join(answer.splitlines())
            raise InputError(f"{text} Answer in a file that you give as {argument('schema')}: {lines}")
        raise InputError(
            f"{text} {advice} `jqsp schema` shows every guess, in a file to edit".replace("  `", " `")
        )


def infer_schema(table: Table, stated: Schema) -> Inference:
    """Guesses what `stated` leaves out about a first log.

    Raises:
        InputError: If `stated` names a column that the table lacks, or gives one two parts.
    """
    questions: list[Question] = []
    schema = _without_ignored(stated, table)
    table = table.without(schema.ignore)
    schema = replace(schema, file=replace(schema.file, encoding=schema.file.encoding or table.encoding))
    schema = _with_ids(table, schema, questions)
    schema = _with_attributes(table, _without_pooled_metrics(table, schema, questions))
    schema = _with_outcomes(table, schema, questions)
    schema = _with_time(table, schema, questions)
    if not schema.attributes and not (schema.outcomes and schema.availability):
        what = "metric or other column" if schema.layout.pivot else "column"
        questions.append(
            Question(
                f"{table.name} has no {what} named like response time, throughput, reliability or "
                f"availability; its columns are {listing(map(repr, table.columns))}. Name the measured ones "
                f"with {argument('attributes', 'A:time,B:rate')}.",
                '[attributes.COLUMN]\nkind = "time"  # or "rate", "share", "rating" or "other"',
            )
        )
    if schema.user and schema.service:
        schema = find_context_columns(table, schema, _free_columns(table, schema))
    return Inference(schema, questions)


def infer_later_schema(table: Table, like: Measurements, stated: Schema) -> Inference:
    """The schema of `like` as a later log spells it, with that log's own units and any new outcome columns.

    Args:
        table: The later log.
        like: The measurements of the first.
        stated: What the user says of this log alone.
    """
    questions: list[Question] = []
    first = like.schema
    ignored = [*stated.ignore, *(column for column in first.ignore if column not in stated.columns)]
    stated = _without_ignored(replace(stated, ignore=tuple(filter(table.find, ignored))), table)
    table = table.without(stated.ignore)
    named = replace(first, user=stated.user or first.user, service=stated.service or first.service)
    user, service = find_remembered_ids(table, named)
    outcomes = {found: rule for column, rule in first.outcomes.items() if (found := table.find(column))}
    schema = replace(
        first,
        user=user,
        service=service,
        time=stated.time,
        count=stated.count or table.find(first.count),
        attributes={},
        outcomes={**outcomes, **stated.outcomes},
        ignore=stated.ignore,
        layout=stated.layout,
    )
    schema = _with_later_attributes(table, schema, like, stated)
    schema = _with_outcomes(table, schema, questions)
    return Inference(_with_time(table, schema, questions, first.time), questions)


def _without_ignored(schema: Schema, table: Table) -> Schema:
    """`schema` with no part for the columns that it ignores. Those may also be a context table's."""
    ignored = tuple(table.find(column) or column for column in schema.ignore)

    def is_kept(column: str | None) -> bool:
        return (table.find(column) or column) not in ignored

    return replace(
        schema,
        user=schema.user if is_kept(schema.user) else None,
        service=schema.service if is_kept(schema.service) else None,
        time=schema.time if schema.time and is_kept(schema.time.column) else None,
        count=schema.count if is_kept(schema.count) else None,
        attributes={column: rule for column, rule in schema.attributes.items() if is_kept(column)},
        outcomes={column: rule for column, rule in schema.outcomes.items() if is_kept(column)},
        user_context=schema.user_context and tuple(filter(is_kept, schema.user_context)),
        service_context=schema.service_context and tuple(filter(is_kept, schema.service_context)),
        ignore=ignored,
    )


def _free_columns(table: Table, schema: Schema) -> list[str]:
    taken = set(map(table.find, schema.columns))
    return [column for column in table.columns if column not in taken and not schema.is_unused(column)]


def _with_ids(table: Table, schema: Schema, questions: list[Question]) -> Schema:
    def find(side: Side, name: str | None) -> str | None:
        if name is None:
            try:
                return find_id_column(table, side)
            except InputError as error:
                questions.append(Question(f"{error}.", f'{side} = "COLUMN"'))
                return None
        if names_a_secret(table.column(name)):
            raise InputError(
                f"{table.name}, column {name!r} is named like a credential, and ids are saved and printed; "
                f"choose another column for the {side}s, or rename this one if it holds no secret"
            )
        return table.column(name)

    if not any(getattr(schema, side) or named_like_ids(table, side) for side in SIDES):
        questions.append(
            Question(
                f"{table.name} has no user column and no service column; its columns are "
                f"{listing(map(repr, table.columns))}. Which one names the services?",
                'service = "COLUMN"\nuser = "COLUMN"  # unless all calls come from one machine',
                f"Choose it with {argument('service_column')}, and the users' with {argument('user_column')} "
                "unless all calls come from one machine.",
            )
        )
        return schema
    user = find("user", schema.user)
    service = find("service", schema.service)
    if user is not None and user == service:
        raise InputError(f"{table.name}: column {user!r} cannot hold both the users and the services")
    return replace(schema, user=user, service=service)


def _without_pooled_metrics(table: Table, schema: Schema, questions: list[Question]) -> Schema:
    """The column that held the values of all metrics is no attribute, even if the user names it as one."""
    pivot = schema.layout.pivot
    if pivot is None or table.find(pivot.values):
        return schema
    kept = {
        name: rule for name, rule in schema.attributes.items() if normalise(name) != normalise(pivot.values)
    }
    metrics = _free_columns(table, replace(schema, attributes={}))
    if len(kept) < len(schema.attributes):
        questions.append(
            Question(
                f"{table.name}, column {pivot.names!r} names several metrics, so {pivot.values!r} cannot be "
                f"one attribute. Each metric is now one of these columns: {listing(metrics)}. Which "
                "are wanted?",
                '[attributes.METRIC]\nkind = "time"',
                f"Name them, as in {argument('attributes', 'METRIC:time')}.",
            )
        )
    return replace(schema, attributes=kept)


def _with_attributes(table: Table, schema: Schema) -> Schema:
    free = _free_columns(table, schema)
    stated = schema.attributes or dict.fromkeys(find_attribute_columns(table, free), AttributeColumn())
    outcomes = set(map(table.find, schema.outcomes))
    attributes = {}
    for name, rule in stated.items():
        column = table.find(name)
        is_availability = normalise(name) == AVAILABILITY.name and column is None
        if rule.from_outcomes or is_availability or (column is not None and column in outcomes):
            attributes[AVAILABILITY.name] = _FROM_OUTCOMES
            continue
        if column is None or column in (schema.user, schema.service):
            raise unknown(
                "attribute", name, free or table.columns, f"{table.name} has: {listing(table.columns)}"
            )
        if column in SIDES:
            raise InputError(f"{table.name}, column {column!r}: results keep that name for ids; rename it")
        rule = complete_attribute(table, column, rule, free)
        if rule.kind == "share" and rule.unit is None:
            rule = replace(rule, unit=unit_of_shares(table.numbers(column)))
        attributes[column] = rule
    return replace(schema, attributes=attributes)


def _with_later_attributes(table: Table, schema: Schema, like: Measurements, stated: Schema) -> Schema:
    free = _free_columns(table, replace(schema, layout=Layout()))
    own_rules = {
        table.column(name): rule for name, rule in stated.attributes.items() if not rule.from_outcomes
    }
    attributes = {}
    for attribute in like.attributes:
        if (column := find_namesake(attribute, free, taken=like.attribute_names)) is None:
            continue
        first = like.schema.attributes.get(attribute.name, AttributeColumn())
        rule = own_rules.get(column, AttributeColumn(unit_column=table.find(first.unit_column)))
        rule = complete_attribute(table, column, replace(rule, kind=attribute.kind), free)
        if rule.timeout is None and first.timeout is not None:
            rule = replace(rule, timeout=convert(first.timeout, attribute.kind, attribute.unit, rule.unit))
        attributes[column] = rule
    return replace(schema, attributes=attributes)


def _with_outcomes(table: Table, schema: Schema, questions: list[Question]) -> Schema:
    free = _free_columns(table, schema)
    count = table.column(schema.count) if schema.count else find_count_column(table, free)
    stated = {table.column(column): rule for column, rule in schema.outcomes.items()}
    outcomes = {}
    for column in [*stated, *(column for column in free if column != count)]:
        rule = stated.get(column, OutcomeColumn())
        found: OutcomeColumn | Question | None = rule
        if rule.unit is not None:
            found = replace(rule, kind=rule.kind or "loss")
        elif not rule.is_complete:
            found = guess_outcome(table, column, rule, has_count=count is not None, is_named=column in stated)
        if isinstance(found, OutcomeColumn):
            outcomes[column] = found
        elif found is not None:
            questions.append(found)
    return replace(schema, count=count, outcomes=outcomes)


def _with_time(
    table: Table, schema: Schema, questions: list[Question], first: TimeColumn | None = None
) -> Schema:
    """`first` is the time column of the first log, if this is a later one."""
    stated = schema.time or TimeColumn()
    free = _free_columns(table, replace(schema, time=None))
    column = stated.column or (first and table.find(first.column)) or find_time_column(table, free)
    if column is None:
        return replace(schema, time=None)
    if first is not None and stated.zone == TimeColumn.zone:
        stated = replace(stated, zone=first.zone)
    found = complete_time(table, replace(stated, column=column), free, first.format if first else None)
    if isinstance(found, Question):
        questions.append(found)
        return replace(schema, time=None)
    return replace(schema, time=found)
