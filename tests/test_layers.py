"""Imports run one way, and one list says what is public."""

import ast
from contextlib import chdir
from pathlib import Path

import pytest

import jqsp_jax as jq

PACKAGE = Path(jq.__file__).parent
LAYERS = [
    {"drafts", "errors", "readers", "text"},
    {"compile_cache", "files", "memory", "validation"},
    {"plotting", "storage", "settings"},
    {"core"},
    {"io", "timeline"},
    {"ingest"},
    {"datasets"},
    {"reading"},
    {"graph"},
    {"nn"},
    {"training"},
    {"models"},
    {"explanation"},
    {"selection"},
    {"evaluation"},
    {"reporting"},
    {"cli", "__init__", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for module in [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]:
                package, part, *_ = [*module.split("."), "__init__"]
                if package == "jqsp_jax":
                    yield part


def test_imports_run_down_the_layers():
    for path in PACKAGE.rglob("*.py"):
        own = Path(path.relative_to(PACKAGE).parts[0]).stem
        for part in set(imported_parts(path)) - {own}:
            assert HEIGHT[part] < HEIGHT[own] or HEIGHT[own] == len(LAYERS) - 1, f"{path} imports {part}"


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (PACKAGE.parent / "docs" / "reference.md").read_text("utf-8")
    generated = "".join(page.read_text("utf-8") for page in PACKAGE.parent.glob("docs/api/*.md"))
    for name in jq.__all__:
        assert getattr(jq, name).__name__ == name
        assert f"`{name}`" in reference
        assert f"::: jqsp_jax.{name}\n" in generated


@pytest.mark.slow
def test_a_type_checker_sees_through_the_package(tmp_path):
    mypy = pytest.importorskip("mypy.api")
    program = "import jqsp_jax as jq\nreveal_type(jq.fit(jq.read('a')))\njq.read('a', user='b')\njq.raed\n"
    (tmp_path / "program.py").write_text(program)
    with chdir(PACKAGE.parent):
        report = mypy.run([str(tmp_path / "program.py")])[0]
    assert 'Revealed type is "jqsp_jax.models.model.Model"' in report
    assert 'Unexpected keyword argument "user"' in report
    assert 'has no attribute "raed"' in report
