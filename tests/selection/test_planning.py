from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jqsp_jax as jq
from jqsp_jax.selection.planning import shortlist
from jqsp_jax.selection.planning.batch import pick_probes
from jqsp_jax.selection.planning.goals import _expected_excess

GOALS = ["choice", "accuracy"]


def pairs_of(table):
    return set(zip(table["user"], table["service"], strict=True))


@pytest.fixture(scope="module")
def truth():
    return jq.simulate(20, 40, attributes=["rt"], seed=3)


@pytest.fixture(scope="module")
def model(truth):
    return jq.fit(jq.split(truth, density=0.15, seed=0)[0], "imean")


def hourly_log(times, hours=48, keep=lambda user, service, hour: True, fails=lambda service, hour: False):
    """Four users call each service once an hour. The true times drift."""
    random = np.random.default_rng(0)
    rows = []
    for user in ["ann", "bob", "cyd", "dee"]:
        for service, time in times.items():
            level = np.log(time) + np.cumsum(random.normal(0, 0.02, hours)) + random.normal(0, 0.05, hours)
            for hour in filter(lambda hour: keep(user, service, hour), range(hours)):
                moment = pd.Timestamp("2026-01-01") + pd.Timedelta(hours=hour)
                rows.append((moment, user, service, np.exp(level[hour]), int(not fails(service, hour))))
    return jq.read(pd.DataFrame(rows, columns=["time", "user", "service", "rt", "success"]))


def test_the_gain_is_the_integral_that_it_stands_for():
    gap, deviation = np.array([-0.5, 0, 0.3, 2]), np.array([0.2, 1, 0.4, 0.7])
    moves = [stats.logistic(scale=one / stats.logistic.std()) for one in deviation]
    integrals = [move.expect(lambda x, g=g: x - g, lb=g) for move, g in zip(moves, gap, strict=True)]
    np.testing.assert_allclose(_expected_excess(gap, deviation), integrals, rtol=1e-6)


def test_the_lazy_search_picks_what_the_plain_greedy_one_does():
    random = np.random.default_rng(0)
    worth, group = random.random(3000), random.integers(5, size=3000)

    class Halving:
        def __init__(self):
            self.left = np.array([1, 0.5, 0.3, 0.1, 0.01])

        def gain(self, rows):
            return worth[rows] * self.left[group[rows]]

        def add_probe(self, row):
            self.left[group[row]] /= 2

    plain, rows, expected = Halving(), np.arange(3000), []
    for _ in range(60):
        expected.append(rows[plain.gain(rows).argmax()])
        plain.add_probe(expected[-1])
        rows = rows[rows != expected[-1]]
    assert pick_probes(Halving(), np.arange(3000), 60).tolist() == expected


@pytest.mark.parametrize("goal", GOALS)
def test_a_batch_holds_new_pairs_and_is_spread(model, goal):
    probes = jq.plan(model, 40, goal=goal)
    assert len(pairs_of(probes)) == 40
    assert not pairs_of(probes) & pairs_of(model.data.frame())
    assert probes["user"].nunique() > len(model.data.users) / 2
    assert probes["service"].value_counts().max() < 40 / 3
    assert probes["reason"].str.fullmatch(r"[A-Z].+\.").all()
    assert jq.plan(model, 15, goal=goal).equals(probes.head(15))


