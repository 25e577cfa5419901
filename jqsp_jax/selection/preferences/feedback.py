"""Rankings and logs of choices, read as pairs of a preferred service and another."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.schema import OutcomeColumn
from jqsp_jax.errors import InputError, argument, listing, unknown
from jqsp_jax.ingest.ids import read_ids
from jqsp_jax.ingest.infer.ids import find_id_column, first_named
from jqsp_jax.ingest.outcomes import read_outcome
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.io.table import Table
from jqsp_jax.selection.preferences.error_places import errors_at

Ranking = Source | Iterable[object]
"""A table of services, or a list of ids, best first."""
Choices = Source | Iterable[tuple[object, Iterable[object]]]
"""A log of choices: a table, or a list of (chosen id, offered ids)."""
CandidateRows = Int[np.ndarray, " row"]
"""Positions in the table of candidates."""

logger = logging.getLogger(__name__)
# Every pair is visited many times, so the limit is one of time.
_MAX_PAIRS = 20_000_000
# The size of a block of pairs, which bounds memory.
_PAIRS_PER_BLOCK = 2**18
# The search for a similar id, to suggest in a message, is slow.
_MAX_IDS_TO_SUGGEST = 10_000
# The names that each column of the feedback may have.
_RANK_NAMES = ("rank", "position", "place", "order")
_CHOSEN_NAMES = ("chosen", "selected", "picked")
_OFFERED_NAMES = ("offered", "offers", "options", "candidates")
_OCCASION_NAMES = ("choice", "offer", "decision", "round", "session", "request")


@dataclass(frozen=True)
class Feedback:
    """What the user did, as comparisons that each prefer one service to one or many others.

    Attributes:
        rows: The candidates that take part.
        ids: Their ids.
        preferred: Each comparison's preferred service, as a position in `rows`.
        other: Each comparison's other service. None stands for all the others, or all that rank later.
        ranks: Each service's rank, if the feedback is a ranking.
    """

    rows: CandidateRows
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
        """Yields the preferred services and the others, in order, a few comparisons at a time."""
        everyone = np.arange(len(self.rows))[None]
        pairs_per_comparison = max(everyone.size, 1) if self.other is None else 1
        step = 1 + _PAIRS_PER_BLOCK // pairs_per_comparison
        for start in range(0, len(self.preferred), step):
            block = slice(start, start + step)
            yield self.preferred[block, None], everyone if self.other is None else self.other[block, None]


@dataclass(frozen=True)
class _CandidateIds:
    """The candidates' ids, in the order of their rows."""

    name: str
    column: str
    ids: pd.Index

    def rows(self, table: Table, column: str, advice: str = "") -> CandidateRows:
        """Finds the candidates that a column of another table names, and refuses an unknown id."""
        codes, ids = read_ids(table, column)
        found: CandidateRows = self.ids.get_indexer(ids)[codes]
        if (found < 0).any():
            row = int(found.argmin())
            with errors_at(table.where(row, column)):
                raise unknown(
                    "service",
                    ids[codes[row]],
                    self.ids[:_MAX_IDS_TO_SUGGEST],
                    f"It is not in {self.name}. {advice}",
                )
        return found


def read_feedback(
    candidates: Table,
    ranking: Ranking | None,
    choices: Choices | None,
    service_column: str | None,
    encoding: str | None,
) -> Feedback:
    """Reads whichever of `ranking` and `choices` is given. The arguments are those of `reweight`."""
    if (ranking is None) == (choices is None):
        raise InputError(
            f"give either a ranking or a log of choices ({argument('ranking')} or {argument('choices')}), "
            "and not both"
        )
    column = candidates.column(service_column) if service_column else _id_column(candidates)
    codes, ids = read_ids(candidates, column)
    _refuse_repeats(candidates, column, codes, "listed twice; give each candidate its own id")
    known = _CandidateIds(candidates.name, column, ids)

    if isinstance(ranking, str | os.PathLike | pd.DataFrame):
        return _read_ranking(read_table(ranking, encoding=encoding), known)
    if ranking is not None:
        return _read_ranking(_table_of_list("the ranking", pd.DataFrame({column: list(ranking)})), known)
    if isinstance(choices, str | os.PathLike | pd.DataFrame):
        return _read_choices(read_table(choices, encoding=encoding), known)
    listed = [(chosen, list(offered)) for chosen, offered in choices or ()]
    log = _table_of_list("the choices", pd.DataFrame(listed, columns=["chosen", "offered"], dtype=object))
    return _read_row_per_choice(log, "chosen", log.frame["offered"], known)


def _read_ranking(table: Table, known: _CandidateIds) -> Feedback:
    """Reads a ranking, from a rank column or else from the order of the rows."""
    if table.columns[0] in known.ids and table.columns[0] != known.column:
        raise InputError(
            f"{table.name} starts with the id {table.columns[0]!r}; add a header row, such as 'service'"
        )
    column = table.columns[0] if len(table.columns) == 1 else _id_column(table, known.column)
    rows = known.rows(table, column)
    rank_column = first_named(table, _RANK_NAMES)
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
    return Feedback(rows, known.ids[rows], np.arange(len(rows)), ranks=ranks)


