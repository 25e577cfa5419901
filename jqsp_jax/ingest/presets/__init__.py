"""Presets: schema files that describe what a tool writes, and say how to recognise it.

The built-in ones are the TOML files in this folder. No tool has code of its own.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jqsp_jax.core.column_names import names_an_id
from jqsp_jax.core.layout import fits
from jqsp_jax.core.schema import Schema
from jqsp_jax.errors import InputError
from jqsp_jax.files import as_path
from jqsp_jax.ingest.schema_file import load_document, schema_of

FOLDERS_VARIABLE = "JQSP_PRESETS"
NO_PRESET = "none"


class Preset(NamedTuple):
    """A preset's file. Checking it takes time, so that waits until it is needed."""

    path: Path
    document: Mapping[str, Any]

    @property
    def name(self) -> str:
        """What the report and `--schema` call it. The formats of one tool may share a name."""
        return str(self.document.get("preset", self.path.stem))

    def schema(self) -> Schema:
        """What it says."""
        return schema_of({**self.document, "preset": self.name}, str(self.path))


def presets() -> Iterator[Preset]:
    """The user's own presets, and then the built-in ones."""
    own = [as_path(folder) for folder in os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep) if folder]
    for folder in [*own, Path(__file__).parent]:
        if not folder.is_dir():
            raise InputError(f"{FOLDERS_VARIABLE} names {folder}, which is no folder; correct or unset it")
        for path in sorted(folder.glob("[!.]*.toml")):
            yield Preset(path, load_document(path))


def preset_names() -> list[str]:
    """The names of all presets."""
    return sorted({preset.name for preset in presets()})


def find_preset(fields: Collection[str], file_name: str, name: str | None = None) -> Preset | None:
    """The preset that recognises a file. Of several, the one with the longest signature wins.

    Args:
        fields: The names of the file's columns or fields.
        file_name: Its name, without folders.
        name: Only the presets of this name count. If none recognises the file, the nearest is taken.
    """

    def rank(preset: Preset) -> tuple[bool, int]:
        signature, file_names = (_texts(preset.document.get(key)) for key in ("signature", "file_names"))
        return recognises(signature, file_names, fields, file_name), _count_among(signature, fields)

    best = max((preset for preset in presets() if name in (None, preset.name)), key=rank, default=None)
    return best if best and (name is not None or rank(best)[0]) else None


def recognises(
    signature: tuple[str, ...], file_names: tuple[str, ...], fields: Collection[str], file_name: str
) -> bool:
    """Whether a file has every field of a signature, and one of the names, as far as these are given."""
    if file_names and not fits(file_name.casefold(), tuple(map(str.casefold, file_names))):
        return False
    if signature:
        return _count_among(signature, fields) == len(signature)
    # A name alone is for files with no header, so a file that has one speaks for itself.
    return bool(file_names) and not any(map(names_an_id, fields))


def _count_among(signature: tuple[str, ...], fields: Collection[str]) -> int:
    return sum(field in fields for field in signature)


def _texts(value: object) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else ()
