"""Arranging stored runs in a grid by their records alone, where no table of contents names them.

Runs share a row only if their records agree on the model, the settings, the code and what the model saw.
"""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from statistics import mode
from typing import Any, NamedTuple

from jqsp_jax.errors import InputError, listing
from jqsp_jax.evaluation.benchmark.cells import Cell, SweepPoint, outcome_of
from jqsp_jax.evaluation.benchmark.contents import Contents
from jqsp_jax.evaluation.benchmark.digests import digest
from jqsp_jax.evaluation.benchmark.model_specs import setting_text
from jqsp_jax.evaluation.benchmark.records import Record
from jqsp_jax.models.registry import MODELS

logger = logging.getLogger(__name__)


class _Line(NamedTuple):
    """A model's row of the tables, before it has a label. `traits` tell it from others of that model."""

    model: str
    traits: dict[str, str]
    cells: list[Cell]


def reconstruct(records: list[Record]) -> Contents:
    """Works out the rows and the sweeps of some runs.

    Args:
        records: The runs of one folder; at least one.

    Returns:
        Their grid. It has no outside predictions and no published figures, since runs do not record them.

    Raises:
        InputError: If the runs are of several data sets, whose errors cannot be compared.
    """
    _check_one_data_set(records)
    if unchecked := sum(record["format"] == 1 for record in records):
        logger.warning(
            f"{unchecked} runs are in format 1, which has no checksum and does not name its data or code. "
            "Runs of a model with equal settings are taken to be of the same data and code."
        )
    records = _without_superseded(sorted(records, key=_order))
    lines = [line for family in _grouped(records, _family) for line in _lines(family)]
    labels = [_label(line, lines) for line in lines]
    cells = [
        cell._replace(label=label) for label, line in zip(labels, lines, strict=True) for cell in line.cells
    ]
    return Contents(
        attributes=list(dict.fromkeys(name for record in records for name in record["result"]["scores"])),
        labels=labels,
        cells=sorted(cells, key=lambda cell: (cell.density, cell.seed)),
        outside=[],
        published=[],
        gains_over="dnm",
        given_split=_is_given(records[0]),
    )


def _check_one_data_set(records: list[Record]) -> None:
    """Format 1 shows its data only in the number and the mean of the test values, which is MAE over NMAE."""
    named = [record for record in records if record["data"]]
    tests: dict[Hashable, list[tuple[Record, int, float]]] = defaultdict(list)
    for record in records:
        if _is_given(record) != _is_given(records[0]):
            raise _mixed(records[0], record)
        if record["data"] and record["data"] != named[0]["data"]:
            raise _mixed(named[0], record)
        for attribute, scores in record["result"]["scores"].items():
            if scores.get("nmae"):
                split = "given" if _is_given(record) else record["split"]
                tests[split, attribute].append((record, scores["pairs"], scores["mae"] / scores["nmae"]))
    for (first, first_pairs, first_mean), *others in tests.values():
        for record, pairs, mean in others:
            if pairs != first_pairs or not math.isclose(mean, first_mean):
                raise _mixed(first, record)


def _mixed(one: Record, other: Record) -> InputError:
    return InputError(
        f"the runs {one['name']} and {other['name']} were scored on different data, or one of them is "
        "damaged; to report on the runs that fit one data set, run its benchmark again with --reuse-stale"
    )


def _without_superseded(records: list[Record]) -> list[Record]:
    """A run was redone because its code or context had changed, so the runs before it are of another kind."""
    kept: dict[tuple[str, str, bool], Record] = {}
    for variant in _grouped(records, _variant):
        repeats = _grouped(variant, lambda record: (record["split"], record["sweep_candidate"]))
        redone = [runs[-1]["finished"] for runs in repeats if _scores(runs[0]) != _scores(runs[-1])]
        for record in variant:
            if record["finished"] >= min(redone, default=""):
                kept[_variant(record), record["split"], record["sweep_candidate"]] = record
    names = {record["name"] for record in kept.values()}
    if dropped := [record["name"] for record in records if record["name"] not in names]:
        logger.warning(f"Leaving out {len(dropped)} runs of models that were run again: {listing(dropped)}.")
    return [record for record in records if record["name"] in names]


