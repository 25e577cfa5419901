import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.errors import InputError
from jqsp_jax.io.formats import peek_fields
from jqsp_jax.io.json import limits, main

RECORDS = [
    {"user": "München", "service": "007", "rt": 0.5},
    {"user": "NA", "service": 9007199254740993, "rt": 1.234},
    {"user": "2026-03-02", "service": "=1+1", "rt": None},
]
CELLS = {
    "user": ["München", "NA", "2026-03-02"],
    "service": ["007", "9007199254740993", "=1+1"],
    "rt": ["0.5", "1.234", None],
}
FRAME = pd.DataFrame(RECORDS)


def lines(records, **options):
    return "".join(json.dumps(record, ensure_ascii=False, **options) + "\n" for record in records)


def cells(table):
    texts = {column: table.text(column) for column in table.columns if column != "Unnamed: 0"}
    return {column: [None if pd.isna(cell) else cell for cell in text] for column, text in texts.items()}


LINES = lines(RECORDS)
FORMS = {
    "lines": LINES,
    "crlf and blank lines": "\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "no last newline": LINES.rstrip(),
    "last line cut short": LINES + '{"user": "x", "rt": 0.',
    "last line cut inside a letter": (LINES + '{"user": "ü').encode()[:-1],
    "pretty objects": lines(RECORDS, indent=2),
    "objects on one line": LINES.replace("\n", ""),
    "commas after lines": LINES.replace("\n", ",\n"),
    "joined files with marks": "".join("\ufeff" + line for line in LINES.splitlines(keepends=True)),
    "comment": "# made by probe.sh\n" + LINES,
    "keys in another order": lines(RECORDS[:1]) + lines(RECORDS[1:], sort_keys=True),
    "NaN": LINES.replace("null", "NaN"),
    "numbers as text": LINES.replace("0.5", '"0.5"').replace("null", '""'),
    "a missing key": LINES.replace(', "rt": null', ""),
    "a key twice with one value": LINES.replace('"rt": 0.5', '"rt": 0.5, "rt": 0.5'),
    "array": json.dumps(RECORDS),
    "pretty array": json.dumps(RECORDS, indent=1),
    "an array on each line": lines([RECORDS[:2], [], RECORDS[2:]]),
    "wrapped": json.dumps({"status": "ok", "count": 3, "errors": [], "data": {"results": RECORDS}}),
    "lists by column": json.dumps(FRAME.astype(object).to_dict("list")),
    **{orient: FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "table")},
    **{encoding: LINES.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "gzip": gzip.compress(LINES.encode()),
}


@pytest.fixture(params=[1, main.SMALLEST_BLOCK], ids=["by line", "at once"])
def blocks(request, monkeypatch):
    """With tiny blocks, Arrow reads every line that it can."""
    monkeypatch.setattr(main, "SMALLEST_BLOCK", request.param)


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_give_the_same_cells(table_of, blocks, form):
    table = table_of(FORMS[form], "calls.log")
    assert cells(table.without(["index"])) == CELLS
    np.testing.assert_array_equal(table.numbers("rt"), [0.5, 1.234, np.nan])


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([1.5, 2.5, 2**53 + 1], ["1.5", "2.5", "9007199254740993"]),
        ([2**53 + 1, None, 0.5], ["9007199254740993", None, "0.5"]),
        ([1, 2, 10**30 + 1], ["1", "2", str(10**30 + 1)]),
        ([7, "007", 7.0], ["7", "007", "7"]),
        ([None, True, 1, False], [None, "true", "1", "false"]),
        (["2026-03-02T10:00:00+01:00"] * 3, ["2026-03-02T10:00:00+01:00"] * 3),
        ([["a", "b"], [], [1, {"x": 2, "password": "p"}]], ["a|b", None, '[1, {"x": 2}]']),
    ],
)
def test_no_value_changes(table_of, blocks, values, texts):
    assert cells(table_of(lines({"n": 1, "id": value} for value in values)))["id"] == texts


def test_numbers_among_text_are_spelt_alike_throughout_a_long_file(table_of):
    written = ['"timeout"', "100", "7.0", "0.120", "-1", '"007"']
    table = table_of("".join(f'{{"id": {cell}, "n": 1}}\n' for cell in written) * 2000)
    assert cells(table)["id"] == ["timeout", "100", "7", "0.12", "-1", "007"] * 2000


def test_nested_fields_and_keys_with_dots(table_of, blocks):
    records = [{"a": {"b": 1}, "c": None}, {"a": None, "c": 5, "c.d": 6}, {"a.b": 3}, {"a": {"b": 4}}]
    assert cells(table_of(lines(records))) == {
        "a.b": ["1", None, "3", "4"],
        "c": [None, "5", None, None],
        "c.d": [None, "6", None, None],
    }


def test_rows_repeat_their_ancestors(table_of, tmp_path):
    series = [{"m": {"at": "x"}, "v": [[1, "0.5"], [2, "0.7"]]}, {"m": {"at": "y"}, "v": []}]
    table = table_of(json.dumps({"d": {"r": series}, "ok": 1}), stated=FileFormat(rows="d.r.v"))
    assert cells(table) == {
        "ok": ["1"] * 3,
        "d.r.m.at": ["x", "x", "y"],
        "d.r.v.0": ["1", "2", None],
        "d.r.v.1": ["0.5", "0.7", None],
    }
    assert {"d.r.m.at", "d.r.v", "ok"} <= peek_fields(tmp_path / "calls.csv")
    with pytest.raises(InputError, match=r"has no list 'd\.r\.w'.* d\.r\.v"):
        table_of(json.dumps({"d": {"r": series}}), stated=FileFormat(rows="d.r.w"))


