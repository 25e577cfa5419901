"""The source of a user's own model. It has no revision number, so an edit has to be seen in its files."""

import ast
import site
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path

LIBRARY = __name__.partition(".")[0]
_INSTALLED = [*site.getsitepackages(), site.getusersitepackages()]


def own_sources(modules: Iterable[str], package: str) -> Iterator[str]:
    """Reads the user's code among some modules, and among all that this code imports.

    Args:
        modules: The names of the modules to start from.
        package: The model's own package, which counts even if it is installed. Other installed
            packages do not count, and this library never does.

    Yields:
        The text of each file.
    """
    waiting = list(modules)
    seen = set()
    while waiting:
        module = waiting.pop()
        if module in seen or not _is_own(module.partition(".")[0], package):
            continue
        seen.add(module)
        for parent, file in source_files(module):
            source = decode_source(file.read_bytes())
            waiting.extend(_imports(source, parent))
            yield source


def source_files(module: str) -> list[tuple[str, Path]]:
    """Finds a module's source. A package counts whole, as it may import its parts lazily.

    Args:
        module: Its name.

    Returns:
        Each file, after the name of its package. A notebook has none.
    """
    files = []
    for place in _places(module):
        if place.is_dir():
            inside = sorted(place.rglob("*.py"))
            files += [(".".join([module, *file.relative_to(place).parent.parts]), file) for file in inside]
        elif place.suffix == ".py" and place.is_file():
            files.append((module.rpartition(".")[0], place))
    return files


def _is_own(package: str, models_package: str) -> bool:
    if package == LIBRARY:
        return False
    if package == models_package:
        return True
    if package in sys.stdlib_module_names:
        return False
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


@cache  # every candidate of a sweep asks again, and parsing is most of a digest's cost
def _imports(source: str, package: str) -> list[str]:
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            modules.append(resolve_name("." * node.level + (node.module or ""), package))
    return modules
