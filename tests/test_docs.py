"""Runs the `python` blocks of each page from top to bottom, beside a copy of the example data."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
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
def test_the_examples_run(name, scratch, capsys):
    """An example passes if it raises nothing and its own assertions hold. None may print a NaN error."""
    exec(
        compile("\n".join(blocks(PAGES[name], "python")), name, "exec", dont_inherit=True),
        {"__name__": "__main__"},
    )
    assert not re.search(r"^(rt|tp) +\d+ +NaN", capsys.readouterr().out, re.MULTILINE)


@pytest.mark.slow
def test_the_tutorials_commands_run(jqsp, scratch):
    lines = re.findall(r"^jqsp (.*)", "".join(blocks(PAGES["tutorial.md"], "sh")), re.MULTILINE)
    reasons = []
    for line in lines:
        jqsp(*shlex.split(line))
        if line.endswith("--current now.csv -o now.csv"):
            now = pd.read_csv("now.csv")
            reasons.append(set(now["reason"]))
    assert ["api-28 is down." in each for each in reasons] == [False, True]
    assert "api-28" not in set(now.query("role.notna()")["service"])
    assert "measured" in set(now.query("user == 'office'")["source"])
    assert "api-28" in Path("status.html").read_text("utf-8")


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
