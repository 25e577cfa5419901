"""JQSP with an encoder made of jraph's own layers.

python experiments/examples/own_encoder.py [DATA]
"""

import argparse

import flax.linen as nn
import jax.numpy as jnp
import jraph

import jqsp_jax as jq


class MessagePassing(nn.Module):
    """A `GraphNetwork` reads the values on the edges, and a `GraphConvolution` mixes in the neighbours.

    The graph has only the visible edges of one attribute, in both directions, so the layers need no mask.
    """

    width: int  # `Jqsp` fills this in, because it has a setting of the same name

    @nn.compact
    def __call__(self, graph):  # -> [node, width]
        count = len(graph.nodes["is_user"])
        nodes = nn.Embed(count, self.width)(jnp.arange(count))
        if "context" in graph.nodes:  # with `context=True`
            nodes += nn.Dense(self.width)(graph.nodes["context"])
        graph = graph._replace(nodes=nodes, edges=graph.edges["value"][:, None])

        def message(value, sender, receiver, globals_):
            return nn.relu(nn.Dense(self.width)(value) + sender)

        def update(node, sent, received, globals_):
            return nn.Dense(self.width)(jnp.concatenate([node, received], axis=1))

        graph = jraph.GraphNetwork(message, update, aggregate_edges_for_nodes_fn=jraph.segment_mean)(graph)
        convolution = jraph.GraphConvolution(nn.Dense(self.width), add_self_edges=True)
        return graph.nodes + convolution(graph).nodes


def main(data, width=16, **settings):
    train, test = jq.split(data, test=0.5, seed=0)
    model = jq.fit(train, jq.Jqsp(encoder=MessagePassing, width=width, **settings))
    scores = jq.evaluate(model, test)
    print(scores)
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="measurements; simulated ones by default")
    path = parser.parse_args().data
    main(jq.read(path) if path else jq.simulate())
