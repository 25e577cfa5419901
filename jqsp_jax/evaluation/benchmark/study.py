"""The work of a benchmark: planning each cell's runs, and doing those that are missing."""

from dataclasses import dataclass, field

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.cells import Cell, Outcome, SweepPoint, outcome_of
from jqsp_jax.evaluation.benchmark.model_specs import Entry, Recipe
from jqsp_jax.evaluation.benchmark.records import Record
from jqsp_jax.evaluation.benchmark.splits import Pairs, Split, drawn_split, given_split
from jqsp_jax.evaluation.benchmark.store import Store, run_name


@dataclass(frozen=True)
class Study:
    """All that a process needs to work on any cell.

    Attributes:
        data: The measurements to split; with `test`, the training set.
        test: The user's own test pairs, if there are any.
        entries: The models, by label.
        store: Where the runs are kept.
    """

    data: Measurements
    test: Pairs | None
    entries: dict[str, Entry]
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

    def plan(self, entry: Entry, split: Split, *, reuse_stale: bool) -> Cell:
        """Names the runs of one model on one split.

        Args:
            entry: The model.
            split: The split.
            reuse_stale: Let a stale run stand in for a missing one.

        Returns:
            The cell.
        """

        def name(recipe: Recipe, *, validate: bool) -> str:
            current = run_name(recipe, split, validate)
            # Looking also refuses a run in a newer format, before any training.
            if self.store.find(current) is None and reuse_stale:
                return self.store.find_stale(recipe, split, validate) or current
            return current

        sweep = tuple(
            SweepPoint(setting, value, name(recipe, validate=True), name(recipe, validate=False))
            for setting, value, recipe in entry.candidates
        )
        run = "" if sweep else name(entry.recipe, validate=False)
        return Cell(entry.label, split.density, split.seed, run, sweep)

    def stored(self, cell: Cell) -> Outcome | None:
        """The cell's outcome, if all its runs are in the store."""
        return outcome_of(cell, self.store.find, self.data.attribute_names)

    def run(self, cell: Cell) -> tuple[Cell, Outcome]:
        """Does the cell's missing runs."""
        entry = self.entries[cell.label]
        split = self.split(cell.density, cell.seed)
        recipes = {cell.run: entry.recipe}
        for point, candidate in zip(cell.sweep, entry.candidates, strict=True):
            recipes[point.trial] = recipes[point.refit] = candidate.recipe
        trials = {point.trial for point in cell.sweep}

        def obtain(name: str) -> Record:
            return self.store.find(name) or self.store.run(recipes[name], split, validate=name in trials)

        try:
            outcome = outcome_of(cell, obtain, self.data.attribute_names)
        except InputError as error:
            raise InputError(f"{entry.label} on the split {split.name}: {error}") from error
        assert outcome is not None
        return cell, outcome
