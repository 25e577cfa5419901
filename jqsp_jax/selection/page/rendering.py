"""From the sections to HTML. Whatever a template prints is escaped, so users' text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from jqsp_jax.selection.page import wording
from jqsp_jax.text import counted, spell_out_controls


def render(**sections: Any) -> str:
    """Fills in the page's template."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, percent=wording.percent, shortened=wording.shortened)
    return environment.get_template("page.html").render(**sections)


def _visible(value: object) -> object:
    """Escaping leaves control characters alone, and one of them can reverse the rest of a line."""
    return spell_out_controls(value) if isinstance(value, str) and not isinstance(value, Markup) else value
