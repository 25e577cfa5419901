from io import StringIO

import pandas as pd
import pytest

from jqsp_jax.cli.output import print_ranking
from jqsp_jax.models.model import fit
from jqsp_jax.reading import read

PROBES = """user,service,rt,success
ann,[slow],0.9,1
ann,quick,0.2,1
ann,broken,0.002,0
bob,[slow],0.7,1
bob,middling,0.5,1
bob,broken,0.002,0
cyd,quick,0.1,1
cyd,middling,0.4,1
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recommend")
    services = pd.DataFrame({"service": ["quick"], "country": "Peru", "Tier": "gold"})
    data = read(pd.read_csv(StringIO(PROBES)), services=services)
    fit(data, "imean").save(folder / "imean.jqsp")
    fit(data.select("rt"), "pmf").save(folder / "pmf.jqsp")
    (folder / "among.csv").write_text("service\n[slow]\nmiddling\n")
    (folder / "typo.csv").write_text("service\nquick\nquack\n")
    (folder / "new.csv").write_text("user\ndee\n")
    (folder / "net.toml").write_text(
        'tie_break = ["tier"]\n'
        '[attributes.rt]\nbins = [0.6]\nlabels = ["fast", "slow"]\nrules = [{ prefer = ["slow", "fast"] }]\n'
    )
    return folder


@pytest.fixture
def table(jqsp, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda command: pd.read_csv(StringIO(jqsp(*command.split(), "-o", "-").stdout))


def test_the_printed_ranking_says_what_was_measured(jqsp, folder):
    rows = [
        line.split() for line in jqsp("recommend", folder / "imean.jqsp", "--user", "ann").stdout.splitlines()
    ]
    assert [(row[2], row[4]) for row in rows[2:]] == [
        ("quick", "measured"),
        ("middling", "predicted"),
        ("[slow]", "measured"),
        ("broken", "predicted"),
    ]


def test_candidates_newcomers_nets_and_all_users(table):
    assert list(table("recommend imean.jqsp --user cyd --among among.csv")["service"]) == [
        "middling",
        "[slow]",
    ]
    assert list(table("recommend imean.jqsp --user dee --users new.csv -k 1")["cold"]) == ["user"]
    assert list(table("recommend imean.jqsp --user ann --prefer net.toml -k 1")["service"]) == ["[slow]"]
    assert list(table("recommend imean.jqsp --all-users -k 1")["user"]) == ["ann", "bob", "cyd"]
    assert list(table("recommend imean.jqsp --user ann --exclude-measured -k 1")["service"]) == ["middling"]


def test_only_a_file_gets_the_context_that_the_net_does_not_read(jqsp, table):
    command = "recommend imean.jqsp --user ann --prefer net.toml"
    printed = jqsp(*command.split()).stdout.splitlines()[0].split()
    assert "Tier" in printed
    assert set(table(command).columns) - set(printed) == {"country"}


def test_a_terminal_gets_reasons_under_their_row_and_no_empty_column(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "30")
    reasons = ["rt fast (best); tp low (+1, prefers high)", "rt\nslow"]
    columns = {"rank": [1, 2], "cold": "", "mostly_fails": False, "score": 0.0, "reasons": reasons}
    print_ranking(pd.DataFrame(columns))
    assert capsys.readouterr().out.splitlines()[2:] == [
        "   1       0",
        "       rt fast (best); tp low",
        "       (+1, prefers high)",
        "   2       0",
        "       rt\\nslow",
    ]


def test_similarity_and_votes(table):
    assert set(table("similar pmf.jqsp --user ann")["user"]) == {"bob", "cyd"}
    assert table("similar pmf.jqsp --service quick")["cosine"].is_monotonic_decreasing
    assert table("similar pmf.jqsp --service quick --also-liked --voters 2")["votes"].sum() == 2
    assert table("recommend pmf.jqsp --user ann --vote")["votes"].sum() == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend imean.jqsp", "either --user ID or --all-users"),
        ("recommend imean.jqsp --user dee", "unknown user 'dee'"),
        ("recommend imean.jqsp --user ann --by rt --prefer net.toml", "--by cannot be used with --prefer"),
        ("recommend imean.jqsp --user ann --voters 3", "--voters cannot be used without --vote"),
        ("recommend imean.jqsp --user ann --among among.csv -o among.csv", "is an input"),
        ("recommend imean.jqsp --user ann --among typo.csv", "typo.csv, row 3: unknown service 'quack'"),
        ("similar imean.jqsp --user ann", "two-tower"),
        ("similar pmf.jqsp --user ann --service quick", "either --service ID or --user ID"),
    ],
)
def test_mistakes_exit_with_two(jqsp, folder, monkeypatch, command, message):
    monkeypatch.chdir(folder)
    assert message in jqsp(*command.split(), code=2).stderr
