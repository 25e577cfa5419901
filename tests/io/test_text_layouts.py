import pandas as pd
import pytest

from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.errors import InputError

NAMES = ("user", "service", "rt")


def grid(table):
    return [table.columns, *table.frame.fillna("").to_numpy().tolist()]


@pytest.mark.parametrize(
    "content",
    [
        "0,1,0.5\n0,0,2\n",
        "0 1 0.5\n 0\t0   2 \r\n",
        "# a, b, c\n\n0\t1\t0.5\n0\t0\t2",
        "User,Service,RT\n0,1,0.5\n0,0,2",
    ],
)
def test_a_header_from_the_schema(table_of, content):
    table = table_of(content, stated=FileFormat(header=NAMES))
    assert grid(table) == [list(NAMES), ["0", "1", "0.5"], ["0", "0", "2"]]


@pytest.mark.parametrize("content", ["0 1 0 0.5\n0 1 1 0.5\n", "0,1\n0,2\n"])
def test_a_header_of_another_width_is_refused(table_of, content):
    with pytest.raises(InputError, match=r"row 1: . cell\(s\) under a header of 3"):
        table_of(content, stated=FileFormat(header=NAMES))


def test_a_workbook_takes_a_header(table_of, tmp_path):
    pd.DataFrame([["a", "b", 1]]).to_excel(tmp_path / "made.xlsx", header=False, index=False)
    table = table_of((tmp_path / "made.xlsx").read_bytes(), "calls.xlsx", stated=FileFormat(header=NAMES))
    assert grid(table) == [list(NAMES), ["a", "b", "1"]]


def test_stated_comments_are_skipped_anywhere_and_rows_keep_their_numbers(table_of):
    table = table_of("// a\nid,rt\na,1\n  // b, c, d\nb,2\n", stated=FileFormat(comment="//"))
    assert grid(table) == [["id", "rt"], ["a", "1"], ["b", "2"]]
    assert list(table.row_numbers) == [3, 5]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("#,user\n1,a\n", [["#", "user"], ["1", "a"]]),
        ("# note\n#user,rt\n#a,1\nb,2\n", [["#user", "rt"], ["#a", "1"], ["b", "2"]]),
        ("# Berlin, March\nfrom,ms\n#a,1\n", [["from", "ms"], ["#a", "1"]]),
        ("# user, service\nuser,rt\na,1\n", [["user", "rt"], ["a", "1"]]),
        ("# a log\n# user service rt\n0 1 2\n", [list(NAMES), ["0", "1", "2"]]),
        ("# user service rt\nuser service rt\n0 1 2\n", [list(NAMES), ["0", "1", "2"]]),
        (
            "Probe log, March 2026\nuser service rt\n0 1 2\n3 4 5\n",
            [list(NAMES), ["0", "1", "2"], ["3", "4", "5"]],
        ),
        ("user service rt\n0 1 0,5\n", [list(NAMES), ["0", "1", "0,5"]]),
        ("Service name\napi 1\napi 2\n", [["Service name"], ["api 1"], ["api 2"]]),
        ("Our offices\nNew York\nSan Jose\n", [["Our offices"], ["New York"], ["San Jose"]]),
        ("service\napi 1\napi 2\napi 3\n", [["service"], ["api 1"], ["api 2"], ["api 3"]]),
    ],
)
def test_comments_and_spaces_are_told_from_data(table_of, content, rows):
    assert grid(table_of(content)) == rows


def test_a_space_inside_a_cell_is_no_silent_shift(table_of):
    with pytest.raises(InputError, match=r"row 3: 4 cell\(s\) under a header of 3"):
        table_of("user service rt\na b 1\nNew York b 2\nc d 3\n")
    with pytest.raises(InputError, match=r"row 2: 3 cell\(s\) under a header of 4"):
        table_of("user service response time\na b 1\nc d 3\n")


@pytest.mark.parametrize("annotations", ["#group,false,false\r\n#datatype,string,long\r\n", ""])
def test_annotated_blocks_are_joined_by_name(table_of, annotations):
    table = table_of(
        f"{annotations},result,table,_value,result,status_code\r\n,,0,0.5,success,200\r\n\r\n"
        f"{annotations},result,table,_value,result\r\n,,1,5,timeout\r\n\r\n"
    )
    assert grid(table) == [
        ["table", "_value", "result", "status_code"],
        ["0", "0.5", "success", "200"],
        ["1", "5", "timeout", ""],
    ]
    assert list(table.row_numbers) == ([4, 9] if annotations else [2, 5])
