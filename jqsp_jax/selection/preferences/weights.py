"""The stated weights: given directly, as ratios between attributes, or not at all."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.selection.preferences import fields

# Ratios round a loop may be off by this share, so that 0.333 can stand for a third.
_RATIO_TOLERANCE = 0.005


def stated_weights(attributes: Mapping[str, Mapping[str, Any]], importance: Any) -> dict[str, float]:
    """Positive weights that sum to 1, from each attribute's `weight` or the net's `importance`."""
    names = list(attributes)
    weighted = [name for name in names if "weight" in attributes[name]]
    if weighted and importance is not None:
        raise InputError(f"attribute {weighted[0]!r}: it has a weight, and the net has importance; keep one")
    if importance is not None:
        weights = _solve_ratios(names, fields.items(importance, "importance"))
    elif weighted:
        weights = np.array([_weight(name, attributes[name]) for name in names])
    else:
        weights = np.ones(len(names))
    # Dividing weights that already sum to 1 would move their last digits at every save and load.
    if abs(sum(weights.tolist()) - 1) > 1e-12:
        weights = weights / weights.max()
        weights = weights / weights.sum()
    if not weights.all():
        raise InputError(f"attribute {names[weights.argmin()]!r}: its weight vanishes beside the others'")
    return dict(zip(names, weights.tolist(), strict=True))


def _weight(name: str, attribute: Mapping[str, Any]) -> float:
    with fields.inside(f"attribute {name!r}"):
        if "weight" not in attribute:
            raise InputError("it has no weight; give one to every attribute, or to none")
        return fields.positive(attribute["weight"], "weight")


def _solve_ratios(names: list[str], entries: list[Any]) -> np.ndarray:
    """Joins the attributes into groups, a ratio at a time, so that the first contradiction can be named."""
    logs, group = np.zeros(len(names)), np.arange(len(names))
    for position, entry in enumerate(entries, 1):
        with fields.inside(f"importance {position}"):
            entry = fields.record(entry, required="more less times")
            more, less = (_axis(fields.text(entry[key], key), names) for key in ("more", "less"))
            times = fields.positive(entry["times"], f"times ({names[more]!r} over {names[less]!r})")
            shortfall = math.log(times) - (logs[more] - logs[less])
            if group[more] != group[less]:
                joining = group == group[more]
                logs[joining] += shortfall
                group[joining] = group[less]
            elif abs(shortfall) > _RATIO_TOLERANCE:
                raise InputError(
                    f"{names[more]!r} at {times:g} times {names[less]!r} contradicts the ratios before it, "
                    f"which give {np.exp(logs[more] - logs[less]):.4g}; change or remove one"
                )
    joined = group == np.bincount(group).argmax()
    if not joined.all():
        linked = listing(name for name, inside in zip(names, joined, strict=True) if inside)
        raise InputError(
            f"attribute {names[joined.argmin()]!r}: no importance connects it to {linked}; add a ratio"
        )
    return np.asarray(np.exp(logs - logs.max()))


def _axis(name: str, names: list[str]) -> int:
    if name not in names:
        raise unknown("attribute", name, names)
    return names.index(name)
