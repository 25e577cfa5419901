"""From a user's files to measurements.

A file goes this way: `io` reads it as a `Table`, `ingest.opening` gives that a row per call, `ingest.infer`
completes its `Schema`, `ingest.apply` makes `Calls` of it, and `Measurements` is their snapshot. A known data
set needs none of that.
"""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.schema import Aggregate, Schema
from jqsp_jax.core.times import Moment
from jqsp_jax.datasets.movielens import is_movielens, read_movielens
from jqsp_jax.datasets.wsdream import is_wsdream, read_wsdream
from jqsp_jax.errors import InputError, argument, listing
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.ingest.arguments import SchemaArguments, listed
from jqsp_jax.ingest.context import with_context
from jqsp_jax.ingest.logs import measure_first_log, measure_later_log, renumbered
from jqsp_jax.ingest.notes import note_context
from jqsp_jax.ingest.opening import Sources, advised, open_later_log, stated_schema
from jqsp_jax.ingest.schema_file import schema_text
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.io.header import EmptyTableError
from jqsp_jax.io.table import Table

logger = logging.getLogger(__name__)


def read(
    source: Sources,
    *,
    users: Source | None = None,
    services: Source | None = None,
    nodes: Source | None = None,
    schema: Schema | PathLike | None = None,
    attributes: str | Sequence[str] | None = None,
    user_column: str | None = None,
    service_column: str | None = None,
    time_column: str | None = None,
    time_format: str | None = None,
    success: str | None = None,
    failure: str | None = None,
    timeout: float | None = None,
    ignore: str | Sequence[str] | None = None,
    aggregate: Aggregate | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    weight: str | None = None,
    encoding: str | None = None,
) -> Measurements:
    """Reads a log of calls, and what is known about its users and services.

    Whatever the arguments and the schema leave open is guessed from the log. The `jqsp_jax` logger says
    what was read.

    Args:
        source: A log: a path, `-` for standard input, a DataFrame, a list of these, or a folder of files.
            Or a WS-DREAM folder or zip, or a MovieLens folder.
        users: A context table with a row per user. An id without measurements becomes a cold node.
        services: The same for the services.
        nodes: One context table in place of those two. It says that the log is a mesh: its users and its
            services are the same nodes.
        schema: What the columns mean: a `Schema`, a TOML file such as `schema` writes, or the name of a
            preset. The next arguments win over it.
        attributes: The measured columns. By default, those named like a measure of quality. Where a name
            does not tell the kind, add it: "total:time", or likewise ":rate", ":share" or ":rating".
        user_column: The column of user ids.
        service_column: The column of service ids.
        time_column: The column that says when each call was made.
        time_format: Its format, such as "day-first" or "month-first".
        success: A column of success flags or of HTTP status codes. "status=1,2" also names the values that
            mean success.
        failure: A column that is blank, 0 or false unless the call failed.
        timeout: A time of this or more is no measurement, but marks a call that failed.
        ignore: Columns that play no part.
        aggregate: How the calls of a pair are combined: "median" (the default), "mean" or "p95".
        since: Leave out the calls before this time.
        until: Leave out the calls at or after this time.
        weight: A column that says how much each pair counts in an evaluation.
        encoding: That of the text files, if it is detected wrongly.

    Returns:
        A row per pair, with every call kept under `calls`.

    Raises:
        InputError: With the file, the row or column, and the fix.

    Examples:
        >>> import jqsp_jax as jq
        >>> data = jq.read("data/probes.csv", users="data/users.csv", attributes="rt")
        >>> data.attribute_names, len(data.users)
        (('rt',), 24)
    """
    arguments = SchemaArguments(
        attributes=attributes,
        user_column=user_column,
        service_column=service_column,
        time_column=time_column,
        time_format=time_format,
        success=success,
        failure=failure,
        timeout=timeout,
        ignore=ignore,
        aggregate=aggregate,
    )
    if (path := _data_set_path(source)) is not None:
        is_for_a_log = replace(arguments, attributes=None, aggregate=None) != SchemaArguments()
        if is_for_a_log or any(given is not None for given in (nodes, schema, since, until, weight)):
            raise InputError(
                f"{path} is a data set with no columns and no times, so only its attributes can be chosen"
            )
        data = with_context(_read_data_set(path, arguments, encoding), users, services, encoding, first=True)
        note_context(data)
        _check_values(data, str(path))
        return data
    log = arguments.open(source, _stated(schema, is_mesh=nodes is not None), encoding)
    context = _context_tables(*both_sides(users, services, nodes), log.stated, encoding)
    with advised(log.stated):
        complete = arguments.infer(log, weight).settled()
        weight = weight and log.table.column(weight)
        data = measure_first_log(log.table, complete, log.stated, context, (since, until), weight)
        _check_values(data, log.table.name)
    return data


