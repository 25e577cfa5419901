"""The paper's four settings of the two-tower model, with their loss curves.

    python experiments/two_tower_settings.py ml-1m -o curves.png

A fifth of the ratings is held out, and its loss is the test loss. The paper preset keeps its last epoch, so
those ratings choose nothing. Its learning rate is constant, so 5 epochs are exactly the first 5 of 20.
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import jqsp_jax as jq
from jqsp_jax.files import check_output

BATCHES = (256, 64)
EPOCHS = (5, 20)


def plot(curves, title):
    """Draws the training and test loss by epoch, with one panel for each batch size."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, (batch, curve) in zip(
        figure.subplots(1, len(curves), sharey=True), curves.items(), strict=True
    ):
        for column, label in (("loss", "training (mean over the epoch)"), ("validation", "test")):
            (line,) = axes.plot(curve.index, curve[column], label=label)
            axes.plot(EPOCHS, curve.loc[list(EPOCHS), column], "o", color=line.get_color())
        # The first epoch's mean includes the untrained start, and would flatten all the rest.
        axes.set(title=f"batch {batch}", xlabel="epoch", xticks=[1, 5, 10, 15, 20])
        axes.grid(alpha=0.3)
    shown = pd.concat(curves.values())
    figure.axes[0].set(
        ylabel="mean squared error", ylim=(0.97 * shown["loss"].min(), 1.05 * shown["validation"].max())
    )
    figure.axes[-1].legend()
    figure.suptitle(title, parse_math=False)
    return figure


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", help="MovieLens 100K or 1M")
    parser.add_argument("-o", "--output", default="two_tower_settings.png")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    check_output(options.output)

    data = jq.read(options.folder)
    curves = {}
    for batch in BATCHES:
        settings = {"preset": "paper", "batch": batch, "epochs": max(EPOCHS), "validation": 0.2}
        history = jq.fit(data, "two-tower", seed=options.seed, **settings).history
        curves[batch] = pd.DataFrame(history, index=range(1, len(history) + 1))
        for epochs in EPOCHS:
            loss, test = curves[batch].loc[epochs, ["loss", "validation"]]
            print(
                f"batch {batch}, {epochs} epochs: training loss {loss:.4f}, test loss {test:.4f}", flush=True
            )
    plot(curves, f"The paper preset on {Path(options.folder).resolve().name}").savefig(
        options.output, dpi=110
    )


if __name__ == "__main__":
    main()
