import gzip
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jqsp_jax.errors import InputError
from jqsp_jax.io import formats, parquet, workbook
from jqsp_jax.io.formats import read_table
from jqsp_jax.io.writing import write_table

CLEAN = "user,service,rt\nMünchen,007,0.5\nNA,9007199254740993,1.234\nSão Paulo,=1+1,\n"
USERS, SERVICES, TIMES = (
    ["München", "NA", "São Paulo"],
    ["007", "9007199254740993", "=1+1"],
    [0.5, 1.234, np.nan],
)
FRAME = pd.DataFrame({"user": USERS, "service": SERVICES, "rt": TIMES})
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


def assert_clean(table):
    assert table.columns == ["user", "service", "rt"]
    assert table.text("user").tolist() == USERS
    assert table.text("service").tolist() == SERVICES
    np.testing.assert_array_equal(table.numbers("rt"), TIMES)


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Probe log\n\n" + CLEAN,
    "padded title": "Probe log,,\nExported by,ops,\n,,\n" + CLEAN,
    "title with another separator": "Probe log, March, all sites\n" + SEMICOLONS,
    "title with an open quotation mark": '"Probe log\n' + CLEAN,
    "title that names an id": "Location,Europe\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "underlined": f"{HEADER}\n=========,,\n{BODY}",
    "underlined in one cell": f"{HEADER}\n=========\n{BODY}",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separators on one row": CLEAN.replace("0.5\n", "0.5,,,\n"),
    "trailing separators on the header": f"{HEADER},\n{BODY}",
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted after spaces": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "total": CLEAN + "Total,,1.734\n",
    "several totals": SEMICOLONS + "\nAverage;;0,867\n;Grand Total:;$1,734\n",
    "comments": "# user, service\n#\n" * 40 + CLEAN,
    "spaced": ' user  service\trt\nMünchen 007  0.5 \nNA 9007199254740993 1.234\n"São Paulo" =1+1 ""',
    "joined logs": CLEAN.replace("NA,", f"{HEADER}\nNA,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_like_the_clean_file(table_of, form):
    assert_clean(table_of(FORMS[form]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("text", [CLEAN, SEMICOLONS])
def test_encodings_are_found(table_of, text, encoding):
    assert_clean(table_of(text.encode(encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_deep_in_the_file_is_found(table_of, encoding):
    table = table_of(("user,service\n" + "somewhere,something\n" * 30_000 + "Köln,x\n").encode(encoding))
    assert table.text("user").iloc[-1] == "Köln"


@pytest.mark.parametrize(
    ("encoding", "cities", "named"),
    [
        ("cp1251", ["Москва", "Казань", "Самара"], "Windows-1251"),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk"], "Windows-1250"),
        ("gbk", ["北京", "上海", "广州"], "GB18030"),
        ("shift_jis", ["東京", "大阪", "名古屋"], "932"),
    ],
)
def test_other_code_pages_are_found_and_named(table_of, notes, encoding, cities, named):
    rows = "".join(f"{city},api-{number},1\n" for number in range(4) for city in cities)
    assert table_of(f"user,service,rt\n{rows}".encode(encoding)).text("user").tolist() == cities * 4
    assert named in notes.text


def test_a_code_page_can_be_named(table_of):
    content = "user,service\nŁódź,a\n".encode("cp1250")
    assert table_of(content, encoding="cp1250").text("user")[0] == "Łódź"
    with pytest.raises(InputError, match="row 2: this is not utf-8"):
        table_of(content, encoding="utf-8")
    with pytest.raises(InputError, match="unknown encoding 'utf-9'"):
        table_of(content, encoding="utf-9")


def test_gzip_parquet_frames_and_odd_file_names(table_of, tmp_path):
    assert_clean(table_of(gzip.compress(SEMICOLONS.encode("cp1252")), "calls.csv.gz"))
    assert_clean(table_of(CLEAN, "run #2?.txt"))
    assert_clean(table_of(FRAME.to_parquet(), "calls.parquet"))
    assert_clean(table_of(FRAME.set_index("user").to_parquet(), "indexed.parquet"))
    assert_clean(read_table(FRAME))
    assert_clean(read_table(FRAME.set_index(["user", "service"])))
    assert_clean(read_table(FRAME.astype(object).set_axis([9, 9, 2])))


def test_workbook_with_a_title(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["Probe log"], [], ["user", "service", "rt"], ["NA", 7, 0.5], [], ["x ", "007", "slow"]]:
        book.active.append(row)
    book.save(tmp_path / "calls.xlsx")
    table = read_table(tmp_path / "calls.xlsx")
    assert table.frame.to_numpy().tolist() == [["NA", "7", "0.5"], ["x", "007", "slow"]]
    with pytest.raises(InputError, match=r"calls.xlsx, row 6, column 'rt': 'slow' is not a number"):
        table.numbers("rt")


def test_quotation_marks_and_separators_inside_cells_are_kept(table_of):
    addresses = ["http://a.example/?q=\"x\"&r='y'", "http://b.example/a,b;c|d", "O'Neil, Inc."]
    table = table_of("id\taddress\n" + "".join(f"{n}\t{cell}\n" for n, cell in enumerate(addresses)))
    assert table.text("address").tolist() == addresses
    assert table_of('id,note\n1,"a, ""b""\nc"\n2,x|y;z\n').text("note").tolist() == ['a, "b"\nc', "x|y;z"]


@pytest.mark.parametrize(("separator", "other"), [(",", ";"), (",", "|"), (";", ","), (",", "\t")])
def test_a_name_may_hold_another_separator(table_of, separator, other):
    rows = [["id", f"rt{other} in ms", "note"], ["a", "1", ""], ["b", "2", f"x{other}y"], ["c", "3", "z"]]
    table = table_of("\n".join(map(separator.join, rows)))
    assert [table.columns, *table.frame.fillna("").to_numpy().tolist()] == rows


@pytest.mark.parametrize(
    "rows", ["a,1,x\nTotal,2,y", "Total,1,\nTotal,2,", "Total,1,\na,2,", "a,1,\nTotal,,"]
)
def test_an_id_named_total_is_kept(table_of, rows):
    assert len(table_of(f"service,rt,provider\n{rows}\n")) == 2


def test_control_characters_in_ascii_text(table_of):
    assert table_of("user,service\na,\x1b[32mb\x1b[0m\n").text("service")[0] == "\x1b[32mb\x1b[0m"
    assert table_of(CLEAN * 9 + "padded\0,b,1\n").text("user").iloc[-1] == "padded"


def test_one_column(table_of):
    assert table_of("Shortlist, March\n\nservice\na\n\nb\n").text("service").tolist() == ["a", "b"]


def test_numbers_become_ids_without_losing_digits(table_of):
    frame = pd.DataFrame(
        {"float": [7.0, None], "long": pd.array([9007199254740993, None]), "mixed": [7, " 7"]}
    )
    for table in (read_table(frame), table_of(frame.astype({"mixed": str}).to_parquet(), "ids.parquet")):
        assert [table.text(column)[0] for column in frame] == ["7", "9007199254740993", "7"]
        assert table.text("long").isna().tolist() == [False, True]
        assert table.codes("mixed")[0].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1.234", "2000"], [1.234, 2000]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1 234,5", "\u22121"], [1234.5, -1]),
        (["1E-3", "+.5", "inf"], [0.001, 0.5, np.inf]),
        (["99,5%", "100 %", "\N{EM DASH}", "#DIV/0!"], [99.5, 100, np.nan, np.nan]),
        (["NA", "NaN", "null", "", "3"], [np.nan] * 4 + [3]),
    ],
)
def test_spellings_of_numbers(table_of, written, values):
    table = table_of("id;rt\n" + "".join(f"a;{cell}\n" for cell in written))
    np.testing.assert_array_equal(table.numbers("rt"), values)


def test_another_column_settles_the_decimal_mark(table_of):
    assert table_of("id;rt;tp\na;1,234;0,5\n").numbers("rt").tolist() == [1.234]
    assert table_of("id;rt;tp\na;1.250;0.5\nb;850;1\n").numbers("rt").tolist() == [1.25, 850]
    assert table_of("id,rt\na,1.250\nb,850\n").numbers("rt").tolist() == [1.25, 850]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\nid,rt\n\na,1\nb,fast\n", r"calls.csv, row 5, column 'rt': 'fast' is not a number"),
        ("id,rt\na,120 ms\n", r"row 2, column 'rt': '120 ms' is not a number; .* no unit"),
        ("id,rt\na,0.5\nb,50%\n", "row 3, column 'rt': '50%' is not a number"),
        ("id,rt\na,1_000\n", "'1_000' is not a number"),
        ('id,rt\na,12\nb,"1,234"\n', r"row 3, column 'rt': '1,234' has an ambiguous decimal mark"),
        ("id;rt;tp\na;1.234;0,5\n", r"row 2, column 'rt': '1.234' has an ambiguous decimal mark"),
        ("id;rt\na;850\nb;1.250\n", r"row 3, column 'rt': '1.250' has an ambiguous decimal mark"),
        ("id\trt\na\t850\nb\t1.250\n", r"row 3, column 'rt': '1.250' has an ambiguous decimal mark"),
        ("id;rt\na;2.100\nb;1.250\n", r"row 2, column 'rt': '2.100' has an ambiguous decimal mark"),
        ("id;rt\na;0.5\nb;0.25\nc;0,5\n", r"row 4, column 'rt': '0,5' has another decimal mark"),
        ("user,service,rt\na,b,1\na,c\nb,c,2\n", r"calls.csv, row 3: 2 cell\(s\) under a header of 3"),
        ("user,service,rt\na,b,1,5\na,c,1\nb,c,2\n", r"row 2: 4 cell\(s\) under a header of 3"),
        ("user,service,rt\na,b,1,5\na,c,2,5\n", r"row 2: 4 cell\(s\) under a header of 3"),
        ('user,rt,note\na,1,"oops\nb,2,fine\nc,3,fine\n', "row 2: a quotation mark is never closed"),
        ("id,rt,rt\na,1,2\n", "two columns named 'rt'"),
        ("id,rtt\na,1\n", "unknown column 'rt'; did you mean 'rtt'"),
        ('<?xml version="1.0"?>\n<testResults/>', "holds XML or a web page"),
        ("", "calls.csv is empty"),
        ("\n ,\n", "calls.csv is empty"),
        (bytes(range(256)) * 4, "calls.csv, row 2: this is not utf-8 text"),
    ],
)
def test_mistakes_name_their_place(table_of, content, message):
    with pytest.raises(InputError, match=message):
        table_of(content).numbers("rt")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.xls"])
