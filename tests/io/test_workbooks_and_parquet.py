import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import jqsp_jax as jq
from jqsp_jax.io.formats import read_table

LOG = {"user": ["007", "007", "b/c"], "service": ["x", "y", "x"], "rt": [1.0, 2.0, 3.0]}


@pytest.fixture
def book():
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [list(LOG), *zip(*LOG.values(), strict=True)]:
        book.active.append(row)
    return book


@pytest.fixture
def read_book(book, tmp_path):
    def read():
        book.save(tmp_path / "log.xlsx")
        return read_table(tmp_path / "log.xlsx")

    return read


@pytest.mark.parametrize(("style", "values"), [("0.0%", [99.5, 7, 100]), ('0.0"%"', [0.995, 0.07, 1])])
def test_a_percentage_is_the_number_that_the_sheet_shows(book, read_book, style, values):
    for row, share in enumerate([0.995, 0.07, 1], start=2):
        book.active.cell(row, 3, share).number_format = style
    assert read_book().numbers("rt").tolist() == values


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_passed_over(book, read_book, state):
    old = book.create_sheet("old", 0)
    old.append(["user", "service", "rt"])
    old.append(["a", "x", 99])
    old.sheet_state = state
    book.active = 1
    assert read_book().numbers("rt").tolist() == LOG["rt"]


def test_a_cell_in_the_far_corner_costs_no_memory(book, read_book):
    book.active["XFD1048576"] = " "
    assert read_book().numbers("rt").tolist() == LOG["rt"]
    book.active["XFD1048576"] = "x"
    with pytest.raises(jq.InputError, match="row 1048576: 16384 cell"):
        read_book()


def test_styles_that_cannot_be_read_get_a_message(book, tmp_path):
    book.save(tmp_path / "good.xlsx")
    with zipfile.ZipFile(tmp_path / "good.xlsx") as good, zipfile.ZipFile(tmp_path / "bad.xlsx", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b"</fills>", b"<fill/></fills>"))
    with pytest.raises(jq.InputError, match=r"bad\.xlsx .* styles.* save it again"):
        read_table(tmp_path / "bad.xlsx")


def test_nested_parquet_columns_are_read(tmp_path):
    labels = [[("tier", "a"), ("token", "s3cret")], [("tier", "b")], [("tier", "a"), ("token", "other")]]
    nested = {
        "service_tags": [["b", "a"], ["c"], ["a", "b"]],
        "samples": [[1.5, 2.5], [], None],
        "hops": [[{"ip": "a"}], [], None],
        "user_place": [{"city": {"name": "Lima"}}, {"city": {"name": "Lima"}}, None],
        "service_labels": pa.array(labels, pa.map_(pa.string(), pa.string())),
    }
    pyarrow.parquet.write_table(pa.table(LOG | nested), tmp_path / "log.parquet")
    data = jq.read(tmp_path / "log.parquet")
    assert data.frame().equals(jq.read(pd.DataFrame(LOG)).frame())
    assert data.services.context["service_tags"].tolist() == ["a|b", "c"]
    assert data.services.context["service_labels"].tolist() == ["tier=a", "tier=b"]
    assert data.users.context["user_place.city.name"]["007"] == "Lima"


@pytest.mark.parametrize("name", ["log", "log.parquet"])
@pytest.mark.parametrize("partitions", [[], ["user"], ["user", "service"]])
def test_a_parquet_folder_is_one_table(tmp_path, name, partitions):
    for part in (pd.DataFrame(LOG)[:1], pd.DataFrame(LOG)[1:]):
        pyarrow.parquet.write_to_dataset(pa.Table.from_pandas(part), tmp_path / name, partitions)
    (tmp_path / name / "_SUCCESS").touch()
    assert jq.read(tmp_path / name).frame().equals(jq.read(pd.DataFrame(LOG)).frame())
