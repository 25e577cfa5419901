import pytest

from jqsp_jax.io.formats import read_table


@pytest.fixture
def table_of(tmp_path):
    def read(content, name="calls.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, **options)

    return read
