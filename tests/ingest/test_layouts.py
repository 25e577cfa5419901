"""Logs that have no row per call: a row per metric, a matrix, hops, tags, and cells with a unit."""

import tomllib
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.core.layout import Pivot
from jqsp_jax.errors import InputError
from jqsp_jax.ingest.reshape import pivoted
from jqsp_jax.io.formats import read_table


@pytest.fixture
def write(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).write_text(text.replace(" / ", "\n") + "\n")
        return tmp_path / name

    return write


def values(data):
    frame = data.frame().dropna(subset=data.attribute_names[0])
    return {(row[0], row[1]): row[2] for row in frame.to_numpy()}


def check_a_random_pivot(seed):
    """Spreads known calls over rows, in an order that keeps only the turns of each series, and joins them."""
    rng = np.random.default_rng(seed)
    metrics = [f"m{at}" for at in range(rng.integers(1, 5))]
    has = {}  # the metrics of all calls with the same cells
    calls = []
    for _ in range(rng.integers(1, 40)):
        cells = (str(rng.integers(3)), str(rng.integers(2)), rng.choice(["", "a", "b"]).item())
        own = has.setdefault(cells, [name for name in metrics if rng.random() < 0.7] or metrics)
        calls.append((cells, {name: str(rng.integers(1000)) for name in own}))
    series = {}
    for cells, measured in calls:
        for name, value in measured.items():
            series.setdefault((*cells, name), []).append(value)
    keys = [key for key, own in series.items() for _ in own]
    rows = [(*keys[at], series[keys[at]].pop(0), str(at)) for at in rng.permutation(len(keys))]
    frame = pd.DataFrame(rows, columns=["time", "url", "tag", "metric", "value", "row"])
    frame = frame.where(frame != "").astype(rng.choice(["str", "category", "object"]).item())

    wide = pivoted(read_table(frame), Pivot(names="metric", values="value", per_metric=("row",))).frame
    wide = wide.reindex(columns=["time", "url", "tag", *metrics]).astype(object).fillna("")
    truth = [(*cells, *(measured.get(name, "") for name in metrics)) for cells, measured in calls]
    assert Counter(wide.itertuples(index=False, name=None)) == Counter(truth)


def test_a_pivot_gives_back_the_calls_that_were_spread_over_rows():
    for seed in range(40):
        check_a_random_pivot(seed)


def test_calls_within_one_second_keep_their_own_outcomes(write):
    rows = [("latency", 10), ("latency", 2), ("latency", 30), ("success", 1), ("success", 0), ("success", 1)]
    lines = [f"{at},1793613600,x,a,{name},{value}" for at, (name, value) in enumerate(rows)]
    data = jq.read(write(" / ".join(["id,time,user,service,name,value", *lines])))
    assert (len(data.calls), data.calls.failures, values(data)) == (3, 1, {("x", "a"): 20})


def test_each_metric_has_its_own_unit(write):
    log = "user,service,metric,value,unit / x,a,rt,9,ms / x,a,tp,5,kbps / x,b,rt,3,s / x,c,rt,7,ms"
    data = jq.read(write(log))
    assert [attribute.unit for attribute in data.attributes] == ["ms", "kbps"]
    assert (len(data.calls), values(data)["x", "b"]) == (3, 3000)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (
            "user,service,metric,value / x,a,foo,1 / x,a,bar,5",
            {"attributes": "value:time"},
            "several metrics",
        ),
        ("user,service,what,value / x,a,dns,1 / x,a,connect,5", {"attributes": "value"}, "several metrics"),
        ("user,service,metric,rt / x,a,foo,1 / x,a,bar,5", {"ignore": "metric"}, "no metric .* 'bar', 'foo'"),
        ("user,service,metric,a,b / x,a,foo,1,1 / x,a,bar,5,1", {}, "Which column holds their values"),
        ("user,service,hop,rt / x,a,1,1 / x,a,2,5", {}, "hops cannot be pooled"),
        ("a,b,c / ,1,2 / 3,,4 / 5,6,", {}, "Is it a matrix"),
        ("Site A,Site B,Site C / 1,1,2 / 3,5,4", {}, "Is it a matrix"),
        ("0.1,0.2,0.3 / 0.4,0.5,0.6", {}, "looks like data"),
        ("To,a,b / a,,2 / b,4,", {}, "services down"),
        ("user,foo,bar / x,1,2 / x,3,4", {}, "Is it a matrix"),
        ("user,ws,took / 1,1,2.5 / 2,2,4.5", {}, "no service column"),
        ("user,rt,tp / x,1,2 / y,3,4", {}, "no service column"),
        ("user,service,rt / x,a,10 ms / x,b,12 / x,c,13 ms", {}, "row 3, column 'rt': '12' has no unit"),
        ("user,service,rt / x,a,10 / x,b,12 / x,c,13 ms", {}, "'13 ms' is not a number"),
    ],
)
def test_a_doubtful_shape_is_refused_with_its_cause(write, log, options, message):
    with pytest.raises(InputError, match=message):
        jq.read(write(log), **options)


