"""Groups of users or services that share the value of a context column, such as a provider."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Int


def informative_groups(columns: Mapping[str, pd.Series]) -> dict[str, Int[np.ndarray, " node"]]:
    """Numbers the groups of each column that is worth grouping by.

    A column says nothing about which nodes are alike if it joins no two nodes, or if it joins all of them.

    Args:
        columns: Each node's label in each context column.

    Returns:
        For the other columns, in the given order, each node's group. Groups are numbered from 0, and a node
        with no label has -1.

    Examples:
        >>> context = pd.DataFrame({"name": [*"abc"], "planet": "Earth", "country": ["DE", "DE", None]})
        >>> {name: group.tolist() for name, group in informative_groups(dict(context)).items()}
        {'country': [0, 0, -1]}
    """
    groups = {}
    for name, column in columns.items():
        group, labels = pd.factorize(column)
        joins_two_nodes = len(labels) < np.sum(group >= 0)
        if joins_two_nodes and group.min() < group.max():
            groups[name] = group
    return groups
