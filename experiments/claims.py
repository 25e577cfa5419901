"""The claims of the JQSP paper, the paired evidence for each, and the rule that gives the verdicts.

A comparison of two models has one *outcome* per attribute and metric (MAE and RMSE): the gain, which is by
how many percent the first model's error is lower, with a 95% confidence interval. A claim says in which range
each gain lies. An outcome *supports* it if the whole interval is inside that range, and *contradicts* it if
the whole interval is outside. `RULE` turns these counts into a verdict.

The densities are averaged within each seed. Their splits are nested, so they are no independent evidence,
and a test of each density alone would decide almost nothing with three seeds.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import t as student

from jqsp_jax.evaluation.benchmark.report.typesetting import ReportTable

CONFIDENCE = 0.95
CLOSE_PERCENT = 5.0  # our reading of what the paper calls "close", and of "no clear gain"
RESAMPLES = 2000
BASELINES = ["uipcc", "pmf", "dnm"]
ABLATIONS = ["mlp-anfm", "mgcn-mlp", "single-mgcn"]
SWEEPS = {
    "components": [1, 2, 3, 4, 5],
    "width": [8, 16, 32, 64, 128],
    "attention_width": [8, 16, 32, 64, 128],
}
RULE = (
    "An outcome is one attribute and metric of one comparison. It is for the claim if its whole interval "
    "agrees with the claim, and against it if none of the interval does. A claim is reproduced if all its "
    "outcomes are for it, and the mean gain at every density agrees too. It is mostly reproduced if more "
    "than half are for it and at most a quarter against. Otherwise it is not reproduced by this "
    "reconstruction if at least a quarter are against it, and undecided if fewer are. "
    f"Close, and no clear gain, mean less than {CLOSE_PERCENT:g}%."
)


class Outcome(NamedTuple):
    """A gain in percent, the ends of its interval, and the mean gain at each density."""

    gain: float
    low: float
    high: float
    by_density: tuple[float, ...]


class Relation(NamedTuple):
    """The range of gains that a claim allows, and whether it claims that for every density."""

    words: str
    above: float
    below: float
    everywhere: bool = True

    def is_supported_by(self, outcome):
        return self.above < outcome.low and outcome.high < self.below

    def is_contradicted_by(self, outcome):
        return outcome.high < self.above or self.below < outcome.low

    def holds_at_each_density(self, outcome):
        return not self.everywhere or all(self.above < gain < self.below for gain in outcome.by_density)


beats = Relation("beats", 0, math.inf)
mostly_beats = Relation("mostly beats", 0, math.inf, everywhere=False)
is_close_to = Relation("is close to", -CLOSE_PERCENT, CLOSE_PERCENT)
does_not_beat = Relation("has no clear gain over", -math.inf, CLOSE_PERCENT)


class AcrossSplits:
    """Evidence from runs, which have the columns model, attribute, density, seed, mae and rmse."""

    def __init__(self, runs):
        self.models = set(runs["model"])
        self.attributes = list(runs["attribute"].unique())
        self.errors = runs.set_index(["attribute", "model", "seed", "density"]).sort_index()
        self.method = (
            f"Each cell says by how many percent the first model's error is lower, as a mean over the "
            f"densities, with a {CONFIDENCE:.0%} t interval over {runs['seed'].nunique()} paired splits."
        )

    def outcome(self, first, second, attribute, metric):
        ours, theirs = (self.errors.loc[attribute, model][metric] for model in (first, second))
        gains = (100 * (1 - ours / theirs)).unstack("density")
        by_seed = gains.mean(axis=1)
        margin = student.ppf((1 + CONFIDENCE) / 2, len(by_seed) - 1) * by_seed.sem()  # NaN for one split
        return Outcome(by_seed.mean(), by_seed.mean() - margin, by_seed.mean() + margin, tuple(gains.mean()))


class AcrossUsers:
    """Evidence from one fixed split, by a bootstrap over its users. One user's errors are not independent.

    It takes runs whose column `predictions` has the paths of their kept predictions.
    """

    def __init__(self, runs):
        self.models = set(runs["model"])
        self.attributes = list(runs["attribute"].unique())
        self.sums = {
            key: [_sums_by_user(file, key[1]) for file in files]
            for key, files in runs.groupby(["model", "attribute"])["predictions"]
        }
        self.method = (
            f"Each cell says by how many percent the first model's error is lower, with a {CONFIDENCE:.0%} "
            f"interval from {RESAMPLES:,} paired bootstrap samples of the users. Fits per model: "
            f"{runs['seed'].nunique()}. The interval does not cover another split or another seed of the fit."
        )

    def outcome(self, first, second, attribute, metric):
        users = len(self.sums[first, attribute][0])
        resampled = np.random.default_rng(0).multinomial(users, np.full(users, 1 / users), RESAMPLES)
        counts = np.vstack([np.ones(users), resampled])  # the first row is the test set as it is

        def error(model):
            means = [
                counts @ sums[metric] / (counts @ sums["weight"]) for sums in self.sums[model, attribute]
            ]
            return np.mean(np.sqrt(means) if metric == "rmse" else means, axis=0)

        gains = 100 * (1 - error(first) / error(second))
        low, high = np.quantile(gains[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
        return Outcome(gains[0], low, high, (gains[0],))


def _sums_by_user(file, attribute):
    """Each user's weighted sum of absolute errors (under `mae`), of squared errors, and of weights."""
    rows = pd.read_parquet(file, filters=[("attribute", "==", attribute), ("scored", "==", True)])
    error = (rows["predicted"] - rows["measured"]).abs()
    terms = {"mae": rows["weight"] * error, "rmse": rows["weight"] * error**2, "weight": rows["weight"]}
    return pd.DataFrame(terms).groupby(rows["user"]).sum()


