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
from jqsp_jax.ingest.reshape import cell_codes
from jqsp_jax.ingest.times import read_times
from jqsp_jax.io.table import Table

ONE_USER = "local"

_MACHINES = r"(user|client|probe|host|node|site|agent|office|machine|vm|pc|pi|server|worker|location)"
_PARTS = r"(run|part|day|week|month|hour|batch|chunk|round|log|result|out|output|test|data|export)s?"
_ABOUT_A_CALL = (
    r".*(size|bytes|length|method|protocol|contenttype|count|attempts?|retries|requestid|traceid|comment|notes?)"
    r"|id|row|index|seq|n|run|iteration|unnamed\d+|min|max|avg|mean|median|std|p\d+"
)
_SAMPLE = 1000


def guess_users(table: Table, service: str) -> Layout | Question:
    """Decides whether the files of a log come from one machine, or each from its own.

    Args:
        table: The joined files.
        service: The column of service ids.

    Returns:
        A layout with only `one_user` or `user_from`, or a question.
    """
    file, files = files_of_rows(table)
    one = Layout(one_user=ONE_USER)
    if len(files) == 1:
        return one
    for layout in Layout(user_from="file"), Layout(user_from="folder"):
        names = [user_of_file(path, str(layout.user_from)) for path in files]
        if len(set(names)) > 1:
            break
    else:
        return one
    user = np.unique(names, return_inverse=True)[1][file]
    services = cell_codes(table, service)
    stems = {re.sub(r"[\W\d_]+", "", name.casefold()) for name in names}
    are_addresses = all(re.search(r"\d+(\.\d+){3}", name) for name in names)
    if are_addresses or (len(stems) == 1 and re.fullmatch(f".*{_MACHINES}", min(stems))):
        return layout
    if len(np.unique(services * len(files) + user)) == len(np.unique(services)):
        if _are_named_after(names, user, table, service):
            return one
    elif len(stems) > 1 and "" not in names:
        return layout
    elif (overlap := _overlap_in_time(table, user)) is False or (
        overlap is None and all(re.fullmatch(f"|.*{_PARTS}", stem) for stem in stems)
    ):
        return one
    return Question(
        f"{table.name} has no user column, and the names of the files "
        f"({listing(dict.fromkeys(filter(None, names)))}) do not show whether they come from one machine. Is "
        "each name a user?",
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


def doubt_about_the_user(table: Table, first: Schema) -> Question:
    """The question about a later log with no user column, where the first one had several users."""
    return Question(
        f"{table.name} has no user column, such as {first.id_column('user')!r}; its columns are "
        f"{listing(map(repr, table.columns))}. Whose calls are these?",
        '[layout]\none_user = "NAME"  # or: user_from = "file"; or at the top: user = "COLUMN"',
    )


def _could_be_users(table: Table, column: str) -> bool:
    if not may_be_context(column) or re.fullmatch(_ABOUT_A_CALL, normalise(column)):
        return False
    first = table.only([column]).take(np.arange(min(len(table), _SAMPLE))).text(column).dropna()
    is_quantity = first.str.fullmatch(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?").any()
    return not is_quantity and bool(cell_codes(table, column).max() > 0)


def _are_named_after(names: Sequence[str], user: np.ndarray, table: Table, service: str) -> bool:
    """Whether each file is named after its services, as when one machine keeps a file for each."""
    pairs = table.text(service).to_frame().assign(file=user).drop_duplicates().dropna()
    distinct = np.unique(names)
    return all(
        normalise(distinct[at]) in normalise(id_) for id_, at in pairs.itertuples(index=False, name=None)
    )


def _overlap_in_time(table: Table, user: np.ndarray) -> bool | None:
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
