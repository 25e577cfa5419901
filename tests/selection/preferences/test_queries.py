import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jqsp_jax.errors import InputError
from jqsp_jax.selection.preferences import (
    all_patterns,
    best_pattern,
    compare,
    explain,
    make_net,
    select,
    violations,
)


def test_the_storage_example(storage, stores):
    expected = [[0, 0, 0], [0, 0, 3], [0, 1, 2], [0, 1, 0], [2, 3, 0], [2, 3, 3], [2, 0, 2], [2, 0, 0]]
    assert violations(storage, stores).to_numpy().tolist() == expected
    ranked = select(storage, stores)
    assert list(ranked.columns) == ["rank", *stores.columns, "score", "reasons"]
    assert list(ranked.service) == [f"sp{n}" for n in (1, 2, 4, 3, 8, 7, 5, 6)]
    scores = [0, 0.142857, 0.238095, 0.333333, 1.428571, 1.523810, 2.142857, 2.285714]
    np.testing.assert_allclose(ranked.score, scores, atol=1e-6)
    assert list(select(storage, stores.drop(index=[0, 5]), k=1).service) == ["sp2"]


def test_the_storage_example_under_the_papers_adjusted_weights(storage, stores):
    ranked = select(
        replace(storage, weights={"platform": 7 / 17, "location": 1 / 17, "provider": 9 / 17}), stores
    )
    assert list(ranked.service) == [f"sp{n}" for n in (1, 4, 8, 5, 3, 2, 7, 6)]
    scores = [0, 0.058824, 0.823529, 1, 1.117647, 1.588235, 1.882353, 2.588235]
    np.testing.assert_allclose(ranked.score, scores, atol=1e-6)


def test_bins_other_and_the_fallback_rule(speed, endpoints):
    ranked = select(speed, endpoints).set_index("service")
    assert list(ranked.index) == list("53214")
    np.testing.assert_allclose(ranked.score.sort_index(), [1, 0.75, 0, 3.25, 0])
    assert ranked.reasons["1"] == "rt fast (best); country elsewhere (+1, prefers Germany when rt is fast)"
    assert ranked.reasons["2"] == "rt ok (+0.75, prefers fast); country Germany (best)"


def test_ties_go_to_the_tie_break_columns_and_then_to_input_order(speed):
    rows = [("a", 0.2, 1), ("b", 0.2, None), ("c", 0.2, 5), ("d", 0.1, 1), ("e", 0.2, 1)]
    table = pd.DataFrame(rows, columns=["service", "rt", "tp"]).assign(country="Germany")
    assert "".join(select(speed, table).service) == "dcaeb"
    assert "".join(select(speed, table, k=3).service) == "dca"
    assert "".join(select(replace(speed, tie_break=("-service",)), table).service) == "edcba"


def test_scores_that_differ_by_rounding_tie():
    gaps = {"x": 0.1, "y": 0.2, "z": 0.3}
    rules = {name: {"rules": [{"prefer": ["a", "b"], "by": [gap + 1e-11]}]} for name, gap in gaps.items()}
    net, table = make_net({"attributes": rules}), pd.DataFrame([list("bba"), list("aab")], columns=list(gaps))
    assert list(select(net, table).z) == ["a", "b"]
    assert compare(net, table.iloc[0], table.iloc[1]) == 0


def test_headers_and_values_match_whatever_their_case(speed, endpoints):
    untidy = endpoints.rename(columns={"country": "[Country]", "rt": "RT", "tp": "T.P."})
    untidy["[Country]"] = ["", "GERMANY", "germany", None, "Germany"]
    pd.testing.assert_series_equal(select(speed, untidy).reasons, select(speed, endpoints).reasons)


def test_a_spreadsheets_export_gives_numbers_and_the_same_ranking(speed, tmp_path):
    path = tmp_path / "export.csv"
    path.write_text(
        "Service;RT;TP;Country\n007;0,3;9,5;France\n08;0,45;12;Costa\xa0Rica\n", encoding="utf-16"
    )
    country = {"other": "elsewhere", "rules": [{"prefer": ["Costa Rica", "elsewhere"]}]}
    assert list(select(make_net({"attributes": {"country": country}}), path).score) == [0, 1]
    ranked = select(speed, path)
    assert ranked[["Service", "RT", "TP"]].to_numpy().tolist() == [["007", 0.3, 9.5], ["08", 0.45, 12]]


def test_an_unmeasured_number_takes_the_other_value():
    rt = {"column": "latency", "bins": [1], "labels": ["fast", "slow"], "other": "unknown"}
    net = make_net({"attributes": {"speed": rt | {"rules": [{"prefer": ["fast", "unknown", "slow"]}]}}})
    table = pd.DataFrame({"service": list("abcd"), "latency": [2, None, 0.5, -1]})
    assert list(violations(net, table).speed) == [2, 1, 0, 1]


def test_a_ranking_can_be_ranked_again(storage, stores):
    again = select(storage, select(storage, select(storage, stores)))
    assert again.columns.is_unique
    assert list(again.candidate_score) == list(again.score)


