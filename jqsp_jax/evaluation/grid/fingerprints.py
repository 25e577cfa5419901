"""Digests of data, settings and code. A stored run is reused only while all of them are unchanged."""

import ast
import io
import pickle
import site
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from jqsp_jax.data.measurements import Measurements

_INSTALLED = [*site.getsitepackages(), site.getusersitepackages()]


def digest(*parts: object) -> str:
    """A digest of arrays, and of anything whose `repr` is its value."""
    total = sha256()
    for part in parts:
        # One type for all, so that machines agree whatever their default integer.
        total.update(np.ascontiguousarray(part, float).data if isinstance(part, np.ndarray) else b"")
        total.update(repr(part.shape if isinstance(part, np.ndarray) else part).encode())
    return total.hexdigest()


def data_digest(data: Measurements) -> str:
    """Covers the values, the ids, the attributes and the context."""
    tables = [nodes.context.to_csv(lineterminator="\n") for nodes in (data.users, data.services)]
    return digest(data.user, data.service, data.values, data.attributes, *tables)


def predictor_digest(predictor: object) -> str | None:
    """Covers the settings, the code that defines them, and all the code that this imports.

    Other installed libraries are left out. None means that the code cannot be told from other code:
    a lambda, a class defined inside a function, or a notebook's cell.
    """
    settings = io.BytesIO()
    pickler = _ModuleNoter(settings)
    try:
        pickler.dump(predictor)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    if "__main__" in pickler.modules and not _files("__main__"):
        return None
    own = {"jqsp_jax", type(predictor).__module__.partition(".")[0]}
    return digest(settings.getvalue(), sorted(_sources(pickler.modules, own)))


def source_digest(*modules: str) -> str:
    """Covers these modules alone, without their imports."""
    return digest([_read(file) for module in modules for _, file in _files(module)])


class _ModuleNoter(pickle.Pickler):
    """Pickling reaches every class and function in a value. The bytes are hashed, and never loaded."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.fast = True  # no memo, so the bytes do not depend on which equal values share an address
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            self.modules.add(value.__module__)
        return NotImplemented


def _sources(modules: Iterable[str], own: set[str]) -> Iterator[str]:
    """The code of `modules` and of what they import."""
    waiting, seen = list(modules), set()
    while waiting:
        module = waiting.pop()
        if module in seen or not _is_followed(module.partition(".")[0], own):
            continue
        seen.add(module)
        for package, file in _files(module):
            source = _read(file)
            waiting.extend(_imports(source, package))
            yield source


def _is_followed(package: str, own: set[str]) -> bool:
    if package in own or package in sys.stdlib_module_names:
        return package in own
    return any(not any(map(place.is_relative_to, _INSTALLED)) for place in _places(package))


def _places(module: str) -> list[Path]:
    """A module's file, or a package's folders."""
    if loaded := sys.modules.get(module):
        places = getattr(loaded, "__path__", [getattr(loaded, "__file__", None)])
    elif spec := find_spec(module):
        places = spec.submodule_search_locations or [spec.origin]
    else:
        return []
    return [Path(place) for place in places if place]


def _files(module: str) -> list[tuple[str, Path]]:
    """Source files, each with its package. A package counts whole, as it may import its parts lazily."""
    files = []
    for place in _places(module):
        if place.is_dir():
            inside = sorted(place.rglob("*.py"))
            files += [(".".join([module, *file.relative_to(place).parent.parts]), file) for file in inside]
        elif place.suffix == ".py" and place.is_file():
            files.append((module.rpartition(".")[0], place))
    return files


def _read(file: Path) -> str:
    return decode_source(file.read_bytes())


@cache  # every candidate of a sweep asks again, and parsing is most of a digest's cost
def _imports(source: str, package: str) -> list[str]:
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            modules.append(resolve_name("." * node.level + (node.module or ""), package))
    return modules
