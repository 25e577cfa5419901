"""From scores to choices: the best of each group that meets the requirements, and its fallback."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.current import Held, is_clearly_better, reason_for_change
from jqsp_jax.selection.failures import Severity
from jqsp_jax.selection.query import Labels
from jqsp_jax.selection.ranking import Ranker, ScoreGrid, best_first
from jqsp_jax.selection.requirements import Requirements

Mask = Bool[np.ndarray, "user service"]
Picks = Int[np.ndarray, "user group"]
"""A candidate for each user and group; -1 where there is none."""


class Choices(NamedTuple):
    """What to list for some users.

    Attributes:
        rows: A row per listed service: the user's `row` in the grid, the `candidate`, its `rank` and its
            `role`. With current choices, also `previous`, `changed` and `reason`.
        chance: Each pair's chance of meeting the requirements; NaN for a service that is not on offer.
        choice: The first choices.
        fallback: The fallbacks.
    """

    rows: pd.DataFrame
    chance: Float[np.ndarray, "user service"]
    choice: Picks
    fallback: Picks


@dataclass(frozen=True, eq=False)
class Chooser:
    """The rules of one query.

    Attributes:
        ranker: Scores the pairs.
        services: The candidates.
        k: How many to list for each user and group.
        exclude_measured: Whether a service that the user has measured is left out.
        requirements: What a service must probably do.
        groups: Which candidates are interchangeable; None if all are. No label is blank.
        across: What a fallback may not share with the first choice; None for no fallback.
        current: What `read_current` returned, if there are choices to keep.
        min_gain: By what fraction a service must beat a current one.
    """

    ranker: Ranker
    services: Rows
    k: int
    exclude_measured: bool
    requirements: Requirements
    groups: Labels | None
    across: Labels | None
    current: pd.DataFrame | None
    min_gain: float

    def choose(self, users: Rows, grid: ScoreGrid) -> Choices:
        """Makes the choices for the users of one grid."""
        pairs = np.repeat(users, len(self.services)), np.tile(self.services, len(users))
        shape = grid.cost.shape
        on_offer = ~(grid.is_measured & self.exclude_measured) & ~grid.is_itself
        chance, doubt = np.ones(shape), np.zeros(shape)
        if self.requirements:
            chance = self.requirements.chance(*pairs, grid.severity.ravel()).reshape(shape)
        if self.current is not None:
            doubt = self.ranker.beliefs.doubt(self.ranker.position, *pairs).doubt.reshape(shape)
        is_eligible = on_offer & (chance >= self.requirements.min_chance)
        order = self._by_group(grid.order(~is_eligible))
        contest = _Contest(self, users, grid, order, doubt, on_offer, chance)

        candidates = np.arange(len(self.services))
        choice = contest.pick("choice", is_eligible)
        fallback = np.full_like(choice, -1)
        if self.across is not None:
            # A blank may stand for the same provider, and a service that fails is no way out.
            differs = self.across.differ(candidates, choice[:, self.group])
            fallback = contest.pick("fallback", is_eligible & differs & (grid.severity == Severity.WORKS))

        is_choice, is_fallback = (picks[:, self.group] == candidates for picks in (choice, fallback))
        order = self._by_group(_reordered(order, ~is_choice))
        rank = 1 + candidates - np.repeat(self.starts, np.bincount(self.group))
        is_listed = (rank <= self.k) & np.take_along_axis(is_eligible, order, axis=1)
        row, place = np.nonzero(is_listed | np.take_along_axis(is_fallback, order, axis=1))
        candidate = order[row, place]
        role = np.select([is_choice[row, candidate], is_fallback[row, candidate]], ["choice", "fallback"], "")
        rows = pd.DataFrame({"row": row, "candidate": candidate, "rank": rank[place], "role": role})
        if self.current is not None:
            rows = rows.join(contest.changes(rows, choice))
        return Choices(rows, np.where(on_offer, chance, np.nan), choice, fallback)

    @cached_property
    def group(self) -> Int[np.ndarray, " service"]:
        """Each candidate's group."""
        return np.zeros(len(self.services), int) if self.groups is None else self.groups.code

    @cached_property
    def starts(self) -> Int[np.ndarray, " group"]:
        """Where each group begins, once the candidates are sorted by group."""
        sizes = np.bincount(self.group)
        return np.asarray(np.cumsum(sizes) - sizes)

    def _by_group(self, order: Int[np.ndarray, "user place"]) -> Int[np.ndarray, "user place"]:
        return order if self.groups is None else _reordered(order, np.broadcast_to(self.group, order.shape))


