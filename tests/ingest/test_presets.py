"""How presets are found and applied. The built-in ones are tested with their tools' output."""

import json
import logging
from dataclasses import asdict

import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.errors import InputError

PRESET = """
signature = ["check", "verdict"]
advice = "Export it with --all."
service = "check"

[layout]
columns.user = ["runner", "machine"]
drop.check = "setup*"
unused = ["thread"]

[attributes.took]
kind = "time"
unit = "ms"

[outcomes.verdict]
success = ["good"]

[outcomes.fault]
kind = "error"
"""
LOG = pd.DataFrame(
    {"check": ["setup 1", "a", "b", "b"], "took": [1, 40, 60, 2], "verdict": ["good", "good", "good", "bad"]}
).assign(thread=[1, 2, 1, 2])


@pytest.fixture
def preset(tmp_path, monkeypatch):
    (tmp_path / "presets").mkdir()
    (tmp_path / "presets/checker.toml").write_text(PRESET)
    monkeypatch.setenv("JQSP_PRESETS", str(tmp_path / "presets"))
    return tmp_path / "presets/checker.toml"


def rows(data):
    return data.frame().to_numpy().tolist()


def test_a_preset_of_ones_own_is_recognised_named_or_given(preset, caplog):
    caplog.set_level(logging.INFO)
    for schema in None, "checker", preset:
        caplog.clear()
        assert rows(jq.read(LOG, schema=schema)) == [["local", "a", 40, 1], ["local", "b", 60, 0.5]]
        assert "by the preset 'checker'" in caplog.text
    assert list(jq.read(LOG.assign(machine=["m", "m", "n", None])).users.ids) == ["local", "m", "n"]


def test_a_schema_and_arguments_lie_over_a_preset(preset):
    assert rows(jq.read(LOG, schema=jq.Schema(ignore=("verdict",), aggregate="mean")))[1] == [
        "local",
        "b",
        31,
    ]
    assert list(jq.read(LOG, user_column="thread").users.ids) == ["1", "2"]
    for schema in None, preset:
        with pytest.raises(InputError, match="did you mean 'thread'"):
            jq.read(LOG, schema=schema, user_column="thraed")
    with pytest.raises(InputError, match="no service column"):
        jq.read(LOG, schema="none")
    with pytest.raises(InputError, match="did you mean 'checker'"):
        jq.read(LOG, schema="cheker")
    with pytest.raises(InputError, match="none of the fields of the preset 'curl'"):
        jq.read(LOG, schema="curl")
    with pytest.raises(InputError, match=r"no row is left.*Export it with --all"):
        jq.read(LOG[:1])


def test_a_preset_with_only_advice_refuses_its_files(preset):
    preset.write_text('signature = ["verdict"]\nadvice = "This is a summary."')
    with pytest.raises(InputError, match=r"^the DataFrame: This is a summary\.$"):
        jq.read(LOG)
    assert len(jq.read(LOG, service_column="check", attributes="took:time", ignore="thread,verdict")) == 3


def test_an_ignored_column_names_no_user_now_or_later(preset):
    log = LOG.assign(runner=["m", "m", "n", "n"], location=["p", "p", "q", "q"])
    first = jq.read(log, ignore="runner,location")
    assert list(jq.read_more(log, first).users.ids) == ["local"]


def test_a_model_needs_its_preset_no_longer(preset, tmp_path):
    (tmp_path / "s.toml").write_text(jq.schema(LOG))
    jq.fit(jq.read(LOG), "imean").save(tmp_path / "m.jqsp")
    preset.unlink()
    model = jq.load(tmp_path / "m.jqsp")
    assert (
        rows(jq.read_more(LOG, model.data))
        == rows(model.data)
        == rows(jq.read(LOG, schema=tmp_path / "s.toml"))
    )
    assert list(model.predict(LOG)["service"]) == ["a", "b", "b"]


def test_an_outcome_that_only_a_later_export_has_counts(preset):
    assert jq.read_more(LOG.assign(fault=[0, 7, 0, 0]), jq.read(LOG)).calls.failures == 2


def test_a_later_log_may_come_from_another_tool(preset, tmp_path):
    curl = tmp_path / "curl.jsonl"
    curl.write_text(json.dumps({"url_effective": "a", "time_total": 0.05, "http_code": 200}))
    first = jq.read(LOG)
    assert rows(jq.read_more(curl, first)) == [["local", "a", 50, 1]]
    assert rows(jq.read_more(pd.DataFrame({"service": ["b"], "rt_s": [0.07]}), first))[0][:3] == [
        "local",
        "b",
        70,
    ]
    with pytest.raises(InputError, match="another format"):
        jq.read_more(pd.DataFrame({"service": ["b"], "tp": [9]}), first)
    with pytest.raises(InputError, match="did not name the unit of 'rt'"):
        jq.read_more(curl, jq.read(pd.DataFrame({"service": ["a"], "rt": [9]})))
    with pytest.raises(
        InputError, match=r"fits the preset 'curl', but the DataFrame fits the preset 'checker'"
    ):
        jq.read([curl, LOG])


def test_a_model_that_was_fitted_with_no_preset_goes_on_without(preset):
    log = LOG.assign(runner="r")
    preset.rename(preset.with_suffix(".off"))
    first = jq.read(log, user_column="thread", service_column="check", attributes="took:time")
    preset.with_suffix(".off").rename(preset)
    assert rows(jq.read_more(log, first)) == rows(first)


def test_a_schema_that_was_saved_before_layouts_opens():
    schema = jq.read("data/probes.csv").schema
    tree = json.loads(json.dumps(asdict(schema)))
    for key in "layout", "preset", "signature", "file_names", "advice":
        del tree[key]
    for rule in tree["attributes"].values():
        del rule["unit_in_cells"]
    assert jq.Schema.from_tree(tree) == schema
