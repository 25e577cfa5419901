import json

import pandas as pd
import pytest

import jqsp_jax as jq


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = jq.fit(jq.simulate(8, 12, density=0.4, attributes=["rt"]), "imean")
    model.save("model.jqsp")
    return model


def test_the_file_and_the_json_hold_the_plan(jqsp, model):
    expected = jq.plan(model, 7, per="country", goal="accuracy")[["user", "service", "country", "reason"]]
    command = "plan", "model.jqsp", "--budget", "7", "--per", "country", "--goal", "accuracy"
    jqsp(*command, "-o", "next.csv")
    printed = pd.DataFrame(json.loads(jqsp(*command, "--json").stdout))
    for table in pd.read_csv("next.csv"), printed:
        assert table[expected.columns].to_dict("list") == expected.to_dict("list")


def test_a_new_user_gets_a_plan_among_some_services(jqsp, model):
    services = list(model.data.services.ids[:3])
    pd.DataFrame({"user": ["new"]}).to_csv("new.csv", index=False)
    pd.DataFrame({"service": services}).to_csv("among.csv", index=False)
    options = "--users", "new.csv", "--user", "new", "--among", "among.csv", "--json"
    rows = json.loads(jqsp("plan", "model.jqsp", "--budget", "9", *options).stdout)
    assert sorted((row["user"], row["service"]) for row in rows) == [("new", one) for one in services]


@pytest.mark.parametrize("name", ["next.csv", "next.parquet"])
def test_a_plan_replaces_an_earlier_one(jqsp, model, name):
    for budget in 2, 3:
        jqsp("plan", "model.jqsp", "--budget", budget, "-o", name)
    assert len(pd.read_csv(name) if name.endswith("csv") else pd.read_parquet(name)) == 3


def test_a_plan_that_was_filled_in_with_measurements_is_kept(jqsp, model):
    jq.plan(model, 2).assign(rt=0.1).to_csv("next.csv", index=False)
    assert "would destroy" in jqsp("plan", "model.jqsp", "--budget", 2, "-o", "next.csv", code=2).stderr


def test_a_budget_is_needed(jqsp, model):
    assert "--budget" in jqsp("plan", "model.jqsp", code=2).stderr
