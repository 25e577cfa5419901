"""Rankings and logs of choices, read as pairs of a preferred service and another."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.column_names import ID_NAMES, id_stem, normalise
from jqsp_jax.core.schema import OutcomeColumn
from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.ingest.ids import read_ids
from jqsp_jax.ingest.infer.ids import find_id_column
from jqsp_jax.ingest.outcomes import read_outcome
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.io.table import Table
from jqsp_jax.selection.preferences.fields import inside

Ranking = Source | Iterable[object]
Choices = Source | Iterable[tuple[object, Iterable[object]]]
Rows = Int[np.ndarray, " row"]

logger = logging.getLogger(__name__)
# Every pair is visited many times, so the limit is one of time.
_MOST_PAIRS = 20_000_000
_PAIRS_AT_ONCE = 2**18
_RANK = ("rank", "position", "place", "order")
_CHOSEN = ("chosen", "selected", "picked")
_OFFERED = ("offered", "offers", "options", "candidates")
_OCCASION = ("choice", "offer", "decision", "round", "session", "request")


@dataclass(frozen=True)
class Evidence:
    """What the user did, as comparisons that each prefer one service to one or many others.

    Attributes:
        rows: The candidates that take part.
        ids: Their ids.
        preferred: Each comparison's preferred service, as a position in `rows`.
        other: Each comparison's other service. None stands for all the others, or all that rank later.
        ranks: Each service's rank, if the evidence is a ranking.
    """

    rows: Rows
    ids: pd.Index
    preferred: Int[np.ndarray, " comparison"]
    other: Int[np.ndarray, " comparison"] | None = None
    ranks: Float[np.ndarray, " row"] | None = None

    def is_pair(self, preferred: np.ndarray, other: np.ndarray) -> Bool[np.ndarray, "..."]:
        """Whether the user put each of these preferred services above the other. The two broadcast."""
        return np.asarray(
            preferred != other if self.ranks is None else self.ranks[preferred] < self.ranks[other]
        )

    def blocks(self) -> Iterator[tuple[Int[np.ndarray, "row 1"], Int[np.ndarray, "#row #column"]]]:
        """The preferred services and the others, in order, a few comparisons at a time."""
        everyone = np.arange(len(self.rows))[None]
        step = 1 + (_PAIRS_AT_ONCE // max(everyone.size, 1) if self.other is None else _PAIRS_AT_ONCE)
        for start in range(0, len(self.preferred), step):
            block = slice(start, start + step)
            yield self.preferred[block, None], everyone if self.other is None else self.other[block, None]


@dataclass(frozen=True)
class _Catalogue:
    """The candidates' ids, in the order of their rows."""

    name: str
    column: str
    ids: pd.Index

    def rows(self, table: Table, column: str, advice: str = "") -> Rows:
        codes, ids = read_ids(table, column)
        found: Rows = self.ids.get_indexer(ids)[codes]
        if (found < 0).any():
            row = int(found.argmin())
            with inside(table.where(row, column)):
                raise unknown(
                    "service", ids[codes[row]], self.ids[:10_000], f"It is not in {self.name}. {advice}"
                )
        return found


def read_evidence(
    candidates: Table,
    ranking: Ranking | None,
    choices: Choices | None,
    service_column: str | None,
    encoding: str | None,
) -> Evidence:
    """The pairs of whichever of `ranking` and `choices` is given."""
    if (ranking is None) == (choices is None):
        raise InputError("give either a ranking or a log of choices (--ranking or --choices), and not both")
    column = candidates.column(service_column) if service_column else _id_column(candidates)
    codes, ids = read_ids(candidates, column)
    _refuse_repeats(candidates, column, codes, "listed twice; give each candidate its own id")
    catalogue = _Catalogue(candidates.name, column, ids)

    if isinstance(ranking, str | os.PathLike | pd.DataFrame):
        return _ranking(read_table(ranking, encoding=encoding), catalogue)
    if ranking is not None:
        return _ranking(_numbered("the ranking", pd.DataFrame({column: list(ranking)})), catalogue)
    if isinstance(choices, str | os.PathLike | pd.DataFrame):
        return _log_of_choices(read_table(choices, encoding=encoding), catalogue)
    listed = [(chosen, list(offered)) for chosen, offered in choices or ()]
    log = _numbered("the choices", pd.DataFrame(listed, columns=["chosen", "offered"], dtype=object))
    return _row_per_choice(log, "chosen", log.frame["offered"], catalogue)


