"""A schema as TOML, with comments that say how to change it."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from textwrap import wrap
from typing import Any

import tomlkit

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.schema import TIME_FORMATS, Schema
from jqsp_jax.core.units import UNITS
from jqsp_jax.errors import InputError
from jqsp_jax.files import FileKind, PathLike, as_path
from jqsp_jax.ingest.infer.questions import Question, toml_key
from jqsp_jax.io.encoding import to_utf8
from jqsp_jax.text import spell_out_controls
from jqsp_jax.validation import validated

FORMAT_VERSION = 1
_WIDTH = 100
_MOST_BYTES = 2**24  # far above any schema, so that a large log is not read only to be found none

_HEADING = (
    "What the columns of a log mean. Edit this file, and give it as the schema of a fit. Whatever it "
    "leaves out is "
    "guessed, so to keep a column out, add it to `ignore`."
)
_UNITS = ", ".join(unit for units in UNITS.values() for unit in units)
_EXAMPLES = {"mesh": "true", "user_context": "[]", "service_context": "[]"}
_COMMENTS = {
    "user": "The columns of ids.",
    "count": "The column that says how many calls each row sums up.",
    "aggregate": 'How the calls of a pair become one value: "median", "mean" or "p95".',
    "availability": "Whether models also predict the fraction of calls that succeed.",
    "mesh": "Whether an id that is both a user and a service names one node, such as a cloud region.",
    "user_context": "The columns of the log that describe a user, or a service.",
    "ignore": "Columns that play no part, in the log or in a context table.",
    "file": (
        "How the log is written; what is not set is detected. `encoding` is that of files which are not in "
        'Unicode. The other keys are like separator = ";", decimal = ",", header_row = 3, sheet = "Log", '
        'header = ["user", "service", "rt"], comment = "//" and, for a list in JSON, rows = "data.result".'
    ),
    "preset": "The preset that this file started from, and what it is recognised by.",
    "layout": (
        'How the table is rearranged first, to get a row per call. Its keys are like one_user = "berlin", '
        'user_from = "file", tags = ["extra_tags"], drop = { Name = ["Total*"] }, '
        'pivot = { names = "metric", values = "value" } and matrix = { down = "Source" }.'
    ),
    "time": (
        f"When each call was made. `format` is one of {', '.join(TIME_FORMATS)}, or a pattern such as "
        '"%d %b %Y". `zone` is that of dates which name none. `time_of_day` may name a second column.'
    ),
    "attributes": (
        "What was measured: a table [attributes.COLUMN] for each. `kind` is time, rate, share, rating or "
        f"other. `unit` is one of {_UNITS}. `unit_column` names a column with each row's unit. With "
        "timeout = 30, a value of 30 or more marks a failed call."
    ),
    "outcomes": (
        "Whether calls succeeded: a table [outcomes.COLUMN] for each. A call failed if any says so. `kind` "
        "is flag (1, true or up is a success), http, error (blank or 0 is a success), loss (with a `unit`), "
        'failures or successes (both count calls). With success = ["a", "b"], only those values are one.'
    ),
    "user_fields": (
        "What each context column holds: category, number, set, text, latitude, longitude, position or "
        "unused; or, for a network, country, system, provider, ip, subnet, host or address."
    ),
}


def _holds_a_schema(path: Path) -> bool:
    try:
        return path.stat().st_size <= _MOST_BYTES and load_schema(path) != Schema()
    except InputError:
        return False


SCHEMA_FILE = FileKind("schema file", _holds_a_schema)


def load_schema(path: PathLike) -> Schema:
    """Reads a schema file, in any encoding.

    Raises:
        InputError: If it is not TOML, or a key or a value is not one of a schema.
    """
    return schema_of(load_document(path), str(path))


def load_document(path: PathLike) -> dict[str, Any]:
    """The keys of a schema file, before they are checked."""
    try:
        text, _ = to_utf8(as_path(path).read_bytes(), str(path), None)
        document = tomllib.loads(text.decode().replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Text stands in plain quotation marks, "like this"'
        ) from error
    if (version := document.pop("format", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version!r}; this jqsp_jax reads format {FORMAT_VERSION}, so upgrade"
        )
    return document


def schema_of(keys: Mapping[str, Any], name: str) -> Schema:
    """Checks the keys of the schema file `name`."""
    document = deepcopy(dict(keys))
    layout = document.get("layout")
    for rules in map(layout.get, ("columns", "keep", "drop")) if isinstance(layout, dict) else ():
        if isinstance(rules, dict):
            rules.update({column: _as_texts(values) for column, values in rules.items()})
    outcomes = document.get("outcomes")
    for rule in outcomes.values() if isinstance(outcomes, dict) else ():
        if isinstance(rule, dict) and "success" in rule:
            rule["success"] = _as_texts(rule["success"])
    return validated(Schema, document, name)


def _as_texts(values: Any) -> list[str]:
    """People write `1` for `["1"]`."""
    return list(map(str, values if isinstance(values, list) else [values]))


def schema_text(schema: Schema, questions: Sequence[Question] = (), unused: Iterable[str] = ()) -> str:
    """Writes a schema as TOML that `load_schema` reads back.

    Args:
        schema: The schema.
        questions: What it leaves open. Each stands at the top, with the lines that would answer it.
        unused: The columns of the log that play no part.
    """
    parts = asdict(schema)
    lines = [*_comment(_HEADING), f"format = {FORMAT_VERSION}"]
    for question in questions:
        lines += ["", *_comment(f"QUESTION: {question.text} Answer it in this file, with:")]
        lines += [f"#     {spell_out_controls(line)}" for line in question.answer.splitlines()]
    if schema.preset is not None:
        lines += _explanation("preset")
        lines += _assignments(
            {key: parts[key] or None for key in ("preset", "signature", "file_names", "advice")}
        )
    for key in (
        "user",
        "service",
        "count",
        "aggregate",
        "availability",
        "mesh",
        "user_context",
        "service_context",
        "ignore",
    ):
        lines += _explanation(key)
        lines += _assignments({key: parts[key]}) or [f"# {key} = " + _EXAMPLES.get(key, '"COLUMN"')]
    if unused := list(unused):
        lines += _comment(f"Not used: {', '.join(unused)}")
    for key in ("file", "layout", "time", "attributes", "outcomes", *(f"{side}_fields" for side in SIDES)):
        lines += _explanation(key)
        if key in ("attributes", "outcomes"):
            for column, rule in parts[key].items():
                settings = {name: value for name, value in rule.items() if value}
                lines += [f"[{key}.{toml_key(column)}]", *_assignments(settings)]
        elif key in ("file", "layout"):
            # An empty table is left out, so that the answer to a question can open it.
            given = _without_blanks(parts[key])
            lines += tomlkit.dumps({key: given}).strip().split("\n") if given else [f"# [{key}]"]
        elif parts[key] is not None:
            lines += [f"[{key}]", *_assignments(parts[key])]
    return "\n".join(lines) + "\n"


def _without_blanks(tree: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_blanks(value) if isinstance(value, dict) else value
        for key, value in tree.items()
        if value
    }


def _explanation(key: str) -> list[str]:
    return ["", *_comment(_COMMENTS[key])] if key in _COMMENTS else []


def _comment(text: str) -> list[str]:
    return wrap(
        spell_out_controls(text), _WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False
    )


def _assignments(values: dict[str, Any]) -> list[str]:
    given = {key: value for key, value in values.items() if value is not None}
    return tomlkit.dumps(given).split("\n")[:-1]
