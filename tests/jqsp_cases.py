"""A small graph, and JQSP's equations written densely in NumPy as an independent truth."""

import jax
import numpy as np
import pandas as pd

from jqsp_jax.graph.build import build_graph
from jqsp_jax.graph.packed_adjacency import with_rows
from jqsp_jax.reading import read


def small_graph():
    """6 users by 12 services. The last user and service have no edge, and some nodes need two rows."""
    random = np.random.default_rng(0)
    user, service = np.divmod(np.arange(72), 12)
    rt, tp = np.where(random.random((2, 72)) < [[0.9], [0.5]], random.uniform(0.1, 1, (2, 72)), np.nan)
    rt[(user == 5) | (service == 11)] = 1
    data = read(pd.DataFrame({"user": user + 10, "service": service + 10, "rt": rt, "tp": tp}))
    return with_rows(build_graph(data.take((data.user < 5) & (data.service < 11))))


def random_variables(module, *arguments, scale=0.5):
    """Variables with none at a special value such as 0. Unlike `init`, this compiles nothing."""
    random = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), *arguments))
    return jax.tree.map(lambda leaf: random.normal(0, scale, leaf.shape).astype(np.float32), shapes)


def softmax(x, axis=-1):
    exps = np.exp(x - x.max(axis, keepdims=True))
    return exps / exps.sum(axis, keepdims=True)


def leaky_relu(x):
    return np.where(x > 0, x, 0.2 * x)


def elu(x):
    return np.where(x > 0, x, np.expm1(x))


def bounded(x):
    return x / np.sqrt(1 + np.mean(x**2, axis=-1, keepdims=True))


def gather(a, own, others, links):
    """Equations 3-5."""
    g = np.zeros(own.shape)
    for j, m in np.ndindex(own.shape[:2]):
        if len(h := others[links[j], m]):
            scores = leaky_relu(np.array([a[m] @ np.r_[own[j, m], row] for row in h]))
            g[j, m] = elu(softmax(scores) @ h)
    return g


def encode(params, matrix, linked, sum_keys, context=None):
    """Equations 1-9, one node and one component at a time."""
    sides = {"user": (matrix, linked, "service"), "service": (matrix.T, linked.T, "user")}
    features = {}
    vectors = []
    for side, (rows, links, _) in sides.items():
        p = params[f"{side}_decomposer"]
        gates = np.clip(1.2 / (1 + np.exp(-p["gates"]["log_alpha"])) - 0.1, 0, 1)
        features[side] = np.einsum("ni,im,imd->nmd", rows, gates, p["kernel"])
        if "log_gain" in p:
            degree = links.sum(axis=1).clip(min=1)[:, None, None]
            features[side] = bounded(np.exp(p["log_gain"]) * features[side] / degree)
    if context is not None:
        terms = np.einsum("nf,fmd->nmd", context, params["context"]["kernel"])
        features["user"] += terms[: len(matrix)]
        features["service"] += terms[len(matrix) : -1]

    def gathered(side, suffix=""):
        _, links, far = sides[side]
        return gather(params[f"{side}_attention{suffix}"]["kernel"], features[side], features[far], links)

    for layer in range(1, sum(name.startswith("user_attention") for name in params)):
        features = {side: bounded(features[side] + gathered(side, f"_{layer}")) for side in sides}
    for side in sides:
        own, g = features[side], gathered(side)
        combiner = params[f"{side}_combiner"]
        k = np.zeros(own.shape)
        for j, m in np.ndindex(own.shape[:2]):
            k[j, m] = elu(np.r_[g[j, m], own[j, m]] @ combiner["kernel"][m] + combiner["bias"][m])
        beta = softmax(leaky_relu(k @ params["score"]["kernel"] + params["score"]["bias"]), axis=1)
        vectors.append((beta * (k if sum_keys else g)).sum(axis=1))
    return vectors


def decode(params, x):
    """Equations 12-26 for one pair, with explicit sums and without the global bias."""
    f = x[:, None] * params["interaction"]["factors"]
    attention = params["attention"]
    pooled = sum(f[n] * f[other] for n in range(len(f)) for other in range(n))
    query, key, value = (
        pooled[:, None] * attention["tokens"] @ attention[n] for n in ("query", "key", "value")
    )
    hidden = len(pooled) * softmax((query * key).sum(axis=1) / np.sqrt(key.shape[1])) @ value
    for layer in (params[name] for name in sorted(params) if name.startswith("Dense")):
        hidden = np.maximum(hidden @ layer["kernel"] + layer["bias"], 0)
    return hidden @ params["output"]["kernel"] + x @ params["linear"].ravel()


def predict(params, graph, user, service, sum_keys=False):
    """The whole network."""
    graph = getattr(graph, "plain", graph)
    shape = graph.nodes["is_user"].sum(), graph.nodes["is_service"].sum()
    nodes = 0
    for a, weight in enumerate(softmax(params["fusion"]["logits"])):
        mask = graph.edges["mask"][:, a]
        matrix = np.zeros(shape)
        linked = np.zeros(shape, bool)
        cells = graph.senders[mask], graph.receivers[mask] - shape[0]
        matrix[cells] = graph.edges["value"][mask, a]
        linked[cells] = True
        users, services = encode(
            jax.tree.map(lambda p, a=a: p[a], params["encoder"]),
            matrix,
            linked,
            sum_keys,
            graph.nodes.get("context"),
        )
        nodes += weight * np.hstack([users[user], services[service]])
    return params["offset"] + np.array([decode(params["decoder"], x) for x in nodes])
