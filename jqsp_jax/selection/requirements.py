"""Requirements such as `rt_p95<300`, and each pair's chance of meeting them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.attributes import AVAILABILITY, Attribute
from jqsp_jax.core.column_names import normalise
from jqsp_jax.core.units import UNITS, convert, parse_unit
from jqsp_jax.errors import InputError, argument, listing, unknown
from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.beliefs import Beliefs
from jqsp_jax.selection.failures import Failures, Severity

_FORM = re.compile(
    r"\s*(?P<name>.+?)\s*(?P<sign>[<>]=?|[≤≥])\s*(?P<limit>-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)\s*(?P<unit>[^\d\s,.<>]*)\s*",
    re.IGNORECASE,
)
_TAIL = "_p95"


class Requirement(NamedTuple):
    """A limit on one quantity.

    Attributes:
        text: What the user wrote.
        position: That of the attribute; None for the fraction of calls that succeed.
        of_tail: Whether the limit is on the 95th percentile of the calls.
        limit: The limit, in the unit of the log.
        is_upper: Whether the value must lie below the limit.
        or_equal: Whether it may also equal the limit.
    """

    text: str
    position: int | None
    of_tail: bool
    limit: float
    is_upper: bool
    or_equal: bool


@dataclass(frozen=True, eq=False)
class Requirements:
    """What a service must probably do, to be listed at all."""

    beliefs: Beliefs
    failures: Failures
    each: tuple[Requirement, ...]
    min_chance: float

    @classmethod
    def parse(
        cls, beliefs: Beliefs, failures: Failures, texts: str | Iterable[str], min_chance: float
    ) -> "Requirements":
        """Reads requirements as the user wrote them."""
        if not 0 <= min_chance <= 1:
            raise InputError(f"{argument('min_chance')} must lie between 0 and 1, not {min_chance}")
        texts = [texts] if isinstance(texts, str) else texts
        return cls(beliefs, failures, tuple(_parse(beliefs, text) for text in texts), min_chance)

    def __bool__(self) -> bool:
        return bool(self.each)

    def chance(
        self, user: Rows, service: Rows, severity: Int[np.ndarray, " pair"]
    ) -> Float[np.ndarray, " pair"]:
        """Each pair's chance of meeting all requirements. A service that is down meets none.

        Limits on one quantity cut its distribution from both sides. Different attributes are taken to be
        independent. An attribute and its 95th percentile move together, so the lesser chance counts.
        """
        of_attributes: dict[int | None, Float[np.ndarray, " pair"]] = {}
        for position, of_tail in dict.fromkeys((one.position, one.of_tail) for one in self.each):
            limits = [one for one in self.each if (one.position, one.of_tail) == (position, of_tail)]
            below = list(zip(limits, self._chances_below(limits, user, service), strict=True))
            upper = np.min([np.ones(len(user)), *(chance for one, chance in below if one.is_upper)], axis=0)
            lower = np.max(
                [np.zeros(len(user)), *(chance for one, chance in below if not one.is_upper)], axis=0
            )
            of_attributes[position] = (upper - lower).clip(0, of_attributes.get(position, 1))
        return np.asarray(np.prod([severity < Severity.IS_DOWN, *of_attributes.values()], axis=0), float)

    def _chances_below(
        self, limits: list[Requirement], user: Rows, service: Rows
    ) -> list[Float[np.ndarray, " pair"]]:
        """The chance of lying below each of some limits on one quantity."""
        position, of_tail = limits[0].position, limits[0].of_tail
        if position is None:
            return [1 - self.failures.rates.chance_above(one.limit, user, service) for one in limits]
        quantiles = self.beliefs.quantiles(position, user, service, of_tail=of_tail)
        return [quantiles.chance_below(one.limit, or_equal=one.is_upper == one.or_equal) for one in limits]


def _parse(beliefs: Beliefs, text: str) -> Requirement:
    if not isinstance(text, str) or not (parts := _FORM.fullmatch(text)) or re.search("[<>]", parts["name"]):
        raise InputError(
            f"cannot read the requirement {text!r}; write one name, < or >, and a number with no comma, "
            "such as 'rt<300' or 'availability>0.99'. In a shell, keep the quotes"
        )
    position, of_tail = _quantity(beliefs, parts["name"])
    data = beliefs.model.data
    attribute = AVAILABILITY if position is None else data.attributes[position]
    unit = attribute.unit
    if position is not None and attribute.kind == "share":
        unit = "%" if attribute.whole(data.values[:, position]) > 1 else "fraction"
    limit = _in_unit(float(parts["limit"]), parts["unit"], attribute, unit)
    if unit == "fraction" and limit > 1:
        raise InputError(
            f"{attribute.name} is a fraction of 1, so {text!r} cannot be meant; write {limit / 100:g} "
            f"or {limit:g}%"
        )
    sign = parts["sign"]
    return Requirement(text.strip(), position, of_tail, limit, sign[0] in "<≤", sign not in "<>")


def _quantity(beliefs: Beliefs, name: str) -> tuple[int | None, bool]:
    """The position of the attribute that `name` is about, and whether it means the tail."""
    data = beliefs.model.data
    quantities: dict[str, tuple[int | None, bool]] = {
        attribute.name: (None if attribute.from_outcomes else at, False)
        for at, attribute in enumerate(data.attributes)
    }
    quantities.setdefault(AVAILABILITY.name, (None, False))
    for at, attribute in enumerate(data.attributes):
        if attribute.is_positive:
            quantities.setdefault(attribute.name + _TAIL, (at, True))
    alike = sorted((one for one in quantities if normalise(one) == normalise(name)), key=name.__ne__)
    if not alike:
        raise unknown("quantity in a requirement", name, quantities)
    position, of_tail = quantities[alike[0]]
    if position is None and data.outcomes is None:
        raise InputError(f"the log does not say which calls failed, so nothing is known about {name}")
    if position is not None and of_tail and not beliefs.has_tail(position):
        cause = "the log has one call per pair"
        if data.schema.aggregate != "median":
            cause = f"the model predicts each pair's {data.schema.aggregate}"
        raise InputError(
            f"{cause}, so {name} is not known; put the limit on {data.attribute_names[position]}"
        )
    return position, of_tail


def _in_unit(limit: float, spelt: str, attribute: Attribute, unit: str | None) -> float:
    """Converts a limit that names a unit, such as `300ms`, to `unit`."""
    if not spelt:
        return limit
    if unit is None:
        raise InputError(f"the log does not state the unit of {attribute.name}, so leave out {spelt!r}")
    if (given := parse_unit(spelt, attribute.kind)) is None:
        raise InputError(
            f"{spelt!r} is no unit of {attribute.name}; choose from: {listing(UNITS[attribute.kind])}"
        )
    return convert(limit, attribute.kind, given, unit)
