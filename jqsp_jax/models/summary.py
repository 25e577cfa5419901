"""A fitted model in a few plain values."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.times import spell_time
from jqsp_jax.models.interface import HasDistribution, HasVectors, Inspectable, Updatable
from jqsp_jax.models.model import Model
from jqsp_jax.models.own_code import plain_settings
from jqsp_jax.training.run import History

_ABILITIES = {"intervals": HasDistribution, "vectors": HasVectors, "update": Updatable}


def summarise(model: Model) -> dict[str, Any]:
    """What the model is, what it was fitted on, and how training went."""
    data = model.data
    summary = {
        "model": model.name,
        "settings": {
            name: value for name, value in plain_settings(model.predictor).items() if value is not None
        },
        "abilities": [name for name, ability in _ABILITIES.items() if model.has(ability)],
        "pairs": len(data),
        "calls": _calls(data),
        "density": len(data) / (len(data.users) * len(data.services)),
        "attributes": {
            attribute.name: {
                "kind": attribute.kind,
                **({"unit": attribute.unit} if attribute.unit else {}),
                **_range(values),
            }
            for attribute, values in zip(data.attributes, data.values.T, strict=True)
        },
        "users": {"count": len(data.users), "cold": int(model.cold("user").sum())},
        "services": {"count": len(data.services), "cold": int(model.cold("service").sum())},
        "user_context": _context(data.users),
        "service_context": _context(data.services),
    }
    if model.history:
        summary["training"] = _training(model.history, data.attribute_names)
    if trust := model.trust():
        summary["trust"] = trust
    if model.has(Inspectable):
        summary |= {name: value for name, value in model.inspect().items() if _is_brief(value)}
    return summary


def _calls(data: Measurements) -> dict[str, Any]:
    calls = data.calls
    counts: dict[str, Any] = {"count": round(calls.count.sum()), "failed": round(calls.failures)}
    if data.schema.time is not None and not np.isnan(calls.time).all():
        counts["last"] = spell_time(np.nanmax(calls.time), data.schema.time)
    return counts


def _training(history: History, names: Sequence[str]) -> dict[str, Any]:
    """Where each attribute was trained apart, as its entries then say, each has a best step of its own."""
    if "attribute" not in history[0]:
        return _course(history)
    courses: dict[str, History] = {}
    for entry in map(dict, history):
        courses.setdefault(names[int(entry.pop("attribute"))], []).append(entry)
    return {name: _course(entries) for name, entries in courses.items()}


def _course(history: History) -> dict[str, Any]:
    # With no validation to choose by, the model is the last step's.
    best = min(reversed(history), key=lambda entry: entry.get("validation", np.inf))
    return {"steps": history[-1].get("step"), "best": best}


def _range(values: Float[np.ndarray, " pair"]) -> dict[str, float]:
    values = values[~np.isnan(values)]
    least, median, most = np.quantile(values, [0, 0.5, 1]).tolist()
    return {"values": len(values), "least": least, "median": median, "most": most}


def _context(nodes: Nodes) -> dict[str, str]:
    return {field.name: field.kind for field in nodes.fields}


def _is_brief(value: Any) -> bool:
    return all(map(_is_brief, value.values())) if isinstance(value, dict) else isinstance(value, Real)
