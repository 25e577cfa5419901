"""What identifies a predictor. A stored run is reused only while this is unchanged."""

import io
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from hashlib import sha256
from secrets import token_hex
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from jqsp_jax.evaluation.benchmark.store.digests import digest
from jqsp_jax.evaluation.benchmark.store.own_sources import LIBRARY, own_sources, source_files
from jqsp_jax.models.interface import Predictor
from jqsp_jax.models.registry import REVISIONS, built_in_name, name_of
from jqsp_jax.settings import settings_of


class Fingerprint(NamedTuple):
    """A predictor in JSON values.

    Attributes:
        model: Its built-in name, or `package:Name`.
        settings: Its settings. A built-in Flax module appears under its public name.
        code: The `revisions` of the built-in models that it is, extends or holds, and under `own` a digest
            of the user's code in it, if there is any.
        reusable: False if that code cannot be told from other code: a lambda, a class defined inside a
            function, or a notebook's cell. The digest is then random.
    """

    model: str
    settings: dict[str, Any]
    code: dict[str, Any]
    reusable: bool


def fingerprint(predictor: Predictor) -> Fingerprint:
    """Identifies a predictor without reading any of this library's source.

    Args:
        predictor: A built-in predictor or the user's own, with its settings.

    Returns:
        Its name, settings and code, as JSON values.
    """
    encoder = _SettingsEncoder()
    settings = {name: encoder.encode(value) for name, value in settings_of(predictor).items()}
    encoder.encode(type(predictor))
    state = None if is_dataclass(predictor) else encoder.encode(predictor)
    package = type(predictor).__module__.partition(".")[0]
    sources = sorted(own_sources(encoder.modules, package))
    own = digest(sources, state) if sources or state else None
    code = {"revisions": encoder.revisions, "own": own if encoder.reusable else token_hex()}
    return Fingerprint(name_of(predictor), settings, code, encoder.reusable)


def function_digest(function: Callable[..., Any]) -> tuple[str, bool]:
    """Identifies a function by its name and, unless it comes from an installed library, by its source.

    Args:
        function: A function, or any other object that can be called.

    Returns:
        A digest, and whether it is reusable in the sense of `Fingerprint`.
    """
    encoder = _SettingsEncoder()
    name = encoder.encode(function)
    sources = sorted(own_sources(encoder.modules, package=""))
    return digest(name, sources) if encoder.reusable else token_hex(), encoder.reusable


def plain_setting(value: Any) -> Any:
    """Writes a setting as a stored run does.

    Args:
        value: The setting's value.

    Returns:
        A JSON value.
    """
    return _SettingsEncoder().encode(value)


@dataclass
class _SettingsEncoder:
    """Turns settings into JSON values, and records the classes and functions among them."""

    revisions: dict[str, int] = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)
    picklable: bool = True

    @property
    def reusable(self) -> bool:
        """Whether all the code that was met can be told from other code."""
        return self.picklable and ("__main__" not in self.modules or bool(source_files("__main__")))

    def encode(self, value: Any) -> Any:
        """Gives a JSON value. An object with no such form becomes its name and a digest of its pickle."""
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) in (tuple, list):
            return [self.encode(part) for part in value]
        if type(value) in (set, frozenset):
            return sorted(map(self.encode, value), key=repr)
        if type(value) is dict and all(isinstance(key, str) for key in value):
            return {key: self.encode(part) for key, part in value.items()}
        if isinstance(value, type):
            return self.record_code(value) or self._name_of_own(value)
        if is_dataclass(value):
            # Flax gives every module the field `parent`, which is its place in a running network.
            unset = {"parent"} if hasattr(value, "is_initializing") else set()
            settings = {name: part for name, part in settings_of(value).items() if name not in unset}
            return {self.encode(type(value)): self.encode(settings)}
        return f"{getattr(value, '__name__', type(value).__name__)} {self._pickle_digest(value)}"

    def record_code(self, code: type | FunctionType) -> str | None:
        """Records what a class or a function depends on, and gives its name if it is built in."""
        if isinstance(code, type):
            if name := built_in_name(code):
                self.revisions[name] = REVISIONS[name]
                return name
            if name := _flax_name(code):
                return name
            bases = filter(None, map(built_in_name, code.__mro__))
            self.revisions |= {base: REVISIONS[base] for base in bases}
        self.modules.add(code.__module__)
        return None

    def _name_of_own(self, kind: type) -> str:
        self._pickle_digest(kind)  # finds out whether the name leads back to the class
        return f"{kind.__module__}:{kind.__qualname__}"

    def _pickle_digest(self, value: Any) -> str:
        pickled = io.BytesIO()
        try:
            _CodeRecordingPickler(pickled, self).dump(value)
        except (pickle.PicklingError, AttributeError, TypeError, ValueError):
            self.picklable = False
            return token_hex(8)
        return sha256(pickled.getvalue()).hexdigest()[:16]


class _CodeRecordingPickler(pickle.Pickler):
    """Records every class and function in a user's object by pickling it. The bytes are never loaded."""

    def __init__(self, file: io.BytesIO, encoder: _SettingsEncoder) -> None:
        super().__init__(file, protocol=5)
        self.fast = True  # no memo, so the bytes do not depend on which equal values share an address
        self.encoder = encoder

    def persistent_id(self, value: Any) -> str | None:
        return self.encoder.record_code(value) if isinstance(value, type | FunctionType) else None


def _flax_name(kind: type) -> str | None:
    """Finds the public name of a built-in Flax module, without an import that would load JAX."""
    modules = sys.modules.get(f"{LIBRARY}.nn")
    return next((name for name in getattr(modules, "__all__", ()) if getattr(modules, name) is kind), None)
