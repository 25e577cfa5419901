"""Context columns of a later table that are fields of the first under another name."""

from collections import Counter
from collections.abc import Collection, Container, Iterable

from jqsp_jax.core.column_names import words

_SPELT_OUT = {"lat": "latitude", "lon": "longitude", "lng": "longitude", "long": "longitude"}


def synonyms(wanted: Iterable[str], offered: Collection[str], owners: Container[str]) -> dict[str, str]:
    """Pairs names that differ by an opening owner, as `probe_lat` and `Latitude` do, unless more fit."""

    def bare(name: str) -> tuple[str, ...]:
        parts = words(name)
        if len(parts) > 1 and parts[0] in owners:
            parts = parts[1:]
        return tuple(_SPELT_OUT.get(word, word) for word in parts)

    fits = [(one, other) for one in wanted for other in offered if bare(one) == bare(other)]
    uses = Counter(bare(one) for one, _ in fits)
    return {one: other for one, other in fits if uses[bare(one)] == 1}
