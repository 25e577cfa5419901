"""The scripts of the paper's study, and the verdicts that they reach."""

import json
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.models.jqsp.predictor import Jqsp
from jqsp_jax.training.run import Fit

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
TINY_JQSP = ["--set=steps=10", "--set=hidden=4", "--set=width=4", "--set=attention_width=4"]


@pytest.fixture
def script(monkeypatch, capsys, tmp_path):
    monkeypatch.syspath_prepend(EXPERIMENTS)
    simulate(12, 30).frame().to_parquet(tmp_path / "data.parquet")

    def run(name, *options, data=tmp_path / "data.parquet"):
        monkeypatch.setattr(sys, "argv", [name, str(data), "-o", str(tmp_path), "--runs=2", *options])
        runpy.run_path(str(EXPERIMENTS / name))["main"]()
        return re.sub(" +", " ", capsys.readouterr().out)

    return run


def assert_claim_follows_from(runs, shown, first, second):
    """Checks the printed row of "first beats second" against SciPy's t-test of the runs."""
    gains, p_values = [], []
    for _, group in runs.sort_values("seed").groupby("attribute"):
        for metric in ("mae", "rmse"):
            ours, theirs = (group.loc[group["model"] == model, metric] for model in (first, second))
            gains.append(100 * (1 - ours.mean() / theirs.mean()))
            p_values.append(ttest_rel(ours, theirs).pvalue)
    won = lost = 0
    for rank, (p, gain) in enumerate(sorted(zip(p_values, gains, strict=True))):
        if p * (len(gains) - rank) >= 0.05:  # Holm's method stops at the first test that fails
            break
        won += gain > 0
        lost += gain < 0
    verdict = "refuted" if lost else "confirmed" if won == len(gains) else "within noise"
    counts = f"{won} | {lost} | {len(gains) - won - lost}"
    assert f"| {verdict} | {first} beats {second} | {counts} | {np.mean(gains):+.1f}% (" in shown


@pytest.mark.parametrize(
    ("rule", "ratios", "verdict"),
    [
        ("beats", (0.8, 0.8, 0.8), "confirmed"),
        ("beats", (0.8, 0.8, 1.0), "within noise"),
        ("beats", (0.8, 0.8, 1.1), "refuted"),
        ("mostly_beats", (0.8, 0.8, 1.0), "confirmed"),
        ("is_close_to", (0.97, 1.0, 1.03), "confirmed"),
        ("is_close_to", (0.97, 1.0, 1.2), "refuted"),
        ("does_not_beat", (1.0, 1.0, 1.2), "confirmed"),
        ("does_not_beat", (1.0, 1.0, 0.8), "refuted"),
    ],
)
def test_verdicts(monkeypatch, rule, ratios, verdict):
    monkeypatch.syspath_prepend(EXPERIMENTS)
    claims = import_module("claims")
    # The splits differ far more than the models do, so only a paired test can tell the models apart.
    base, noise = np.array([1, 1.5, 2, 1.2, 1.7]), np.array([1, -1, 2, -2, 0]) / 1000
    runs = pd.concat(
        pd.DataFrame({"model": model, "density": density, "seed": range(5), "mae": error, "rmse": 2 * error})
        for density, ratio in enumerate(ratios)
        for model, error in [("a", base * ratio + noise), ("b", base)]
    )
    stated = {"C": [("a", getattr(claims, rule), "b")], "not run": [("a", claims.beats, "c")]}
    (row,) = claims.evidence_table(runs.assign(attribute="rt"), stated).rows
    assert row[:2] == ["C", verdict]
    assert row[3:5] == [str(2 * sum(side * (ratio - 1) > 0 for ratio in ratios)) for side in (-1, 1)]


def test_the_main_table_tunes_pmf_on_other_data(script, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "jqsp_jax.evaluation.benchmark.report.writing._write_plots", lambda results, folder: []
    )
    shown = script("paper_table.py", "--models=uipcc,pmf", "--densities=0.4", "--set=iterations=20")
    runs = pd.read_csv(tmp_path / "runs.csv").query("model == 'pmf' and attribute == 'rt'")
    assert f"{runs['mae'].mean():.4f}" in shown
    assert_claim_follows_from(pd.read_csv(tmp_path / "runs.csv"), shown, "pmf", "uipcc")
    assert runs["chosen"].str.startswith("penalty=").all()


def test_the_sweeps_reach_the_verdicts_of_a_known_landscape(script, monkeypatch):
    # In place of JQSP's network: predictions that are worse the further a setting is from a best value.
    def scorer(self, state, data):
        distance = max(0, 3 - self.components) + abs(np.log(self.width / 64)) + self.attention_width / 32
        return lambda user, service: np.full(
            (len(user), 2), (np.nanmean(data.values[:, 0]) + 1e3) * (1 + distance)
        )

    monkeypatch.setattr(Jqsp, "fit", lambda self, data, run: Fit({}))
    monkeypatch.setattr(Jqsp, "scorer", scorer)
    monkeypatch.setattr(
        "jqsp_jax.evaluation.benchmark.report.writing._write_plots", lambda results, folder: []
    )
    shown = script("paper_sweeps.py")
    assert "| C11 | confirmed |" in shown
    assert "| C12 | refuted |" in shown


@pytest.mark.slow
def test_the_joint_training_script(script, tmp_path):
    shown = script("joint_training.py", "--models=jqsp", "--densities=0.4", *TINY_JQSP)
    alone, joint = next(line for line in shown.splitlines() if "| rt |" in line).split("|")[4:6]
    assert alone != joint
    runs = pd.DataFrame(
        {"model": "jqsp joint" if run["joint"] else "jqsp alone", "seed": run["seed"], "attribute": name}
        | scores
        for run in (json.loads(file.read_text()) for file in tmp_path.glob("runs/*.json"))
        for name, scores in run["result"]["scores"].items()
    )
    assert_claim_follows_from(runs, shown, "jqsp joint", "jqsp alone")


@pytest.mark.real_data
def test_the_sample_script(script, real_data):
    shown = script("sample_table.py", "--models=umean", data=real_data / "wsdream")
    mae = next(line for line in shown.splitlines() if "umean" in line).split("|")[5].strip(" *").split()[0]
    assert float(mae) == pytest.approx(0.8773, rel=0.01)
