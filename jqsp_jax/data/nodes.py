"""The users, or the services: their ids and what the context table says about them."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class Nodes:
    """One side of the graph. A node's number is its row; newcomers are appended, so numbers never move.

    Attributes:
        context: One row per node, indexed by its id. Ids and cells are text; a blank cell is missing.
    """

    context: pd.DataFrame

    @property
    def ids(self) -> pd.Index:
        return self.context.index

    def __len__(self) -> int:
        return len(self.context)
