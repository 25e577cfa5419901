import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from frames import nodes_from_frame

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.errors import InputError
from jqsp_jax.ingest.infer.attributes import kind_of
from jqsp_jax.models.interface import Forecast
from jqsp_jax.models.model import Model
from jqsp_jax.selection.preferences import load_net
from jqsp_jax.selection.preferred import recommend_preferred
from jqsp_jax.selection.recommending import recommend, stream_recommendations
from jqsp_jax.selection.similarity import similar
from jqsp_jax.selection.voting import also_liked, liked_by_similar

USERS = np.array([[1, 0], [0.5, 1], [-1, 1]])
ITEMS = np.array([[2.0, 0], [1, 1], [0, 3], [3, 1], [-1, 2]])
NAN = np.nan


@dataclass(frozen=True)
class Dot:
    def fit(self, data, run):
        raise AssertionError("the tests give the state")

    def vectors(self, state, data):
        return state["users"], state["services"]

    def scorer(self, state, data):
        return lambda user, service: (state["users"][user] * state["services"][service]).sum(1, keepdims=True)


class ClippedDot(Dot):
    unclipped_scorer = Dot.scorer

    def scorer(self, state, data):
        return lambda user, service: self.unclipped_scorer(state, data)(user, service).clip(0, 1)


class PerService(Dot):
    """Predicts the same for every user."""

    def scorer(self, state, data):
        return lambda user, service: state["values"][service]

    def forecaster(self, state, data):
        def forecast(user, service, level):
            values, spread = state["values"][service], state["spread"][service, None]
            return Forecast(values, values, values / spread, values * spread)

        return forecast


def measurements(users, services, names, rows=()):
    rows = np.array(sorted(rows, key=lambda row: (row[1], row[0])), float).reshape(-1, 2 + len(names))
    attributes = tuple(Attribute(name, kind_of(name)) for name in names)
    return Measurements(users, services, attributes, *rows[:, :2].T.astype(np.int32), rows[:, 2:])


def dot_model(rated=(), users=USERS, items=ITEMS, predictor=Dot, name="rating"):
    data = measurements(Nodes.of(range(len(users))), Nodes.of(range(len(items))), [name], rated)
    return Model(predictor(), data, {"users": users, "services": items})


def qos_model(rows=(), availability=(1, 1, 1, 1)):
    users = nodes_from_frame(pd.DataFrame({"country": ["Peru", "Japan"]}, index=["me", "you"]))
    services = nodes_from_frame(
        pd.DataFrame({"country": ["Peru", "Peru", "Japan", "Japan"]}, index=list("abcd"))
    )
    values = np.column_stack([[0.4, 0.1, 0.3, 0.2], [10, 30, 40, 20], availability])
    state = {"values": values, "spread": np.array([1.1, 9, 1.1, 1.1]), "users": USERS[:2]}
    return Model(PerService(), measurements(users, services, ["rt", "tp", "availability"], rows), state)


def ids(table, column="service"):
    return "".join(table[column])


def test_similar_services_and_users_by_hand():
    services, users = similar(dot_model(), service=0), similar(dot_model(), user=1)
    assert (ids(services), ids(users, "user")) == ("3124", "02")
    np.testing.assert_allclose(services["cosine"], [0.948683, 0.707107, 0, -0.447214], atol=1e-5)
    np.testing.assert_allclose(users["cosine"], [0.447214, 0.316228], atol=1e-5)
    assert ids(similar(dot_model(), service=0, among=[4, 0, 2])) == "24"


def test_a_zero_vector_has_cosine_zero_and_ties_keep_their_order():
    found = similar(dot_model(items=np.vstack([ITEMS, [0, 0]])), service=5, k=3)
    assert (ids(found), list(found["cosine"])) == ("012", [0, 0, 0])


def test_top_three_by_hand_with_rated_items_left_out():
    found = recommend(dot_model(), 1, 3)
    assert (ids(found), list(found["rating"]), list(found["rank"])) == ("231", [3, 2.5, 1.5], [1, 2, 3])
    rated = dot_model([(1, 2, 5)])
    assert ids(recommend(rated, 1, 3)) == "314"
    assert ids(recommend(rated, 1, 99)) == "3140"
    assert ids(recommend(rated, 1, 3, include_measured=True)) == "231"
    assert recommend(rated, 1, among=[2]).empty


def test_ranking_sees_through_clipping():
    found = recommend(dot_model(predictor=ClippedDot), 1, 3)
    assert (ids(found), list(found["rating"])) == ("231", [1, 1, 1])


def test_also_liked_by_hand():
    found = also_liked(dot_model(), 1, 3, voters=2)
    assert (ids(found), list(found["votes"]), list(found["rating"])) == ("320", [1, 1, 0], [2.75, 1.5, 1.5])


def test_similar_users_vote():
    # Users 0 and 2 vote for items 3 and 2; item 4 ties with 2 for user 2, and loses by its index.
    assert ids(liked_by_similar(dot_model(), 1, 3, voters=2)) == "234"
    assert ids(liked_by_similar(dot_model([(1, 2, 5)]), 1, 2, voters=2)) == "43"


