"""Giving the measurements of format 1 their schema and units."""

from dataclasses import asdict, astuple

from jqsp_jax.core.schema import AttributeColumn, OutcomeColumn, Schema
from jqsp_jax.ingest.infer.attributes import unit_of, unit_of_shares
from jqsp_jax.storage import Tree


def with_a_schema(data: Tree) -> Tree:
    """Format 1 kept no calls, so each pair is one call with no time. It kept no units either."""
    layout = data["layout"]
    attributes = {}
    for (name, kind), values in zip(data["attributes"], data["pairs"][2].T, strict=True):
        unit = unit_of(name, kind) or (unit_of_shares(values) if kind == "share" else None)
        from_outcomes = name == "availability" and layout["success"] is not None and unit != "%"
        attributes[name] = AttributeColumn(
            kind=kind, unit="fraction" if from_outcomes else unit, from_outcomes=from_outcomes
        )
    # Flags and status codes were not told apart, so the next log shows which these are.
    outcome = OutcomeColumn(kind="error" if layout.get("marks_failures") else None)
    schema = Schema(
        user=layout["user"],
        service=layout["service"],
        attributes=attributes,
        outcomes={} if layout["success"] is None else {layout["success"]: outcome},
        availability=layout["success"] is None or "availability" in attributes,
        aggregate=layout["aggregate"],
        user_context=layout["user_context"],
        service_context=layout["service_context"],
    )
    stored = [astuple(column.attribute(name)) for name, column in attributes.items()]
    return data | {"attributes": stored, "schema": asdict(schema), "calls": None}
