"""Reading a column of ids."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.errors import InputError
from jqsp_jax.io.table import Table


def read_ids(table: Table, column: str) -> tuple[Int[np.ndarray, " row"], pd.Index]:
    """As `Table.codes`, for a column in which every row needs an id."""
    codes, ids = table.codes(column)
    if (codes < 0).any():
        raise InputError(
            f"{table.where(int(codes.argmin()), column)}: the id is blank; fill it or drop the row"
        )
    return codes, ids
