import logging

import pandas as pd
import pytest

from jqsp_jax.errors import InputError
from jqsp_jax.selection.preferences import compare, explain, make_net, reweight, select, violations

QUERIES = [select, violations, lambda net, table: reweight(net, table, ranking=table.service)]


def case(column, bins, values):
    labels = ["low", "middle", "high"]
    net = make_net({"attributes": {column: {"bins": bins, "labels": labels, "rules": [{"prefer": labels}]}}})
    return net, pd.DataFrame({column: values}).reset_index(names="service")


def warnings(notes):
    return [record.getMessage() for record in notes.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize(
    ("column", "bins", "values", "message"),
    [
        ("rt", [0.5, 2], [120, 450, 2500], "'rt' runs from 120 to 2500.*milliseconds"),
        ("availability", [0.99, 0.999], [99.95, 98], "column is in percent"),
        ("availability", [99, 99.9], [0.9995, 0.98, 1], "bins are in percent"),
    ],
)
def test_a_plain_mistake_is_refused(query, column, bins, values, message):
    with pytest.raises(InputError, match=message):
        query(*case(column, bins, values))


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize(
    ("column", "bins", "values"),
    [
        ("rt", [500, 2000], [0.12, 0.45, 2.5]),
        ("rt", [0.5, 2], [15, 30, 45]),
        ("rt", [0.5, 2], [1.5, *range(100, 1000, 50)]),
        ("rt", [0.1, 0.2], [30, 30, 30]),
        ("tp", [30, 100], [0.02, 0.2]),
        ("sla", [0.99, 0.999], [99.95, 98]),
    ],
)
def test_a_possible_mistake_gets_a_warning(notes, query, column, bins, values):
    query(*case(column, bins, values))
    (warning,) = warnings(notes)
    assert "unit of the column" in warning


@pytest.mark.parametrize("values", [[0.03, 0.1, 0.2], [3, 5, 9], [0.001, 0.002, 1, 900], [0.1]])
def test_candidates_that_are_all_fast_or_slow_are_no_mistake(notes, values):
    assert len(select(*case("rt", [0.5, 2], values))) == len(values)
    assert not warnings(notes)


def test_a_single_pattern_may_lie_anywhere(notes):
    net, _ = case("rt", [0.5, 2], [])
    assert explain(net, {"rt": 900}).value["rt"] == "high"
    assert compare(net, {"rt": 0.0001}, {"rt": 900}) == -1
    assert not notes.text
