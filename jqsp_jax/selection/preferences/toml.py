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
from jqsp_jax.selection.preferences.document import FORMAT_VERSION, make_net, stated_net
from jqsp_jax.selection.preferences.learned import LEARNED_TABLES, learned_tables, same_weights
from jqsp_jax.selection.preferences.net import LoadedText, Net
from jqsp_jax.selection.preferences.preference import Preference

# Far above any net, so that a large log is not read whole only to be found no net.
_MAX_FILE_BYTES = 2**25
_NOTICE = "# Learned by `jqsp reweight`. Delete the tables below to score by the stated weights again."
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|(#.*)""")


def _is_a_net(path: Path) -> bool:
    """Whether a file looks like a net, even one with mistakes."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        return False
    try:
        attributes = _parse(path.read_bytes(), path).get("attributes")
    except InputError:
        return False
    return isinstance(attributes, dict) and any(
        isinstance(table, dict) and "rules" in table for table in attributes.values()
    )


NET_FILE = FileKind("preference net", _is_a_net)


def load_net(path: PathLike) -> Net:
    """Reads a preference net from a TOML file, and checks it.

    Args:
        path: The file. It may be UTF-8 or UTF-16, with any byte-order mark and line ending.

    Returns:
        The net, with any weights or network that `reweight` has learned.

    Raises:
        InputError: If the file cannot be read, or has a mistake. The message names its attribute and rule.

    Examples:
        >>> import jqsp_jax as jq
        >>> list(jq.load_net("data/preferences.toml").preferences)
        ['rt', 'tp', 'country']
    """
    try:
        content = as_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    net = make_net(_parse(content, path), str(path))
    return replace(net, origin=LoadedText(as_path(path).resolve(), content))


def save_net(net: Net, path: PathLike) -> None:
    """Writes a preference net to a TOML file, atomically.

    A loaded net keeps the text of its file, with its comments, weights and ratios. Adjusted weights and a
    network follow in tables of their own.

    Args:
        net: The net to write.
        path: A new file, or one that holds a net.

    Raises:
        InputError: If `path` is another kind of file, or is the net's own and now states other preferences.

    Examples:
        >>> import jqsp_jax as jq
        >>> net = jq.load_net("data/preferences.toml")
        >>> jq.save_net(net, "copy.toml")
        >>> jq.load_net("copy.toml") == net
        True
    """
    with replacing(path, kind=NET_FILE) as draft:
        content = _stated_text(net, path)
        encoding = json.detect_encoding(content)
        text = content.decode(encoding)
        newline = "\r\n" if "\r\n" in text else "\n"
        text = _with_learned_tables(text.replace("\r\n", "\n"), learned_tables(net))
        draft.write_text(text, encoding, newline=newline)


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


def _stated_text(net: Net, path: PathLike) -> bytes:
    """The text of the net's stated preferences: the user's own if it still fits, or else a generated one."""
    target = as_path(path).resolve()
    present = target.read_bytes() if target.exists() else b""
    if net.origin is None:
        return present if _text_states_net(present, net) else _generated_text(net)
    if net.origin.path != target or not present:
        return net.origin.content if _text_states_net(net.origin.content, net) else _generated_text(net)
    if not _text_states_net(present, net):
        raise InputError(
            f"{path} now states other preferences than the net that was loaded from it, and writing would "
            "lose them; load it again, or choose another output"
        )
    return present


def _text_states_net(content: bytes, net: Net) -> bool:
    """Whether this content of a file has the same rules and stated weights as `net`."""
    try:
        written = stated_net(_parse(content, net.name), net.name)
    except InputError:
        return False
    return (
        list(written.preferences.items()) == list(net.preferences.items())
        and written.tie_break == net.tie_break
        and same_weights(written.stated, net.stated)
    )


def _with_learned_tables(text: str, tables: dict[str, Any]) -> str:
    """Puts `tables` at the end of `text`, in place of those that were learned before."""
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
    """How often each comment occurs in a TOML text."""
    return Counter(filter(None, _STRING_OR_COMMENT.findall(text)))


def _generated_text(net: Net) -> bytes:
    """Writes the stated preferences of a net that has no text of its own."""
    document: dict[str, Any] = {"format": FORMAT_VERSION}
    if net.tie_break:
        document["tie_break"] = net.tie_break
    document["attributes"] = {
        name: _attribute_table(each, net.stated[name]) for name, each in net.preferences.items()
    }
    return tomlkit.dumps(document).encode()


def _attribute_table(preference: Preference, weight: float) -> dict[str, Any]:
    table: dict[str, Any] = {"weight": weight}
    if preference.column != preference.name:
        table["column"] = preference.column
    if preference.bins:
        table |= {"bins": preference.bins, "labels": preference.labels}
    if preference.other is not None:
        table["other"] = preference.other
    # An empty `when` or `by` is left out.
    table["rules"] = [{key: part for key, part in vars(rule).items() if part} for rule in preference.rules]
    return table
