import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from gradients import check_gradients
from scipy import integrate, optimize, stats

import jqsp_jax as jq
from jqsp_jax.graph.neighbourhoods import pairs_of
from jqsp_jax.models.jqsp_plus.context import choose_context, surroundings_of
from jqsp_jax.models.jqsp_plus.scale import Scale
from jqsp_jax.nn.jqsp_plus.mixture import Mixture, MixtureHead, pool
from jqsp_jax.nn.jqsp_plus.neighbour_attention import PairConvolution, window
from jqsp_jax.nn.jqsp_plus.node_features import cell_evidence, summarise

WEIGHTS, PARTS = np.array([0.7, 0.3]), stats.logistic([-0.5, 1.0], [0.2, 0.4])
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


def test_a_pool_averages_its_members():
    shifted = MIXTURE._replace(location=MIXTURE.location + 1)
    pooled = pool(jax.tree.map(lambda *parts: jnp.stack(parts), MIXTURE, shifted))
    np.testing.assert_allclose(pooled.cdf(jnp.array([[0.2]])), (cdf(0.2) + cdf(-0.8)) / 2, rtol=1e-5)


def test_gradients_of_the_head_and_the_convolution():
    rng = np.random.default_rng(0)
    state, base, tokens = rng.normal(size=(3, 4)), rng.normal(size=(3, 2)), rng.normal(size=(3, 5, 2))
    visible = np.arange(5) < np.array([[0], [2], [5]])
    for module, arrays in [
        (MixtureHead(2), (state, base)),
        (PairConvolution(2, 3), (state, tokens, visible)),
    ]:
        variables = jax.jit(module.init)(KEY, *arrays)
        check_gradients(lambda v, m=module, a=arrays: m.apply(v, *map(jnp.asarray, a)), variables)


@pytest.fixture(scope="module")
def surveyed():
    data = jq.simulate(15, 25, 0.4, seed=3, attributes=("rt",))
    scale, choice = Scale.of(data), choose_context(data)
    surroundings = surroundings_of(data, scale, choice)
    return data, choice, surroundings, jax.jit(summarise)(surroundings.graph)


def test_a_cell_holds_what_a_group_by_finds(surveyed):
    data, choice, surroundings, statistics = surveyed
    provider = data.services.context["provider"].to_numpy()
    kind = choice["kinds"].index((-1, choice["service"]["groups"].index("provider")))
    user, service = np.divmod(np.arange(15 * 25), 25)
    cell = surroundings.locate(user, service).cell
    found = np.asarray(jax.jit(cell_evidence)(surroundings.graph, statistics, cell))[:, kind]

    values = pd.Series(Scale.of(data).apply(data.values)[:, 0])
    sums = values.groupby([data.user, provider[data.service]]).agg(["sum", "size"])
    expected = sums.reindex(pd.MultiIndex.from_arrays([user, provider[service]]), fill_value=0)
    np.testing.assert_allclose(found[:, 1], expected["sum"] / (expected["size"] + 0.3), atol=1e-5)
    np.testing.assert_allclose(found[:, -1], np.log1p(expected["size"]) / 2, atol=1e-6)


def test_an_edge_is_located_where_the_graph_has_it(surveyed):
    data, _, surroundings, _ = surveyed
    located = surroundings.locate(data.user, data.service)
    jax.tree.map(np.testing.assert_array_equal, located, pairs_of(surroundings.graph, np.arange(len(data))))


@pytest.mark.parametrize("slots", [3, 15])
def test_a_window_holds_only_the_services_own_users_and_as_many_as_fit(surveyed, slots):
    data, _, surroundings, statistics = surveyed
    pairs = surroundings.locate(np.full(25, 7), np.arange(25))
    found = jax.jit(window, static_argnums=(3, 4))(surroundings.graph, statistics, pairs, "service", slots)
    for service, (neighbours, visible) in enumerate(zip(*jax.device_get(found[::2]), strict=True)):
        raters = set(data.user[data.service == service])
        assert set(neighbours[visible]) <= raters
        assert len(set(neighbours[visible])) == min(slots, len(raters))