def _reordered(order: Int[np.ndarray, "user place"], key: np.ndarray) -> Int[np.ndarray, "user place"]:
    """Sorts each user's candidates by a key. Those with equal keys stay in order."""
    return np.take_along_axis(order, best_first(np.take_along_axis(key, order, axis=1)), axis=1)


@dataclass(frozen=True, eq=False)
class _Contest:
    """The candidates of one grid, in `order` by group and then from best to worst."""

    chooser: Chooser
    users: Rows
    grid: ScoreGrid
    order: Int[np.ndarray, "user place"]
    doubt: Float[np.ndarray, "user service"]
    on_offer: Mask
    chance: Float[np.ndarray, "user service"]

    def pick(self, role: str, is_eligible: Mask) -> Picks:
        """The best eligible candidate of each group. A current one stays unless another is clearly better."""
        best = self._first(is_eligible)
        if self.chooser.current is None:
            return best
        held = self._held[role].candidate
        may_stay = (held >= 0) & np.take_along_axis(is_eligible, held, axis=1)
        is_better = is_clearly_better(
            self.chooser.ranker, self.grid, self.doubt, held[:, self.chooser.group], self.chooser.min_gain
        )
        challenger = self._first(is_eligible & is_better)
        return np.where(may_stay, np.where(challenger >= 0, challenger, held), best)

    def changes(self, rows: pd.DataFrame, choice: Picks) -> pd.DataFrame:
        """The columns `previous`, `changed` and `reason` for the listed rows."""
        cells = [
            self._change(row, candidate, role, choice) if role else (None, False, "")
            for row, candidate, role in zip(rows["row"], rows["candidate"], rows["role"], strict=True)
        ]
        types = {"previous": "str", "changed": "bool", "reason": "str"}
        return pd.DataFrame(cells, columns=list(types)).astype(types)

    def _change(self, row: int, new: int, role: str, choice: Picks) -> tuple[str | None, bool, str]:
        chooser = self.chooser
        group = chooser.group[new]
        old_id, old = (each[row, group] for each in self._held[role])
        if old == new:
            return old_id, False, ""
        if old_id is None:
            reason = f"There was no {role} before."
        elif old < 0 or not self.on_offer[row, old]:
            reason = f"{old_id} is no longer a candidate."
        elif self.grid.severity[row, old] > self.grid.severity[row, new]:
            reason = reason_for_change(chooser.ranker, self.grid, row, old, new, old_id)
        elif self.chance[row, old] < chooser.requirements.min_chance:
            reason = (
                f"{old_id} now has a chance of only {self.chance[row, old]:.0%} to meet the requirements."
            )
        elif role == "fallback" and chooser.across and not chooser.across.differ(old, choice[row, group]):
            reason = f"{old_id} is not known to differ from the choice in {chooser.across.name}."
        else:
            reason = reason_for_change(chooser.ranker, self.grid, row, old, new, old_id)
        return old_id, True, reason

    @cached_property
    def _held(self) -> dict[str, Held]:
        current, groups = self.chooser.current, len(self.chooser.starts)
        assert current is not None
        return {role: Held.of(current, role, self.users, groups) for role in ("choice", "fallback")}

    def _first(self, mask: Mask) -> Picks:
        """The first marked candidate of each user and group."""
        count = self.order.shape[1]
        places = np.where(np.take_along_axis(mask, self.order, axis=1), np.arange(count), count)
        first = np.minimum.reduceat(places, self.chooser.starts, axis=1)
        return np.where(first < count, np.take_along_axis(self.order, first % count, axis=1), -1)
