"""What an output may replace, who may read it, and what happens when two writers meet."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import jqsp_jax as jq
from jqsp_jax.files import replacing
from jqsp_jax.readers import Readers

posix = pytest.mark.skipif(os.name != "posix", reason="needs permission bits")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for month in "jan", "feb", "mar":
        Path(f"{month}.csv").write_text(f"user,service,rt\n{month},x,1\n{month},y,2\n")
    Path("notes.md").write_text("# Notes, for later\n")
    jq.fit(jq.read("jan.csv"), "imean").save("m.jqsp")
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


@pytest.mark.parametrize(
    "command",
    [
        "fit jan.csv --model imean -o feb.csv",
        "update m.jqsp jan.csv -o feb.csv",
        "fit jan.csv --model imean -o notes.md",
        "predict m.jqsp -o notes.md",
        "predict m.jqsp -o feb.csv",
        "recommend m.jqsp --user jan -o jan.csv",
        "predict m.jqsp -o model.csv",
        "recommend m.jqsp --user jan -o model",
    ],
)
def test_an_output_never_replaces_a_file_of_another_kind(jqsp, command):
    for name in "model", "model.csv":
        Path(name).write_bytes(Path("m.jqsp").read_bytes())
    target = Path(command.split()[-1])
    before = target.read_bytes()
    assert "would destroy it" in jqsp(*command.split(), code=2).stderr
    assert target.read_bytes() == before


def test_saving_from_python_does_not_either():
    with pytest.raises(jq.InputError, match="is not a jqsp model file"):
        jq.load("m.jqsp").save("feb.csv")


@pytest.mark.parametrize("name", ["out", "out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_an_output_replaces_an_empty_file_and_one_of_its_kind(jqsp, name):
    Path(name).touch()
    for user in "jan", "jan":
        jqsp("recommend", "m.jqsp", "--user", user, "-o", name)
    jqsp("predict", "m.jqsp", "-o", name)
    assert jq.load("m.jqsp").predict(name).rt.tolist() == [1, 2]


def test_a_model_that_was_cut_short_can_be_fitted_again(jqsp):
    Path("m.jqsp").write_bytes(Path("m.jqsp").read_bytes()[:-20])
    jqsp("fit", "feb.csv", "--model", "imean", "-o", "m.jqsp")
    assert jq.load("m.jqsp").data.users.ids.tolist() == ["feb"]


@posix
@pytest.mark.parametrize("bits", [0o600, 0o640, 0o644])
def test_nothing_is_more_readable_than_the_log_that_it_came_from(jqsp, bits):
    Path("feb.csv").chmod(bits)
    Path("users.csv").write_text("user,country\njan,Peru\n")
    Path("users.csv").chmod(bits)
    jqsp("fit", "jan.csv", "--users", "users.csv", "--model", "imean", "-o", "described.jqsp")
    jq.fit(jq.split(jq.read("feb.csv"), test=0.5)[0], "imean").save("fitted.jqsp")
    jqsp("update", "m.jqsp", "feb.csv", "-o", "m.jqsp")
    jqsp("update", "m.jqsp", "mar.csv", "-o", "later.jqsp")
    jqsp("predict", "later.jqsp", "-o", "all.csv")
    assert set(map(mode, ["described.jqsp", "fitted.jqsp", "m.jqsp", "later.jqsp", "all.csv"])) == {bits}


@posix
def test_a_draft_is_private_and_two_groups_share_no_reader():
    with replacing("out", readers=Readers(False, 1) & Readers(False, 2)) as draft:
        assert mode(draft) == 0o600
    assert mode("out") == 0o600


def test_a_save_never_undoes_an_update_made_since_loading():
    first, second = jq.load("m.jqsp"), jq.load("m.jqsp")
    updated = first.update("feb.csv")
    updated.save("m.jqsp")
    updated.update("mar.csv").save("m.jqsp")
    with pytest.raises(jq.InputError, match="has changed since"):
        second.update("mar.csv").save("m.jqsp")
    assert jq.load("m.jqsp").data.users.ids.tolist() == ["jan", "feb", "mar"]


SLOW_UPDATE = """
import time
from jqsp_jax.cli.main import main
from jqsp_jax.models.baselines.means import ServiceMean
ServiceMean.update = lambda self, state, data: time.sleep(0.5) or state
main()
"""


def test_overlapping_updates_all_count():
    before = set(Path().iterdir())
    command = [sys.executable, "-c", SLOW_UPDATE, "update", "m.jqsp", "-o", "m.jqsp"]
    updates = [subprocess.Popen([*command, log]) for log in ("feb.csv", "mar.csv")]
    assert [update.wait(60) for update in updates] == [0, 0]
    assert set(jq.load("m.jqsp").data.users.ids) == {"jan", "feb", "mar"}
    assert set(Path().iterdir()) == before
