"""The claims of the JQSP paper, and the paired evidence for each.

A comparison of two models has one cell per attribute, density and metric (MAE and RMSE). A cell is won or
lost when a paired t-test across the splits gives p < 0.05, Holm-corrected over the comparison's cells.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jqsp_jax.evaluation.benchmark.report.typesetting import ReportTable
from jqsp_jax.evaluation.benchmark.significance import holm_correction, paired_p_value

SIGNIFICANCE_LEVEL = 0.05
CLOSE_PERCENT = 5.0  # our reading of what the paper calls "close"
BASELINES = ["uipcc", "pmf", "dnm"]
ABLATIONS = ["mlp-anfm", "mgcn-mlp", "single-mgcn"]
SWEEPS = {
    "components": [1, 2, 3, 4, 5],
    "width": [8, 16, 32, 64, 128],
    "attention_width": [8, 16, 32, 64, 128],
}


@dataclass(frozen=True)
class Evidence:
    """Per cell: by how many percent the first model's error is lower, and the corrected p-value."""

    gain: np.ndarray
    p: np.ndarray

    @property
    def won(self):
        return (self.p < SIGNIFICANCE_LEVEL) & (self.gain > 0)

    @property
    def lost(self):
        return (self.p < SIGNIFICANCE_LEVEL) & (self.gain < 0)


def compare(runs, first, second):
    """Compares two models in `runs`, which has the columns model, attribute, density, seed, mae and rmse."""
    long = runs.melt(["attribute", "density", "seed", "model"], ["mae", "rmse"], "metric", "error")
    errors = long.pivot(index=["attribute", "density", "metric", "seed"], columns="model", values="error")
    cells = [cell for _, cell in errors[[first, second]].groupby(["attribute", "density", "metric"])]
    gains = [100 * (1 - cell[first].mean() / cell[second].mean()) for cell in cells]
    p_values = [paired_p_value((cell[first] - cell[second]).to_numpy()) for cell in cells]
    return Evidence(np.array(gains), holm_correction(p_values))


class Finding(NamedTuple):
    """What the evidence says of one comparison. Each of the four rules below gives one."""

    holds: bool
    contradicted: bool


def beats(evidence):
    return Finding(holds=evidence.won.all(), contradicted=evidence.lost.any())


def mostly_beats(evidence):
    return Finding(holds=evidence.won.mean() > 0.5, contradicted=evidence.lost.any())


def is_close_to(evidence):
    far = np.abs(evidence.gain) >= CLOSE_PERCENT
    return Finding(holds=not far.any(), contradicted=(far & (evidence.p < SIGNIFICANCE_LEVEL)).any())


def does_not_beat(evidence):
    return Finding(holds=not np.isnan(evidence.p).any(), contradicted=evidence.won.any())


def verdict(findings):
    """Judges a claim by the findings of all its comparisons."""
    if any(finding.contradicted for finding in findings):
        return "refuted"
    return "confirmed" if all(finding.holds for finding in findings) else "within noise"


def _lowest_at(setting, best):
    """The error falls at each step up to `best`, and rises at each step after it."""
    steps = [(b, a) if b <= best else (a, b) for a, b in pairwise(SWEEPS[setting])]
    return [(f"{setting}={lower}", beats, f"{setting}={higher}") for lower, higher in steps]


TABLE_CLAIMS = {
    "C1": [("pmf", beats, "uipcc")],
    "C2": [("dnm", mostly_beats, "pmf")],
    "C3": [(ours, beats, baseline) for ours in ["jqsp", *ABLATIONS] for baseline in BASELINES],
    "C5": [("jqsp", beats, "mlp-anfm")],
    "C6": [("jqsp", beats, "mgcn-mlp")],
    "C7": [("mlp-anfm", is_close_to, "mgcn-mlp")],
    "C8": [("jqsp", beats, "single-mgcn")],
    "C9": [("single-mgcn", beats, "mlp-anfm"), ("single-mgcn", beats, "mgcn-mlp")],
    # The paper does not test these three.
    "L0 helps": [("jqsp", beats, "jqsp-no-l0")],
    "Self-attention helps": [("jqsp", beats, "jqsp-no-attention")],
    "jqsp-plus is better": [("jqsp-plus", beats, "jqsp"), ("jqsp-plus", beats, "dnm")],
}
SWEEP_CLAIMS = {
    "C10": _lowest_at("components", 3)[:2]
    + [(f"components={m}", does_not_beat, "components=3") for m in (4, 5)],
    "C11": _lowest_at("width", 64),
    "C12": _lowest_at("attention_width", 32),
}


def evidence_table(runs, claims):
    """One row per comparison. A claim whose models were not all run is left out."""
    rows = []
    models = set(runs["model"])
    for name, parts in claims.items():
        if not all({first, second} <= models for first, _, second in parts):
            continue
        evidence = [compare(runs, first, second) for first, _, second in parts]
        findings = [rule(found) for (_, rule, _), found in zip(parts, evidence, strict=True)]
        labels = [name, verdict(findings)]
        for (first, rule, second), found in zip(parts, evidence, strict=True):
            counts = [found.won.sum(), found.lost.sum(), (~found.won & ~found.lost).sum()]
            gain = f"{found.gain.mean():+.1f}% ({found.gain.min():+.1f} to {found.gain.max():+.1f})"
            rows.append(
                [*labels, f"{first} {rule.__name__.replace('_', ' ')} {second}", *map(str, counts), gain]
            )
            labels = ["", ""]
    note = (
        f"A cell is one attribute, density and metric (MAE or RMSE), over {runs['seed'].nunique()} splits. "
        f"It is won or lost at p < {SIGNIFICANCE_LEVEL} in a paired t-test, Holm-corrected over the row's "
        f"cells. One cell against a claim refutes it. Close means within {CLOSE_PERCENT:g}%."
    )
    header = ["Claim", "Verdict", "Comparison", "Won", "Lost", "Undecided", "Error lower by: mean (range)"]
    return ReportTable("Claims", header, rows, label_columns=3, note=note)