def test_the_direction_follows_the_attribute():
    model = qos_model()
    assert ids(recommend(model, "me")) == "bdca"
    assert ids(recommend(model, "me", by="tp")) == "cbda"
    assert ids(recommend(model, "me", best="highest")) == "acdb"
    with pytest.raises(InputError, match="`best='lowest'` or `best='highest'`"):
        recommend(dot_model(name="price"), 1)
    assert ids(recommend(dot_model(name="price"), 1, 1, best="lowest")) == "0"


def test_a_measurement_outranks_the_prediction_and_says_so():
    found = recommend(qos_model([(0, 0, 0.05, NAN, 1), (0, 1, 0.9, NAN, 1)]), ["me", "you"])
    assert ids(found) == "adcb" + "bdca"
    assert list(found["source"][:4]) == ["measured", "predicted", "predicted", "measured"]
    assert list(found["rt"][:4]) == [0.05, 0.2, 0.3, 0.9]
    np.testing.assert_allclose(found["rt_high"][:4], [0.05 * 1.1, 0.2 * 1.1, 0.3 * 1.1, 0.9 * 9])


def test_pessimism_demotes_the_uncertain_service():
    assert ids(recommend(qos_model(), "me", pessimistic=True)) == "dcab"
    assert ids(recommend(qos_model(), "me", by="tp", pessimistic=True)) == "cdab"
    assert ids(recommend(qos_model([(0, 1, 0.1, NAN, 1)]), "me", pessimistic=True)) == "dcab"


@pytest.mark.parametrize(
    "model",
    [
        qos_model([(0, 1, 0.002, NAN, 0.1)]),
        qos_model([(1, 1, NAN, NAN, 0)]),
        qos_model(availability=(1, 0.2, 1, 1)),
        qos_model([(0, 1, 0.002, NAN, 10)], availability=(99, 99, 99, 99)),
    ],
    ids=["measured", "down for others", "predicted", "in percent"],
)
def test_a_service_that_mostly_fails_comes_last(model):
    found = recommend(model, "me")
    assert (ids(found), list(found["mostly_fails"])) == ("dcab", [False, False, False, True])
    assert ids(also_liked(model, "a", voters=1)) == "dcb"


def test_ones_own_success_outweighs_the_failures_of_others():
    assert ids(recommend(qos_model([(0, 1, 0.1, NAN, 0.95), (1, 1, NAN, NAN, 0)]), "me", 1)) == "b"


def test_candidates_come_from_a_list_or_a_table():
    for among in (["a", "c", "a"], pd.DataFrame({"Endpoint": ["c", "a"], "note": "x"})):
        assert ids(recommend(qos_model(), "me", among=among)) == "ca"


def test_a_newcomer_is_given_by_its_context():
    found = recommend(qos_model([(0, 1, 0.1, 1, 1)]), {"Country": "Peru"}, 1)
    assert found[["user", "service", "cold"]].to_numpy().tolist() == [["newcomer", "b", "user"]]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda model: recommend(model, "mee"), "unknown user 'mee'; did you mean 'me'"),
        (lambda model: recommend(model, {"contry": "Peru"}), "did you mean 'country'"),
        (lambda model: recommend(model, "me", 0), "k must be 1 or more"),
        (lambda model: recommend(model, "me", by="speed"), "unknown attribute"),
        (lambda model: recommend(model, "me", among=["z"]), "unknown service 'z'"),
        (lambda model: recommend(model, "me", among=[]), "no service to choose"),
        (lambda model: similar(model), "either a service or a user"),
        (lambda model: also_liked(model, "a", voters=0), "voters must be 1 or more"),
    ],
)
def test_mistakes_are_named(query, message):
    with pytest.raises(InputError, match=message):
        query(qos_model())


def test_all_users_match_a_full_sort_in_bounded_memory():
    random = np.random.default_rng(0)
    users, items = random.normal(size=(2000, 1)), random.normal(size=(2000, 1))
    tracemalloc.start()
    tables = [
        table["service"].astype(int) for table in stream_recommendations(dot_model((), users, items), k=3)
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(np.concatenate(tables), np.argsort(-users * items.T)[:, :3].ravel())
    assert peak < 8 * len(users) * len(items)  # less than one matrix of scores


@pytest.fixture
def net(tmp_path):
    (tmp_path / "net.toml").write_text("""
        tie_break = ["price", "rt"]
        [attributes.rt]
        weight = 3
        bins = [0.35]
        labels = ["fast", "slow"]
        rules = [{ prefer = ["fast", "slow"] }]
        [attributes.country]
        weight = 1
        rules = [{ prefer = ["Peru", "Japan"] }]
    """)
    return load_net(tmp_path / "net.toml")


def test_a_net_reads_qos_context_and_the_candidates_own_columns(net):
    offers = pd.DataFrame({"service": list("dcba"), "price": [20, 3, 5, 5]})

    def ranking(model, **options):
        return recommend_preferred(model, "me", net, among=offers, **options)

    assert ids(ranking(qos_model())) == "bcda"
    assert ids(ranking(qos_model(), pessimistic=True)) == "cdab"
    assert ids(ranking(qos_model(availability=(1, 0.2, 1, 1)), k=3)) == "cda"
    measured = qos_model([(0, 0, 0.05, NAN, 1)])
    found = ranking(measured)
    assert (ids(found), list(found["measured"][:2])) == ("abcd", ["rt, availability", ""])
    assert ids(ranking(measured, include_measured=False)) == "bcd"
