"""A cell of the grid: which stored runs it consists of, and the rows of results that they give."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from jqsp_jax.evaluation.benchmark.records import Record

Row = dict[str, Any]
Obtain = Callable[[str], Record | None]
"""From the name of a run's file to its record, or to None if there is none."""


class SweepPoint(NamedTuple):
    """One candidate of a sweep on one split.

    Attributes:
        setting, value: What the candidate changes.
        trial: The file of its fit without the validation pairs.
        refit: The file of its fit on all training pairs, which is needed only if it wins.
    """

    setting: str
    value: str
    trial: str
    refit: str


class Cell(NamedTuple):
    """One model on one split.

    Attributes:
        label: The model's name in the tables.
        density, seed: The split.
        run: The file of the model's fit. With a sweep, the winner's refit stands in for it.
        sweep: The candidates, if there are any.
    """

    label: str
    density: float
    seed: int
    run: str
    sweep: tuple[SweepPoint, ...] = ()

    @property
    def files(self) -> set[str]:
        """The names of all the runs that the cell may need."""
        return {name for point in self.sweep for name in (point.trial, point.refit)} or {self.run}


class Outcome(NamedTuple):
    """A cell's rows of the four tables in `Results`, and the records that they come from."""

    runs: list[Row]
    sweeps: list[Row]
    curves: list[Row]
    calibration: list[Row]
    records: list[Record]


def outcome_of(cell: Cell, obtain: Obtain, attributes: Sequence[str] | None = None) -> Outcome | None:
    """Picks the winner of the cell's sweep for each attribute, and gathers the figures.

    Args:
        cell: The cell.
        obtain: Gives each run that is needed.
        attributes: All attributes of the training data; by default those that were scored.

    Returns:
        The cell's rows, or None if one of its runs is missing.
    """
    tried = {point: record for point in cell.sweep if (record := obtain(point.trial)) is not None}
    if len(tried) < len(cell.sweep):
        return None
    first = tried[cell.sweep[0]] if tried else obtain(cell.run)
    if first is None:
        return None
    scored = list(first["result"]["scores"])
    # Each split picks for itself, because one split's validation pairs are another's test pairs.
    winners = {name: _winner(tried, name) for name in scored}
    refits = dict.fromkeys(winner.refit for winner in winners.values() if winner)
    found = {file: record for file in refits if (record := obtain(file)) is not None}
    if len(found) < len(refits):
        return None
    finals = found or {cell.run: first}

    outcome = Outcome([], [], [], [], [*tried.values(), *finals.values()])
    place = {"model": cell.label, "density": cell.density, "seed": cell.seed}
    for name, winner in winners.items():
        final = finals[winner.refit if winner else cell.run]
        row = place | {"attribute": name}
        learned_from = ", ".join(attributes or scored) if final["joint"] else name
        inputs = {"context": final["context"], "learned_from": learned_from}
        chosen = {"chosen": f"{winner.setting}={winner.value}"} if winner else {}
        outcome.runs.append(row | inputs | chosen | _figures(final, name))
        outcome.sweeps.extend(row | point for point in _sweep(tried, winner, name))
        points = final["result"]["calibration"]
        outcome.calibration.extend(place | point for point in points if point["attribute"] == name)
    histories = [history for final in finals.values() for history in final["result"]["histories"]]
    outcome.curves.extend(
        place | {"fit": fit} | step for fit, history in enumerate(histories) for step in history
    )
    return outcome


def _winner(tried: dict[SweepPoint, Record], name: str) -> SweepPoint | None:
    return min(
        tried, key=lambda point: tried[point]["result"]["validation"].get(name, math.inf), default=None
    )


def _sweep(tried: dict[SweepPoint, Record], winner: SweepPoint | None, name: str) -> Iterator[Row]:
    for point, record in tried.items():
        candidate = {"setting": point.setting, "value": point.value, "chosen": point == winner}
        validation = {"validation_mae": record["result"]["validation"].get(name, math.nan)}
        yield candidate | validation | _figures(record, name)


def _figures(record: Record, name: str) -> Row:
    trial = record["result"]
    return {**trial["scores"][name], **{key: trial[key] for key in ("fit_seconds", "predict_seconds")}}
