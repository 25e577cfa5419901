"""The container of everything that is saved: one safetensors file of arrays and JSON, with no pickle."""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from jqsp_jax.errors import InputError
from jqsp_jax.files import FileKind, PathLike, replacing
from jqsp_jax.readers import EVERYONE, Readers

FORMAT_VERSION = 2
_CONTENT = "content"
_LONGEST_HEADER = 100_000_000  # bytes; safetensors allows no more
_TENSOR = "\0tensor"  # the key that stands for an array; no column or id has such a name

Tree = dict[str, Any]
"""Nested dicts and lists whose leaves are arrays or JSON values. Tuples come back as lists."""


class Stored(NamedTuple):
    """What a file holds, the number of its format, and its checksum."""

    tree: Tree
    version: int
    checksum: str


def file_kind(kind: str) -> FileKind:
    """The files that `save_tree` writes for `kind`. One that is damaged past its header still counts."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            return length <= _LONGEST_HEADER and f'"jqsp":"{kind}"'.encode() in file.read(length)

    return FileKind(f"jqsp {kind} file", matches)


def save_tree(path: PathLike, kind: str, tree: Mapping[str, Any], readers: Readers = EVERYONE) -> str:
    """Writes `tree` atomically, for `readers` alone, and returns its checksum.

    `kind` says what it is, such as "model". A file of another kind is never replaced.
    """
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

    content = json.dumps(tree, default=set_aside).encode()
    checksum = _digest(content, tensors)
    # The JSON goes into a tensor, because the header is too small for a large vocabulary.
    tensors[_CONTENT] = np.frombuffer(content, np.uint8)
    with replacing(path, file_kind(kind), readers) as draft:
        draft.write_bytes(save(tensors, {"jqsp": kind, "format": str(FORMAT_VERSION), "sha256": checksum}))
    return checksum


def load_tree(path: PathLike, kind: str) -> Stored:
    """Reads what `save_tree` wrote, in this format or an older one, and refuses any other file."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such {kind} file")
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            version = _checked_version(header, path, kind)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        content = header[_CONTENT].encode() if version == 1 else tensors.pop(_CONTENT).tobytes()
    except (SafetensorError, OSError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not a jqsp {kind} file, or it is cut short ({error})") from error
    if header.get("sha256") != _digest(content, tensors):
        raise InputError(f"{path} is damaged: its checksum does not match; restore it from a copy")
    tree: Tree = json.loads(content, object_hook=lambda node: tensors.get(node.get(_TENSOR, ""), node))
    return Stored(tree, version, header["sha256"])


def stored_checksum(path: PathLike) -> str | None:
    """The checksum in a file's header; None if there is no such file or header."""
    try:
        with safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("sha256")
    except (SafetensorError, OSError):
        return None


def _checked_version(header: Mapping[str, str], path: PathLike, kind: str) -> int:
    if header.get("jqsp") != kind:
        raise InputError(f"{path} is not a jqsp {kind} file")
    if header.get("format") not in [str(number) for number in range(1, FORMAT_VERSION + 1)]:
        raise InputError(
            f"{path} has format {header.get('format')}, from a newer jqsp_jax than this one, which reads "
            f"up to format {FORMAT_VERSION}; upgrade to open it"
        )
    return int(header["format"])


def _digest(content: bytes, tensors: Mapping[str, np.ndarray]) -> str:
    digest = sha256(content)
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype.name}{tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
