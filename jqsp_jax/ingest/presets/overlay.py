"""A preset as the base of a user's own schema."""

from dataclasses import fields, replace
from typing import TypeVar

from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.core.layout import Layout
from jqsp_jax.core.schema import Schema, TimeColumn
from jqsp_jax.io.table import Table

Part = TypeVar("Part", Schema, FileFormat, Layout, TimeColumn)


def overlaid(base: Schema, stated: Schema) -> Schema:
    """`base` with everything that `stated` sets. Outcomes, ignored columns and rules for rows add up."""
    layout = stated.layout
    layout = replace(
        layout,
        columns={**base.layout.columns, **layout.columns},
        keep={**base.layout.keep, **layout.keep},
        drop={**base.layout.drop, **layout.drop},
        unused=tuple(dict.fromkeys([*base.layout.unused, *layout.unused])),
    )
    below = (
        replace(base.layout, one_user=None, user_from=None)
        if layout.one_user or layout.user_from
        else base.layout
    )
    return replace(
        _over(base, stated),
        file=_over(base.file, stated.file),
        layout=_over(below, layout),
        time=_over(base.time, stated.time) if base.time and stated.time else stated.time or base.time,
        outcomes={**base.outcomes, **stated.outcomes},
        ignore=(*base.ignore, *stated.ignore),
    )


def as_far_as_present(preset: Schema, table: Table) -> Schema:
    """A preset without the columns that this export lacks."""

    def present(columns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return columns and tuple(filter(table.find, columns))

    filled = {
        name
        for name in preset.attributes
        if (column := table.find(name)) and table.frame[column].notna().any()
    }
    return replace(
        preset,
        user=table.find(preset.user),
        service=table.find(preset.service),
        time=preset.time
        if preset.time and (not preset.time.column or table.find(preset.time.column))
        else None,
        count=table.find(preset.count),
        attributes={
            name: rule for name, rule in preset.attributes.items() if name in filled or rule.from_outcomes
        },
        outcomes={name: rule for name, rule in preset.outcomes.items() if table.find(name)},
        user_context=present(preset.user_context),
        service_context=present(preset.service_context),
    )


def _over(base: Part, stated: Part) -> Part:
    blank = type(stated)()
    given = {field.name: getattr(stated, field.name) for field in fields(stated)}
    return replace(base, **{name: value for name, value in given.items() if value != getattr(blank, name)})
