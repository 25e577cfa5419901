import numpy as np
import pandas as pd
import pytest
from meshes import mesh_log, reversed_calls

import jqsp_jax as jq
from jqsp_jax.selection.preferences import make_net


def unrelated_sides(seed, ids):
    """A matrix with an effect per user and per service, whose two sides are numbered alike by chance."""
    random = np.random.default_rng(seed)
    user, service = np.divmod(random.choice(30 * 30, 300, replace=False), 30)
    rt = np.exp(random.normal(size=30)[user] + random.normal(size=30)[service] + random.normal(0, 0.3, 300))
    return pd.DataFrame({"user": map(ids, user), "service": map(ids, service), "rt": rt})


@pytest.mark.parametrize("ids", [str, "node-{}".format])
@pytest.mark.parametrize("seed", range(5))
def test_the_data_decides_whether_equal_ids_are_one_node(seed, ids, notes):
    assert jq.read(unrelated_sides(seed, ids)).schema.mesh is False
    assert "no mesh: 30 ids are on both sides" in notes.text
    log, _, _ = mesh_log(seed=seed, ids=ids)
    assert jq.read(pd.concat([log, reversed_calls(log[:15])])).schema.mesh is True
    assert "a mesh: 24 nodes" in notes.text


def test_a_mesh_shows_also_with_one_direction_per_link_or_with_calls_to_itself():
    log, _, nodes = mesh_log()
    assert jq.read(log).schema.mesh
    assert jq.read(
        pd.concat([log, pd.DataFrame({"user": nodes.node, "service": nodes.node, "rt": 0.3})])
    ).schema.mesh


def test_two_positions_for_one_id_deny_a_mesh():
    log, _, nodes = mesh_log()
    services = nodes.rename(columns={"node": "service"}).assign(longitude=nodes.longitude + 90)
    assert not jq.read(log, users=nodes.rename(columns={"node": "user"}), services=services).schema.mesh


@pytest.mark.parametrize("id_column", ["node", "id", "user", "service", "Region"])
def test_one_table_describes_both_sides_and_states_the_mesh(id_column):
    log, _, nodes = mesh_log(links=6)
    data = jq.read(log, nodes=nodes.rename(columns={"node": id_column}).iloc[:, ::-1])
    assert data.schema.mesh
    for side in data.users, data.services:
        np.testing.assert_allclose(side.position()[side.rows(nodes.node)], nodes[["latitude", "longitude"]])


def test_a_column_of_small_numbers_is_not_taken_for_the_ids():
    log, _, nodes = mesh_log(ids=str)
    nodes = nodes.rename(columns={"node": "site"}).assign(cpus=[2, 4] * 12)
    nodes.loc[24] = ["99", 1, 1, 4]
    assert "99" in jq.read(log, nodes=nodes).users.ids


@pytest.mark.parametrize(
    "cells",
    [
        {"service": "new", "user": "ann"},
        {"service_id": "new", "node": "rack-1"},
        {"name": "new", "peer": "site-1"},
        {"Region": "new", "latitude": 1, "longitude": 2},
    ],
    ids=lambda cells: ",".join(cells),
)
def test_a_table_of_newcomers_to_a_mesh_gives_their_ids(cells):
    log, _, nodes = mesh_log()
    model = jq.fit(jq.read(log, nodes=nodes.rename(columns={"node": "Region"})), "imean")
    assert model.described(services=pd.DataFrame([cells])).data.services.ids[24:].tolist() == ["new"]


def test_a_column_computed_from_one_side_of_a_mesh_is_dropped_from_both():
    log, _, nodes = mesh_log()
    data = jq.read(log, nodes=nodes.assign(figure=nodes.node.map(log.groupby("service").rt.mean())))
    assert list(data.users.context) == list(data.services.context) == ["latitude", "longitude"]


def test_a_schema_overrules_the_guess_and_nodes_come_alone(tmp_path):
    log, _, nodes = mesh_log()
    (tmp_path / "s.toml").write_text(jq.schema(log).replace("mesh = true", "mesh = false"))
    assert jq.read(log, schema=tmp_path / "s.toml").schema.mesh is False
    with pytest.raises(jq.InputError, match="describes both sides"):
        jq.read(log, nodes=nodes, users=nodes)


def test_no_node_is_offered_itself():
    log, _, nodes = mesh_log()
    model = jq.fit(jq.read(log, nodes=nodes), "imean")
    offered = jq.recommend(model, k=24)
    assert len(offered) == 24 * 23
    assert (offered.user != offered.service).all()
    rule = {
        "weight": 1,
        "bins": [50],
        "labels": ["fast", "slow"],
        "rules": [{"prefer": ["fast", "slow"], "by": [1]}],
    }
    preferred = jq.recommend_preferred(model, "site-3", make_net({"attributes": {"rt": rule}}, "net"), k=24)
    assert set(preferred.service) == set(nodes.node) - {"site-3"}


def test_a_node_that_has_only_called_can_be_asked_as_a_service():
    log, _, _ = mesh_log()
    model = jq.fit(jq.read(log[log.service != "site-0"]), "imean")
    assert model.predict(pd.DataFrame({"user": ["site-1"], "service": ["site-0"]})).cold.item() == "service"


def test_the_commands_take_nodes_and_never_replace_them(jqsp, tmp_path):
    log, _, nodes = mesh_log()
    log.to_csv(tmp_path / "log.csv", index=False)
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    (tmp_path / "new.csv").write_text("node,latitude,longitude\nnew,1,2\n")
    fit = "fit", tmp_path / "log.csv", "--model=imean", "--nodes", tmp_path / "nodes.csv", "-o"
    assert "a mesh: 24 nodes" in jqsp(*fit, tmp_path / "m.jqsp").stderr
    jqsp(*fit, tmp_path / "nodes.csv", code=2)
    assert (
        "site-"
        in jqsp("recommend", tmp_path / "m.jqsp", "--user=new", "--nodes", tmp_path / "new.csv").stdout
    )
