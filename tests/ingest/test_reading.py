import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from frames import table
from hypothesis import given
from hypothesis import strategies as st

from jqsp_jax.cli.reading import reading_options
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.ingest.infer.attributes import kind_of
from jqsp_jax.ingest.pairs import read_pairs
from jqsp_jax.reading import read, read_more
from jqsp_jax.storage import load_tree, save_tree


def pairs(data):
    """{(user, service): values}, with None for a gap."""
    rows = data.frame().astype(object).where(lambda frame: frame.notna(), None).to_numpy().tolist()
    return {(user, service): values for user, service, *values in rows}


@pytest.mark.parametrize(
    "header",
    [
        "user,service",
        "User ID,Service ID",
        "[User ID],[Service ID]",
        "UserID,SERVICEID",
        "user_id,service-name",
        "client,endpoint",
        "Probe,Target",
        "location,URL",
        "userId,movieId",
        "Office,Endpoint URL",
        "source,destination",
        "Probe Location,url.full",
    ],
)
def test_id_columns_are_found(header):
    assert pairs(read(table(f"rt,{header}", "2,a,b"))) == {("a", "b"): [2]}


def test_user_and_service_win_and_other_ties_are_errors():
    assert pairs(read(table("probe,user,url,service,rt", "p,a,u,b,2"))) == {("a", "b"): [2]}
    assert pairs(read(table("site,probe,instance,url,rt", "s,a,i,b,2"))) == {("a", "b"): [2]}
    tied = table("probe,client,service,rt", "p,c,b,2")
    with pytest.raises(InputError, match=r"several user columns \(probe, client\).*user_column="):
        read(tied)
    assert pairs(read(tied, user_column="Client")) == {("c", "b"): [2]}


def test_named_columns_and_the_aggregate_are_remembered():
    header = "from,to,fine,cost"
    options = {"user_column": "from", "service_column": "to", "success": "fine", "aggregate": "mean"}
    data = read(table(header, "a,x,1,2"), attributes="cost,fine", **options)
    more = read_more(table(header, "a,x,1,1", "a,x,1,2", "a,x,1,9", "a,x,0,50"), data)
    assert pairs(more) == {("a", "x"): [4, 0.75]}
    for header in ("to,from", "service,user"):
        asked = read_pairs(table(header, "z,b", "x,007", "z,b"), data, allow_unknown=True)
        users, services = asked.data.users.ids[asked.user], asked.data.services.ids[asked.service]
        assert (list(users), list(services)) == (["b", "007", "b"], ["z", "x", "z"])


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("time", ["rt", "RT", "Latency (ms)", "ResponseTime", "response_time_s", "rtt_ms", "dns_latency"]),
        ("rate", ["tp", "Throughput [kbps]", "throughput_Mbps"]),
        ("share", ["Reliability", "availability_%"]),
        ("rating", ["rating"]),
        ("other", ["timestamp", "time", "weight", "port", "start", "http", "latency_unit"]),
    ],
)
def test_names_tell_the_kind(kind, names):
    assert {kind_of(name) for name in names} == {kind}


def test_timestamps_and_weights_are_not_attributes():
    data = read(table("time,user,service,Latency (ms),weight,tp", "1700000000,a,x,120,3,5"))
    assert [(a.name, a.lower_is_better) for a in data.attributes] == [("Latency (ms)", True), ("tp", False)]
    assert data.weight is None


@pytest.mark.parametrize("flags", [("1", "0"), ("True", "FALSE"), ("yes", "no"), ("up", "down")])
@pytest.mark.parametrize("name", ["success", "OK", "up"])
def test_failed_calls_lower_availability_and_leave_no_time(name, flags):
    good, bad = flags
    rows = [
        f"a,x,0.4,{good}",
        f"a,x,0.002,{bad}",
        f"a,x,timeout,{bad}",
        f"a,x,0.6,{good}",
        f"a,y,0.002,{bad}",
    ]
    calls = table(f"user,service,rt,{name}", *rows)
    assert read(calls).attribute_names == ("rt", "availability")
    assert pairs(read(calls)) == {("a", "x"): [0.5, 0.5], ("a", "y"): [None, 0]}
    assert pairs(read(calls, attributes=["rt"])) == {("a", "x"): [0.5]}


