"""Telling newcomers from changes. A newcomer leaves all that was worked out from the measured pairs valid."""

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements


def adds_only_newcomers(known: Measurements, described: Measurements) -> bool:
    """Whether `described`, which has the pairs of `known`, leaves every known node as it was."""
    for side, other_side in zip(SIDES, reversed(SIDES), strict=True):
        old, new = known.nodes(side), described.nodes(side)
        if not new.context.iloc[: len(old)].equals(old.context):
            return False
        # In a mesh, a new user with the id of a known service is that node, and describes it anew.
        if known.schema.mesh and new.ids[len(old) :].isin(known.nodes(other_side).ids).any():
            return False
    return True
