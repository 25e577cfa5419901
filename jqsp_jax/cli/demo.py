"""`jqsp demo`."""

import click

from jqsp_jax.cli.options import report_devices
from jqsp_jax.cli.output import print_table, progress_bar

_MODELS = ("imean", "jqsp", "jqsp-plus")
_LOG_DAYS = 3
_INCIDENT_COLUMNS = ["side", "id", "kind", "since"]


@click.command()
@click.option("--seed", default=0, show_default=True, help="The source of all randomness.")
def demo(seed: int) -> None:
    """Fit both graph models on a simulated network, and find an outage."""
    import pandas as pd

    import jqsp_jax as jq

    train, test = jq.split(jq.simulate(users=80, services=400, seed=seed), density=0.15, seed=seed)
    click.echo(
        f"A simulated network of {len(train.users)} users and {len(train.services)} services: "
        f"{len(train):,} pairs are measured, and {len(test):,} are to be predicted."
    )
    report_devices(1)
    scores = {}
    for name in _MODELS:
        click.echo(f"Fitting {name}", err=True)
        with progress_bar(name) as progress:
            model = jq.fit(train, name, seed=seed, progress=progress)
        scores[name] = jq.evaluate(model, test).reindex(columns=["mae", "rmse", "coverage"])
    errors = pd.concat(scores, names=["model"]).swaplevel().sort_index(level=0, sort_remaining=False)
    click.echo("\nErrors in response time (rt, s) and throughput (tp, kbps); imean is each service's mean.")
    print_table(errors.reset_index())

    truth = test.frame().dropna().sample(5, random_state=seed)
    predictions = model.predict(truth)[["user", "service", "rt", "rt_low", "rt_high", "tp"]]
    click.echo(f"\nFive predictions of {model.name}, with 90% intervals, beside the truth.")
    print_table(predictions.assign(true_rt=truth["rt"], true_tp=truth["tp"]))
    _show_an_incident(seed)
    click.echo("\nFor your own data: jqsp fit probes.csv -o qos.jqsp, then jqsp predict qos.jqsp pairs.csv")


def _show_an_incident(seed: int) -> None:
    import pandas as pd

    import jqsp_jax as jq

    log = jq.simulate_log(days=_LOG_DAYS, incidents=1, seed=seed)
    found = jq.changes(jq.fit(log.data, "imean", seed=seed))
    click.echo(
        f"\nA simulated log of {len(log.data.calls):,} calls over {_LOG_DAYS} days has one incident. "
        "This is what jqsp changes finds, beside the truth."
    )
    both = pd.concat([found.assign(source="found"), log.incidents.assign(source="truth")])
    print_table(both[["source", *_INCIDENT_COLUMNS]])
