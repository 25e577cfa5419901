"""From a log's files to one table with a row per call, by its preset and its layout."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from jqsp_jax.core.column_names import SIDES, names_an_id
from jqsp_jax.core.layout import Layout
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.schema import Schema
from jqsp_jax.errors import InputError, argument, listing, unknown
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.ingest.infer.ids import named_like_ids
from jqsp_jax.ingest.infer.layout import reshape
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.ingest.presets import NO_PRESET, find_preset, preset_names, recognises
from jqsp_jax.ingest.presets.overlay import as_far_as_present, overlaid
from jqsp_jax.ingest.reshape import with_columns
from jqsp_jax.ingest.schema_file import load_schema
from jqsp_jax.io.formats import Source, peek_fields, read_table, read_tables, table_sources
from jqsp_jax.io.joining import join_tables
from jqsp_jax.io.table import Table

logger = logging.getLogger(__name__)

Sources = Source | Sequence[Source]
"""A log: one table, several, or a folder of them."""


class Log(NamedTuple):
    """A log that is ready for its columns to be given their parts.

    Attributes:
        table: A row per call, unless there is a question.
        stated: What the user and the preset say of that table, with the layout that made it.
        questions: What stood in the way.
        is_one_user_in_doubt: Whether all calls have one user only because no user column was found.
    """

    table: Table
    stated: Schema
    questions: list[Question]
    is_one_user_in_doubt: bool = False


class _File(NamedTuple):
    source: Source
    name: str
    fields: set[str]

    @property
    def label(self) -> str:
        return str(self.source) if self.name else "the DataFrame"

    def fits(self, schema: Schema) -> bool:
        return recognises(schema.signature, schema.file_names, self.fields, self.name)


def stated_schema(schema: Schema | PathLike | None) -> Schema:
    """The schema that an argument gives: itself, that in a file, or one that only names a preset."""
    if schema is None or isinstance(schema, Schema):
        return schema or Schema()
    name = os.fspath(schema)
    if as_path(schema).is_file() or not name.replace("-", "").replace("_", "").isalnum():
        loaded = load_schema(schema)
        return replace(loaded, preset=loaded.preset or as_path(schema).stem) if loaded.is_preset else loaded
    return Schema(preset=name.casefold())


def open_first_log(
    sources: Sources, stated: Schema, given: Schema, measured: Sequence[str], encoding: str | None
) -> Log:
    """Reads and reshapes the log that a model will be fitted on.

    Args:
        sources: The log.
        stated: What a schema says of it.
        given: What arguments say. Unlike a preset, they must not name a column that the log lacks.
        measured: The columns that an argument names as measured.
        encoding: That of the text files, if it is detected wrongly.
    """
    files = _peek(sources, encoding)
    preset, stated = _preset_and_rest(files, stated)
    stated = overlaid(stated, given)
    table = _read(files, overlaid(preset, stated), encoding)
    if not len(table):
        raise InputError(
            f"{table.name} has no rows below its header ({listing(table.columns)}); add measurements"
        )
    return _reshaped(table, preset, stated, measured or list(stated.attributes), is_optional=preset.is_preset)


def open_later_log(sources: Sources, like: Measurements, stated: Schema, encoding: str | None) -> Log:
    """Reads and reshapes a later table: as the first log if it has that format, and else by its own."""
    first = like.schema
    files = _peek(sources, encoding)
    shape = Schema(preset=first.preset, signature=first.signature, file=first.file, layout=first.layout)
    if first.preset == NO_PRESET and stated.preset is None:
        stated = replace(stated, preset=NO_PRESET)
    preset, stated = _preset_and_rest(files, stated)
    is_alike = (preset.preset, preset.signature) == (first.preset, first.signature)
    if preset.is_preset and is_alike and preset.file_names == first.file_names:
        # What the user made of the preset at first still holds. It only adds outcomes that were missing then.
        known = (*first.outcomes, *first.ignore)
        base = replace(
            shape, outcomes={name: rule for name, rule in preset.outcomes.items() if name not in known}
        )
    elif preset.is_preset:
        base = preset
    elif _has_the_format_of(files[0], first):
        base = shape if stated.file == Schema().file else replace(shape, file=Schema().file)
    else:
        base = Schema(file=first.file.for_other_tables())

    # Whoever the first log's user was, a later one with no user column comes from there too.
    only_user = first.layout.one_user or (str(like.users.ids[0]) if len(like.users) == 1 else None)
    users = Layout(user_from=first.layout.user_from) if first.layout.user_from else Layout(one_user=only_user)
    base = replace(base, layout=replace(base.layout, one_user=users.one_user, user_from=users.user_from))
    table = _read(files, overlaid(base, stated), encoding)
    if not len(table):
        return Log(table, stated, [])
    return _reshaped(
        table, base, stated, [*stated.attributes, *first.attributes], is_optional=True, first=first
    )


def open_pairs(source: Source, like: Measurements, encoding: str | None) -> Table:
    """Reads a table of pairs: a plain one, or a log, whose calls are then the pairs."""
    first = like.schema
    file = _peek(source, encoding)[0]
    is_a_log = first.preset != NO_PRESET and find_preset(file.fields, file.name) is not None
    if not is_a_log and not (first.file.header and _has_the_format_of(file, first)):
        table = read_table(source, encoding=encoding, stated=first.file.for_other_tables())
        has = {side: table.find(first.id_column(side)) or named_like_ids(table, side) for side in SIDES}
        is_plain = replace(first.layout, one_user=None, unused=()) == Layout() and first.file.rows is None
        if all(has.values()) or (is_plain and len(like.users) > 1):
            return table
        if has["service"] and len(like.users) == 1:
            return with_columns(table, {"user": like.users.ids[0]})
    log = open_later_log(source, like, Schema(), encoding)
    if log.questions:
        raise InputError(f"{log.questions[0].text} Give a table with the columns 'user' and 'service'")
    ids = {"user": log.stated.user, "service": log.stated.service}
    return with_columns(
        log.table,
        {
            first.id_column(side): log.table.frame[name]
            for side in SIDES
            if (name := log.table.find(ids[side]))
        },
    )


def _reshaped(
    table: Table,
    base: Schema,
    stated: Schema,
    measured: Sequence[str],
    *,
    is_optional: bool,
    first: Schema | None = None,
) -> Log:
    how = overlaid(base, stated)
    if base.preset not in (None, NO_PRESET):
        logger.info(f"{table.name}: read by the preset {base.preset!r}")
    reshaped = reshape(table, stated=how, measured=measured, is_optional=is_optional, first=first)
    present = as_far_as_present(base, reshaped.table)
    if first is None and base.outcomes and not present.outcomes and not reshaped.questions:
        logger.warning(
            f"{table.name} has none of {listing(base.outcomes)}, so failed calls may pass for fast ones"
        )
    complete = replace(overlaid(present, stated), layout=reshaped.layout)
    if not reshaped.has_users and stated.user not in (None, "user"):
        reshaped.table.column(str(stated.user))  # raises, since the log lacks it
    if not reshaped.has_users:
        complete = replace(complete, user="user")
    is_stated = (stated if first else how).layout.one_user is not None
    is_in_doubt = not reshaped.has_users and reshaped.layout.one_user is not None and not is_stated
    return Log(reshaped.table, complete, reshaped.questions, is_in_doubt)


def _peek(sources: Sources, encoding: str | None) -> list[_File]:
    return [
        _File(
            source,
            as_path(source).name if isinstance(source, str | os.PathLike) else "",
            peek_fields(source, encoding),
        )
        for source in table_sources(sources)
    ]


def _read(files: Sequence[_File], schema: Schema, encoding: str | None) -> Table:
    return join_tables(read_tables([file.source for file in files], encoding=encoding, stated=schema.file))


def _preset_and_rest(files: Sequence[_File], stated: Schema) -> tuple[Schema, Schema]:
    """The preset of these files, which is blank if they have none, and what the user says beyond it."""
    if stated.is_preset:
        return stated, Schema()
    if stated.preset == NO_PRESET:
        return Schema(), stated
    if stated.preset is not None and stated.preset not in (names := preset_names()):
        raise unknown("preset", stated.preset, names, "No file has that name either.")
    telling = [file for file in files if file.fields] or files[:1]  # an empty file has no format
    found = [find_preset(file.fields, file.name, stated.preset) for file in telling]
    for file, preset in zip(telling, found, strict=True):
        if preset != found[0]:
            one, other = (
                f"the preset {one.path.stem!r}" if one else "no preset" for one in (found[0], preset)
            )
            raise InputError(
                f"{telling[0].label} fits {one}, but {file.label} fits {other}. Give the files of one format "
                "together, and add any other calls with `update`; or name one format with "
                f"{argument('schema')}"
            )
    return (found[0].schema() if found[0] else Schema()), stated


def _has_the_format_of(file: _File, first: Schema) -> bool:
    if first.file.header is not None:
        return not any(map(names_an_id, file.fields))
    # Where the schema says how to find the header, a look at the file without it proves nothing.
    return not first.signature or not file.fields or file.fits(first)