@pytest.mark.parametrize(
    "log",
    [
        "user,service,type,rt / x,a,ping,10 / x,a,http,30",
        "user,service,field,rt / x,a,north,10 / x,a,south,30",
        "user,service,hops,rt / x,a,4,10 / x,a,5,30",
        "user,service,note,rt / x,a,high latency,10 / x,a,no loss,30",
        "user,service,Value / x,a,10 ms / x,a,0.03 s / x,a,20 ms",
    ],
)
def test_an_ordinary_log_keeps_its_shape(write, log):
    assert values(jq.read(write(log))) == {("x", "a"): 20}


@pytest.mark.parametrize(
    "matrix",
    [
        "Source,a,b / x,1,2 / y,3,",
        ",a,b / x,1,2 / y,3,NaN",
        ",Source,a,b / 0,x,1,2 / 1,y,3,",
        "Region;a;b / x;1,0;2,0 / y;3,0;",
        "From,Country,a,b / x,DE,1,2 / y,FR,3,-",
        "user,a,b,All / x,1,2,1.5 / y,3,,3 / All,2,2,2",
        "Source,a,b / x,1 ms,0.002 s / y,3ms,",
    ],
)
def test_a_matrix_is_read_however_it_was_saved(write, matrix):
    assert values(jq.read(write(matrix))) == {("x", "a"): 1, ("x", "b"): 2, ("y", "a"): 3}


def test_the_diagonal_of_a_matrix_is_no_failure(write):
    data = jq.read(write("from/to,a,b,c / a,0,1,2 / b,3,x,4 / c,5,6,0.5"))
    assert (len(data), data.calls.failures, values(data)["b", "a"]) == (7, 0, 3)


def test_a_matrix_of_rates_says_so_in_its_corner(write):
    (attribute,) = jq.read(write("Source (Mbps),a,b / x,1,2")).attributes
    assert (attribute.kind, attribute.unit) == ("rate", "Mbps")


@pytest.mark.parametrize(
    ("log", "truth"),
    [
        ("Time,x - a,y - a / 2026-03-02,1 ms,2 ms / 2026-03-03,3 ms,4 ms", {("x", "a"): 2, ("y", "a"): 3}),
        ("service,x,y / a,1,2", {("x", "a"): 1, ("y", "a"): 2}),
        (
            "user,service,hop,rt / x,a,1,1 / x,a,2,5 / x,b,1,2 / x,c,1,1 / x,c,2,7",
            {
                ("x", "a"): 5,
                ("x", "b"): 2,
                ("x", "c"): 7,
            },
        ),
    ],
)
def test_the_answer_that_the_printed_schema_offers_works(write, log, truth):
    text = jq.schema(write(log))
    answer = [line.removeprefix("#     ") for line in text.splitlines() if line.startswith("#     ")]
    assert values(jq.read(write(log), schema=write("\n".join([text, *answer]), "s.toml"))) == truth


def test_tags_become_columns_without_their_credentials(write, tmp_path):
    log = write("url,rt,tags / a,1,location=x&token=hunter2222 / a,2,n=1&location=y / b,3,location=y")
    data = jq.read(log, ignore="n")
    assert values(data) == {("x", "a"): 1, ("y", "a"): 2, ("y", "b"): 3}
    jq.fit(data, "imean").save(tmp_path / "m.jqsp")
    assert b"hunter" not in (tmp_path / "m.jqsp").read_bytes()


def test_rows_are_kept_and_dropped_by_patterns(write):
    log = write("user,service,kind,rt / x,a?b,p,1 / x,a-b,p,2 / x,sum 1,p,3 / x,c,q,4 / x,d,,5")
    rules = write('[layout] / keep.kind = ["p", ""] / drop.service = ["sum*", "a?b"]', "s.toml")
    assert values(jq.read(log, schema=rules)) == {("x", "a-b"): 2, ("x", "d"): 5}
    assert tomllib.loads(jq.schema(log, schema=rules))["layout"]["keep"] == {"kind": ["p", ""]}
    with pytest.raises(InputError, match="no row is left"):
        jq.read(log, schema=write('layout.keep.kind = "r"', "s.toml"))
    with pytest.raises(InputError, match="did you mean 'kind'"):
        jq.read(log, schema=write('layout.keep.knd = "p"', "s.toml"))


def test_a_saved_model_reads_later_tables_by_its_layout(write, tmp_path):
    jq.fit(jq.read(write("Source,a,b / x,1,2 / y,3,")), "imean").save(tmp_path / "m.jqsp")
    model = jq.load(tmp_path / "m.jqsp")
    for later in "Source,b,c / y,4,5", ",b,c / y,4,5", "user,service,rt / y,b,4 / y,c,5":
        assert values(jq.read_more(write(later), model.data)) == {("y", "b"): 4, ("y", "c"): 5}
    assert model.predict(write("Source,a,b / y,1,"))[["user", "service"]].to_numpy().tolist() == [["y", "a"]]


def test_a_negative_time_is_a_failure_even_if_nothing_was_sent(write):
    data = jq.read(write("user,service,sent,rcvd,rt / x,a,3,3,9 / x,b,0,0,-1 / x,c,0,0,0"))
    assert (data.calls.count.sum(), data.calls.failures) == (4, 1)
