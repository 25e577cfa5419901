"""Today's choices: reading them from an earlier result, and deciding whether to keep them."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.column_names import Side, unused_name
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import argument, listing
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.io.json.main import NoRecordsError
from jqsp_jax.io.table import Table
from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.failures import Severity
from jqsp_jax.selection.query import Labels, has_users, read_id_column
from jqsp_jax.selection.ranking import Ranker, ScoreGrid

logger = logging.getLogger(__name__)

_DEVIATIONS = 0.67  # with this lead, the odds are three to one that a gain is real


def group_column(groups: Labels) -> str:
    """The name of the groups' column in a result. It gives way to those that `read_current` needs."""
    return unused_name(groups.name, ("user", "rank", "service", "role"))


def read_current(
    ranker: Ranker, source: Source, services: Rows, groups: Labels | None, encoding: str | None
) -> pd.DataFrame:
    """Reads an earlier result of `recommend`, or any table of services.

    Returns:
        For each `user`, `group` and `role`, the `service` id and its `candidate` number, which is -1 if it
        is no candidate now. A table with no users has the user -1, which stands for all.
    """
    data = ranker.model.data
    try:
        table = read_table(source, encoding=encoding, stated=data.schema.file.for_other_tables())
    except NoRecordsError:  # JSON has no header to show when nothing was chosen
        table = read_table(pd.DataFrame(columns=["user", "service"]))
    ids = read_id_column(ranker.model, table, "service")
    candidate = pd.Index(services).get_indexer(_find(data, "service", ids))
    rows = pd.DataFrame({"user": -1, "group": 0, "service": ids, "candidate": candidate})
    if groups is not None:
        stated = groups.values.get_indexer(pd.Index(_cells(table, group_column(groups))))
        rows["group"] = np.where(candidate >= 0, groups.code[candidate], stated)
    rows["role"] = np.where(_cells(table, "role").str.strip().str.lower() == "fallback", "fallback", "choice")
    rows["rank"] = pd.to_numeric(_cells(table, "rank"), errors="coerce")
    if has_users(ranker.model, table):
        rows["user"] = _find(data, "user", read_id_column(ranker.model, table, "user"))
        rows = rows[rows["user"] >= 0]
    return rows.sort_values("rank", kind="stable").drop_duplicates(["user", "group", "role"])


def _find(data: Measurements, side: Side, ids: "pd.Series[str]") -> Rows:
    """The rows of these ids. An unknown one gets -1 and a note, since it may be misspelt."""
    rows = data.nodes(side).rows(ids)
    if (rows < 0).any():
        strangers = listing(ids[rows < 0].unique())
        logger.warning(f"The model does not know these {side}s of {argument('current')}: {strangers}")
    return rows


def _cells(table: Table, name: str) -> "pd.Series[str]":
    """The cells of a column; blanks if there is no such column."""
    found = table.find(name)
    return pd.Series(table.text(found).to_numpy() if found else [None] * len(table), dtype="str")


class Held(NamedTuple):
    """What some users have today in one role.

    Attributes:
        service: The service's id, or None.
        candidate: Its number among the candidates, or -1.
    """

    service: np.ndarray
    candidate: Int[np.ndarray, "user group"]

    @classmethod
    def of(cls, current: pd.DataFrame, role: str, users: Rows, groups: int) -> "Held":
        """Lays out the part of what `read_current` returned that concerns these users."""
        held = cls(np.full((len(users), groups), None), np.full((len(users), groups), -1))
        rows = current[(current["role"] == role) & (current["group"] >= 0)]
        asked = users if (current["user"] >= 0).all() else np.full(len(users), -1)
        found = pd.DataFrame({"user": asked, "row": np.arange(len(users))}).merge(rows, on="user")
        held.service[found["row"], found["group"]] = found["service"]
        held.candidate[found["row"], found["group"]] = found["candidate"]
        return held


def is_clearly_better(
    ranker: Ranker,
    grid: ScoreGrid,
    doubt: Float[np.ndarray, "user service"],
    rival: Int[np.ndarray, "user service"],
    min_gain: float,
) -> Bool[np.ndarray, "user service"]:
    """Whether each service beats its `rival`: it fails less badly, or it is probably better by `min_gain`."""
    cost = ranker.scaled_cost(grid.cost if ranker.lower_is_better else -grid.cost)
    margin = np.log1p(min_gain) if ranker.attribute.is_positive else 0
    rival_cost, rival_doubt, rival_severity = (
        np.take_along_axis(each, rival, axis=1) for each in (cost, doubt, grid.severity)
    )
    has_lead = rival_cost - cost > margin + _DEVIATIONS * np.hypot(doubt, rival_doubt)
    return np.asarray((grid.severity < rival_severity) | ((grid.severity == rival_severity) & has_lead))


def reason_for_change(ranker: Ranker, grid: ScoreGrid, row: int, old: int, new: int, old_id: str) -> str:
    """Why a clearly better candidate takes the place of `old`."""
    if grid.severity[row, old] > grid.severity[row, new]:
        return f"{old_id} {'is down' if grid.severity[row, old] >= Severity.IS_DOWN else 'mostly fails'}."
    name = ranker.attribute.name
    if ranker.pessimistic:
        name += "_high" if ranker.lower_is_better else "_low"
    values = f"{name} {grid.value[row, new]:.3g} against {grid.value[row, old]:.3g}"
    shares = [f"{grid.availability[row, one]:.0%}" for one in (new, old)]
    if grid.availability[row, new] - grid.availability[row, old] > 0.01:
        values += f", and availability {' against '.join(shares)}"
    return f"It is clearly better than {old_id}: {values}."