def verdict(findings):
    """Judges a claim by `RULE`. Each finding is a relation, and an outcome that should agree with it."""
    in_favour = np.mean([relation.is_supported_by(outcome) for relation, outcome in findings])
    against = np.mean([relation.is_contradicted_by(outcome) for relation, outcome in findings])
    if in_favour == 1 and all(relation.holds_at_each_density(outcome) for relation, outcome in findings):
        return "reproduced"
    if in_favour > 1 / 2 and against <= 1 / 4:
        return "mostly"
    return "not reproduced by this reconstruction" if against >= 1 / 4 else "undecided"


def _beat_the_baselines(*models):
    return [(ours, beats, baseline) for ours in models for baseline in BASELINES]


TABLE_CLAIMS = {
    "C1": [("pmf", beats, "uipcc")],
    "C2": [("dnm", mostly_beats, "pmf")],
    "C3": _beat_the_baselines("jqsp", *ABLATIONS),
    "C3 for jqsp-sum-keys": _beat_the_baselines("jqsp-sum-keys"),
    "C3 on equal terms": [("jqsp", beats, "dnm-equal")],
    "C3 on equal terms, for jqsp-sum-keys": [("jqsp-sum-keys", beats, "dnm-equal")],
    "C5": [("jqsp", beats, "mlp-anfm")],
    "C5 for jqsp-sum-keys": [("jqsp-sum-keys", beats, "mlp-anfm")],
    "C6": [("jqsp", beats, "mgcn-mlp")],
    "C7": [("mlp-anfm", is_close_to, "mgcn-mlp")],
    "C8": [("jqsp", beats, "single-mgcn")],
    "C9": [("single-mgcn", beats, "mlp-anfm"), ("single-mgcn", beats, "mgcn-mlp")],
}
# The paper does not test these, so they get intervals and no verdict.
OTHER_COMPARISONS = [
    ("jqsp", "imean"),
    ("jqsp-sum-keys", "jqsp"),
    ("jqsp-tuned", "jqsp"),
    ("jqsp-tuned", "dnm"),
    ("jqsp-tuned", "mlp-anfm"),
    ("jqsp", "jqsp-no-l0"),
    ("jqsp", "jqsp-no-attention"),
    ("jqsp-plus", "jqsp"),
    ("jqsp-plus", "jqsp-tuned"),
    ("jqsp-plus", "dnm"),
]


def sweep_claims(sweeps):
    """States C10 to C12 for the values that were tried. A claim needs the paper's best value among them."""
    claims = {}
    for name, setting, best in [
        ("C10", "components", 3),
        ("C11", "width", 64),
        ("C12", "attention_width", 32),
    ]:
        values = sorted(sweeps.get(setting, ()))
        if best not in values:
            continue
        up_to_best = [(b, beats, a) for a, b in pairwise(values) if b <= best]
        if setting == "components":
            beyond = [(value, does_not_beat, best) for value in values if value > best]
        else:
            beyond = [(a, beats, b) for a, b in pairwise(values) if b > best]
        scope = "" if values == SWEEPS[setting] else " (in part)"
        claims[name + scope] = [
            (f"{setting}={a}", relation, f"{setting}={b}") for a, relation, b in up_to_best + beyond
        ]
    return claims


def evidence_table(evidence, claims):
    """One row per comparison. A claim is judged on those whose models were run, and then says "in part"."""
    rows = []
    for name, stated in claims.items():
        parts = [part for part in stated if {part[0], part[2]} <= evidence.models]
        if not parts:
            continue
        outcomes = [_outcomes(evidence, first, second) for first, _, second in parts]
        findings = [(part[1], outcome) for part, own in zip(parts, outcomes, strict=True) for outcome in own]
        in_favour = sum(relation.is_supported_by(outcome) for relation, outcome in findings)
        against = sum(relation.is_contradicted_by(outcome) for relation, outcome in findings)
        labels = [
            name if parts == stated else f"{name} (in part)",
            verdict(findings),
            f"{in_favour} / {against} / {len(findings) - in_favour - against}",
        ]
        for (first, relation, second), own in zip(parts, outcomes, strict=True):
            rows.append([*labels, f"{first} {relation.words} {second}", *map(interval_text, own)])
            labels = ["", "", ""]
    header = ["Claim", "Verdict", "For / against / open", "Comparison", *_outcome_names(evidence)]
    return ReportTable("Claims", header, rows, label_columns=4, note=f"{evidence.method} {RULE}")


def other_comparisons_table(evidence):
    rows = [
        [f"{first} over {second}", *map(interval_text, _outcomes(evidence, first, second))]
        for first, second in OTHER_COMPARISONS
        if {first, second} <= evidence.models
    ]
    header = ["Gain of", *_outcome_names(evidence)]
    return ReportTable("Comparisons that the paper does not make", header, rows, note=evidence.method)


def interval_text(outcome):
    interval = "" if math.isnan(outcome.low) else f" ({outcome.low:+.1f} to {outcome.high:+.1f})"
    return f"{outcome.gain:+.1f}%{interval}"


def _outcomes(evidence, first, second):
    return [
        evidence.outcome(first, second, attribute, metric)
        for attribute in evidence.attributes
        for metric in ("mae", "rmse")
    ]


def _outcome_names(evidence):
    return [f"{attribute} {metric}" for attribute in evidence.attributes for metric in ("MAE", "RMSE")]
