"""The container of everything that is saved: one safetensors file with a JSON header, and no pickle."""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from jqsp_jax.errors import InputError
from jqsp_jax.files import PathLike, replacing

FORMAT_VERSION = 1
_TENSOR = "\0tensor"  # the key that stands for an array; no column or id has such a name

Tree = dict[str, Any]
"""Nested dicts and lists whose leaves are arrays or JSON values. Tuples come back as lists."""


def save_tree(path: PathLike, kind: str, tree: Mapping[str, Any]) -> None:
    """Writes `tree` atomically. `kind` says what it is, such as "model"."""
    tensors: dict[str, np.ndarray] = {}

    def set_aside(leaf: Any) -> Any:
        if isinstance(leaf, np.generic):
            return leaf.item()
        if not hasattr(leaf, "__array__"):
            raise InputError(
                f"cannot save a {type(leaf).__name__}: use arrays, text, numbers, lists and dicts"
            )
        name = str(len(tensors))
        tensors[name] = np.asarray(leaf, order="C")  # safetensors scrambles any other order
        return {_TENSOR: name}

    content = json.dumps(tree, default=set_aside)
    header = {"jqsp": kind, "format": str(FORMAT_VERSION), "content": content}
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, header | {"sha256": _digest(content, tensors)}))


def load_tree(path: PathLike, kind: str) -> Tree:
    """Reads what `save_tree` wrote, and refuses any other file."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such {kind} file")
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            _check_header(header, path, kind)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path} is not a jqsp {kind} file, or it is cut short ({error})") from error
    content = header.get("content", "")
    if header.get("sha256") != _digest(content, tensors):
        raise InputError(f"{path} is damaged: its checksum does not match; restore it from a copy")
    tree: Tree = json.loads(content, object_hook=lambda node: tensors.get(node.get(_TENSOR, ""), node))
    return tree


def _check_header(header: Mapping[str, str], path: PathLike, kind: str) -> None:
    if header.get("jqsp") != kind:
        raise InputError(f"{path} is not a jqsp {kind} file")
    if header.get("format") != str(FORMAT_VERSION):
        raise InputError(
            f"{path} has format {header.get('format')}, from a newer jqsp_jax than this one, which reads "
            f"format {FORMAT_VERSION}; upgrade to open it"
        )


def _digest(content: str, tensors: Mapping[str, np.ndarray]) -> str:
    digest = sha256(content.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype.name}{tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