def test_a_wrapper_gives_its_ids_and_a_record_keeps_its_details(table_of):
    wrapper = {"location": "berlin", "calls": 2, "results": [{"url": "a", "rt": 1}]}
    assert cells(table_of(json.dumps(wrapper))) == {"location": ["berlin"], "url": ["a"], "rt": ["1"]}
    ping = table_of(json.dumps({"prb_id": 1, "avg": 2, "result": [{"rtt": 1}, {"rtt": 3}]}))
    assert (len(ping), ping.lists) == (1, ("result",))


def test_lists_of_cells_take_a_header(table_of):
    for text in (FRAME.to_json(orient="values"), lines(list(record.values()) for record in RECORDS)):
        assert cells(table_of(text, stated=FileFormat(header=tuple(CELLS)))) == CELLS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES + '\n{"rt": "fast"}\n', "row 5, column 'rt': 'fast' is not a number"),
        (LINES + '{"user": "x\n' + LINES, "row 4: this is not valid JSON"),
        (LINES + "<html>\n", "row 4: this is not valid JSON"),
        ("<html>\n</html>\n" + LINES, "row 1: this is not valid JSON"),
        (LINES.replace("{", "ok{"), "row 1: .* the bodies of replies"),
        (LINES + '{"code":000}\n', "row 4: .* starts with 0"),
        ("{'rt': 1}\n", "row 1: .* double quotes"),
        (json.dumps(RECORDS, indent=1)[:-30], "starts in row 1 is cut short"),
        ('{"rt": 1}\n{"rt": 1, "rt": 2}\n', "row 2: an object has the key 'rt' twice"),
        ('{"a.b": 1, "a": {"b": 1}}\n{"a.b": 1, "a": {"b": 2}}\n', "row 2: 'a.b' is both a key with a dot"),
        (FRAME.to_json(orient="values"), "cells have no names; give the names as `header`"),
        (FRAME.set_index("user").to_json(), "does not say which of them are ids"),
        (FRAME.set_index("user").to_json(orient="split"), "labels such as München"),
        (json.dumps({"a": RECORDS, "b": RECORDS}), 'several lists of objects: a, b.* rows = "a"'),
        ('["a", "b"]', "a bare value"),
        ("[]", "is empty"),
        ('{"results": []}', "is empty"),
        ('{"a":' * 33 + "1" + "}" * 33, "nested over 32 levels"),
        (LINES + '{"rt":' + "[" * 200_000 + "\n", "row 4: the JSON is nested over 32 levels"),
        (lines({f"key{n}": 1 for n in range(10_001)} for _ in range(2)), "over 10,000 different fields"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_gets_its_cause(table_of, blocks, content, message):
    with pytest.raises(InputError, match=message):
        table_of(content).numbers("rt")


@pytest.mark.parametrize("text", ['id\ttags\na\t{"b": 1}\n', '[User ID],tags\na,"{""b"": 1}"\n'])
def test_a_text_table_with_json_in_a_cell_is_no_json(table_of, text):
    assert table_of(text).text("tags")[0] == '{"b": 1}'


def test_size_limits(table_of, monkeypatch):
    wide = {f"key{n}": n for n in range(5000)} | {"items": [1] * 50_000}
    with pytest.raises(InputError, match="at least 50,000 rows of 5,001 columns"):
        table_of(json.dumps(wide), stated=FileFormat(rows="items"))
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 1 << 16)
    assert len(table_of(LINES * 100)) == 300
    with pytest.raises(InputError, match="a single JSON value of over"):
        table_of(json.dumps(RECORDS * 1000, indent=1))


PLAIN = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-9, 9),
    st.integers(),
    st.floats(),
    st.sampled_from(["007", "7", "", "é", "2026-03-02", 'a"\n{', "NaN"]),
)
NESTED = st.recursive(PLAIN, lambda inner: st.dictionaries(st.sampled_from("ab"), inner), max_leaves=4)
RECORD = st.fixed_dictionaries({"n": st.integers(0, 9)}, optional={"a": NESTED, "b": NESTED, "c.d": PLAIN})


def spelt(value):
    if isinstance(value, bool):
        return json.dumps(value)
    if pd.isna(value) or value == "":
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def filled(columns):
    return {name: column for name, column in columns.items() if any(column)}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    records=st.lists(st.tuples(RECORD, st.lists(RECORD, min_size=1, max_size=3)), min_size=1, max_size=5),
    indent=st.sampled_from([None, None, 1]),
    block=st.sampled_from([1, 40, 1 << 15]),
)
def test_flattening_agrees_with_pandas(tmp_path_factory, records, indent, block):
    def expected(rows):
        # pandas rounds long numbers in a column of mixed types, so it gets their text.
        flat = pd.json_normalize(json.loads(json.dumps(rows), parse_int=str)).to_dict("records")
        return filled({name: [spelt(row.get(name)) for row in flat] for name in set().union(*flat)})

    def read(written, **stated):
        path = tmp_path_factory.getbasetemp() / "property.jsonl"
        path.write_text(lines(written, indent=indent), encoding="utf-8")
        with pytest.MonkeyPatch.context() as patch, path.open("rb") as file:
            patch.setattr(main, "SMALLEST_BLOCK", block)
            return filled(cells(main.read_json(file, "log", FileFormat(**stated))))

    plain = [record for record, _ in records] * 2
    assert read(plain) == expected(plain)
    exploded = [record | {"in": {"list": item}} for record, items in records for item in items]
    nested = [record | {"in": {"list": items}} for record, items in records]
    assert read(nested, rows="in.list") == expected(exploded)
