import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gradients import check_gradients

from jqsp_jax.nn.two_tower.feature_encoders import TextCnn
from jqsp_jax.nn.two_tower.network import Tower, TowerField, TowerOutput, tower_head


def shapes(module, inputs):
    return jax.eval_shape(module.init, jax.random.key(0), inputs)


def random_weights(module, inputs):
    random = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: random.normal(0, 0.2, leaf.shape).astype("f4"), shapes(module, inputs))


def test_the_papers_towers_have_541392_parameters():
    def count(*fields):
        tower = Tower(tuple(TowerField(*field) for field in fields))
        return sum(leaf.size for leaf in jax.tree.leaves(shapes(tower, [f.blank() for f in tower.fields])))

    user = count(("id", 6041), ("category", 2), ("category", 7), ("category", 21))
    film = count(("id", 3953), ("set", 19), ("text", 5215))
    assert (user, film, user + film) == (222_280, 319_112, 541_392)


def test_text_cnn_by_hand():
    params = {
        # Padding is a zero vector, whatever its row holds.
        "embedding": jnp.array([[9.0, 9], [0, 0], [1, 0], [0, 1], [1, -1]]),
        "kernel_2": jnp.array([[[1.0], [2]], [[-1], [1]]]),
        "bias": jnp.array([0.5]),
    }
    pooled = jax.jit(TextCnn(5, depth=2, widths=(2,), filters=1).apply)(
        {"params": params}, jnp.array([[2, 3, 4, 0], [0, 0, 0, 0]])
    )
    np.testing.assert_allclose(pooled, [[2.5], [0.5]], atol=1e-5)


def test_text_cnn_equals_separate_unpadded_convolutions():
    cnn, tokens = TextCnn(9, learn_padding=True), np.random.default_rng(1).integers(9, size=(6, 15))
    weights = random_weights(cnn, jnp.asarray(tokens))
    params, expected = weights["params"], []
    for width, bias in zip(cnn.widths, np.split(params["bias"], 4), strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(params["embedding"][tokens], width, axis=1)
        responses = np.einsum("epdw,wdf->epf", windows, params[f"kernel_{width}"]) + bias
        expected.append(np.maximum(responses, 0).max(axis=1))
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(jax.jit(cnn.apply)(weights, tokens), np.hstack(expected), atol=1e-5)


def test_heads_by_hand():
    u, v = jnp.tanh(jnp.array([[[0.5, -1, 0, 2]], [[1, 0.5, -1, 0.25]]]))
    plain = tower_head(TowerOutput(u, jnp.zeros(1)), TowerOutput(v, jnp.zeros(1)), scaled=False)
    scaled = tower_head(TowerOutput(u, jnp.array([0.1])), TowerOutput(v, jnp.array([-0.3])), scaled=True)
    assert float(plain[0]) == pytest.approx(0.236108, abs=1e-5)
    assert 3.5 + 1.1 * float(scaled[0]) == pytest.approx(3.409860, abs=1e-5)


def test_gradients_through_every_kind_of_field():
    kinds = ("id", "category", "set", "text", "number")
    tower = Tower(tuple(TowerField(kind, 6) for kind in kinds), width=3, with_bias=True, learn_padding=False)
    random = np.random.default_rng(2)
    codes, tokens = jnp.array([1, 0, 5]), jnp.asarray(random.integers(6, size=(3, 15)), jnp.int32)
    inputs = [codes, codes, jnp.eye(3, 6), tokens, jnp.asarray(random.normal(size=(3, 6)), jnp.float32)]
    check_gradients(lambda weights: tower.apply(weights, inputs), random_weights(tower, inputs))
