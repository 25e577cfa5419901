import gzip
import io
import os
import sys

import numpy as np
import pandas as pd
import pytest

from jqsp_jax.errors import InputError
from jqsp_jax.io.formats import peek_fields, read_table, read_tables
from jqsp_jax.io.joining import join_tables
from jqsp_jax.readers import EVERYONE


@pytest.mark.parametrize(
    "content", [b"id,rt\na,1\n", gzip.compress(b'{"id": "a", "rt": 1}\n')], ids=["csv", "gzipped json"]
)
def test_standard_input_is_peeked_at_and_then_read(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert peek_fields("-") == {"id", "rt"}
    table = read_table("-")
    assert (table.name, table.numbers("rt").tolist()) == ("standard input", [1])


def test_a_pipe_is_peeked_at_and_then_read():
    reading, writing = os.pipe()
    os.write(writing, b"id,rt\na,1\n")
    os.close(writing)
    assert peek_fields(f"/dev/fd/{reading}") == {"id", "rt"}
    assert len(read_table(f"/dev/fd/{reading}")) == 1
    os.close(reading)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", ["id,rt\n" + "köln,1\n" * 20_000, '{"id": "köln", "rt": 1}' * 5000], ids=len)
def test_the_fields_of_a_long_file(tmp_path, text, encoding):
    (tmp_path / "log").write_bytes(text.encode(encoding))
    assert peek_fields(tmp_path / "log") == {"id", "rt"}


def test_the_fields_of_a_workbook(tmp_path):
    pd.DataFrame({"id": "a", "rt": range(200)}).to_excel(tmp_path / "log.xlsx", index=False)
    assert peek_fields(tmp_path / "log.xlsx") == {"id", "rt"}


def test_a_folder_is_joined_and_messages_name_the_file(tmp_path):
    (tmp_path / "a.csv").write_text("Title\nid,rt\n007,1\nb,2\n")
    (tmp_path / "b.jsonl.1.gz").write_bytes(gzip.compress(b'{"ID": 9007199254740993, "rt": "fast", "n": 1}'))
    (tmp_path / "empty.csv").touch()
    (tmp_path / "model.jqsp").write_text("not a table")
    (tmp_path / "a.csv").chmod(0o600)
    tables = read_tables([tmp_path, tmp_path / "a.csv"])
    table = join_tables(tables)
    assert table.text("id").tolist() == ["007", "b", "9007199254740993"]
    np.testing.assert_array_equal(table.numbers("n"), [np.nan, np.nan, 1])
    assert table.readers == tables[0].readers != EVERYONE
    assert table.where(1).endswith("a.csv, row 4")
    with pytest.raises(InputError, match=r"b\.jsonl\.1\.gz, row 1, column 'rt'"):
        table.take(np.array([2, 0])).numbers("rt")


def test_joining_keeps_every_digit():
    tables = read_tables([pd.DataFrame({"id": [2**53 + 1]}), pd.DataFrame({"id": [0.5]})])
    assert join_tables(tables).text("id").tolist() == ["9007199254740993", "0.5"]


def test_a_folder_with_no_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="a folder with no file that ends in"):
        read_tables(tmp_path)
