"""A later log from another tool, which has its own name for what the first one measured."""

import logging
from dataclasses import replace

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.schema import AttributeColumn, Schema
from jqsp_jax.errors import InputError, listing
from jqsp_jax.ingest.infer.attributes import complete_attribute, find_attribute_columns, find_namesake
from jqsp_jax.io.table import Table

logger = logging.getLogger(__name__)


def with_the_first_names(table: Table, stated: Schema, like: Measurements) -> tuple[Table, Schema]:
    """Renames a later log's only time, or its only rate, after that of `like`, if their formats differ.

    Raises:
        InputError: If the log has measured values, but none of them is an attribute of `like`.
    """
    is_alike = stated.has_the_preset_of(like.schema)
    wanted = [attribute for attribute in like.attributes if not attribute.from_outcomes]
    if is_alike or any(find_namesake(one, table.columns, taken=like.attribute_names) for one in wanted):
        return table, stated
    own = {table.column(name): rule for name, rule in stated.attributes.items() if not rule.from_outcomes}
    own = own or dict.fromkeys(find_attribute_columns(table, table.columns), AttributeColumn())
    offered = {column: complete_attribute(table, column, rule, table.columns) for column, rule in own.items()}
    names = {}
    for attribute in wanted:
        alike = [column for column, rule in offered.items() if rule.kind == attribute.kind]
        if len(alike) == 1 == sum(other.kind == attribute.kind for other in wanted):
            unit = offered[alike[0]].unit
            if unit and not attribute.unit:
                raise InputError(
                    f"{table.name} has {alike[0]!r} in {unit}, but the first log did not name the unit of "
                    f"{attribute.name!r}; fit that log again with its `unit` in a schema"
                )
            logger.info(
                f"  {alike[0]}: taken as {attribute.name}, though another tool may measure it otherwise"
            )
            names[alike[0]] = attribute.name
    if offered and wanted and not names:
        raise InputError(
            f"{table.name} is in another format than the first log, and has {listing(offered)} in place of "
            f"{listing(attribute.name for attribute in wanted)}; fit a model of its own to it"
        )
    renamed = replace(table, frame=table.frame.rename(columns=names))
    return renamed, replace(stated, attributes={name: offered[column] for column, name in names.items()})
