"""The plot of the rules as a file."""

from xml.etree import ElementTree

import pytest
from matplotlib import rc_context

import jqsp_jax as jq


@pytest.fixture(scope="module")
def explanation():
    log = jq.simulate(8, 20, attributes=("rt",)).frame().rename(columns={"rt": "delay\x07"})
    log["user"] = "\x1b[2J" + log["user"]
    return jq.explain(jq.fit(jq.read(log, attributes=["delay\x07"]), "imean"), rules=2)


def test_control_characters_are_spelt_out(explanation, tmp_path):
    data = explanation.model.data
    with rc_context({"svg.fonttype": "none"}):
        pair = explanation.pair(data.users.ids[0], data.services.ids[0])
        jq.plot_rules(explanation, tmp_path / "rules.svg", pair)
    shown = " ".join(ElementTree.parse(tmp_path / "rules.svg").getroot().itertext())
    assert r"user \x1b[2J" in shown
    assert r"delay\x07 by the rules" in shown


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_only_a_plot_is_replaced(explanation, tmp_path, suffix):
    file = tmp_path / f"rules.{suffix}"
    jq.plot_rules(explanation, file)
    file.write_bytes(file.read_bytes() + b"old")
    jq.plot_rules(explanation, file)
    assert not file.read_bytes().endswith(b"old")
    file.write_text("<html><svg></svg></html>")
    with pytest.raises(jq.InputError, match="is not a PNG, SVG or PDF file"):
        jq.plot_rules(explanation, file)
    assert file.read_text() == "<html><svg></svg></html>"


def test_the_command_refuses_before_it_loads_the_model(jqsp, tmp_path):
    (tmp_path / "log.svg").write_text("user,service,rt\n")
    refused = jqsp("explain", tmp_path / "log.svg", "--plot", tmp_path / "log.svg", code=2)
    assert "is an input" in refused.stderr
    (tmp_path / "model.jqsp").touch()
    refused = jqsp("explain", tmp_path / "model.jqsp", "--plot", tmp_path / "log.svg", code=2)
    assert "is not a PNG, SVG or PDF file" in refused.stderr
