import numpy as np
import pandas as pd
import pytest
from frames import nodes_from_frame

from jqsp_jax.core.fields import Field
from jqsp_jax.errors import InputError
from jqsp_jax.ingest.context import with_context
from jqsp_jax.reading import read, read_more

CALLS = pd.DataFrame({"user": list("aabbcc"), "service": list("xyxyxy"), "rt": [1.0, 2, 3, 4, 5, 6]})


def cells(series):
    return series.fillna("-").tolist()


def test_context_is_joined_by_id_and_counted(notes):
    users = pd.DataFrame({"country": ["NA", "null", "Chile"], "User ID": ["c", "a", "0"]})
    data = read(CALLS, users=users)
    assert data.users.ids.tolist() == ["0", "a", "b", "c"]
    assert cells(data.users.role("country")) == ["Chile", "-", "-", "NA"]
    assert data.frame().equals(read(CALLS).frame())
    assert "describes 2 of 3 users, and 1 more" in notes.text


def test_identical_rows_are_one_row():
    users = pd.DataFrame({"user": ["a", "b", "a ", "b"], "country": ["Peru", None, "Peru", None]})
    assert cells(read(CALLS, users=users).users.role("country")) == ["Peru", "-", "-"]


def test_a_table_of_ids_alone_adds_cold_nodes():
    services = read(CALLS, services=pd.DataFrame({"id": ["z", "x"]})).services
    assert (services.ids.tolist(), services.has_context) == (["x", "y", "z"], False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,country\nq,Peru\n", r"users.csv: no id in column 'user' \(q\) is a user"),
        ("user,country\na,Peru\nb,Peru\na,Chile\n", r"users.csv, row 4: user 'a' is also in row 2"),
        ("service,country\na,Peru\n", "users.csv has no user column"),
        ("user,lat,lon\na,10,20\nb,95,20\n", r"row 3, column 'lat': '95' is not a latitude"),
        ("user,lat,lon\na,10 N,20\n", r"row 2, column 'lat': '10 N' is not a number"),
        ("user,cores\na,1\nb,2\nc,4\nd,8\ne,many\n", r"row 6, column 'cores': 'many' is not a number"),
    ],
)
def test_mistakes_name_their_place(tmp_path, text, message):
    (tmp_path / "users.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(CALLS, users=tmp_path / "users.csv")


@pytest.mark.parametrize(
    ("name", "values", "kind", "role"),
    [
        ("[Country]", ["Peru", "Chile"], "category", "country"),
        ("ASN", [7018, 3356], "category", "system"),
        ("ServiceAS", ["AS7018 AT&T Services, Inc.", "AS3356 Level 3 Ltd"], "category", "system"),
        ("[IP No.]", [208437130, 204374287], "unused", None),
        ("[Service Provider]", ["a.example", "b.example"], "category", "provider"),
        ("address", ["192.0.2.1", "192.0.2.2"], "category", "ip"),
        ("address", ["https://a.example/x", "http://b.example"], "text", "address"),
        ("Lat", [1.5, None], "latitude", None),
        ("UserGP", ["40.4_-86.9", "51_3.7"], "position", None),
        ("cores", ["4", "NA"], "number", None),
        ("zip", [10115, 80331], "category", None),
        ("rack_id", [1, 2], "category", None),
        ("cached", [True, False], "category", None),
        ("features", ["a|b", "c"], "set", None),
        ("features", [["b", "a"], ["c"]], "set", None),
        ("about", ["Finds a place by name", "Sends a short message"], "text", None),
        ("added", ["2026-01-02", "2026-03-04"], "unused", None),
        ("Unnamed: 0", [0, 1], "unused", None),
    ],
)
def test_names_and_content_tell_the_field(name, values, kind, role):
    services = read(CALLS, services=pd.DataFrame({"service": ["x", "y"], name: values})).services
    assert services.fields == (Field(name, kind, role),)


def test_typed_views():
    frame = {
        "url": ["https://me@API.a.example:8443/v1/Maps/find.asmx?x=/y", "http://b.example", None],
        "ip": ["192.0.2.77", "2001:db8:1:2::5", "unknown"],
        "region": ["west", "east", None],
        "country": ["Peru", "Chile", None],
        "lat": ["0", "-90", "10"],
        "lon": ["90,0", "0", None],
        "cores": ["2,5", "4", None],
        "code": ["a|b", "c", None],
    }
    nodes = nodes_from_frame(pd.DataFrame(frame, index=[3, 1, 2]), {"region": "text"})
    groups = {name: cells(values) for name, values in nodes.categories().items()}
    assert nodes.ids.tolist() == ["3", "1", "2"]
    assert groups["host"] == cells(nodes.role("host")) == ["api.a.example", "b.example", "-"]
    assert groups["folder"] == ["api.a.example/v1/maps/", "b.example/", "-"]
    assert groups["file"] == ["find.asmx", "-", "-"]
    assert groups["subnet"] == ["192.0.2.0/24", "2001:db8:1::/48", "-"]
    assert (nodes.role("country").name, nodes.role("system")) == ("country", None)
    assert (list(nodes.texts()), list(nodes.sets())) == (["url", "region"], ["code"])
    np.testing.assert_array_equal(nodes.numbers()["cores"], [2.5, 4, np.nan])
    np.testing.assert_array_equal(nodes.position(), [[0, 90], [-90, 0], [np.nan, np.nan]])
    np.testing.assert_allclose(nodes.unit_vectors(), [[0, 1, 0], [0, 0, -1], [0, 0, 0]], atol=1e-12)


def test_newcomers_keep_the_fields_and_the_rows(notes):
    data = read(CALLS, users=pd.DataFrame({"user": ["a", "b"], "[Tier]": ["gold", "2"], "cores": [2, 4]}))
    later = with_context(
        data, users=pd.DataFrame({"user": ["0", "a", "b"], "tier": [1, 3, None], "colour": "red"})
    )
    assert later.users.fields == data.users.fields
    assert later.users.ids.tolist() == ["a", "b", "c", "0"]
    assert cells(later.users.categories()["[Tier]"]) == ["3", "2", "-", "1"]
    np.testing.assert_array_equal(later.users.numbers()["cores"], [2, 4, np.nan, np.nan])
    assert "not in the fitted context: colour" in notes.text
    assert cells(data.users.context["[Tier]"]) == ["gold", "2", "-"]
    assert not with_context(
        data.without_context(), users=pd.DataFrame({"user": ["d"], "cores": 1})
    ).users.has_context


def test_a_later_table_may_name_the_fields_with_or_without_their_owner(notes):
    users = pd.DataFrame({"user": ["a"], "probe_country": "DE", "lat": 1, "lon": 2, "isp_name": "p"})
    office = pd.DataFrame(
        {"user": ["d"], "Country": "JP", "User Latitude": 35, "Longitude": 136, "name": "n"}
    )
    later = with_context(read(CALLS, users=users), users=office).users
    assert cells(later.context.loc["d"]) == ["JP", "35", "136", "-"]
    assert "fitted context: name (fitted: probe_country, lat, lon, isp_name)" in notes.text


def test_context_inside_the_measurements_is_found_and_measured_columns_are_not():
    per_user, per_service = [1, 1, 2, 2, 3, 3], [1, 2] * 3
    calls = CALLS.assign(
        city=["Lima", None, "Oslo", "Oslo", "Lima", "Lima"],
        UserCores=per_user,
        provider=["p", "q"] * 3,
        **dict.fromkeys(["tp", "bytes", "service_weight", "service_jitter", "ServiceLatency"], per_service),
        **dict.fromkeys(["weight", "timestamp", "user_time"], per_user),
        message=["fine", "slow"] * 3,
        seen=np.repeat(["2026-01-01", "2026-01-02", "2026-01-03"], 2),
        service_note=list("uvwxyz"),
    )
    data = read(calls, attributes="rt")
    assert data.users.context.to_dict("list") == {
        "city": ["Lima", "Oslo", "Lima"],
        "UserCores": ["1", "2", "3"],
    }
    assert data.services.context.to_dict("list") == {"provider": ["p", "q"]}
    more = read_more(pd.DataFrame({"user": ["d"], "service": ["x"], "rt": [1], "city": ["Rome"]}), data)
    assert cells(more.users.context["city"]) == ["Lima", "Oslo", "Lima", "Rome"]
    both = read(calls, users=pd.DataFrame({"user": ["a"], "city": ["Cusco"], "asn": [7]})).users
    assert (cells(both.context["city"]), cells(both.role("system"))) == (
        ["Cusco", "Oslo", "Lima"],
        ["7", "-", "-"],
    )


def test_a_column_that_one_cell_keeps_from_being_context_is_noted(notes):
    calls = pd.DataFrame({"user": np.arange(40) % 2, "service": np.arange(40) // 2, "rt": 1})
    calls = calls.assign(provider=[f"p{n // 8}" for n in range(40)], trace=[f"t{n}" for n in range(40)])
    calls.loc[7, "provider"] = "P0"
    assert not read(calls).services.has_context
    assert "'provider' is not context, since it varies for service '3'" in notes.text
    assert "'trace' is not" not in notes.text


def test_a_column_may_be_named_after_the_id_column():
    calls = CALLS.rename(columns={"user": "Office"})
    calls[["Office Lat", "Office Lon"]] = np.repeat([[1, 2], [3, 4], [5, 6]], 2, axis=0)
    assert read(calls).users.position().tolist() == [[1, 2], [3, 4], [5, 6]]


def test_one_row_per_user_is_no_evidence_of_context():
    calls = pd.DataFrame({"user": list("abcd"), "service": list("xxyy"), "rt": 1, "trace": list("pqrs")})
    assert not read(calls).users.has_context


@pytest.mark.real_data
def test_the_reliability_table_brings_its_context(real_data):
    data = read(real_data / "reliability/measurements.csv")
    assert [attribute.kind for attribute in data.attributes] == ["time", "rate", "share"]
    assert (len(data), (data.values[:, 2] == 0).sum()) == (3886, 586)
    user, service = data.users.rows([3]), data.services.rows([3958])
    assert data.lookup(user, service).tolist() == [[0.574, 11.547, 1]]
    assert data.users.position()[user].tolist() == [[40.4249, -86.9162]]
    assert data.services.role("system")["3958"] == "AS9328"
    assert (len(data.users.fields), len(data.services.fields)) == (5, 6)
