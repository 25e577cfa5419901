"""The line that tells a user how far to trust a model."""

from collections.abc import Sequence

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.interface import HeldOutError

_FEW_PAIRS = 30


def trust_line(errors: Sequence[HeldOutError], data: Measurements) -> str:
    """Sets each attribute's error beside that of the service median, and says what would help."""
    if not errors:
        return ""
    line = f"Typical error on held-out pairs: {'; '.join(map(_comparison, errors))}."
    if len(data) < _FEW_PAIRS:
        line += " So few pairs make this a rough figure."
    has_positions = data.users.unit_vectors().any() or data.services.unit_vectors().any()
    if not has_positions and any(error.is_relative for error in errors):
        line += " Positions would help: give each user and service a latitude and a longitude."
    return line


def _comparison(error: HeldOutError) -> str:
    def spelt(size: float) -> str:
        if not error.is_relative:
            return f"{size:.3g}"
        return f"{size:.1%}" if size < 0.1 else f"{size:.0%}"

    return f"{error.attribute} {spelt(error.model)} (the service median: {spelt(error.service_median)})"