@pytest.mark.parametrize(
    ("option", "column", "cells"),
    [
        ("success", "HTTP Status", ["200", "503", "000", "304"]),
        ("success", "code", ["200.0", "503.0", "0.0", "201,00"]),
        ("success", "responseCode", ["200 OK", "429 Too Many Requests", "Non HTTP response", "204"]),
        ("success", "monitor.status", ["Up", "Down", "timed out", "PASSED"]),
        ("failure", "error", ["", "connection refused", "7", "null"]),
        ("failure", "is_failed", ["False", "True", "1", "0"]),
    ],
)
def test_failures_in_other_forms_are_left_out_unasked(option, column, cells):
    calls = pd.DataFrame({"user": "a", "service": "x", "rt": [0.4, 0.002, 0.002, 0.6], column: cells})
    data, named = read(calls), read(calls.rename(columns={column: "c"}), **{option: "c"})
    assert pairs(data) == pairs(named) == {("a", "x"): [0.5, 0.5]}
    assert pairs(read_more(calls, read(calls.iloc[[0, 3]]))) == {("a", "x"): [0.5, 0.5]}
    saved = Measurements.from_tree(data.to_tree())
    assert pairs(read_more(calls[:3], saved)) == {("a", "x"): [0.4, 1 / 3]}
    plain = table("user,service,rt,success", "a,x,3,1")
    assert pairs(read_more(plain, saved)) == {("a", "x"): [3, 1]}


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("state", ["OK", "UT", "OH", "TX"]),
        ("code", ["DE", "404", "FR", "JP"]),
        ("std_error", ["0.1", "0", "0.2", "0.1"]),
    ],
)
def test_a_column_about_something_else_is_no_outcome(column, cells):
    calls = pd.DataFrame({"user": "a", "service": "x", "rt": [1, 2, 3, 4], column: cells})
    assert pairs(read(calls)) == {("a", "x"): [2.5]}


def test_a_status_of_0_and_1_is_ambiguous_unless_it_is_named():
    calls = table("user,service,rt,status", "a,x,1,0", "a,x,3,1")
    with pytest.raises(InputError, match="Which of these mean"):
        read(calls)
    assert pairs(read(calls, success="status")) == {("a", "x"): [3, 0.5]}
    assert pairs(read(calls, failure="status")) == {("a", "x"): [1, 0.5]}
    assert pairs(read(calls, attributes="rt,status")) == {("a", "x"): [2, 0.5]}


def test_a_kind_can_be_stated():
    calls = table("user,service,time_total,a:b,ok", "a,x,,5,1", "a,x,3,0,1")
    data = read(calls, attributes="time_total:time, a:b")
    assert [(a.name, a.lower_is_better) for a in data.attributes] == [("time_total", True), ("a:b", None)]
    assert pairs(data) == {("a", "x"): [3, 2.5]}


def test_gaps_are_unmeasured_and_counted(notes):
    gaps = ["", "NA", "NaN", "null", "inf", "-1", "0"]
    rows = [f"a,s{n},{gap},{gap},{gap}" for n, gap in enumerate(gaps)]
    data = read(table("user,service,rt,tp,reliability", *rows, "a,x,25,1e9,1"))
    assert pairs(data) == {
        ("a", "s5"): [None, None, None, 0],
        ("a", "s6"): [None, None, 0, 0],
        ("a", "x"): [25, 1e9, 1, 1],
    }
    assert len(data.services) == 8
    assert "rt: 1 values, 7 unmeasured" in notes.text
    assert "reliability: 2 values, 6 unmeasured" in notes.text


@pytest.mark.parametrize(("aggregate", "rt"), [(None, 2), ("mean", 4), ("p95", 8.3)])
def test_repeats_are_combined_and_counted(aggregate, rt, notes):
    calls = table("user,service,rt,reliability", "a,x,9,1", "a,x,1,1", "b,x,5,1", "a,x,2,0", "a,x,,1")
    assert pairs(read(calls, aggregate=aggregate)) == {
        ("a", "x"): [pytest.approx(rt), 0.75],
        ("b", "x"): [5, 1],
    }
    assert "3 repeated rows" in notes.text


def test_p95_is_the_bad_end_of_every_attribute():
    values = np.arange(1.0, 102)
    calls = pd.DataFrame({"user": "a", "service": "x", "rt": values, "tp": values, "rating": values})
    assert pairs(read(calls, aggregate="p95")) == {("a", "x"): [96, 6, 6]}


def test_ids_are_text():
    data = read(pd.DataFrame({"user": [10.0, 7.0, 7.0], "service": ["007", 7, "NA"], "rt": [1, 2, 3]}))
    assert pairs(data) == {("10", "007"): [1], ("7", "7"): [2], ("7", "NA"): [3]}
    assert data.users.rows([7, "7", 7.0, "007", np.int64(10), None]).tolist() == [0, 0, 0, -1, 1, -1]
    assert data.users.extended([9007199254740993, 7.0]).ids.tolist() == ["7", "10", "9007199254740993"]


CALLS = st.lists(
    st.tuples(
        st.sampled_from(["a", "B", "7", "07"]), st.sampled_from(["x", "10", "9"]), st.floats(1e-3, 1e9)
    ),
    min_size=1,
    max_size=30,
)


@given(CALLS, st.sampled_from(["median", "mean", "p95"]), st.randoms(use_true_random=False))
def test_row_order_and_units_do_not_matter(rows, aggregate, random):
    def of(rows, scale=1):
        frame = pd.DataFrame(rows, columns=["user", "service", "rt"])
        return read(frame.assign(rt=frame.rt * scale), aggregate=aggregate)

    data, shuffled = of(rows), of(random.sample(rows, len(rows)))
    pd.testing.assert_frame_equal(data.frame(), shuffled.frame(), check_exact=True)
    assert data.users.ids.equals(shuffled.users.ids)
    assert sorted(zip(data.service, data.user, strict=True)) == list(
        zip(data.service, data.user, strict=True)
    )
    np.testing.assert_allclose(of(rows, 1000).values, 1000 * data.values)
    truth = {"median": np.median, "mean": np.mean, "p95": lambda times: np.percentile(times, 95)}[aggregate]
    for pair, (value,) in pairs(data).items():
        assert value == pytest.approx(truth([row[2] for row in rows if row[:2] == pair]))


