from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from gradients import check_gradients
from scipy import integrate, optimize, stats

import jqsp_jax as jq
from jqsp_jax.graph.neighbourhoods import SINGLE_NODE, drop_context, locate_edges
from jqsp_jax.models.jqsp_plus.context import choose_context, index_measurements
from jqsp_jax.models.pool.scaling import fit_scale
from jqsp_jax.nn.jqsp_plus.cell_features import cell_evidence
from jqsp_jax.nn.jqsp_plus.constants import DEFAULT_CONSTANTS
from jqsp_jax.nn.jqsp_plus.head import MixtureHead
from jqsp_jax.nn.jqsp_plus.neighbour_attention import PairConvolution, gather_window
from jqsp_jax.nn.jqsp_plus.node_features import EdgeFeature, summarise
from jqsp_jax.nn.mixture import Mixture, average_mixtures

WEIGHTS = np.array([0.7, 0.3])
PARTS = stats.logistic([-0.5, 1.0], [0.2, 0.4])
MIXTURE = Mixture(*(jnp.array([[x]]) for x in (np.log(WEIGHTS), *PARTS.args)))
LOW, HIGH = jnp.array([-1.0]), jnp.array([2.0])
KEY = jax.random.PRNGKey(0)


def cdf(x):
    return WEIGHTS @ PARTS.cdf(x)


def test_likelihood_is_the_density_inside_the_range_and_the_mass_beyond_a_bound():
    for value, expected in [(0.3, WEIGHTS @ PARTS.pdf(0.3)), (-1.0, cdf(-1)), (2.0, 1 - cdf(2))]:
        found = MIXTURE.log_likelihood(jnp.array([[value]]), LOW, HIGH)
        np.testing.assert_allclose(np.exp(found), expected, rtol=1e-5)


@pytest.mark.parametrize("chance", [0.01, 0.1, 0.5, 0.9, 0.99])
def test_quantiles_match_a_root_finder(chance):
    expected = np.clip(optimize.brentq(lambda x: cdf(x) - chance, -9, 9), -1, 2)
    np.testing.assert_allclose(MIXTURE.quantile(jnp.array([chance]), LOW, HIGH), expected, atol=1e-4)


def test_the_mean_matches_numerical_integration():
    expected = np.exp(-1) + integrate.quad(lambda x: np.exp(x) * (1 - cdf(x)), -1, 2)[0]
    np.testing.assert_allclose(MIXTURE.expectation(jnp.exp, LOW, HIGH), expected, rtol=5e-3)


def test_an_ensemble_averages_its_members():
    shifted = MIXTURE._replace(location=MIXTURE.location + 1)
    pooled = average_mixtures(jax.tree.map(lambda *parts: jnp.stack(parts), MIXTURE, shifted))
    np.testing.assert_allclose(pooled.cdf(jnp.array([[0.2]])), (cdf(0.2) + cdf(-0.8)) / 2, rtol=1e-5)


def test_gradients_of_the_head_and_the_convolution():
    rng = np.random.default_rng(0)
    state = rng.normal(size=(3, 4))
    base = rng.normal(size=(3, 2))
    tokens = rng.normal(size=(3, 5, 2))
    visible = np.arange(5) < np.array([[0], [2], [5]])
    for module, arrays in [
        (MixtureHead(2), (state, base)),
        (PairConvolution(2, 3), (state, tokens, visible)),
    ]:
        variables = jax.jit(module.init)(KEY, *arrays)
        check_gradients(lambda v, m=module, a=arrays: m.apply(v, *map(jnp.asarray, a)), variables)


@pytest.fixture(scope="module")
def indexed():
    data = jq.simulate(15, 25, 0.4, seed=3, attributes=("rt",))
    choice = choose_context(data)
    index = index_measurements(data, fit_scale(data), choice)
    return data, choice, index, jax.jit(summarise)(index.graph)


def test_a_cell_holds_what_a_group_by_finds(indexed):
    data, choice, index, statistics = indexed
    provider = data.services.context["provider"].to_numpy()
    kind = choice["kinds"].index((SINGLE_NODE, choice["service"]["groups"].index("provider")))
    user, service = np.divmod(np.arange(15 * 25), 25)
    cell = index.locate(user, service).cell
    found = np.asarray(jax.jit(cell_evidence)(index.graph, statistics, cell))[:, kind]

    values = pd.Series(stats.zscore(np.log(data.values[:, 0])))
    sums = values.groupby([data.user, provider[data.service]]).agg(["sum", "size"])
    expected = sums.reindex(pd.MultiIndex.from_arrays([user, provider[service]]), fill_value=0)
    np.testing.assert_allclose(
        found[:, EdgeFeature.VALUE], expected["sum"] / (expected["size"] + 0.3), atol=1e-5
    )
    np.testing.assert_allclose(found[:, EdgeFeature.VISIBLE], np.log1p(expected["size"]) / 2, atol=1e-6)


def test_an_edge_is_located_where_the_graph_has_it(indexed):
    data, _, index, _ = indexed
    located = index.locate(data.user, data.service)
    jax.tree.map(np.testing.assert_array_equal, located, locate_edges(index.graph, np.arange(len(data))))


@pytest.mark.parametrize("slots", [3, 15])
def test_a_window_holds_only_the_services_own_users_and_as_many_as_fit(indexed, slots):
    data, _, index, statistics = indexed
    pairs = index.locate(np.full(25, 7), np.arange(25))
    gather = jax.jit(gather_window, static_argnums=(3, 4, 5))
    found = jax.device_get(gather(index.graph, statistics, pairs, "service", slots, DEFAULT_CONSTANTS))
    for service, (neighbours, visible) in enumerate(zip(found.neighbour, found.visible, strict=True)):
        raters = set(data.user[data.service == service])
        assert set(neighbours[visible]) <= raters
        assert len(set(neighbours[visible])) == min(slots, len(raters))


def test_dropping_context_gives_the_features_of_tables_that_never_described_those_nodes(indexed):
    data, choice, index, statistics = indexed
    users = np.arange(15) % 4 == 0
    services = np.arange(25) % 3 == 0

    def undescribed(nodes, marked):
        return replace(nodes, context=nodes.context.mask(pd.Series(marked, nodes.ids), axis=0))

    @jax.jit
    def features(graph):
        found = summarise(graph)
        return found, cell_evidence(graph, found, graph.cell)

    blank = replace(data, users=undescribed(data.users, users), services=undescribed(data.services, services))
    expected = features(index_measurements(blank, fit_scale(data), choice).graph)
    dropped = features(drop_context(index.graph, jnp.asarray(users), jnp.asarray(services)))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), dropped, expected)
    assert not np.allclose(dropped[0].service.features, statistics.service.features, atol=0.1)
