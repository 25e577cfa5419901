"""Settings that hold code, such as a user's Flax module. A file records how they were set up."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

from jqsp_jax.models.interface import Predictor
from jqsp_jax.models.registry import MODELS, name_of
from jqsp_jax.settings import settings_of
from jqsp_jax.storage import Tree

_FLAX_FIELDS = ("parent", "name")  # Flax adds these to every module


def plain_settings(predictor: Predictor) -> dict[str, Any]:
    """The settings that are values, and not code such as a Flax module."""
    return {name: value for name, value in settings_of(predictor).items() if _is_plain(value)}


def own_code(predictor: Predictor) -> Tree:
    """Describes each setting that is not a plain value, except the defaults of a built-in predictor."""
    described = _described_settings(predictor)
    if name_of(predictor) not in MODELS:
        return described
    return {name: code for name, code in described.items() if not _is_default(predictor, name)}


def find_mismatch(saved: Tree, predictor: Predictor) -> str | None:
    """Says how the code in `predictor` differs from what `own_code` once recorded, if it does."""
    given = _described_settings(predictor)
    for setting in saved | given:
        if setting not in saved and not _is_default(predictor, setting):
            return f"the default {setting}, not {_spelt(given[setting])}"
        if setting in saved and not _agrees(saved[setting], given.get(setting)):
            return f"{setting}={_spelt(saved[setting])}, not {_spelt(given.get(setting))}"
    return None


def _described_settings(predictor: Predictor) -> Tree:
    plain = plain_settings(predictor)
    described = {}
    for name, value in settings_of(predictor).items():
        if name not in plain:
            described[name] = _describe(value)
            if isinstance(value, type):  # a class gets each of its fields that is named like a setting
                shared = plain.keys() & described[name]["settings"].keys()
                described[name]["settings"] |= {setting: _describe(plain[setting]) for setting in shared}
    return described


def _is_default(predictor: Predictor, name: str) -> bool:
    defaults = _describe(type(predictor))["settings"]
    return bool(_describe(getattr(predictor, name)) == defaults.get(name))


def _describe(value: Any) -> Any:
    """`value` as JSON values. Code becomes its name and its settings."""
    if isinstance(value, Enum):
        return value.name
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if value == value else "nan"
    if isinstance(value, tuple | list):
        return [_describe(item) for item in value]
    if isinstance(value, np.generic):
        return _describe(value.item())
    name = getattr(value, "__name__", type(value).__name__)
    return {"name": name, "settings": {key: _describe(part) for key, part in _parts(value).items()}}


def _parts(value: Any) -> Mapping[str, Any]:
    """What sets one piece of code apart from another of the same name."""
    if is_dataclass(value):
        own = [field for field in fields(value) if field.init and field.name not in _FLAX_FIELDS]
        if not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in own}
        made = {field.name: field.default_factory() for field in own if field.default_factory is not MISSING}
        return made | {field.name: field.default for field in own if field.default is not MISSING}
    if isinstance(value, Mapping):
        return {"items": sorted(((str(key), item) for key, item in value.items()), key=lambda pair: pair[0])}
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if hasattr(value, "__array__") and not isinstance(value, type):
        return {"sha256": sha256(np.asarray(value).tobytes()).hexdigest()}
    # A function that another one made, such as `normal(0.1)`, holds its settings in its closure.
    names = getattr(getattr(value, "__code__", None), "co_freevars", ())
    cells = zip(names, getattr(value, "__closure__", None) or (), strict=False)
    return {name: cell.cell_contents for name, cell in cells if _is_plain(cell.cell_contents)}


def _agrees(saved: Any, given: Any) -> bool:
    """What the file does not record is taken on trust, such as a field that the module has since gained."""
    if isinstance(saved, dict) and isinstance(given, dict):
        return all(key in given and _agrees(part, given[key]) for key, part in saved.items())
    if isinstance(saved, list) and isinstance(given, list):
        return len(saved) == len(given) and all(map(_agrees, saved, given))
    return bool(saved == given)


def _spelt(described: Any) -> str:
    if isinstance(described, list):
        return f"({', '.join(map(_spelt, described))})"
    if not isinstance(described, dict):
        return repr(described)
    settings = ", ".join(f"{name}={_spelt(part)}" for name, part in described.get("settings", {}).items())
    return f"{described['name']}({settings})" if settings else str(described["name"])


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)
