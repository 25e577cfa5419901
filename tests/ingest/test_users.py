"""Logs with no user column: from one machine, or with a file for each."""

import json

import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.core.layout import Layout
from jqsp_jax.errors import InputError

ALONE = pd.DataFrame({"url": ["a", "b", "a", "b"], "rt": [30, 10, 32, 12]})


def write_files(folder, names, starts=None):
    for at, name in enumerate(names):
        log = ALONE if starts is None else ALONE.assign(time=[1793613600 + starts[at] + t for t in range(4)])
        (folder / name).parent.mkdir(exist_ok=True)
        log.to_csv(folder / name, index=False)
    return [folder / name for name in names]


@pytest.mark.parametrize(
    ("names", "starts", "users"),
    [
        (["berlin.csv", "oslo.csv"], None, ["berlin", "oslo"]),
        (["a-2026-03-02.csv", "a-2026-03-03.csv", "b_20260302T1000.csv"], None, ["a", "b"]),
        (["berlin/log.csv", "oslo/log.csv"], None, ["berlin", "oslo"]),
        (["probe1.csv", "probe2.csv"], [0, 0], ["probe1", "probe2"]),
        (["10.0.0.1.csv", "10.0.0.2.csv"], None, ["10.0.0.1", "10.0.0.2"]),
        (["2026-03-02.csv", "2026-03-03.csv"], None, ["local"]),
        (["probe-03-02.csv", "probe-03-03.csv"], None, ["local"]),
        (["monday.csv", "tuesday.csv"], None, ["local"]),
        (["day1.csv", "day2.csv"], None, ["local"]),
        (["calls.log", "calls.log.1"], None, ["local"]),
        (["fra1.csv", "fra2.csv"], [0, 100], ["local"]),
        (["fra1.csv", "fra2.csv"], [0, 1], None),
        (["probe1.csv", "probe2.csv"], [0, 100], None),
    ],
)
def test_the_names_of_files_are_users_only_if_they_name_machines(tmp_path, names, starts, users):
    files = write_files(tmp_path, names, starts)
    if users is None:
        with pytest.raises(InputError, match="Is each name a user"):
            jq.read(files)
        assert len(jq.read(files, schema=jq.Schema(layout=Layout(user_from="file"))).users) == 2
    else:
        data = jq.read(files)
        assert (list(data.users.ids), len(data.calls)) == (users, 4 * len(files))


def test_a_file_for_each_metric_is_one_machine(tmp_path):
    for name, metric, value in ("speed", "latency", 5), ("health", "success", 0):
        (tmp_path / f"{name}.csv").write_text(f"url,metric,value\na,{metric},{value}\nb,{metric},1\n")
    data = jq.read(tmp_path)
    assert (list(data.users.ids), len(data.calls), data.calls.failures) == (["local"], 2, 1)


def test_a_later_file_names_its_user_as_the_first_ones_did(tmp_path):
    *first, later = write_files(tmp_path, ["berlin.csv", "oslo.csv", "rome-2026-03-03.csv"])
    model = jq.fit(jq.read(first), "imean")
    assert list(model.update(later).data.users.ids) == ["berlin", "oslo", "rome"]
    with pytest.raises(InputError, match="gives no name"):
        model.update(ALONE)
    with pytest.raises(InputError, match="Whose calls"):
        jq.fit(jq.read(later), "imean").update(first)


@pytest.mark.parametrize("cells", [["x", "x", "y", "y"], [1, 1, 2, 2]])
@pytest.mark.parametrize("column", ["vantage", "id"])
def test_a_user_column_with_an_unknown_name_is_not_pooled(column, cells):
    log = ALONE.assign(**{column: cells})
    with pytest.raises(InputError, match=f"user_column='{column}'"):
        jq.read(log)
    with pytest.raises(InputError, match="may tell users apart"):
        jq.read_more(log, jq.read(ALONE))
    assert len(jq.read(log, user_column=column).users) == 2
    alone = jq.read(log, schema=jq.Schema(layout=Layout(one_user="me")))
    assert list(jq.read_more(log, alone).users.ids) == ["me"]


def test_other_columns_raise_no_doubt():
    log = ALONE.assign(id=range(4), size=[1, 2, 3, 3], http_code=200, provider=["p", "q", "p", "q"])
    assert list(jq.read(log).users.ids) == ["local"]


def test_a_later_log_of_a_model_with_several_users_must_say_whose_it_is():
    first = jq.read(ALONE.assign(user=["x", "x", "y", "y"]))
    with pytest.raises(InputError, match=r"no user column.*one_user"):
        jq.read_more(ALONE, first)
    later = jq.read_more(ALONE, first, schema=jq.Schema(layout=Layout(one_user="y")))
    assert set(later.frame()["user"]) == {"y"}


def test_every_command_works_for_one_machine(jqsp, tmp_path):
    model, pairs = tmp_path / "m.jqsp", tmp_path / "pairs.csv"
    days = write_files(tmp_path, ["day1.csv", "day2.csv"])
    jqsp("fit", *days, "-o", model, "--model", "imean")
    jqsp("update", model, *days, "-o", model)
    assert len(jq.load(model).data.calls) == 16
    assert jqsp("recommend", model, "-k", 1, "-o", "-").stdout.splitlines()[1].startswith("local,1,b,")
    pairs.write_text("url\nb\n")
    assert jqsp("predict", model, pairs).stdout.splitlines()[1].startswith("local,b,")
    assert json.loads(jqsp("evaluate", model, *days, "--json").stdout)["rt"]["mae"] < 1
    assert 'one_user = "local"' in jqsp("schema", *days).stdout
