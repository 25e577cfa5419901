"""How often an adjusted preference net picks the service that a simulated user truly wants.

python experiments/preferences.py [--users 200] [--network]
"""

import itertools

import click
import numpy as np
import pandas as pd

from jqsp_jax.selection.preferences import Net, make_net, reweight, violations

VALUES = ("a", "b", "c")
OFFER, CHOICES, TRIALS = 10, 20, 200
TARGETS = {
    "linear": {3: 0.93, 6: 0.81, 10: 0.72},
    "backprop": {3: 0.95, 6: 0.88, 10: 0.82},
}


def random_net(rng: np.random.Generator, size: int) -> Net:
    """Three values an attribute, up to two earlier attributes as parents, and gaps of 1 to 3."""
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


def one_user(size: int, user: int, methods: list[str]) -> list[dict[str, object]]:
    """The user's true weights are independent of the stated ones, and the rules are right."""
    rng = np.random.default_rng([size, user])
    net, truth = random_net(rng, size), rng.dirichlet(np.ones(size))
    ids = np.arange((CHOICES + TRIALS) * OFFER).reshape(-1, OFFER)
    services = pd.DataFrame(rng.choice(VALUES, (ids.size, size)), columns=list(net.weights))
    found = violations(net, services).to_numpy()[ids]
    true_scores = found @ truth
    is_best = true_scores <= true_scores.min(axis=1, keepdims=True) + 1e-9

    def accuracy(scorer: Net) -> float:
        picks = scorer.scores(found[CHOICES:]).argmin(axis=1)
        return float(is_best[CHOICES:][np.arange(TRIALS), picks].mean())

    seen = services.head(CHOICES * OFFER).reset_index(names="service")
    rows = [{"attributes": size, "noise": 0.0, "method": "stated", "accuracy": accuracy(net)}]
    for noise in (0.0, 0.1):
        at_random = rng.random(CHOICES) < noise
        picks = np.where(at_random, rng.integers(OFFER, size=CHOICES), true_scores[:CHOICES].argmin(axis=1))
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
    rows = [row for size in (3, 6, 10) for user in range(users) for row in one_user(size, user, methods)]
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
