"""How often an adjusted preference net picks the service that a simulated user truly wants.

python experiments/preferences.py [--users 200] [--network]
"""

import itertools

import click
import numpy as np
import pandas as pd

from jqsp_jax.selection.preferences import Net, make_net, reweight, violations

VALUES = ("a", "b", "c")
OFFER_SIZE = 10  # the services in one offer
CHOICES = 20  # the offers that a net learns from
TRIALS = 200  # the new offers that it is tested on
# The accuracy that each method should reach without noise, by the number of attributes.
TARGETS = {
    "linear": {3: 0.93, 6: 0.81, 10: 0.72},
    "backprop": {3: 0.95, 6: 0.88, 10: 0.82},
}


def random_net(rng: np.random.Generator, size: int) -> Net:
    """Draws a net. An attribute has three values, up to two earlier ones as parents, and gaps of 1 to 3."""
    attributes = {}
    for axis, weight in enumerate(rng.dirichlet(np.ones(size))):
        parents = [f"x{parent}" for parent in rng.permutation(axis)[: rng.integers(min(axis, 2) + 1)]]
        rules = [
            {
                "when": dict(zip(parents, case, strict=True)),
                "prefer": rng.permutation(VALUES).tolist(),
                "by": rng.integers(1, 4, 2).tolist(),
            }
            for case in itertools.product(VALUES, repeat=len(parents))
        ]
        attributes[f"x{axis}"] = {"weight": weight, "rules": rules}
    return make_net({"attributes": attributes})


def simulate_user(size: int, user: int, methods: list[str]) -> list[dict[str, object]]:
    """Measures each method for one user, whose rules are right and whose stated weights are random."""
    rng = np.random.default_rng([size, user])
    net = random_net(rng, size)
    true_weights = rng.dirichlet(np.ones(size))
    ids = np.arange((CHOICES + TRIALS) * OFFER_SIZE).reshape(-1, OFFER_SIZE)
    services = pd.DataFrame(rng.choice(VALUES, (ids.size, size)), columns=list(net.weights))
    offer_violations = violations(net, services).to_numpy()[ids]
    true_scores = offer_violations @ true_weights
    is_best = true_scores <= true_scores.min(axis=1, keepdims=True) + 1e-9

    def accuracy(scorer: Net) -> float:
        picks = scorer.scores(offer_violations[CHOICES:]).argmin(axis=1)
        return float(is_best[CHOICES:][np.arange(TRIALS), picks].mean())

    seen = services.head(CHOICES * OFFER_SIZE).reset_index(names="service")
    rows = [{"attributes": size, "noise": 0.0, "method": "stated", "accuracy": accuracy(net)}]
    for noise in (0.0, 0.1):
        at_random = rng.random(CHOICES) < noise
        picks = np.where(
            at_random, rng.integers(OFFER_SIZE, size=CHOICES), true_scores[:CHOICES].argmin(axis=1)
        )
        log = [(offered[pick], offered) for offered, pick in zip(ids[:CHOICES], picks, strict=True)]
        for method in methods:
            adjusted = reweight(net, seen, choices=log, method=method).net
            rows.append(
                {"attributes": size, "noise": noise, "method": method, "accuracy": accuracy(adjusted)}
            )
    return rows


@click.command(help=__doc__)
@click.option("--users", default=200, show_default=True, help="Simulated users for each size of net.")
@click.option("--network", is_flag=True, help="Also measure the network method, which takes longer.")
def main(users: int, network: bool) -> None:
    methods = ["linear", "backprop", *(["network"] if network else [])]
    rows = [row for size in (3, 6, 10) for user in range(users) for row in simulate_user(size, user, methods)]
    groups = pd.DataFrame(rows).groupby(["noise", "attributes", "method"], sort=False)["accuracy"]
    table = groups.agg(accuracy="mean", standard_error="sem").reset_index()
    table["target"] = [
        np.nan if row.noise else TARGETS.get(row.method, {}).get(row.attributes, np.nan)
        for row in table.itertuples()
    ]
    table["met"] = (
        (table.accuracy >= table.target).map({True: "yes", False: "NO"}).where(table.target.notna())
    )
    click.echo(table.round(3).to_string(index=False, na_rep=""))


if __name__ == "__main__":
    main()
