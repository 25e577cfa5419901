"""The models of a benchmark, each with its settings and the candidates of its sweep."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.evaluation.benchmark.store.fingerprints import Fingerprint, fingerprint
from jqsp_jax.models.interface import Predictor
from jqsp_jax.models.registry import find_predictor, name_of
from jqsp_jax.settings import configure, settings_of

logger = logging.getLogger(__name__)
AnyModel = str | Predictor | type[Predictor]


@dataclass(frozen=True)
class ModelSpec:
    """A predictor, and what it is allowed to see.

    Attributes:
        predictor: The predictor, with its settings.
        fingerprint: What identifies the predictor's settings and code.
        context: Whether it gets the context tables.
        joint: Whether it learns one attribute with the help of the others.
        separate: Whether the benchmark has to fit it once per attribute, to keep it from doing so.
    """

    predictor: Predictor
    fingerprint: Fingerprint
    context: bool
    joint: bool
    separate: bool


class SweepCandidate(NamedTuple):
    """One value of a sweep: the model with one setting changed."""

    setting: str
    value: str
    spec: ModelSpec


class ComparedModel(NamedTuple):
    """A model with a row in the tables. With candidates, the best on validation pairs stands for it."""

    label: str
    spec: ModelSpec
    candidates: list[SweepCandidate]


def resolve_models(
    models: Sequence[AnyModel] | Mapping[str, AnyModel],
    data: Measurements,
    settings: Mapping[str, Any],
    sweep: Mapping[str, Iterable[Any]],
    *,
    context: bool,
    separate: bool,
) -> list[ComparedModel]:
    """Resolves the names and settings that `benchmark` got, so that a mistake shows before any training."""
    predictors = _labelled(models)
    settings_by_model = _by_model(settings, predictors)
    sweeps_by_model = _by_model({key: _sweep_values(key, sweep[key]) for key in sweep}, predictors)
    has_context = context and (data.users.has_context or data.services.has_context)
    unidentified: set[str] = set()

    def make_spec(predictor: Predictor) -> ModelSpec:
        identity = fingerprint(predictor)
        if not identity.reusable:
            unidentified.add(identity.model)
        joint = getattr(predictor, "joint", True) and len(data.attributes) > 1
        uses_context = has_context and getattr(predictor, "uses_context", False)
        return ModelSpec(
            predictor,
            identity,
            context=uses_context,
            joint=joint and not separate,
            separate=joint and separate,
        )

    compared = []
    for label, predictor in predictors.items():
        base = configure(predictor, settings_by_model[label])
        variants = [
            (setting, configure(base, {setting: value}))
            for setting, values in sweeps_by_model[label].items()
            for value in values
        ]
        # A value that is given twice counts once.
        points = {(name, setting_text(getattr(variant, name))): variant for name, variant in variants}
        candidates = [SweepCandidate(*point, make_spec(variant)) for point, variant in points.items()]
        compared.append(ComparedModel(label, make_spec(base), candidates))
    if unidentified:
        logger.warning(f"Runs cannot be reused for code outside any module: {listing(sorted(unidentified))}.")
    return compared


def _labelled(models: Sequence[AnyModel] | Mapping[str, AnyModel]) -> dict[str, Predictor]:
    """Finds the predictors, and gives each the label that it has in the tables."""
    if isinstance(models, Mapping):
        return {label: find_predictor(model) for label, model in models.items()}
    predictors: dict[str, Predictor] = {}
    if isinstance(models, str) or not isinstance(models, Iterable):
        models = [models]
    for model in models:
        if isinstance(model, str):
            label, _, name = (part.strip() for part in model.rpartition("="))
            label = label or name
            predictor = find_predictor(name)
        else:
            predictor = find_predictor(model)
            label = name_of(predictor).removeprefix("__main__:")
        if label in predictors:
            raise InputError(f"{label} is entered twice; give each entry a label, as in LABEL=MODEL")
        predictors[label] = predictor
    return predictors


def _by_model(values: Mapping[str, Any], predictors: Mapping[str, Predictor]) -> dict[str, dict[str, Any]]:
    """Sorts settings by model. `KEY` goes to every model that has it; `MODEL.KEY` to one, and it wins."""
    by_model: dict[str, dict[str, Any]] = {label: {} for label in predictors}
    for key in sorted(values, key=lambda key: "." in key):
        owner, _, setting = key.rpartition(".")
        owners = [label for label in predictors if owner in ("", label, label.replace("-", "_"))]
        if owner and not owners:
            raise unknown("model", owner, predictors, f"{key} must begin with a model of this benchmark.")
        known = {label: settings_of(predictors[label]) for label in owners}
        if not (having_it := [label for label, names in known.items() if setting in names]):
            raise unknown(
                "setting", setting, dict.fromkeys(name for names in known.values() for name in names)
            )
        for label in having_it:
            by_model[label][setting] = values[key]
    return by_model


def _sweep_values(setting: str, values: Any) -> Sequence[Any]:
    """Lists the values, since a generator would serve only the first model."""
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise InputError(f"the sweep of {setting} needs a list of values, not {values!r}")
    return listed


def setting_text(value: Any) -> str:
    """Writes a setting as the tables show it.

    Args:
        value: The setting's value.

    Returns:
        The text, with spaces between the parts of a tuple.
    """
    if isinstance(value, tuple | list):
        return " ".join(map(setting_text, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)
