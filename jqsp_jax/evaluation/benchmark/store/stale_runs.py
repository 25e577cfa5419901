"""Deciding whether a stale run may stand in for a missing one.

A run is *stale* if it has the model, the settings and the split that are asked for, but another file name.
A revision, the user's own code or the context has then changed, or the run is in format 1. The digest in its
name cannot be computed again, so it is judged by what its record says.
"""

import json
import math
from dataclasses import MISSING, fields, is_dataclass

from jqsp_jax.evaluation.benchmark.model_specs import ModelSpec
from jqsp_jax.evaluation.benchmark.splits import Split
from jqsp_jax.evaluation.benchmark.store.fingerprints import plain_setting
from jqsp_jax.evaluation.benchmark.store.records import Record
from jqsp_jax.evaluation.metrics import weighted_mean
from jqsp_jax.settings import settings_of


def matches_model(record: Record, spec: ModelSpec, split: Split, validate: bool) -> bool:
    """Tells whether a run had this model, with the same settings, inputs and density."""
    wanted = {
        "model": spec.fingerprint.model,
        "context": spec.context,
        "sweep_candidate": validate,
        "density": split.density,
    }
    if spec.joint or spec.separate:
        wanted["joint"] = spec.joint
    return wanted.items() <= record.items() and _matches_settings(record, spec)


def matches_test_set(record: Record, split: Split) -> bool:
    """Tells whether a run was scored on test values of the same number and mean as the split's.

    The record does not hold the mean, but its MAE is its NMAE times that mean.
    """
    scores = record["result"]["scores"]
    columns = {name: at for at, name in enumerate(split.train.attribute_names) if split.scored[:, at].any()}
    if scores.keys() != columns.keys():
        return False
    for name, column in columns.items():
        scored = split.scored[:, column]
        mean = weighted_mean(split.test.values[scored, column], split.test.weight[scored])
        implied_mae = scores[name].get("nmae", 0) * mean
        if scores[name]["pairs"] != scored.sum() or not math.isclose(scores[name]["mae"], implied_mae):
            return False
    return True


def _matches_settings(record: Record, spec: ModelSpec) -> bool:
    """Compares the settings. One that is newer than the run counts as having had its default."""
    if record["settings"].keys() - spec.fingerprint.settings.keys():
        return False  # the model has lost a setting, and the run may have changed it
    defaults: dict[str, object] = {}
    if is_dataclass(spec.predictor):
        defaults = {
            field.name: field.default if field.default_factory is MISSING else field.default_factory()
            for field in fields(spec.predictor)
        }
    for name, value in settings_of(spec.predictor).items():
        stored = record["settings"][name] if name in record["settings"] else plain_setting(defaults[name])
        equal_in_format_1 = record["format"] == 1 and stored == json.loads(json.dumps(value, default=repr))
        if stored != spec.fingerprint.settings[name] and not equal_in_format_1:
            return False
    return True