def read_more(
    source: Sources | Measurements,
    like: Measurements,
    *,
    users: Source | None = None,
    services: Source | None = None,
    schema: Schema | PathLike | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    weight: str | None = None,
    encoding: str | None = None,
) -> Measurements:
    """Reads a later log, such as a test or an update, by the schema of earlier measurements.

    Args:
        source: The later log, or measurements that were read on their own. It may be empty.
        like: The earlier measurements.
        users: A context table that describes new users.
        services: A context table that describes new services.
        schema: What holds for this log alone, such as a unit or the format of its dates.
        since: Leave out the calls before this time.
        until: Leave out the calls at or after this time.
        weight: A column that says how much each pair counts in an evaluation.
        encoding: That of the text files, if it is detected wrongly.

    Returns:
        The later log's pairs, with the attributes and units of `like`. An attribute that it lacks is NaN.
        The nodes are those of `like`, and then the new ones.

    Raises:
        InputError: If the log has none of the attributes, or its values seem to be in another unit.

    Examples:
        >>> import jqsp_jax as jq
        >>> first = jq.read("data/probes.csv")
        >>> jq.read_more("data/office_probes.csv", first).users.ids[-1]
        'office'
    """
    if not isinstance(source, Measurements) and (path := _data_set_path(source)) is not None:
        source = _read_data_set(path, SchemaArguments(), encoding)
    if isinstance(source, Measurements):
        check_already_read(source, schema=schema, since=since, until=until, weight=weight)
        return with_context(renumbered(source, like), users, services, encoding)
    try:
        log = open_later_log(source, like, _stated(schema), encoding)
    except EmptyTableError:
        log = None
    if log is None or not len(log.table):
        logger.info("The log has no rows.")
        data = Measurements.of(like.calls.take(np.empty(0, int)), like.attributes, like.schema)
    else:
        with advised(log.stated):
            data = measure_later_log(log, like, (since, until), weight and log.table.column(weight))
    return with_context(data, users, services, encoding)


def check_already_read(
    data: Measurements,
    *,
    schema: Schema | PathLike | None,
    since: Moment | None,
    until: Moment | None,
    weight: str | None,
) -> None:
    """Raises an `InputError` for an argument that needs a log, because `data` has already been read."""
    if any(given is not None for given in (schema, since, until)):
        raise InputError("a schema and times to cut at apply only to a log that has not been read yet")
    if weight is not None and data.weight is None:
        raise InputError(f"these measurements hold no weights; read them with {argument('weight', weight)}")


