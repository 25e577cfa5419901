"""The source of a user's own model. It has no revision number, so an edit has to be seen in its files."""

import ast
import site
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path

LIBRARY = __name__.partition(".")[0]
_SITE_PACKAGES = [*site.getsitepackages(), site.getusersitepackages()]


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
    for location in _locations(module):
        if location.is_dir():
            inside = sorted(location.rglob("*.py"))
            files += [(".".join([module, *file.relative_to(location).parent.parts]), file) for file in inside]
        elif location.suffix == ".py" and location.is_file():
            files.append((module.rpartition(".")[0], location))
    return files


def _is_own(package: str, models_package: str) -> bool:
    """Tells whether a top-level package is the user's code, and not a library."""
    if package == LIBRARY:
        return False
    if package == models_package:
        return True
    if package in sys.stdlib_module_names:
        return False
    return any(not any(map(location.is_relative_to, _SITE_PACKAGES)) for location in _locations(package))


def _locations(module: str) -> list[Path]:
    """Finds a module's file, or a package's folders."""
    if loaded := sys.modules.get(module):
        locations = getattr(loaded, "__path__", [getattr(loaded, "__file__", None)])
    elif spec := find_spec(module):
        locations = spec.submodule_search_locations or [spec.origin]
    else:
        return []
    return [Path(location) for location in locations if location]


@cache  # every candidate of a sweep asks again, and parsing is most of a digest's cost
def _imports(source: str, package: str) -> list[str]:
    """Lists the modules that a source file of `package` imports."""
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            modules.append(resolve_name("." * node.level + (node.module or ""), package))
    return modules
