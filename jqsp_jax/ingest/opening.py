"""From a log's files to one table with a row per call, by its preset and its layout."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from jqsp_jax.core.column_names import SIDES, names_an_id
from jqsp_jax.core.file_format import FileFormat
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


@contextmanager
def advised(schema: Schema) -> Iterator[None]:
    """Adds a preset's advice to a refusal in the block."""
    try:
        yield
    except InputError as error:
        if not schema.advice or schema.advice in str(error):
            raise
        raise type(error)(f"{str(error).rstrip('.')}. {schema.advice}") from error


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
    if not measured and not stated.attributes:
        _refuse_if_only_advice(files, preset)
    with advised(preset):
        table = _read(files, overlaid(preset, stated), encoding)
        if not len(table):
            raise InputError(
                f"{table.name} has no rows below its header ({listing(table.columns)}); add measurements"
            )
        return _reshaped(
            table, preset, stated, measured or list(stated.attributes), is_optional=preset.is_preset
        )


def open_later_log(sources: Sources, like: Measurements, stated: Schema, encoding: str | None) -> Log:
    """Reads and reshapes a later table: as the first log if it has that format, and else by its own."""
    files = _peek(sources, encoding)
    is_chosen = stated.preset is not None or stated.is_preset
    is_plain = not is_chosen and _needs_no_preset(files[0], like.schema)
    preset, stated = (Schema(), stated) if is_plain else _preset_and_rest(files, stated)
    if not stated.attributes and not preset.has_the_preset_of(like.schema):
        _refuse_if_only_advice(files, preset)
    base = _later_base(_telling(files)[0], like.schema, preset, is_chosen=is_chosen)
    base = replace(base, layout=replace(base.layout, one_user=None, user_from=like.schema.layout.user_from))
    if stated.file != FileFormat():
        base = replace(base, file=preset.file)
    with advised(preset):
        table = _read(files, overlaid(base, stated), encoding)
        if not len(table):
            return Log(table, stated, [])
        return _reshaped(
            table,
            base,
            stated,
            [*stated.attributes, *(one.name for one in like.attributes if not one.from_outcomes)],
            is_optional=True,
            like=like,
        )


def open_pairs(source: Source, like: Measurements, encoding: str | None) -> Table:
    """Reads a table of pairs: a plain one, or a log, whose calls are then the pairs."""
    first = like.schema
    if not _is_a_log(_peek(source, encoding)[0], first):
        table = read_table(source, encoding=encoding, stated=first.file.for_other_tables())
        has = {side: table.find(first.id_column(side)) or named_like_ids(table, side) for side in SIDES}
        if has["service"] and not has["user"] and len(like.users) == 1:
            return with_columns(table, {"user": like.users.ids[0]})
        if all(has.values()) or (first.layout == Layout() and first.file.rows is None):
            return table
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
    like: Measurements | None = None,
) -> Log:
    how = overlaid(base, stated)
    if base.preset not in (None, NO_PRESET):
        logger.info(f"{table.name}: read by the preset {base.preset!r}")
    reshaped = reshape(table, stated=how, measured=measured, is_optional=is_optional, like=like)
    present = as_far_as_present(base, reshaped.table)
    if like is None and base.outcomes and not present.outcomes and not reshaped.questions:
        logger.warning(
            f"{table.name} has none of {listing(base.outcomes)}, so failed calls may pass for fast ones. "
            f"{base.advice or ''}".strip()
        )
    complete = replace(overlaid(present, stated), layout=reshaped.layout)
    if not reshaped.has_users and stated.user not in (None, "user"):
        reshaped.table.column(str(stated.user))  # raises, since the log lacks it
    if not reshaped.has_users:
        complete = replace(complete, user="user")
    is_stated = how.layout.one_user is not None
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
    telling = _telling(files)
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
    chosen = found[0].schema() if found[0] else Schema()
    fields = telling[0].fields
    if chosen.signature and fields and fields.isdisjoint(chosen.signature) and stated.file == FileFormat():
        raise InputError(
            f"{telling[0].label} has none of the fields of the preset {chosen.preset!r} "
            f"({listing(chosen.signature)}); choose another preset, or leave out {argument('schema')}"
        )
    return chosen, stated


def _refuse_if_only_advice(files: Sequence[_File], preset: Schema) -> None:
    """A preset that says nothing of the columns is for a tool's file that holds no calls."""
    if preset.advice and replace(preset, preset=None, signature=(), file_names=(), advice=None) == Schema():
        raise InputError(f"{_telling(files)[0].label}: {preset.advice}")


def _telling(files: Sequence[_File]) -> Sequence[_File]:
    """The files that show their format, which an empty one does not."""
    return [file for file in files if file.fields] or files[:1]


def _needs_no_preset(file: _File, first: Schema) -> bool:
    """A file with the first log's own id columns is read as that was, even if a preset would fit it."""
    has_the_ids = {first.user, first.service} <= file.fields
    return first.preset == NO_PRESET or (first.preset is None and has_the_ids)


def _is_a_log(file: _File, first: Schema) -> bool:
    """Whether a file is seen to be a tool's output before it is read."""
    if file.fits(first) or (first.file.header is not None and _has_the_format_of(file, first)):
        return True
    return not _needs_no_preset(file, first) and find_preset(file.fields, file.name) is not None


def _later_base(file: _File, first: Schema, preset: Schema, *, is_chosen: bool) -> Schema:
    """What holds for a later file before its own schema: the first log's format, or its own preset."""
    stored = Schema(
        preset=first.preset,
        signature=first.signature,
        file_names=first.file_names,
        file=first.file,
        layout=first.layout,
    )
    if preset.is_preset and preset.has_the_preset_of(first):
        # What the user made of the preset at first still holds. It only adds outcomes that were missing then.
        known = (*first.outcomes, *first.ignore)
        outcomes = {name: rule for name, rule in preset.outcomes.items() if name not in known}
        return replace(stored, outcomes=outcomes, advice=preset.advice)
    if preset.is_preset and (is_chosen or not file.fits(first) or preset.preset == first.preset):
        return preset
    return stored if _has_the_format_of(file, first) else Schema(file=first.file.for_other_tables())


def _has_the_format_of(file: _File, first: Schema) -> bool:
    if first.file.header is not None:
        return not any(map(names_an_id, file.fields))
    # Where the schema says how to find the header, a look at the file without it proves nothing.
    return not first.signature or not file.fields or file.fits(first)