@pytest.mark.parametrize("most_pairs", [shortlist.MOST_PAIRS, 200])
def test_planned_probes_give_better_choices_than_random_ones(truth, model, most_pairs, monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_PAIRS", most_pairs)
    table = truth.frame().set_index(["user", "service"])["rt"]

    def regret(rounds):
        updated = model
        for pick in rounds:
            updated = updated.update(table[table.index.isin(pairs_of(pick(updated)))].reset_index())
        chosen = table.reindex(list(pairs_of(jq.recommend(updated, k=1)))).droplevel("service")
        return np.log(chosen / table.groupby("user").min()).mean()

    at_random = [
        regret([lambda _, seed=seed: truth.frame().sample(80, random_state=seed)]) for seed in range(3)
    ]
    assert regret([lambda updated: jq.plan(updated, 20)] * 4) < 0.7 * np.mean(at_random)


@pytest.mark.parametrize("goal", GOALS)
def test_a_large_network_is_shortlisted(model, goal, monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_PAIRS", 200)
    assert len(pairs_of(jq.plan(model, 20, goal=goal, per="country"))) == 20


@pytest.mark.parametrize("goal", GOALS)
def test_a_budget_beyond_the_pairs_lists_each_once_and_no_node_with_itself(goal, notes):
    rows = [(a, b, 1.0 + abs(ord(a) - ord(b))) for a in "abcde" for b in "abcde" if a != b]
    data = jq.read(pd.DataFrame(rows[::2] + rows[1:4:2], columns=["user", "service", "rt"]))
    assert data.schema.mesh
    probes = jq.plan(jq.fit(data, "imean"), 1000, goal=goal)
    assert sorted(zip(probes["user"], probes["service"], strict=True)) == [row[:2] for row in rows]
    assert pairs_of(probes.tail(len(data))) == pairs_of(data.frame())


@pytest.mark.parametrize("goal", GOALS)
def test_an_old_measurement_is_made_again(goal):
    data = hourly_log(
        {"a": 1.0, "b": 1.02, "c": 1.04},
        keep=lambda user, service, hour: hour < 8 or (user, service) != ("bob", "b"),
    )
    first = jq.plan(jq.fit(data, "imean"), 1, goal=goal, user="bob").iloc[0]
    assert (first["service"], first["calls"]) == ("b", 8)
    assert "old" in first["reason"]


def test_a_hopeless_service_is_not_probed_and_a_dead_one_only_once():
    times = {"dead": 0.2, "a": 1.0, "b": 1.02, "slow": 30.0}
    data = hourly_log(times, fails=lambda service, hour: service == "dead" and hour > 35)
    probes = jq.plan(jq.fit(data, "imean"), 9)
    assert probes["service"].value_counts().to_dict() == {"a": 4, "b": 4, "dead": 1}
    assert "back" in probes.set_index("service")["reason"]["dead"]


def test_per_makes_the_slow_group_count_too():
    model = jq.fit(hourly_log({"a": 1.0, "b": 1.5, "x": 30.0, "y": 30.0}), "imean")
    among = pd.DataFrame({"service": [*"abxy"], "api": ["near", "near", "far", "far"]})
    assert set(jq.plan(model, 3, among=among)["service"]) <= {"a", "b"}
    probes = jq.plan(model, 3, among=among, per="api")
    assert set(probes["service"]) <= {"x", "y"}
    assert set(probes["api"]) == {"far"}


def test_best_turns_the_search_around():
    model = jq.fit(hourly_log({"a": 1.0, "b": 1.0, "x": 30.0, "y": 30.0}), "imean")
    assert set(jq.plan(model, 4, best="highest")["service"]) <= {"x", "y"}


def test_among_lists_services_or_pairs(truth, model):
    pairs = truth.frame().sample(30, random_state=0)[["user", "service"]]
    assert pairs_of(jq.plan(model, 100, among=pairs)) == pairs_of(pairs)
    services = pd.DataFrame({"service": truth.services.ids[:3], "site": "Lima"})
    assert len(jq.plan(model, 100, among=services)) == 3 * len(truth.users)


def test_one_probe_of_an_unknown_service_makes_the_next_worth_less(model):
    model = model.described(services=pd.DataFrame({"service": ["x", "y", "z"]}))
    probes = jq.plan(model, 6, goal="accuracy", among=["x", "y", "z"])
    assert set(probes["service"].head(3)) == {"x", "y", "z"}
    assert probes["reason"].str.contains("no measurement yet").all()


def test_a_newcomer_is_probed_first(model):
    probes = jq.plan(model.described(users=pd.DataFrame({"user": ["new"]})), 10)
    assert "new" in set(probes["user"])
    probes = jq.plan(model, 5, user={"country": "Japan"})
    assert probes["user"].tolist() == ["newcomer"] * 5


def test_a_predictor_of_ones_own_can_plan(model):
    @dataclass(frozen=True)
    class Constant(jq.Settings):
        def fit(self, data, run):
            return jq.Fit({})

        def scorer(self, state, data):
            return lambda user, service: np.ones((len(user), 1))

    assert len(pairs_of(jq.plan(jq.fit(model.data, Constant), 12))) == 12


def test_a_rated_item_is_not_asked_about_again():
    ratings = pd.DataFrame({"user": [*"aabbc"], "item": [*"xyxzy"], "rating": [5, 3, 4, 1, 2]})
    probes = jq.plan(jq.fit(jq.read(ratings), "imean"), 9)
    assert pairs_of(probes) == {("a", "z"), ("b", "y"), ("c", "x"), ("c", "z")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": 0}, "1 or more"),
        ({"budget": 2.5}, "whole number"),
        ({"goal": "choise"}, "did you mean 'choice'"),
        ({"per": "planet"}, "unknown column"),
        ({"user": "nobody"}, "nobody"),
        ({"user": []}, "no user to plan for"),
    ],
)
def test_mistakes_are_named(model, arguments, message):
    with pytest.raises(jq.InputError, match=message):
        jq.plan(model, **{"budget": 5} | arguments)
