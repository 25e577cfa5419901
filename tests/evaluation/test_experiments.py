"""The scripts of the paper's study, and the verdicts that they reach."""

import json
import re
import runpy
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap, ttest_1samp

from jqsp_jax.core.splits import split
from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.evaluation.benchmark.main import benchmark
from jqsp_jax.models.jqsp.predictor import Jqsp
from jqsp_jax.models.model import fit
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


@pytest.fixture
def claims(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS)
    return import_module("claims")


def assert_claim_follows_from(runs, shown, first, second):
    """Checks the printed row of "first beats second", at one density, against SciPy's intervals."""
    cells = []
    for _, group in runs.sort_values("seed").groupby("attribute"):
        for metric in ("mae", "rmse"):
            ours, theirs = (group.loc[group["model"] == name, metric].to_numpy() for name in (first, second))
            gains = 100 * (1 - ours / theirs)
            low, high = ttest_1samp(gains, 0).confidence_interval()
            cells.append(f"{gains.mean():+.1f}% ({low:+.1f} to {high:+.1f})")
    assert f"| {first} beats {second} | {' | '.join(cells)} |" in shown


NOT_REPRODUCED = "not reproduced by this reconstruction"


@pytest.mark.parametrize(
    ("relation", "ratios", "verdict"),
    [
        ("beats", [(0.8, 0.8)] * 4, "reproduced"),
        ("beats", [(0.8, 1.05)] * 4, "mostly"),
        ("mostly_beats", [(0.8, 1.05)] * 4, "reproduced"),
        ("beats", [(0.8, 0.8)] * 3 + [(1.1, 1.1)], "mostly"),
        ("beats", [(0.8, 0.8)] * 2 + [(1.0, 1.0)] * 2, "undecided"),
        ("beats", [(0.8, 0.8)] * 2 + [(1.0, 1.0), (1.1, 1.1)], NOT_REPRODUCED),
        ("is_close_to", [(0.97, 1.03)], "reproduced"),
        ("is_close_to", [(1.05, 1.05)], "undecided"),
        ("is_close_to", [(1.0, 1.2)], NOT_REPRODUCED),
        ("does_not_beat", [(1.0, 1.2)], "reproduced"),
        ("does_not_beat", [(0.8, 0.8)], NOT_REPRODUCED),
    ],
)
def test_verdicts_from_three_splits(claims, relation, ratios, verdict):
    # The splits differ far more than the models do, so only a paired interval can tell the models apart.
    base, noise = np.array([1, 1.5, 2]), np.array([1, -1, 0]) / 1000
    runs = pd.DataFrame(
        {
            "model": model,
            "attribute": attribute,
            "density": density,
            "seed": seed,
            "mae": mae,
            "rmse": 2 * mae,
        }
        for attribute, by_density in enumerate(ratios)
        for density, ratio in enumerate(by_density)
        for model, errors in [("a", base * ratio + noise), ("b", base)]
        for seed, mae in enumerate(errors)
    )
    absent = ("a", claims.beats, "c")
    stated = {"C": [("a", getattr(claims, relation), "b"), absent], "not run": [absent]}
    (row,) = claims.evidence_table(claims.AcrossSplits(runs), stated).rows
    assert row[:2] == ["C (in part)", verdict]
    (row,) = claims.evidence_table(claims.AcrossSplits(runs.query("seed == 0")), stated).rows
    assert row[1] == "undecided"


def test_the_bootstrap_over_users_agrees_with_scipy(claims, tmp_path):
    train, test = split(simulate(40, 30, attributes=["rt"]), density=0.4)
    test = replace(test, weight=1.0 + test.user % 3)
    options = {"test": test, "runs": 1, "keep_predictions": True, "report": False}
    runs = benchmark(train, tmp_path, models=["imean", "umean"], **options).runs
    runs["predictions"] = runs["predictions"].map(tmp_path.joinpath)
    evidence = claims.AcrossUsers(runs)
    for metric in ("mae", "rmse"):
        gain = 100 * (1 - runs[metric][0] / runs[metric][1])
        assert evidence.outcome("imean", "umean", "rt", metric).gain == pytest.approx(gain)

    def by_user(name):
        error = abs(fit(train, name).score(test.user, test.service) - test.values)[:, 0]
        return np.bincount(test.user, test.weight * error)

    def gain(ours, theirs, axis):
        return 100 * (1 - ours.sum(axis) / theirs.sum(axis))

    low, high = bootstrap(
        (by_user("imean"), by_user("umean")), gain, paired=True, method="percentile", random_state=1
    ).confidence_interval
    outcome = evidence.outcome("imean", "umean", "rt", "mae")
    assert (outcome.low, outcome.high) == pytest.approx((low, high), abs=0.08 * (high - low))


def test_every_model_of_the_study_exists(claims):
    models = import_module("study_options").with_variants(import_module("paper_table").MODELS)
    assert (models["jqsp"].sum_keys, models["jqsp-sum-keys"].sum_keys) == (False, True)
    assert (models["dnm"].uses_context, models["dnm-equal"].uses_context) == (True, False)
    stated = [part for parts in claims.TABLE_CLAIMS.values() for part in parts] + claims.OTHER_COMPARISONS
    assert {name for part in stated for name in (part[0], part[-1])} == set(models)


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
    assert "| C11 | reproduced |" in shown
    assert f"| C12 | {NOT_REPRODUCED} |" in shown
    shown = script("paper_sweeps.py", "--sweep=width=16,64")
    assert "| C11 (in part) | reproduced |" in shown
    assert "C12" not in shown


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
@pytest.mark.parametrize("options", [[], ["--joint"]])
def test_the_sample_script(script, real_data, options):
    shown = script("sample_table.py", "--models=umean", "--runs=1", *options, data=real_data / "wsdream")
    mae = next(line for line in shown.splitlines() if "umean" in line).split("|")[5].strip(" *").split()[0]
    assert float(mae) == pytest.approx(0.8773, rel=0.01)