def _lines(family: list[Record]) -> list[_Line]:
    """The family's sweep, if it has one, and a row for each choice of settings that was run for itself."""
    trials = [record for record in family if record["sweep_candidate"]]
    fits = [record for record in family if not record["sweep_candidate"]]
    model = family[0]["model"]
    lines = []
    winners: set[str] = set()
    if trials:
        cells = _sweep_cells(trials, fits)
        lines.append(_Line(model, _traits(family[0]) | {"sweep": "yes"}, cells))
        by_name = {record["name"]: record for record in family}
        outcomes = filter(None, (outcome_of(cell, by_name.get) for cell in cells))
        winners = {record["name"] for outcome in outcomes for record in outcome.records}
    for variant in _grouped(fits, _variant):
        if any(record["name"] not in winners for record in variant):
            settings = {name: setting_text(value) for name, value in variant[0]["settings"].items()}
            cells = [Cell(model, record["density"], record["seed"], record["name"]) for record in variant]
            lines.append(_Line(model, settings | _traits(variant[0]), cells))
    return lines


def _sweep_cells(trials: list[Record], fits: list[Record]) -> list[Cell]:
    """A split that lacks a candidate gives an unfinished cell, so every winner had the same rivals."""
    candidates = {_variant(record): record["settings"] for record in trials}
    changes = _changes(candidates)
    files = {
        (_variant(record), record["split"], record["sweep_candidate"]): record["name"]
        for record in trials + fits
    }
    cells = []
    for first, *_ in _grouped(trials, lambda record: record["split"]):
        split = first["split"]
        sweep = tuple(
            SweepPoint(*change, files.get((variant, split, True), ""), files.get((variant, split, False), ""))
            for change, variant in changes
        )
        cells.append(Cell(first["model"], first["density"], first["seed"], "", sweep))
    return cells


def _changes(candidates: dict[str, dict[str, Any]]) -> list[tuple[tuple[str, str], str]]:
    """Each candidate's setting and value. A sweep changes one setting at a time, from the usual values."""
    names = dict.fromkeys(name for settings in candidates.values() for name in settings)
    texts = {
        variant: {name: setting_text(settings.get(name)) for name in names}
        for variant, settings in candidates.items()
    }
    swept = [name for name in names if len({settings[name] for settings in texts.values()}) > 1]
    usual = {name: mode(settings[name] for settings in texts.values()) for name in swept}
    changes = []
    for variant, settings in texts.items():
        changed = [name for name in swept if settings[name] != usual[name]]
        if len(changed) > 1 or not swept:
            changes.append((("settings", _listed({name: settings[name] for name in swept})), variant))
        else:
            changes += [((name, settings[name]), variant) for name in changed or swept]
    return sorted(changes, key=lambda change: (change[0][0], _by_size(change[0][1])))


def _by_size(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        return math.inf


def _traits(record: Record) -> dict[str, str]:
    """All but the settings that can set two runs of one model apart."""
    code = record["code"]
    return {
        "context": (record["context_data"] or "yes")[:8] if record["context"] else "no",
        "joint": "yes" if record["joint"] else "no",
        "attributes": " ".join(record["result"]["scores"]),
        "code": digest(code)[:8] if code else "unknown",
    }


def _label(line: _Line, lines: list[_Line]) -> str:
    """The model's name, and what tells this row from the model's other rows."""
    others = [other.traits for other in lines if other.model == line.model and other is not line]
    telling = {
        name: value
        for name, value in line.traits.items()
        if any(other.get(name, value) != value for other in others)
    }
    if others and "sweep" in line.traits:
        telling["sweep"] = "yes"
    # Rows that read alike must still not share a mean.
    if any(all(other.get(name) == value for name, value in telling.items()) for other in others):
        telling["row"] = str(1 + lines.index(line))
    return f"{line.model} ({_listed(telling)})" if telling else line.model


def _listed(values: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _family(record: Record) -> str:
    return json.dumps([record["model"], _traits(record)])


def _variant(record: Record) -> str:
    return json.dumps([_family(record), record["settings"]], sort_keys=True)


def _scores(record: Record) -> Any:
    return record["result"]["scores"]


def _is_given(record: Record) -> bool:
    return bool(record["split"].startswith("given"))


def _order(record: Record) -> tuple[str, int]:
    """Format 1 counts whole seconds, in which several baselines finish."""
    names = list(MODELS)
    return record["finished"], names.index(record["model"]) if record["model"] in names else len(names)


def _grouped(records: Iterable[Record], key: Callable[[Record], Hashable]) -> list[list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return list(groups.values())