def _ranking(table: Table, catalogue: _Catalogue) -> Evidence:
    if table.columns[0] in catalogue.ids and table.columns[0] != catalogue.column:
        raise InputError(
            f"{table.name} starts with the id {table.columns[0]!r}; add a header row, such as 'service'"
        )
    column = table.find(catalogue.column) or (
        table.columns[0] if len(table.columns) == 1 else _id_column(table)
    )
    rows = catalogue.rows(table, column)
    rank_column = _named(table, _RANK)
    _refuse_repeats(table, column, rows, "ranked twice; keep one of its rows")
    _check_size(table, len(rows) * (len(rows) - 1) // 2)
    if rank_column and rank_column != column:
        logger.info("%s is ranked by its column %r.", table.name, rank_column)
        ranks = table.numbers(rank_column)
    else:
        ranks = np.arange(len(rows), dtype=float)
    if np.isnan(ranks).any():
        raise InputError(
            f"{table.where(int(np.isnan(ranks).argmax()))} has no rank; give it one, or drop the row"
        )
    return Evidence(rows, catalogue.ids[rows], np.arange(len(rows)), ranks=ranks)


def _log_of_choices(table: Table, catalogue: _Catalogue) -> Evidence:
    # `choice` may hold the chosen service, but `choice_id` numbers the occasions.
    chosen = _named(table, (*_as_ids(*_CHOSEN), "choice"))
    offered = _named(table, _as_ids(*_OFFERED))
    if chosen and offered:
        return _row_per_choice(table, chosen, table.text(offered).str.split("|"), catalogue)
    if chosen and len(table.columns) == 1:
        _check_size(table, len(table) * (len(catalogue.ids) - 1))
        logger.info("%s has no column offered, so every candidate counts as offered.", table.name)
        return Evidence(np.arange(len(catalogue.ids)), catalogue.ids, catalogue.rows(table, chosen))
    flag = _named(table, _CHOSEN)
    occasion = _named(table, _as_ids(*_OCCASION))
    if flag and occasion:
        return _row_per_service(table, occasion, flag, catalogue)
    raise InputError(
        f"{table.name} needs the columns chosen and offered (ids joined by |), or choice, service and chosen "
        f"(yes or no); it has {listing(table.columns)}"
    )


def _row_per_choice(table: Table, chosen: str, offers: pd.Series, catalogue: _Catalogue) -> Evidence:
    cells = offers.explode()
    choice, column = cells.index.to_numpy(), str(offers.name)
    offered = Table.of(table.name, cells.set_axis(table.row_numbers[choice]).to_frame(column))
    rows, picks = (
        catalogue.rows(offered, column, "Join the offered ids with |."),
        catalogue.rows(table, chosen),
    )
    missing = np.bincount(choice[rows == picks[choice]], minlength=len(table)) == 0
    if missing.any():
        row = int(missing.argmax())
        raise InputError(
            f"{table.where(row)}: {catalogue.ids[picks[row]]!r} was chosen but not offered; add it there"
        )
    return _chosen_against_the_rest(choice, rows, picks, catalogue)


def _row_per_service(table: Table, occasion: str, flag: str, catalogue: _Catalogue) -> Evidence:
    (choice, names), is_chosen = (
        read_ids(table, occasion),
        read_outcome(table, flag, OutcomeColumn(kind="flag"), None) == 1,
    )
    rows = catalogue.rows(table, table.find(catalogue.column) or _id_column(table))
    counts = np.bincount(choice[is_chosen], minlength=len(names))
    if (counts != 1).any():
        first = int(np.argmax(counts != 1))
        raise InputError(
            f"{table.where(int(np.argmax(choice == first)))}: {occasion} {names[first]!r} has "
            f"{counts[first]} chosen services; mark exactly one of those offered"
        )
    picks = np.empty(len(names), int)
    picks[choice[is_chosen]] = rows[is_chosen]
    return _chosen_against_the_rest(choice, rows, picks, catalogue)


def _chosen_against_the_rest(
    choice: Rows, offered: Rows, picks: Int[np.ndarray, " choice"], catalogue: _Catalogue
) -> Evidence:
    rejected = (offered != picks[choice]) & ~_repeated(choice, offered)
    rows, positions = np.unique([picks[choice[rejected]], offered[rejected]], return_inverse=True)
    preferred, other = positions.reshape(2, -1)
    return Evidence(rows, catalogue.ids[rows], preferred, other)


def _id_column(table: Table) -> str:
    is_named = any(id_stem(column) in ID_NAMES["service"] for column in table.columns)
    plain = None if is_named else _named(table, ("id", "name", *_as_ids("candidate", "pattern")))
    return plain or find_id_column(table, "service")


def _named(table: Table, names: tuple[str, ...]) -> str | None:
    """The column with the earliest of `names`, whatever its case and punctuation."""
    return next((column for name in names for column in table.columns if normalise(column) == name), None)


def _as_ids(*stems: str) -> tuple[str, ...]:
    """The names of a column that holds ids. Beside `choice_id`, `choice_name` only describes the choice."""
    return tuple(stem + ending for stem in stems for ending in ("", "id", "name"))


def _numbered(name: str, cells: pd.DataFrame) -> Table:
    return Table(name, cells, pd.RangeIndex(1, len(cells) + 1))


def _repeated(*columns: Rows) -> Bool[np.ndarray, " row"]:
    return pd.DataFrame(dict(enumerate(columns))).duplicated().to_numpy()


def _refuse_repeats(table: Table, column: str, rows: Rows, problem: str) -> None:
    if (repeated := _repeated(rows)).any():
        row = int(repeated.argmax())
        raise InputError(f"{table.where(row, column)}: {table.text(column)[row]!r} is {problem}")


def _check_size(table: Table, pairs: int) -> None:
    if pairs > _MOST_PAIRS:
        raise InputError(
            f"{table.name} makes {pairs:,} pairs, and the limit is {_MOST_PAIRS:,}; give fewer rows"
        )
