"""Nets as TOML files."""

import json
import tomllib
from typing import Any

import tomli_w

from jqsp_jax.errors import InputError
from jqsp_jax.files import PathLike, as_path, replacing
from jqsp_jax.selection.preferences.building import FORMAT_VERSION, make_net
from jqsp_jax.selection.preferences.net import Net, Preference


def load_net(path: PathLike) -> Net:
    """Reads and checks a net. The file may be UTF-8 or UTF-16, with any byte-order mark and line ending."""
    try:
        content = as_path(path).read_bytes()
        document = tomllib.loads(content.decode(json.detect_encoding(content)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}: line {line} is not UTF-8 text; save the net with the encoding UTF-8"
        ) from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    return make_net(document, str(path))


def save_net(net: Net, path: PathLike) -> None:
    """Writes `net` atomically, so that `load_net` gives an equal one. Ratios are written as weights."""
    document: dict[str, Any] = {"format": FORMAT_VERSION}
    if net.tie_break:
        document["tie_break"] = net.tie_break
    document["attributes"] = {
        name: _attribute(each, net.weights[name]) for name, each in net.preferences.items()
    }
    if net.network:
        arrays = {key: array.tolist() for key, array in vars(net.network).items()}
        document["network"] = arrays | {"hidden": dict(zip(net.preferences, arrays["hidden"], strict=True))}
    with replacing(path) as draft:
        draft.write_text(tomli_w.dumps(document), encoding="utf-8")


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