def schema(
    source: Sources,
    *,
    users: Source | None = None,
    services: Source | None = None,
    nodes: Source | None = None,
    schema: Schema | PathLike | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    encoding: str | None = None,
    **arguments: Any,
) -> str:
    """Shows what `read` takes the columns of a log to mean, as TOML with comments.

    Where `read` would stop with a question, the text holds that question and the lines that answer it.

    Args:
        source: The log.
        users: As for `read`.
        services: As for `read`.
        nodes: As for `read`.
        schema: As for `read`.
        since: As for `read`.
        until: As for `read`.
        encoding: As for `read`.
        **arguments: The arguments of `read` from `attributes` to `aggregate`.

    Returns:
        The text of a schema file. Save it, correct it, and give it to `read` as `schema`.

    Raises:
        InputError: If the log cannot be read as a table.

    Examples:
        >>> import jqsp_jax as jq
        >>> "[outcomes.success]" in jq.schema("data/probes.csv")
        True
    """
    if (path := _data_set_path(source)) is not None:
        raise InputError(f"{path} is a data set whose layout is known, so it has no schema; give a log")
    given = SchemaArguments(**arguments)
    log = given.open(source, _stated(schema, is_mesh=nodes is not None), encoding)
    table, stated = log.table, log.stated
    complete, questions = given.infer(log)
    context = _context_tables(*both_sides(users, services, nodes), stated, encoding)
    for question in questions:
        logger.warning(f"{question.text} {question.advice}".strip())
    try:
        if not questions:  # only the calls show which context columns are computed from them
            complete = measure_first_log(table, complete, stated, context, (since, until), None).schema
    except InputError as error:  # which the schema may be the way to mend
        logger.warning(f"With this schema, reading stops at: {error}")
    if not stated.user_context and not complete.user_fields:
        complete = replace(complete, user_context=None)
    if not stated.service_context and not complete.service_fields:
        complete = replace(complete, service_context=None)
    unused = [column for column in table.columns if column not in complete.columns]
    return schema_text(complete, questions, unused)


def both_sides(
    users: Source | None, services: Source | None, nodes: Source | None
) -> tuple[Source | None, Source | None]:
    """The context tables of the users and of the services. `nodes` stands for both."""
    if nodes is None:
        return users, services
    if users is not None or services is not None:
        raise InputError(
            f"{argument('nodes')} describes both sides, so give it without {argument('users')} and "
            f"{argument('services')}"
        )
    return nodes, nodes


def _stated(schema: Schema | PathLike | None, *, is_mesh: bool = False) -> Schema:
    stated = stated_schema(schema)
    return replace(stated, mesh=True) if is_mesh else stated


def _context_tables(
    users: Source | None, services: Source | None, stated: Schema, encoding: str | None
) -> dict[Side, Table]:
    return {
        side: read_table(given, encoding=encoding, stated=stated.file.for_other_tables())
        for side, given in zip(SIDES, (users, services), strict=True)
        if given is not None
    }


def _data_set_path(source: Sources) -> Path | None:
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if not isinstance(source, str | os.PathLike):
        return None
    path = as_path(source)
    return path if is_wsdream(path) or is_movielens(path) else None


def _read_data_set(path: Path, arguments: SchemaArguments, encoding: str | None) -> Measurements:
    data = read_movielens(path) if is_movielens(path) else read_wsdream(path, encoding)
    if arguments.attributes is not None:
        data = data.select([entry.partition(":")[0] for entry in listed(arguments.attributes)])
    logger.info(
        f"{path}: {len(data):,} pairs of {len(data.users):,} users and {len(data.services):,} services"
    )
    return replace(data, schema=Schema(aggregate=arguments.aggregate or "median"))


def _check_values(data: Measurements, name: str) -> None:
    for attribute, values in zip(data.attributes, data.values.T, strict=True):
        if np.isnan(values).all():
            if data.log and not (data.log.success > 0).any():
                causes = listing(map(repr, data.schema.outcomes or [attribute.name]))
                raise InputError(
                    f"{name}: every call failed, by column {causes}, so there is nothing to fit. If "
                    "that is a "
                    f"misreading, name the values of success with {argument('success', 'COLUMN=VALUE')}"
                )
            raise InputError(
                f"{name}, column {attribute.name!r}: no row has a measured value; fill the column, "
                f"or leave it out with {argument('attributes')}"
            )
    if not data.attributes:
        raise InputError(f"{name} has no measured value and no outcome of any call")