def _read_choices(table: Table, known: _CandidateIds) -> Feedback:
    """Reads a log of choices in any of its three layouts."""
    # `choice` may hold the chosen service, but `choice_id` numbers the occasions.
    chosen = first_named(table, (*_id_column_names(*_CHOSEN_NAMES), "choice"))
    offered = first_named(table, _id_column_names(*_OFFERED_NAMES))
    if chosen and offered:
        return _read_row_per_choice(table, chosen, table.text(offered).str.split("|"), known)
    if chosen and len(table.columns) == 1:
        _check_size(table, len(table) * (len(known.ids) - 1))
        logger.info("%s has no column offered, so every candidate counts as offered.", table.name)
        return Feedback(np.arange(len(known.ids)), known.ids, known.rows(table, chosen))
    flag = first_named(table, _CHOSEN_NAMES)
    occasion = first_named(table, _id_column_names(*_OCCASION_NAMES))
    if flag and occasion:
        return _read_row_per_service(table, occasion, flag, known)
    raise InputError(
        f"{table.name} needs the columns chosen and offered (ids joined by |), or choice, service and chosen "
        f"(yes or no); it has {listing(table.columns)}"
    )


def _read_row_per_choice(table: Table, chosen: str, offers: pd.Series, known: _CandidateIds) -> Feedback:
    """Reads a log with a column of chosen ids. `offers` holds each row's list of offered ids."""
    cells = offers.explode()
    choice = cells.index.to_numpy()
    column = str(offers.name)
    offered = Table.of(table.name, cells.set_axis(table.row_numbers[choice]).to_frame(column))
    rows = known.rows(offered, column, "Join the offered ids with |.")
    picks = known.rows(table, chosen)
    missing = np.bincount(choice[rows == picks[choice]], minlength=len(table)) == 0
    if missing.any():
        row = int(missing.argmax())
        raise InputError(
            f"{table.where(row)}: {known.ids[picks[row]]!r} was chosen but not offered; add it there"
        )
    return _chosen_against_the_rest(choice, rows, picks, known)


def _read_row_per_service(table: Table, occasion: str, flag: str, known: _CandidateIds) -> Feedback:
    """Reads a log with a row per offered service, in which the column `flag` marks the chosen ones."""
    choice, names = read_ids(table, occasion)
    is_chosen = read_outcome(table, flag, OutcomeColumn(kind="flag"), None) == 1
    rows = known.rows(table, _id_column(table, known.column))
    counts = np.bincount(choice[is_chosen], minlength=len(names))
    if (counts != 1).any():
        first = int(np.argmax(counts != 1))
        raise InputError(
            f"{table.where(int(np.argmax(choice == first)))}: {occasion} {names[first]!r} has "
            f"{counts[first]} chosen services; mark exactly one of those offered"
        )
    picks = np.empty(len(names), int)
    picks[choice[is_chosen]] = rows[is_chosen]
    return _chosen_against_the_rest(choice, rows, picks, known)


def _chosen_against_the_rest(
    choice: Int[np.ndarray, " row"],
    offered: CandidateRows,
    picks: Int[np.ndarray, " choice"],
    known: _CandidateIds,
) -> Feedback:
    """Pairs each chosen service with each other one that was offered with it.

    Args:
        choice: For each offered service, the number of its choice.
        offered: The offered services.
        picks: The chosen service of each choice.
        known: The ids of the candidates.
    """
    rejected = (offered != picks[choice]) & ~_is_repeat(choice, offered)
    rows, positions = np.unique([picks[choice[rejected]], offered[rejected]], return_inverse=True)
    preferred, other = positions.reshape(2, -1)
    return Feedback(rows, known.ids[rows], preferred, other)


def _id_column(table: Table, known_as: str | None = None) -> str:
    """Finds the services' ids. A table that holds only services may call them `id` or `name`."""
    generic_names = ("id", "name", *_id_column_names("candidate", "pattern"))
    return find_id_column(table, "service", known_as=known_as, generic_names=generic_names)


def _id_column_names(*stems: str) -> tuple[str, ...]:
    """The names of a column that holds ids. Beside `choice_id`, `choice_name` only describes the choice."""
    return tuple(stem + ending for stem in stems for ending in ("", "id", "name"))


def _table_of_list(name: str, cells: pd.DataFrame) -> Table:
    return Table(name, cells, pd.RangeIndex(1, len(cells) + 1))


def _is_repeat(*columns: Int[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
    """Whether each row equals an earlier one in all these columns."""
    return pd.DataFrame(dict(enumerate(columns))).duplicated().to_numpy()


def _refuse_repeats(table: Table, column: str, rows: CandidateRows, problem: str) -> None:
    if (repeated := _is_repeat(rows)).any():
        row = int(repeated.argmax())
        raise InputError(f"{table.where(row, column)}: {table.text(column)[row]!r} is {problem}")


def _check_size(table: Table, pairs: int) -> None:
    if pairs > _MAX_PAIRS:
        raise InputError(
            f"{table.name} makes {pairs:,} pairs, and the limit is {_MAX_PAIRS:,}; give fewer rows"
        )
