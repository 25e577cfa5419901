"""The stated weights of a net: given directly, as ratios between attributes, or not at all."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import StrictFloat

from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.selection.preferences.error_places import errors_at
from jqsp_jax.selection.preferences.field_types import Name, TomlTable

# Ratios that form a loop may disagree by this fraction, so that 0.333 can stand for a third.
_RATIO_TOLERANCE = 0.005
# A sum this close to 1 is left alone. Dividing by it would move the last digits at every save and load.
_SUM_ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class RatioTable(TomlTable):
    """An entry of `importance`: the attribute `more` weighs `times` as much as the attribute `less`."""

    more: Name
    less: Name
    times: StrictFloat


def stated_weights(
    given: Mapping[str, float | None], importance: Sequence[RatioTable] | None
) -> dict[str, float]:
    """Works out weights that sum to 1. Without any weight or ratio, they are equal.

    Args:
        given: The `weight` of each attribute, or None where it has none.
        importance: The ratios between attributes, if the net has that key.
    """
    weights = {name: weight for name, weight in given.items() if weight is not None}
    if importance is not None:
        if weights:
            name = next(iter(weights))
            raise InputError(f"attribute {name!r}: it has a weight, and the net has importance; keep one")
        return summing_to_one(_solve_ratios(list(given), importance))
    if not weights:
        return summing_to_one(dict.fromkeys(given, 1.0))
    for name in given:
        if name not in weights:
            raise InputError(f"attribute {name!r}: it has no weight; give one to every attribute, or to none")
    return summing_to_one(weights)


def summing_to_one(weights: Mapping[str, float]) -> dict[str, float]:
    """Scales weights so that their sum is 1, and refuses one that is then 0."""
    names = list(weights)
    vector = np.array(list(weights.values()))
    if abs(sum(weights.values()) - 1) > _SUM_ROUNDING_ERROR:
        vector = vector / vector.max()  # so that the sum cannot overflow
        vector = vector / vector.sum()
    if not vector.all():
        raise InputError(f"attribute {names[vector.argmin()]!r}: its weight vanishes beside the others'")
    return dict(zip(names, vector.tolist(), strict=True))


def _solve_ratios(names: list[str], ratios: Sequence[RatioTable]) -> dict[str, float]:
    """Solves `log w[more] - log w[less] = log times` for the weights `w`.

    It joins the attributes into connected groups one ratio at a time, so it can name the first contradiction.
    """
    log_weights = np.zeros(len(names))
    group = np.arange(len(names))
    for number, ratio in enumerate(ratios, 1):
        with errors_at(f"importance {number}"):
            more = _position(ratio.more, names)
            less = _position(ratio.less, names)
            if not 0 < ratio.times < math.inf:
                raise InputError(
                    f"times ({ratio.more!r} over {ratio.less!r}) must be positive and finite, "
                    f"not {ratio.times:g}"
                )
            log_ratio_so_far = log_weights[more] - log_weights[less]
            shortfall = math.log(ratio.times) - log_ratio_so_far
            if group[more] != group[less]:
                joining = group == group[more]
                log_weights[joining] += shortfall
                group[joining] = group[less]
            elif abs(shortfall) > _RATIO_TOLERANCE:
                raise InputError(
                    f"{ratio.more!r} at {ratio.times:g} times {ratio.less!r} contradicts the ratios before "
                    f"it, which give {np.exp(log_ratio_so_far):.4g}; change or remove one"
                )
    in_largest_group = group == np.bincount(group).argmax()
    if not in_largest_group.all():
        unconnected = names[in_largest_group.argmin()]
        connected = listing(name for name, is_in in zip(names, in_largest_group, strict=True) if is_in)
        raise InputError(f"attribute {unconnected!r}: no importance connects it to {connected}; add a ratio")
    return dict(zip(names, np.exp(log_weights - log_weights.max()).tolist(), strict=True))


def _position(name: str, names: list[str]) -> int:
    if name not in names:
        raise unknown("attribute", name, names)
    return names.index(name)
