from pathlib import Path

import pandas as pd
import pytest

import jqsp_jax as jq

DATA = Path(__file__).parents[2] / "data"
CONTEXT = {"users": DATA / "users.csv", "services": DATA / "services.csv"}


@pytest.fixture
def read_by(tmp_path):
    def read(log, schema, **options):
        (tmp_path / "s.toml").write_bytes(schema if isinstance(schema, bytes) else schema.encode())
        if isinstance(log, str | bytes):
            (tmp_path / "log.csv").write_bytes(log if isinstance(log, bytes) else log.encode())
            log = tmp_path / "log.csv"
        return jq.read(log, schema=tmp_path / "s.toml", **options)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_printed_schema_reads_back_as_the_guess(read_by, encoding, newline):
    text = jq.schema(DATA / "probes.csv", **CONTEXT).replace("\n", newline)
    stated, guessed = (
        read_by(DATA / "probes.csv", text.encode(encoding), **CONTEXT),
        jq.read(DATA / "probes.csv", **CONTEXT),
    )
    assert stated.schema == guessed.schema
    assert stated.services.fields == guessed.services.fields
    pd.testing.assert_frame_equal(stated.calls.frame(), guessed.calls.frame())


def test_awkward_names_read_back(read_by):
    log = pd.DataFrame(
        {"user": ["a"], "service": "x", 'Latency ("ms")\n.': 4, "x.y\x1b status": "ok", "#\n[a]": 1}
    )
    assert read_by(log, jq.schema(log)).schema == jq.read(log).schema


def test_a_question_stands_in_the_file_until_it_is_answered(jqsp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text("user,service,rt,status\na,x,10,1\na,x,2,0\na,x,2,2\na,x,30,1\n")
    jqsp("schema", "log.csv", "-o", "s.toml")
    jqsp("schema", "log.csv", "-o", "s.toml")
    assert "QUESTION" in Path("s.toml").read_text()
    fit = ["fit", "log.csv", "--schema", "s.toml", "--model", "imean", "-o", "m.jqsp"]
    assert "--success status=1" in jqsp(*fit, code=2).stderr
    Path("s.toml").write_text(Path("s.toml").read_text() + "[outcomes.status]\nsuccess = 1\n")
    jqsp(*fit)
    jqsp("update", "m.jqsp", "log.csv", "-o", "m.jqsp")
    assert jq.load("m.jqsp").data.values.tolist() == [[20, 0.5]]
    assert "would destroy" in jqsp("schema", "log.csv", "-o", "m.jqsp", code=2).stderr


def test_every_guess_can_be_put_right(read_by):
    rows = ["x", "user|y|z", "юз:to:user:took:tp:zip:when", "Я:x:1:1.250:7:10115:02 03 2026"]
    log = "\n".join([*rows, "Я:x:2:9.000:7:10115:03 03 2026"])
    schema = """
        user = "юз"
        service = "to"
        ignore = ["tp"]
        user_context = ["zip"]
        file = { encoding = "koi8-r", separator = ":", decimal = ",", header_row = 3 }
        time = { column = "when", format = "%d %m %Y" }
        attributes.took = { kind = "time", unit = "ms", timeout = 9000 }
        user_fields.zip = "number"
    """
    data = read_by(log.encode("koi8-r"), schema)
    assert data.frame().values.tolist() == [["Я", "x", 1250, 0.5]]
    assert data.calls.time[0] == pd.Timestamp("2026-03-02", tz="UTC").timestamp()
    assert data.users.numbers()["zip"].tolist() == [10115]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ('usr = "a"', "unknown key 'usr'; did you mean 'user'"),
        ("[attributes.rt]\ntimout = 3", "attributes.rt: unknown key 'timout'; did you mean 'timeout'"),
        ('[time]\nzon = "UTC"', "time: unknown key 'zon'; did you mean 'zone'"),
        ('[attributes.rt]\nkind = "fast"', "attributes.rt.kind: it should be 'time'"),
        ('[attributes.rt]\nunit = "kbps"', "unknown unit of a time 'kbps'"),
        ('[time]\nzone = "Mars"', "unknown time zone"),
        ('ignore = "tp"', "ignore: it should be a list"),
        ('user = "usr"', "unknown column 'usr'"),
        ("user = \u201cuser\u201d", "plain quotation marks"),
        ("format = 9", "upgrade"),
    ],
)
def test_a_mistake_in_a_schema_is_named(read_by, schema, message):
    with pytest.raises(jq.InputError, match=message):
        read_by("user,service,rt\na,x,1\n", schema)


def test_a_column_computed_from_the_measurements_is_no_context_unless_it_is_asked_for(notes):
    log = jq.simulate(8, 10, attributes=["rt"]).frame()
    by_user = log.groupby("user").rt
    log = log.assign(
        user_avg_rt=by_user.transform("mean") + 1,
        user_score=by_user.transform("median").round(3),
        user_avg_latency=by_user.transform("mean"),
        user_speed=by_user.transform("mean") * 1000,
        user_rank=by_user.transform("mean").rank(method="dense"),
        user_cores=by_user.ngroup(),
    )
    assert jq.read(log).attribute_names == ("rt",)
    assert list(jq.read(log).users.context) == ["user_cores"]
    assert "user_avg_rt, user_score, user_speed, user_rank" in notes.text
    described = jq.read(log[["user", "service", "rt"]], users=log.drop(columns=["service", "rt"]))
    assert list(described.users.context) == ["user_cores"]
    assert list(jq.read(log, schema=jq.Schema(user_context=("user_score",))).users.context) == ["user_score"]


def test_ids_and_categories_that_differ_only_in_spelling_get_a_note(notes):
    users = ["Köln", "Ko\N{COMBINING DIAERESIS}ln", "New York", "newyork"]
    log = pd.DataFrame({"user": users, "service": ["a.example", "a.example/"] * 2, "rt": 1})
    data = jq.read(log.assign(user_tier=["Gold", "gold", "b", "c"]))
    for twins in "'New York' and 'newyork'", "'a.example' and 'a.example/'", "'gold' and 'Gold'", "'Köln'":
        assert twins in notes.text
    notes.clear()
    jq.read_more(pd.DataFrame({"user": ["Köln"], "service": "A.example", "rt": 1}), data)
    assert "'A.example'" in notes.text
    assert "New York" not in notes.text
