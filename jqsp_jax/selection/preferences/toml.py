"""Nets as TOML files. Saving keeps what the user wrote, and replaces only what was learned."""

import json
import re
import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from jqsp_jax.errors import InputError
from jqsp_jax.files import FileKind, PathLike, as_path, replacing
from jqsp_jax.selection.preferences.learned import LEARNED_TABLES, learned_tables, same_weights
from jqsp_jax.selection.preferences.net import Net, Origin, Preference
from jqsp_jax.selection.preferences.validation import FORMAT_VERSION, make_net, stated_net

# Far above any net, so that a large log is not read whole only to be found no net.
_MOST_BYTES = 2**25
_NOTICE = "# Learned by `jqsp reweight`. Delete the tables below to score by the stated weights again."
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|(#.*)""")


def _is_a_net(path: Path) -> bool:
    if path.stat().st_size > _MOST_BYTES:
        return False
    try:
        attributes = _parse(path.read_bytes(), path).get("attributes")
    except InputError:
        return False
    return isinstance(attributes, dict) and any(
        isinstance(node, dict) and "rules" in node for node in attributes.values()
    )


NET_FILE = FileKind("preference net", _is_a_net)


def load_net(path: PathLike) -> Net:
    """Reads and checks a net. The file may be UTF-8 or UTF-16, with any byte-order mark and line ending."""
    try:
        content = as_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    net = make_net(_parse(content, path), str(path))
    return replace(net, origin=Origin(as_path(path).resolve(), content))


def save_net(net: Net, path: PathLike) -> None:
    """Writes `net` atomically, so that `load_net` gives an equal one.

    A loaded net keeps the text of its file, with its comments, weights and ratios. Adjusted weights and a
    network follow in tables of their own.

    Args:
        net: The net to write.
        path: A new file, or one that holds a net.

    Raises:
        InputError: If `path` is another kind of file, or is the net's own and now states other preferences.
    """
    with replacing(path, kind=NET_FILE) as draft:
        content = _statement(net, path)
        encoding = json.detect_encoding(content)
        text = _with_tables(content.decode(encoding).replace("\r\n", "\n"), learned_tables(net))
        draft.write_text(text, encoding, newline="\r\n" if "\r\n" in content.decode(encoding) else "\n")


def _parse(content: bytes, path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}: line {line} is not UTF-8 text; save the net with the encoding UTF-8"
        ) from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def _statement(net: Net, path: PathLike) -> bytes:
    """A file that states the net's preferences, in the user's own words if there are any."""
    target = as_path(path).resolve()
    present = target.read_bytes() if target.exists() else b""
    if net.origin is None:
        return present if _states(present, net) else _written_out(net)
    if net.origin.path != target or not present:
        return net.origin.content if _states(net.origin.content, net) else _written_out(net)
    if not _states(present, net):
        raise InputError(
            f"{path} now states other preferences than the net that was loaded from it, and writing would "
            "lose them; load it again, or choose another output"
        )
    return present


def _states(content: bytes, net: Net) -> bool:
    try:
        written = stated_net(_parse(content, net.name), net.name)
    except InputError:
        return False
    return (
        list(written.preferences.items()) == list(net.preferences.items())
        and written.tie_break == net.tie_break
        and same_weights(written.stated, net.stated)
    )


def _with_tables(text: str, tables: dict[str, Any]) -> str:
    """`text` with `tables` at its end, in place of those that were learned before."""
    document = tomlkit.parse(text)
    for name in LEARNED_TABLES:
        document.pop(name, None)
    if tables and "format" in document:
        document["format"] = FORMAT_VERSION
    version = f"format = {FORMAT_VERSION}\n" if tables and "format" not in document else ""
    kept = document.as_string().replace(f"{_NOTICE}\n", "")
    # To TOML, a note at the end of the file is part of the last table.
    displaced = _comments(text) - _comments(kept)
    del displaced[_NOTICE]
    parts = [version + kept, "\n".join(displaced.elements())]
    if tables:
        parts.append(f"{_NOTICE}\n{tomlkit.dumps(tables)}")
    return "\n\n".join(part.rstrip("\n") for part in parts if part) + "\n"


def _comments(text: str) -> Counter[str]:
    return Counter(filter(None, _STRING_OR_COMMENT.findall(text)))


def _written_out(net: Net) -> bytes:
    document: dict[str, Any] = {"format": FORMAT_VERSION}
    if net.tie_break:
        document["tie_break"] = net.tie_break
    document["attributes"] = {
        name: _attribute(each, net.stated[name]) for name, each in net.preferences.items()
    }
    return tomlkit.dumps(document).encode()


def _attribute(preference: Preference, weight: float) -> dict[str, Any]:
    node: dict[str, Any] = {"weight": weight}
    if preference.column != preference.name:
        node["column"] = preference.column
    if preference.bins:
        node |= {"bins": preference.bins, "labels": preference.values[: len(preference.bins) + 1]}
    if preference.other is not None:
        node["other"] = preference.other
    return node | {
        "rules": [{key: part for key, part in vars(rule).items() if part} for rule in preference.rules]
    }
