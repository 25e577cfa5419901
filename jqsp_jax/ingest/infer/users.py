"""Who made the calls of a log that has no user column: one machine, or one for each file."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import normalise
from jqsp_jax.core.layout import Layout
from jqsp_jax.core.schema import Schema, TimeColumn
from jqsp_jax.errors import InputError, argument, listing
from jqsp_jax.ingest.file_names import files_of_rows, user_of_file
from jqsp_jax.ingest.infer.context import may_be_context
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.ingest.infer.times import complete_time, find_time_column
from jqsp_jax.ingest.reshape import Codes, cell_codes
from jqsp_jax.ingest.times import read_times
from jqsp_jax.io.table import Table

ONE_USER = "local"

_MACHINES = r".*(user|client|probe|host|node|site|agent|office|machine|vm|pc|server|worker|location)"
_PARTS = (
    r".*(run|part|day|week|month|hour|batch|chunk|round|log|result|out|output|test|data|export)s?"
    r"|morning|noon|afternoon|evening|night|old|new|before|after|first|second|latest|current|previous"
)
_SHORT_DATE = r"(?<!\d)(\d\d(0\d|1[0-2])[0-3]\d|[0-3]\d[-_.][0-3]\d)(?![\d.])"
_ABOUT_A_CALL = (
    r".*(size|bytes|length|method|protocol|contenttype|count|attempts?|retries|comment|notes?)"
    r"|run|iteration|min|max|avg|mean|median|std|p\d+"
)
_ROW_IDS = r"(request|trace|call|row)?id|row|index|seq|n|unnamed\d+"
_SAMPLE = 1000


def guess_users(table: Table, service: str, metric: str | None) -> Layout | Question:
    """Decides whether the files of a log come from one machine, or each from its own.

    Args:
        table: The joined files.
        service: The column of service ids.
        metric: The column that names each row's metric, if there is one.

    Returns:
        A layout with only `one_user` or `user_from`, or a question.
    """
    file, paths = files_of_rows(table)
    for layout in Layout(user_from="file"), Layout(user_from="folder"):
        names, user = np.unique(
            [user_of_file(path, str(layout.user_from)) for path in paths], return_inverse=True
        )
        if len(names) > 1:
            break
    if len(names) == 1 or (metric is not None and _splits_by(table, metric, user[file])):
        return Layout(one_user=ONE_USER)
    are_users = _are_users(table, names.tolist(), user[file], service)
    if are_users is not None:
        return layout if are_users else Layout(one_user=ONE_USER)
    return Question(
        f"{table.name} has no user column, and the names of the {layout.user_from}s ({listing(names)}) do "
        "not show whether they come from one machine. Is each name a user?",
        f'[layout]\nuser_from = "{layout.user_from}"  # or, if they do: one_user = "{ONE_USER}"',
        "Say so with `user_from` or `one_user` under [layout] in a schema.",
    )


def possible_user_columns(table: Table, schema: Schema) -> list[str]:
    """The columns with no part in the schema whose cells could tell several users apart."""
    taken = set(map(table.find, [*schema.columns, *schema.ignore]))
    free = [column for column in table.columns if column not in taken and not schema.is_unused(column)]
    return [column for column in free if _could_be_users(table, column)]


def doubt_about_one_user(table: Table, columns: Sequence[str]) -> Question:
    """The question about a log with no known user column, but with these possible ones."""
    return Question(
        f"{table.name} has no user column by a known name, but {listing(map(repr, columns))} may tell users "
        "apart. Which column holds the users?",
        f'user = "COLUMN"\n# Or, if all calls come from one machine, under [layout]: one_user = "{ONE_USER}"',
        f"Choose it with {argument('user_column', columns[0])}. If all calls come from one machine, give "
        f"{argument('ignore', ','.join(columns))}.",
    )


def doubt_about_later_users(table: Table, first: Schema) -> Question:
    """The question about a later log with no user column, where the first one does not settle its users."""
    return Question(
        f"{table.name} has no user column, such as {first.id_column('user')!r}; its columns are "
        f"{listing(map(repr, table.columns))}. Whose calls are these?",
        '[layout]\none_user = "NAME"  # or: user_from = "file"; or at the top: user = "COLUMN"',
    )


def _could_be_users(table: Table, column: str) -> bool:
    if not may_be_context(column) or re.fullmatch(_ABOUT_A_CALL, normalise(column)):
        return False
    first = table.only([column]).take(np.arange(min(len(table), _SAMPLE))).text(column).dropna()
    if first.str.fullmatch(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?").any():
        return False
    is_a_row_id = re.fullmatch(_ROW_IDS, normalise(column)) and first.is_unique
    return not is_a_row_id and bool(cell_codes(table, column).max() > 0)


def _are_users(table: Table, names: Sequence[str], user: Codes, service: str) -> bool | None:
    """Whether the distinct names of a log's files are its users; None if that is in doubt."""
    stems = {re.sub(r"[\W\d_]+", "", name.casefold()) for name in names}
    if all(re.search(r"\d+(\.\d+){3}", name) for name in names):
        return True
    if _splits_by(table, service, user) and _are_named_after_services(table, names, user, service):
        return False
    are_parts = all(re.fullmatch(_PARTS, stem) for stem in stems)
    if len(stems) > 1 and "" not in stems and not are_parts:
        return None if _splits_by(table, service, user) else True

    # The names differ only in a number, or tell of a time. One machine cannot write two such files at once.
    overlap = _overlap_in_time(table, user)
    if are_parts or all(re.search(_SHORT_DATE, name) for name in names):
        return None if overlap else False
    if all(re.fullmatch(_MACHINES, stem) for stem in stems):
        return None if overlap is False else True
    return False if overlap is False else None


def _splits_by(table: Table, column: str, user: Codes) -> bool:
    """Whether no value of a column stands in the files of two names."""
    return bool(pd.Series(user).groupby(cell_codes(table, column)).nunique().max() == 1)


def _are_named_after_services(table: Table, names: Sequence[str], user: Codes, service: str) -> bool:
    pairs = table.text(service).to_frame("id").assign(user=user).drop_duplicates().dropna()
    return all(normalise(names[at]) in normalise(id_) for id_, at in pairs.itertuples(index=False, name=None))


def _overlap_in_time(table: Table, user: Codes) -> bool | None:
    """Whether two of the files cover the same time. None if the log has no clock."""
    column = find_time_column(table, table.columns)
    rule = column and complete_time(table, TimeColumn(column=column), table.columns)
    if not isinstance(rule, TimeColumn):
        return None
    try:
        time = read_times(table, rule)
    except InputError:  # which is reported when the log is read
        return None
    spans = pd.Series(time).groupby(user).agg(["min", "max"]).sort_values(["min", "max"])
    starts, ends = spans.to_numpy().T
    return bool(((starts[1:] < ends[:-1]) | (starts[1:] == starts[:-1])).any())
