"""Runs the `python` blocks of each page from top to bottom, beside a copy of the example data."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if blocks(page, "python")])
def test_the_examples_run(name, scratch):
    namespace = {"__name__": "__main__"}
    exec(compile("\n".join(blocks(PAGES[name], "python")), name, "exec", dont_inherit=True), namespace)
    assert len(namespace) > 2


@pytest.mark.slow
def test_the_tutorials_commands_run(jqsp, scratch):
    lines = re.findall(r"^jqsp (.*)", "".join(blocks(PAGES["tutorial.md"], "sh")), re.MULTILINE)
    assert len([jqsp(*line.split()) for line in lines]) > 4


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
