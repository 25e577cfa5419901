import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jqsp_jax.selection.preferences import load_net, save_net
from jqsp_jax.selection.preferences.mlp_scorer import MlpScorer

EXAMPLES = Path(__file__).parents[3] / "data"


def test_select_prints_or_writes(jqsp, files):
    printed = jqsp("select", "net.toml", "stores.csv", "-k", 2).stdout
    assert [line.split()[1] for line in printed.splitlines()[2:]] == ["sp1", "sp2"]
    assert "provider private (+0.143, prefers public when location is new_york)" in printed
    jqsp("select", "net.toml", "stores.csv", "-o", "out.csv")
    assert "".join(pd.read_csv("out.csv").service.str[2]) == "12438756"
    assert jqsp("select", "net.toml", "stores.csv", "-o", "-").stdout == Path("out.csv").read_text()


def test_select_takes_a_table_with_no_rows(jqsp, files):
    Path("none.csv").write_text("service,platform,location,provider\n")
    assert jqsp("select", "net.toml", "none.csv", "-o", "-").stdout.splitlines() == [
        "rank,service,platform,location,provider,score,reasons"
    ]


def test_select_imports_no_jax_even_for_a_network(files, storage):
    save_net(
        replace(storage, network=MlpScorer(np.ones((3, 2)), np.zeros(2), np.ones(2), np.array(0.0))),
        "net.toml",
    )
    command = [sys.executable, "-X", "importtime", "-m", "jqsp_jax", "select", "net.toml", "stores.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "sp8" in done.stdout
    assert imported & {"pandas", "jax", "flax", "optax", "scipy"} == {"pandas"}


def test_reweight_reports_conflicts_and_writes_a_net_that_select_follows(jqsp, files):
    Path("order.csv").write_text("service\n" + "".join(f"sp{n}\n" for n in "14853276"))
    report = jqsp("reweight", "net.toml", "stores.csv", "--ranking", "order.csv", "-o", "new.toml").stdout
    assert "28 pairs: 7 before, 0 after" in report
    assert "0.4868" in report
    jqsp("select", "new.toml", "stores.csv", "-o", "out.csv")
    assert "".join(pd.read_csv("out.csv").service.str[2]) == "14853276"


def test_reweight_as_json(jqsp, files):
    Path("log.csv").write_text("chosen,offered\nsp3,sp2|sp3|sp4|sp5|sp7|sp8\n")
    arguments = "net.toml", "stores.csv", "--choices", "log.csv", "--method", "linear", "-o", "new.toml"
    report = json.loads(jqsp("reweight", *arguments, "--json").stdout)
    assert report["conflicts_after"] == [{"preferred": "sp3", "other": "sp4", "impossible": True}]
    assert report["weights"] == load_net("new.toml").weights


def test_a_mistake_exits_with_one_message_and_no_input_is_overwritten(jqsp, files):
    assert "is an input" in jqsp("select", "net.toml", "stores.csv", "-o", "stores.csv", code=2).stderr
    assert "is an input" in jqsp("reweight", "net.toml", "stores.csv", "-o", "stores.csv", code=2).stderr
    assert "either a ranking" in jqsp("reweight", "net.toml", "stores.csv", "-o", "new.toml", code=2).stderr
    assert "not valid TOML" in jqsp("select", "stores.csv", "net.toml", code=2).stderr


def test_the_example_choices_resolve_conflicts(jqsp, files):
    inputs = EXAMPLES / "preferences.toml", EXAMPLES / "candidates.csv", "--choices", EXAMPLES / "choices.csv"
    report = json.loads(jqsp("reweight", *inputs, "-o", "new.toml", "--json").stdout)
    assert len(report["conflicts_after"]) < len(report["conflicts_before"]) / 2
