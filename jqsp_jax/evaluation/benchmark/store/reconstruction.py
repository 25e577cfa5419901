"""Working out a manifest from the records of stored runs, for a folder that has none.

Runs share a row only if their records agree on the model, the settings, the code and what the model saw.
A *family* is the runs that agree on all of these but the settings. A *variant* agrees on the settings too.
"""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from statistics import mode
from typing import Any, NamedTuple

from jqsp_jax.errors import InputError, argument, listing
from jqsp_jax.evaluation.benchmark.jobs import CandidateRuns, Job, gather_job_result
from jqsp_jax.evaluation.benchmark.model_specs import setting_text
from jqsp_jax.evaluation.benchmark.store.digests import digest
from jqsp_jax.evaluation.benchmark.store.manifest import Manifest
from jqsp_jax.evaluation.benchmark.store.records import Record
from jqsp_jax.models.registry import MODELS

logger = logging.getLogger(__name__)


class _ModelRow(NamedTuple):
    """A model's row of the tables, before it has a label. `traits` tell it from the model's others."""

    model: str
    traits: dict[str, str]
    jobs: list[Job]


def reconstruct(records: list[Record]) -> Manifest:
    """Works out the rows and the sweeps of some runs.

    Args:
        records: The runs of one folder; at least one.

    Returns:
        Their manifest. It has no outside predictions and no published figures, since runs do not record them.

    Raises:
        InputError: If the runs are of several data sets or protocols, whose errors cannot be compared.
    """
    _check_one_protocol(records)
    _check_one_data_set(records)
    if unchecked := sum(record["format"] == 1 for record in records):
        logger.warning(
            f"{unchecked} runs are in format 1, which has no checksum and does not name its data or code. "
            "Runs of a model with equal settings are taken to be of the same data and code."
        )
    records = _without_superseded(sorted(records, key=_finishing_order))
    rows = [row for family in _grouped(records, _family) for row in _rows_of_family(family)]
    labels = [_label(row, rows) for row in rows]
    jobs = [job._replace(label=label) for label, row in zip(labels, rows, strict=True) for job in row.jobs]
    return Manifest(
        attributes=list(dict.fromkeys(name for record in records for name in record["result"]["scores"])),
        labels=labels,
        jobs=sorted(jobs, key=lambda job: (job.density, job.seed)),
        outside=[],
        published=[],
        gains_over="dnm",
        given_split=_split_kind(records[0]) != "density",
        by_time=_split_kind(records[0]) == "later",
        conditions=records[0].get("conditions", {}),
        cold_start=records[0].get("cold_start", False),
        metrics=list(dict.fromkeys(name for record in records for name in _extra(record).get("metrics", ()))),
        units={name: unit for record in records for name, unit in record.get("units", {}).items()},
    )


def _check_one_protocol(records: list[Record]) -> None:
    first, *others = _grouped(records, lambda record: digest(record.get("conditions", {})))
    if others:
        raise InputError(
            f"the runs {first[0]['name']} and {others[0][0]['name']} follow different protocols, so they "
            "cannot share a table; run the benchmark that you want again, which reuses its stored runs"
        )


def _extra(record: Record) -> dict[str, Any]:
    return dict(record.get("extra_scores", {}))


def _check_one_data_set(records: list[Record]) -> None:
    """Refuses runs of several data sets.

    Format 1 shows its data only in the number of the test values and in their mean, which is MAE over NMAE.
    """
    named = [record for record in records if record["data"]]
    tests: dict[Hashable, list[tuple[Record, int, float]]] = defaultdict(list)
    for record in records:
        if _split_kind(record) != _split_kind(records[0]):
            raise _mixed_data_error(records[0], record)
        if record["data"] and record["data"] != named[0]["data"]:
            raise _mixed_data_error(named[0], record)
        for attribute, scores in record["result"]["scores"].items():
            if scores.get("nmae"):
                split = record["split"] if _split_kind(record) == "density" else _split_kind(record)
                tests[split, attribute].append((record, scores["pairs"], scores["mae"] / scores["nmae"]))
    for (first, first_pairs, first_mean), *others in tests.values():
        for record, pairs, mean in others:
            if pairs != first_pairs or not math.isclose(mean, first_mean):
                raise _mixed_data_error(first, record)


def _mixed_data_error(one: Record, other: Record) -> InputError:
    return InputError(
        f"the runs {one['name']} and {other['name']} were scored on different data, or one of them is "
        "damaged; to report on the runs that fit one data set, run its benchmark again with "
        f"{argument('reuse_stale', True)}"
    )