def test_an_update_adds_calls_and_appends_newcomers():
    data = read(table("user,service,rt,tp", "b,x,1,10", "c,x,2,20"))
    newer = read_more(table("user,service,RT", "b,x,5", "a,w,7"), data)
    merged = data.merged(newer)
    assert merged.users.ids.tolist() == ["b", "c", "a"]
    assert pairs(merged) == {("b", "x"): [3, 10], ("c", "x"): [2, 20], ("a", "w"): [7, None]}
    found = merged.lookup(np.array([2, 0, 1, -1]), np.array([1, 0, 1, 1]))
    np.testing.assert_array_equal(found[:, 0], [7, 3, np.nan, np.nan])
    assert pairs(merged.select(["tp"])) == {("b", "x"): [10], ("c", "x"): [20]}
    assert merged.take([2, 0]).values[:, 0].tolist() == [3, 7]
    with pytest.raises(InputError, match="use read_more"):
        data.merged(read(table("user,service,rt,tp", "a,x,1,1")))
    with pytest.raises(InputError, match="no measured value of rt, tp; its columns are"):
        read_more(table("user,service,latency", "b,x,5"), data)


def test_weights_follow_their_pairs():
    data = read(table("user,service,rt,w", "b,x,1,3", "a,x,2,0.5", "c,x,,9"), weight="w")
    assert pairs(data) == {("a", "x"): [2, 0.5], ("b", "x"): [1, 3]}


def test_saved_measurements_come_back(tmp_path):
    users = table("user,country,size", "München,NA,1.5", "cold,,")
    data = read(table("client,service,rt,ok,service_as", "München,007,1,1,AS1"), users=users, aggregate="p95")
    save_tree(tmp_path / "data", "data", data.to_tree())
    loaded = Measurements.from_tree(load_tree(tmp_path / "data", "data").tree)
    assert (pairs(loaded), loaded.schema, loaded.attributes) == (pairs(data), data.schema, data.attributes)
    for side in ("user", "service"):
        assert loaded.nodes(side).fields == data.nodes(side).fields
        pd.testing.assert_frame_equal(loaded.nodes(side).context, data.nodes(side).context)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["user,service,rt"], {}, "calls.csv has no rows"),
        (["a,x,1", "b,x,2"], {}, "calls.csv has no user column"),
        (
            ["user,service,time,cost", "a,x,1,2"],
            {},
            "'time', 'cost'. Name the measured ones with `attributes=",
        ),
        (["user,service,rt,tp", "a,x,1,-1"], {}, "column 'tp': no row has a measured value"),
        (["user,service,rt", "a,x,1", ",x,1"], {}, "row 3, column 'user': the id is blank"),
        (["user,service,rt", "a,x,1e39"], {}, "row 2, column 'rt': 1e.39 is over"),
        (
            ["user,service,rt,ok", "a,x,1,200", "a,x,1,17"],
            {},
            "row 3, column 'ok': '17' is not a success flag",
        ),
        (["user,service,rt,ok", "a,x,1,1", "a,x,1,maybe"], {}, "holds '1', 'maybe'. Which"),
        (["user,service,rt,a,b", "a,x,1,1,1"], {"success": "a", "failure": "a"}, "not both"),
        (["user,service,cost", "a,x,1"], {"attributes": "cost:tim"}, "did you mean 'time'"),
        (["user,service,latency", "a,x,1"], {"attributes": "latncy"}, "did you mean 'latency'"),
        (["user,service,rt", "a,x,1"], {"aggregate": "sum"}, "unknown aggregate 'sum'"),
        (["user,service,rt", "a,x,1"], {"service_column": "user"}, "cannot hold both"),
        (["user,service,rt,w", "a,x,1,-2"], {"weight": "w"}, "row 2, column 'w': a weight must be"),
    ],
)
def test_mistakes_name_their_place(tmp_path, lines, options, message):
    (tmp_path / "calls.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "calls.csv", **options)


def test_command_options_go_straight_into_read(tmp_path):
    @click.command()
    @reading_options
    def show(**options):
        click.echo(pairs(read(table("a,b,c,d", "u,s,1,1", "u,s,2,1", "u,s,6,1", "u,s,99,0"), **options)))

    line = "--user-column a --service-column b --attributes c --success d --aggregate mean"
    assert CliRunner().invoke(show, line).stdout == "{('u', 's'): [3.0]}\n"


def test_an_id_given_as_a_number_and_as_text_is_no_credential(notes):
    read(pd.DataFrame({"user": [7, "7", "b"], "service": "x", "rt": [1, 2, 3]}))
    assert "credential" not in notes.text


def test_weights_that_measurements_lack_are_refused():
    data = read(table("user,service,rt", "a,x,1"))
    with pytest.raises(InputError, match="hold no weights"):
        read_more(data, data, weight="share")
