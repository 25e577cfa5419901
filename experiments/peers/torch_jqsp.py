"""One training step of JQSP in PyTorch, to compare its speed with ours.

The port gets every saving that ours has: each attribute's encoder sees only its own edges, no array is
edge by width (`embedding_bag` fuses the gather and the sum, on CPU and GPU), the decoder does its matrix
work once per node, the self-attention is in closed form, and Adam is fused. It runs eagerly.

    python experiments/peers/torch_jqsp.py DATA
"""

import argparse
import math
import time

import jax
import numpy as np
import torch
import torch.nn.functional as F
from flax.traverse_util import flatten_dict

import jqsp_jax as jq
from jqsp_jax.graph import edge_ends
from jqsp_jax.models.jqsp.predictor import Jqsp
from jqsp_jax.nn.jqsp.gates import MAX_LOG_ALPHA, STRETCH_HIGH, STRETCH_LOW, TEMPERATURE, l0_penalty
from jqsp_jax.nn.jqsp.loss import draw_edges, mean_loss, take_targets
from jqsp_jax.nn.jqsp.segment_ops import NEGATIVE_SLOPE
from jqsp_jax.training.loop import train
from jqsp_jax.training.schedule import TrainingSchedule


class TorchJqsp:
    """The network, objective and optimiser of `settings`, starting from the Flax parameters `params`."""

    def __init__(self, settings, params, graph, device):
        def tensor(array):
            return torch.tensor(np.asarray(array), device=device)

        self.settings = settings
        self.device = device
        self.user, self.service = (tensor(rows).long() for rows in edge_ends(graph))
        self.value = tensor(graph.edges["value"])
        self.mask = tensor(graph.edges["mask"])
        self.counts = graph.counts
        self.views = [self._views(mask.nonzero()[:, 0]) for mask in self.mask.T]
        # Flax stacks the encoders' parameters. Here each has its own, which spares autograd the slicing.
        self.params = {}
        for name, array in flatten_dict(params, sep="/").items():
            if name.startswith("encoder/"):
                path = name.removeprefix("encoder/")
                self.params |= {f"{a}/{path}": tensor(part) for a, part in enumerate(array)}
            else:
                self.params[name] = tensor(array)
        rates = {"log_alpha": settings.gate_rate, "": settings.rate}
        groups = {ending: {"params": [], "lr": rate} for ending, rate in rates.items()}
        for name, param in self.params.items():
            groups[next(filter(name.endswith, rates))]["params"].append(param.requires_grad_())
        self.gates = groups["log_alpha"]["params"]
        self.optimiser = torch.optim.Adam(list(groups.values()), betas=(0.9, 0.99), eps=1e-12, fused=True)

    def step(self):
        folds = self.settings.folds
        count = len(self.user) // folds
        picks = torch.randint(folds, (count,), device=self.device)
        self.optimiser.zero_grad()
        self.loss(torch.arange(count, device=self.device) + count * picks, noisy=True).backward()
        self.optimiser.step()
        with torch.no_grad():
            for log_alpha in self.gates:
                log_alpha.clamp_(-MAX_LOG_ALPHA, MAX_LOG_ALPHA)

    def loss(self, targets, *, noisy):
        visible = self.mask.index_fill(0, targets, False)
        value = self.value * visible
        parts = [self._encode(a, value[:, a], visible[:, a], noisy) for a in range(len(self.views))]
        weights = self.params["fusion/logits"].softmax(0)
        nodes = sum(weight * part for weight, part in zip(weights, parts, strict=True))
        nodes = F.dropout(nodes, self.settings.dropout, training=noisy)
        predicted = self._decode(nodes.split(self.counts), (self.user[targets], self.service[targets]))
        mask = self.mask[targets]
        error = ((predicted - self.value[targets]) ** 2 * mask).sum() / mask.sum()
        log_alpha = torch.cat([gate.flatten() for gate in self.gates])
        return (
            error
            + self.settings.l0
            * (log_alpha - TEMPERATURE * math.log(-STRETCH_LOW / STRETCH_HIGH)).sigmoid().mean()
        )

    def _views(self, edges):
        """The edges in order of user, and of service: edge, node, neighbour and each node's first edge."""
        views = []
        for own, other, count in zip(
            (self.user, self.service), (self.service, self.user), self.counts, strict=True
        ):
            order = edges[own[edges].argsort(stable=True)]
            starts = torch.searchsorted(own[order], torch.arange(count, device=self.device))
            views.append((order, own[order], other[order], starts))
        return views

    def _encode(self, a, value, visible, noisy):
        def param(side, name):
            return self.params[f"{a}/{('user', 'service')[side]}_{name}"]

        features = []
        for side, (edge, node, neighbour, starts) in enumerate(self.views[a]):
            kernel = param(side, "decomposer/kernel")
            logit = param(side, "decomposer/gates/log_alpha")
            if noisy:
                logit = (torch.rand_like(logit).logit(1e-6) + logit) / TEMPERATURE
            table = (
                kernel * (logit.sigmoid() * (STRETCH_HIGH - STRETCH_LOW) + STRETCH_LOW).clamp(0, 1)[..., None]
            )
            sums = _bag(neighbour, table.flatten(1), starts, value[edge])
            degree = sums.new_zeros(len(sums)).index_add(0, node, visible[edge].float()).clamp(min=1)
            gain = param(side, "decomposer/log_gain").exp() / degree
            means = (sums * gain[:, None]).unflatten(1, kernel.shape[1:])
            means = means * (1 + means.square().mean(2, keepdim=True)).rsqrt()
            features.append(means.transpose(0, 1).contiguous())

        vectors = []
        for side, (edge, node, neighbour, starts) in enumerate(self.views[a]):
            own = features[side]
            other = features[1 - side]
            seen = visible[edge]
            for_own, for_other = param(side, "attention/kernel")[..., None].chunk(2, dim=1)
            near = (own @ for_own)[..., 0]
            far = (other @ for_other)[..., 0]
            score = F.leaky_relu(near.index_select(1, node) + far.index_select(1, neighbour), NEGATIVE_SLOPE)
            score = score.masked_fill(~seen, -1e30)
            peak = torch.full_like(near, -1e30).scatter_reduce(
                1, node.expand_as(score), score.detach(), "amax"
            )
            weights = (score - peak.index_select(1, node)).exp() * seen
            total = torch.zeros_like(near).index_add(1, node, weights)
            weights = weights / (total + (total == 0)).index_select(1, node)
            sums = [_bag(neighbour, table, starts, w) for table, w in zip(other, weights, strict=True)]
            gathered = F.elu(torch.stack(sums))
            bias = param(side, "combiner/bias")[:, None]
            kernel = param(side, "combiner/kernel")
            keys = F.elu(torch.baddbmm(bias, torch.cat([gathered, own], 2), kernel))
            score = keys @ self.params[f"{a}/score/kernel"] + self.params[f"{a}/score/bias"]
            vectors.append((F.leaky_relu(score, NEGATIVE_SLOPE).softmax(0) * gathered).sum(0))
        return torch.cat(vectors)

    def _decode(self, sides, rows):
        p = {
            name.removeprefix("decoder/"): param
            for name, param in self.params.items()
            if name.startswith("decoder/")
        }
        totals = []
        within = 0
        shared = self.params["offset"]
        for x, row, factors, w in zip(
            sides, rows, p["interaction/factors"].chunk(2), p["linear"], strict=True
        ):
            total = x @ factors
            totals.append(total.index_select(0, row))
            within = within + ((total**2 - x**2 @ factors**2) / 2).index_select(0, row)
            shared = shared + (x @ w).index_select(0, row)
        pooled = torch.addcmul(within, *totals)
        query, key, value = (p["attention/tokens"] @ p[f"attention/{n}"] for n in ("query", "key", "value"))
        weights = (pooled**2 * ((query * key).sum(1) / query.shape[1] ** 0.5)).softmax(1)
        x = (weights * pooled) @ (value * pooled.shape[1])
        for layer in range(len(self.settings.hidden)):
            x = torch.addmm(p[f"Dense_{layer}/bias"], x, p[f"Dense_{layer}/kernel"]).relu()
        return x @ p["output/kernel"] + shared[:, None]