def _without_superseded(records: list[Record]) -> list[Record]:
    """Leaves out the runs of a variant that are older than a run which was redone with another result.

    That run was redone because its code or context had changed, so the older runs are not comparable.
    """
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


def _rows_of_family(family: list[Record]) -> list[_ModelRow]:
    """Makes a row for the family's sweep, if it has one, and one for each variant that is not a refit."""
    validation_runs = [record for record in family if record["sweep_candidate"]]
    fits = [record for record in family if not record["sweep_candidate"]]
    model = family[0]["model"]
    rows = []
    winners: set[str] = set()
    if validation_runs:
        jobs = _sweep_jobs(validation_runs, fits)
        rows.append(_ModelRow(model, _traits(family[0]) | {"sweep": "yes"}, jobs))
        by_name = {record["name"]: record for record in family}
        job_results = filter(None, (gather_job_result(job, by_name.get) for job in jobs))
        winners = {record["name"] for result in job_results for record in result.records}
    for variant in _grouped(fits, _variant):
        if any(record["name"] not in winners for record in variant):
            settings = {name: setting_text(value) for name, value in variant[0]["settings"].items()}
            jobs = [Job(model, record["density"], record["seed"], record["name"]) for record in variant]
            rows.append(_ModelRow(model, settings | _traits(variant[0]), jobs))
    return rows


def _sweep_jobs(validation_runs: list[Record], fits: list[Record]) -> list[Job]:
    """Makes a job per split. One that lacks a candidate is unfinished, so all splits compare the same."""
    candidates = {_variant(record): record["settings"] for record in validation_runs}
    changes = _swept_values(candidates)
    files = {
        (_variant(record), record["split"], record["sweep_candidate"]): record["name"]
        for record in validation_runs + fits
    }
    jobs = []
    for first, *_ in _grouped(validation_runs, lambda record: record["split"]):
        split = first["split"]
        sweep = tuple(
            CandidateRuns(
                *change, files.get((variant, split, True), ""), files.get((variant, split, False), "")
            )
            for change, variant in changes
        )
        jobs.append(Job(first["model"], first["density"], first["seed"], "", sweep))
    return jobs


def _swept_values(candidates: dict[str, dict[str, Any]]) -> list[tuple[tuple[str, str], str]]:
    """Works out which setting each candidate changes, and to which value.

    A sweep changes one setting at a time, so the most common value of a setting is taken as its base value.

    Args:
        candidates: The settings of each variant.

    Returns:
        Items of the form `((setting, value), variant)`, sorted by setting and value.
    """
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
    return sorted(changes, key=lambda change: (change[0][0], _numeric_order(change[0][1])))


def _numeric_order(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        return math.inf


def _traits(record: Record) -> dict[str, str]:
    """Lists what can differ between two runs of one model, apart from the settings."""
    code = record["code"]
    return {
        "context": (record["context_data"] or "yes")[:8] if record["context"] else "no",
        "joint": "yes" if record["joint"] else "no",
        "attributes": " ".join(record["result"]["scores"]),
        "code": digest(code)[:8] if code else "unknown",
        "outliers": setting_text(_extra(record).get("outliers", 0)),
        "metrics": digest(metrics)[:8] if (metrics := _extra(record).get("metrics")) else "none",
    }


def _label(row: _ModelRow, rows: list[_ModelRow]) -> str:
    """Joins the model's name and the traits in which this row differs from the model's other rows."""
    others = [other.traits for other in rows if other.model == row.model and other is not row]
    differences = {
        name: value
        for name, value in row.traits.items()
        if any(other.get(name, value) != value for other in others)
    }
    if others and "sweep" in row.traits:
        differences["sweep"] = "yes"
    # Rows that read alike must still not share a mean.
    if any(all(other.get(name) == value for name, value in differences.items()) for other in others):
        differences["row"] = str(1 + rows.index(row))
    return f"{row.model} ({_listed(differences)})" if differences else row.model


def _listed(values: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _family(record: Record) -> str:
    return json.dumps([record["model"], _traits(record)])


def _variant(record: Record) -> str:
    return json.dumps([_family(record), record["settings"]], sort_keys=True)


def _scores(record: Record) -> Any:
    return record["result"]["scores"]


def _split_kind(record: Record) -> str:
    """Gives the first word of the split's name: "density", "given" or "later"."""
    return str(record["split"].partition("-")[0])


def _finishing_order(record: Record) -> tuple[str, int]:
    """Orders runs by time. Format 1 counts whole seconds, so the order of the models breaks ties."""
    names = list(MODELS)
    return record["finished"], names.index(record["model"]) if record["model"] in names else len(names)


def _grouped(records: Iterable[Record], key: Callable[[Record], Hashable]) -> list[list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return list(groups.values())