def test_damaged_and_missing_files_are_named(table_of, tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)
    with pytest.raises(InputError, match=name):
        table_of(gzip.compress(CLEAN.encode())[:-12], name)


def test_size_limits(table_of, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_TEXT_BYTES", 2)
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", 2)
    monkeypatch.setattr(parquet, "MAX_PARQUET_ROWS", 2)
    with pytest.raises(InputError, match="MiB of text, the limit"):
        table_of(gzip.compress(CLEAN.encode()), "a.csv.gz")
    with pytest.raises(InputError, match="has 3 rows, over 2"):
        table_of(FRAME.to_parquet(), "a.parquet")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("sheet.xml", CLEAN)
    with pytest.raises(InputError, match="unpacks to"):
        read_table(tmp_path / "a.xlsx")


def test_formulas_are_written_as_text(capsys):
    write_table(pd.DataFrame({"=id": ["=1+1", "@x", "-7", "'+a"], "n": [-1.5, 2, 3, np.nan]}), None)
    assert capsys.readouterr().out == "'=id,n\n'=1+1,-1.5\n'@x,2\n-7,3\n''+a,\n"


IDS = st.text("ab7 0.,;|\t\n\r\"'=+-@#é東\\", min_size=1, max_size=6).map(str.strip).filter(bool)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".parquet"])
@given(rows=st.lists(st.tuples(IDS, IDS, st.floats(allow_infinity=False)), min_size=1, max_size=6))
def test_what_is_written_reads_back(tmp_path_factory, suffix, rows):
    frame, path = (
        pd.DataFrame(rows, columns=["user", "service", "rt"]),
        tmp_path_factory.mktemp("t") / f"a{suffix}",
    )
    write_table((frame[:2], frame[2:]), path)
    table = read_table(path)
    assert [table.text(side).tolist() for side in ("user", "service")] == [
        list(frame.user),
        list(frame.service),
    ]
    np.testing.assert_array_equal(table.numbers("rt"), frame.rt)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_interrupted_write_leaves_the_earlier_file(tmp_path, name):
    def interrupted():
        yield FRAME.assign(rt=9.0)
        raise KeyboardInterrupt

    write_table(FRAME, tmp_path / name)
    with pytest.raises(KeyboardInterrupt):
        write_table(interrupted(), tmp_path / name)
    assert_clean(read_table(tmp_path / name))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_workbook_is_not_written_as_csv(tmp_path):
    with pytest.raises(InputError, match="tables are written as"):
        write_table(FRAME, tmp_path / "out.xlsx")


@pytest.mark.parametrize("size", [200_000, 600_000])
@pytest.mark.parametrize("row", ["a,{},1", 'a,"{}\n",1', "a,{},1,,"])
def test_a_long_cell_is_read_whole(table_of, size, row):
    table = table_of(f"id,note,rt\n{row.format('x' * size)}\nb,short,2\nc,short,3\n")
    assert table.text("note").str.len().tolist() == [size, 5, 5]
    assert table.numbers("rt").tolist() == [1, 2, 3]


def test_a_terminal_gets_escapes_spelt_out_and_a_program_gets_the_id(capsys, monkeypatch):
    frame = pd.DataFrame({"id\x07": ["a\x1b[2J", None], "rt": [1.5, 2.5]})
    write_table(frame, None)
    assert capsys.readouterr().out == "id\x07,rt\na\x1b[2J,1.5\n,2.5\n"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_table(frame, None)
    assert capsys.readouterr().out == "id\\x07,rt\na\\x1b[2J,1.5\n,2.5\n"
