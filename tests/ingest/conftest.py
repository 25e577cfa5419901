from io import StringIO

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    def of(*lines):
        return pd.read_csv(StringIO("\n".join(lines)), dtype=str, keep_default_na=False)

    return of
