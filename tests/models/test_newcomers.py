"""A model with newcomers shares the work of the model without them. All data is simulated."""

from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from meshes import mesh_log
from small_models import SETTINGS, small_split

import jqsp_jax as jq
from jqsp_jax.models.gp import solver
from jqsp_jax.models.jqsp_plus import network_part
from jqsp_jax.models.newcomers import adds_only_newcomers

LOG, TEST, NODES = mesh_log(links=140)


@pytest.fixture(scope="module")
def network():
    return jq.fit(small_split()[0], **SETTINGS["jqsp-plus"])


@pytest.fixture(scope="module")
def mesh():
    return jq.fit(jq.read(LOG, nodes=NODES))


@pytest.fixture(scope="module")
def timed():
    return jq.fit(jq.simulate_log(6, 10, days=4).data, "imean")


@pytest.fixture(scope="module")
def blocks():
    return jq.fit(jq.read(LOG, nodes=NODES), "gp", block=64, steps=5)


@pytest.fixture(scope="module")
def coordinates():
    """Its 64 nodes fill a padded table, so only spare rows can take one more."""
    return jq.fit(jq.simulate_log(16, 48, density=0.2, days=3, incidents=2).data, "coordinates")


NETWORK, MESH, COORDINATES = (
    pytest.param(name, marks=pytest.mark.slow) for name in ("network", "mesh", "coordinates")
)
POOLS = ["blocks", NETWORK, MESH, COORDINATES]


@contextmanager
def compiling_nothing(caplog):
    caplog.clear()
    with jax.log_compiles():
        yield
    assert "Compiling" not in caplog.text


def newcomers(model, side, count=3):
    """Like known nodes, but the first has labels that were never seen, and the second has no context."""
    nodes = model.data.nodes(side)
    table = nodes.context.iloc[np.arange(count) % len(nodes)].reset_index(drop=True)
    table.loc[0, [field.name for field in nodes.fields if field.kind == "category"]] = "Atlantis"
    table.loc[1] = None
    return table.assign(**{side: [f"new-{side}-{number}" for number in range(count)]})


def assert_as_from_scratch(model):
    pd.testing.assert_frame_equal(model.predict(), replace(model).predict(), rtol=1e-5)


@pytest.mark.parametrize("name", [*POOLS, "timed"])
def test_shared_work_changes_no_prediction(request, name):
    model = request.getfixturevalue(name)
    with_users = model.described(users=newcomers(model, "user"))
    assert_as_from_scratch(with_users)
    assert_as_from_scratch(with_users.described(services=newcomers(model, "service")))


@pytest.mark.parametrize("name", POOLS)
def test_a_newcomer_compiles_nothing_and_repeats_no_work(request, name, caplog, monkeypatch):
    model = replace(request.getfixturevalue(name))
    model.predict()
    jq.recommend(model, model.data.users.ids[0])
    monkeypatch.delattr(solver, "solve")
    monkeypatch.delattr(network_part, "index_measurements")
    with compiling_nothing(caplog):
        assert len(jq.recommend(model, {"latitude": 10, "longitude": 20})) == 5
        described = model.described(newcomers(model, "user"), newcomers(model, "service"))
        assert len(jq.recommend(described, "new-user-0")) == 5
        described.timeless().predict()


def test_new_users_share_the_timeline(timed):
    assert timed.described(users=newcomers(timed, "user")).next_period is timed.next_period


@pytest.mark.slow
def test_an_update_with_a_new_node_compiles_nothing(network, caplog):
    network.predict()
    calls = network.data.frame()[:2].assign(user="office")
    with compiling_nothing(caplog):
        assert "office" in set(network.update(calls).predict().user)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["network", "mesh"])
def test_more_newcomers_than_there_is_room_for(request, name):
    model = request.getfixturevalue(name)
    assert_as_from_scratch(model.described(users=newcomers(model, "user", 70)))


@pytest.mark.parametrize("name", ["blocks", NETWORK])
def test_new_context_of_a_known_node_counts(request, name):
    model = request.getfixturevalue(name)
    moved = model.described(users=pd.DataFrame({"user": model.data.users.ids[:1], "latitude": -60}))
    assert not np.allclose(moved.predict().rt, model.predict().rt)
    assert_as_from_scratch(moved)


def test_in_a_mesh_a_known_service_is_no_newcomer_among_the_users():
    data = jq.read(LOG[LOG.user != "site-3"], nodes=NODES.drop(index=3))
    assert "site-3" in data.services.ids.difference(data.users.ids)
    for name, is_newcomer in ("site-3", False), ("office", True):
        assert adds_only_newcomers(data, data.with_nodes("user", data.users.extended([name]))) == is_newcomer


@pytest.mark.slow
def test_many_bare_newcomers_change_no_other_pair(mesh):
    context = mesh.data.users.context.copy()
    context.iloc[:3] = None
    nodes = replace(mesh.data.users, context=context)
    model = replace(mesh, data=replace(mesh.data, users=nodes, services=nodes))
    crowded = model.described(users=pd.DataFrame({"user": [f"bare-{number}" for number in range(30)]}))
    pd.testing.assert_frame_equal(crowded.predict(TEST), model.predict(TEST), rtol=1e-5)