def test_no_candidates_give_an_empty_result(speed, endpoints):
    ranked = select(speed, endpoints.head(0), k=3)
    assert ranked.empty
    assert list(ranked.columns) == ["rank", *endpoints.columns, "score", "reasons"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda table: table.drop(columns="country"),
            "attribute 'country'.*unknown column 'country'.*service, rt, tp",
        ),
        (lambda table: table.drop(columns="tp"), "tie_break.*unknown column 'tp'"),
        (lambda table: table.assign(rt=[1, None, 1, 1, 1]), "attribute 'rt'.*row.*no value"),
        (lambda table: table.assign(rt=[1, -1, 1, 1, 1]), "attribute 'rt'.*row.*no value"),
        (lambda table: table.assign(rt=["1", "120 ms", "1", "1", "1"]), "attribute 'rt'.*120 ms"),
        (lambda table: table.assign(tp=["1", "high", "1", "1", "1"]), "tie_break.*high"),
        (lambda table: table.rename(columns={"country": "Country"}).assign(COUNTRY="x"), "Country.*COUNTRY"),
    ],
)
def test_a_faulty_table_is_named_by_attribute(speed, endpoints, change, message):
    with pytest.raises(InputError, match=message):
        select(speed, change(endpoints))


@pytest.mark.parametrize(
    ("cell", "message"), [("bejing", "'bejing'; did you mean 'beijing'"), (None, "no value")]
)
def test_without_other_every_value_must_be_listed(storage, stores, cell, message):
    stores.loc[2, "location"] = cell
    with pytest.raises(InputError, match=f"attribute 'location'.*{message}.*other"):
        select(storage, stores)


def test_questions_about_patterns(storage, stores, speed):
    assert best_pattern(storage) == {"platform": "file", "location": "new_york", "provider": "public"}
    # A plain CP-net leaves these two unordered.
    sp3, sp8 = stores.iloc[2], stores.iloc[7]
    assert (compare(storage, sp3, sp8), compare(storage, sp8, sp3), compare(storage, sp3, sp3)) == (-1, 1, 0)
    for rt in ("slow", 2.0):
        assert explain(speed, {"rt": rt, "country": "Peru"}).to_dict("index") == {
            "rt": {"value": "slow", "rule": 1, "violation": 4, "cost": pytest.approx(3)},
            "country": {"value": "elsewhere", "rule": 2, "violation": 1, "cost": pytest.approx(0.25)},
        }
    np.testing.assert_allclose(all_patterns(speed).score, [0, 0.75, 1, 1, 3, 3.25])


def test_only_listing_every_pattern_walks_the_domain():
    attributes = {f"x{n}": {"rules": [{"prefer": ["a", "b"]}]} for n in range(70)}
    rules = [{"when": dict.fromkeys(attributes, "a"), "prefer": ["b", "a"]}, {"prefer": ["a", "b"]}]
    net = make_net({"attributes": {"child": {"rules": rules}} | attributes})
    best = best_pattern(net)
    assert best == {"child": "b"} | dict.fromkeys(attributes, "a")
    table = pd.DataFrame([dict.fromkeys(best, "b"), best | {"child": "a"}, best])
    np.testing.assert_allclose(select(net, table).score * 71, [0, 1, 71])
    with pytest.raises(InputError, match="at most 5,000,000"):
        all_patterns(net)


@given(st.integers(0, 10**6))
def test_random_nets_score_as_a_plain_lookup_does(seed):
    rng, values = np.random.default_rng(seed), ["a", "b", "c"]
    names, attributes = rng.permutation(list("wxyz")).tolist(), {}
    for axis, name in enumerate(names):
        conditions = [
            {key: str(rng.choice(values)) for key in names[:axis] if rng.random() < 0.6} for _ in range(3)
        ]
        rules = [
            {"when": when, "prefer": rng.permutation(values).tolist(), "by": rng.integers(0, 4, 2).tolist()}
            for when in [*conditions, {}]
        ]
        attributes[name] = {"weight": rng.uniform(0.1, 1), "rules": rules}

    def score(pattern):
        total = 0
        for name, attribute in attributes.items():
            rule = next(
                r for r in attribute["rules"] if all(pattern[key] == r["when"][key] for key in r["when"])
            )
            total += attribute["weight"] * sum(rule["by"][: rule["prefer"].index(pattern[name])])
        return total / sum(attribute["weight"] for attribute in attributes.values())

    net = make_net({"attributes": dict(sorted(attributes.items()))})
    ranked = select(net, pd.DataFrame(itertools.product(values, repeat=4), columns=names))
    np.testing.assert_allclose(ranked.score, [score(row) for row in ranked.to_dict("records")])
    assert (np.diff(ranked.score) > -1e-9).all()
    assert score(best_pattern(net)) == 0


def test_a_pattern_may_hold_a_list_in_a_column_that_the_net_does_not_use(storage, stores):
    pattern = stores.iloc[0].to_dict()
    assert explain(storage, pattern | {"tags": ["a", "b"]}).equals(explain(storage, pattern))