def _bag(neighbour, table, starts, weights):
    return F.embedding_bag(neighbour, table, starts, mode="sum", per_sample_weights=weights)


def compare_steps(data, steps=20, clock=time.perf_counter, **settings):
    """Times a training step of both versions on JAX's default device, after checking that they agree.

    Returns:
        `jax_seconds` and `torch_seconds` per step, and `jax_loss` and `torch_loss`: the objective on the
        same targets and from the same briefly trained weights, with gate noise and dropout off.
    """
    predictor = Jqsp(**settings)
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    task = predictor.task(data)
    prepared = predictor.prepare(data, seed=0)
    graph = prepared.graph
    times = []
    # The first stretch compiles. The second is timed, and bears the cost of one validation as well.
    run = jq.Run(progress=lambda *_: times.append(clock()))
    variables = train(task, prepared, TrainingSchedule(2 * steps, validations=2, keep_best=False), run).state
    port = TorchJqsp(predictor, variables["params"], graph, device)

    @jax.jit
    def our_loss(variables, graph, edges):
        visible, targets = take_targets(graph, edges)
        error = mean_loss(task.network.apply(variables, visible, targets.user, targets.service), targets)
        return error + predictor.l0 * l0_penalty(variables["params"])

    edges = np.asarray(draw_edges(jax.random.key(0), graph, task.folds))
    edges = edges[edges < len(graph.plain.senders)]
    with jax.default_matmul_precision("highest"), torch.no_grad():
        ours = float(our_loss(variables, graph, edges))
        theirs = float(port.loss(torch.tensor(edges, device=device).long(), noisy=False))
    np.testing.assert_allclose(theirs, ours, rtol=1e-4, err_msg="the port's loss differs")

    torch.set_float32_matmul_precision("high")  # JAX's default on a GPU
    torch.set_flush_denormal(True)  # as XLA does on the CPU
    for length in (3, steps):
        start = clock()
        for _ in range(length):
            port.step()
        port.params["offset"].item()  # waits for the GPU
    torch.set_float32_matmul_precision("highest")
    seconds = {"jax_seconds": (times[1] - times[0]) / steps, "torch_seconds": (clock() - start) / steps}
    torch.set_flush_denormal(False)
    return seconds | {"jax_loss": ours, "torch_loss": theirs}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a table of measurements, or a WS-DREAM folder")
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    for name, value in compare_steps(jq.read(options.data), options.steps).items():
        print(f"{name:14}{value:.6g}")
