"""The grid of a benchmark. Each cell is one model on one split, with its sweep if it has one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from jqsp_jax.data.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.grid.entries import Candidate, Entry, Recipe
from jqsp_jax.evaluation.grid.protocol import Pairs, Split, drawn_split, given_split
from jqsp_jax.evaluation.grid.store import Store
from jqsp_jax.evaluation.grid.trials import Trial

Row = dict[str, Any]


class Cell(NamedTuple):
    """A place in the grid. `entry` is an index into the study's entries."""

    density: float
    seed: int
    entry: int


class Outcome(NamedTuple):
    """A cell's rows of the four tables in `Results`."""

    runs: list[Row]
    sweeps: list[Row]
    curves: list[Row]
    calibration: list[Row]


@dataclass(frozen=True)
class Study:
    """All that a process needs to work on any cell. With `test`, `data` is the training set."""

    data: Measurements
    test: Pairs | None
    entries: list[Entry]
    store: Store
    _latest: dict[tuple[float, int], Split] = field(default_factory=dict)

    def split(self, density: float, seed: int) -> Split:
        """Only the latest split is kept: cells come in the order of their splits, which can be large."""
        if (density, seed) not in self._latest:
            self._latest.clear()
            self._latest[density, seed] = (
                drawn_split(self.data, density, seed)
                if self.test is None
                else given_split(self.data, self.test, seed)
            )
        return self._latest[density, seed]

    def stored(self, cell: Cell) -> Outcome | None:
        """The cell's outcome, if all its runs are in the store."""
        return _outcome(self.entries[cell.entry], self.split(cell.density, cell.seed), self.store.find)

    def is_stale(self, cell: Cell) -> bool:
        """Whether stale runs would complete the cell."""
        entry, split = self.entries[cell.entry], self.split(cell.density, cell.seed)
        return _outcome(entry, split, replace(self.store, reuse_stale=True).find) is not None

    def run(self, cell: Cell) -> tuple[Cell, Outcome]:
        """Does the cell's missing runs."""
        entry, split = self.entries[cell.entry], self.split(cell.density, cell.seed)
        try:
            outcome = _outcome(entry, split, self.store.find_or_run)
        except InputError as error:
            raise InputError(f"{entry.label} on the split {split.name}: {error}") from error
        assert outcome is not None
        return cell, outcome


def _outcome(
    entry: Entry, split: Split, obtain: Callable[[Recipe, Split, bool], Trial | None]
) -> Outcome | None:
    tried = []
    for candidate in entry.candidates:
        if (trial := obtain(candidate.recipe, split, True)) is None:
            return None
        tried.append((candidate, trial))

    outcome, names = Outcome([], [], [], []), split.train.attribute_names
    place = {"model": entry.label, "density": split.density, "seed": split.seed}
    finals: dict[str, Trial] = {}
    for name in (name for name, warm in zip(names, split.warm.T, strict=True) if warm.any()):
        # Each split picks for itself, because one split's validation pairs are another's test pairs.
        winner = min(tried, key=lambda pair: pair[1]["validation"].get(name, math.inf))[0] if tried else None
        recipe = winner.recipe if winner else entry.recipe
        if (final := finals.get(recipe.digest) or obtain(recipe, split, False)) is None:
            return None
        finals[recipe.digest] = final
        row = place | {"attribute": name}
        inputs = {"context": recipe.context, "learned_from": ", ".join(names) if recipe.joint else name}
        chosen = {"chosen": f"{winner.setting}={winner.value}"} if winner else {}
        outcome.runs.append(row | inputs | chosen | _figures(final, name))
        outcome.sweeps.extend(row | point for point in _sweep(tried, winner, name))
        outcome.calibration.extend(
            place | point for point in final["calibration"] if point["attribute"] == name
        )
    histories = [history for final in finals.values() for history in final["histories"]]
    outcome.curves.extend(
        place | {"fit": fit} | step for fit, history in enumerate(histories) for step in history
    )
    return outcome


def _sweep(tried: list[tuple[Candidate, Trial]], winner: Candidate | None, name: str) -> Iterator[Row]:
    for candidate, trial in tried:
        point = {"setting": candidate.setting, "value": candidate.value, "chosen": candidate is winner}
        yield point | {"validation_mae": trial["validation"].get(name, math.nan)} | _figures(trial, name)


def _figures(trial: Trial, name: str) -> Row:
    return {**trial["scores"][name], **{key: trial[key] for key in ("fit_seconds", "predict_seconds")}}
