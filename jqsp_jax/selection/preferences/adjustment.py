"""Finding where a net disagrees with its user, and adjusting it."""

import logging
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.data.tables import Source, read_table
from jqsp_jax.errors import InputError, unknown
from jqsp_jax.selection.preferences.candidates import distinct_rows, read_patterns
from jqsp_jax.selection.preferences.evidence import Choices, Evidence, Ranking, read_evidence
from jqsp_jax.selection.preferences.net import TIE, Net, Violations, Weights
from jqsp_jax.selection.preferences.network import Network

Method = Literal["linear", "backprop", "network"]
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Adjustment:
    """What `reweight` did. Each table has a row per pair: `preferred`, `other` and `impossible`.

    Attributes:
        net: The adjusted net.
        method: The method used.
        weights: The new weights. For a network, its mean gradient over the patterns in the evidence.
        pairs: How many pairs the evidence holds.
        conflicts_before: The pairs that the old net does not order as the user did.
        conflicts_after: The same for the new net.
        impossible: The pairs that no weights can order so, because the rules disagree with the user.
        feasible: Whether the linear method could fit every other pair. None for the other methods.
    """

    net: Net
    method: Method
    weights: dict[str, float]
    pairs: int
    conflicts_before: pd.DataFrame
    conflicts_after: pd.DataFrame
    impossible: pd.DataFrame
    feasible: bool | None


@dataclass(frozen=True)
class _Comparisons:
    """The evidence in terms of patterns: many pairs of services are one case, a pair of patterns."""

    evidence: Evidence
    violations: Violations
    pattern_of: Int[np.ndarray, " service"]
    cases: Int[np.ndarray, "case 2"]
    case_of: Int[np.ndarray, " pair"]
    differences: Float[np.ndarray, "case attribute"]

    @property
    def counts(self) -> Int[np.ndarray, " case"]:
        return np.bincount(self.case_of)

    @property
    def distinguishable(self) -> Bool[np.ndarray, " case"]:
        return np.asarray(self.differences.any(axis=1))

    @property
    def impossible(self) -> Bool[np.ndarray, " case"]:
        return np.asarray(self.distinguishable & (self.differences <= 0).all(axis=1))

    @property
    def depends_on_weights(self) -> Bool[np.ndarray, " case"]:
        return np.asarray((self.differences < 0).any(axis=1) & (self.differences > 0).any(axis=1))

    def conflicts(self, net: Net) -> pd.DataFrame:
        preferred, other = net.scores(self.violations)[self.cases.T]
        return self.pairs(self.distinguishable & (other - preferred <= TIE))

    def pairs(self, cases: Bool[np.ndarray, " case"]) -> pd.DataFrame:
        listed = cases[self.case_of]
        preferred, other = (self.evidence.ids.take(side) for side in self.evidence.pairs[listed].T)
        return pd.DataFrame(
            {"preferred": preferred, "other": other, "impossible": self.impossible[self.case_of[listed]]}
        )


def conflicts(
    net: Net,
    candidates: Source,
    *,
    ranking: Ranking | None = None,
    choices: Choices | None = None,
    service_column: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The pairs that `net` does not order as the user did. The arguments are those of `reweight`."""
    return _compare(net, candidates, ranking, choices, service_column, encoding).conflicts(net)


def reweight(
    net: Net,
    candidates: Source,
    *,
    ranking: Ranking | None = None,
    choices: Choices | None = None,
    method: Method | None = None,
    seed: int = 0,
    service_column: str | None = None,
    encoding: str | None = None,
) -> Adjustment:
    """Adjusts `net` to a ranking or a log of choices. Every method starts from the net's weights.

    Args:
        net: The stated preferences.
        candidates: The services that the evidence names.
        ranking: A table or a list of ids, best first.
        choices: A table, or a list of (chosen id, offered ids).
        method: By default "linear" for a ranking and "backprop" for choices. "network" replaces the
            weighted sum, and can fit evidence that no weights can.
        seed: Of the network's starting point.
        service_column: The candidates' id column, if its name does not tell.
        encoding: Of the tables, if it cannot be detected.
    """
    method = method or ("backprop" if ranking is None else "linear")
    if method not in get_args(Method):
        raise unknown("method", method, get_args(Method))
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    compared = _compare(net, candidates, ranking, choices, service_column, encoding)
    weights, network, feasible = net.weight_vector, None, None
    if method == "network":
        network = _fit_network(weights, compared, seed)
    else:
        weights, feasible = _fit_weights(weights, compared, method)
    if net.network:
        logger.info("The net's earlier network is dropped; the adjustment starts from its weights.")
    adjusted = replace(
        net, weights=dict(zip(net.preferences, weights.tolist(), strict=True)), network=network
    )
    effective = network.gradients(compared.violations).mean(axis=0) if network else weights
    return Adjustment(
        net=adjusted,
        method=method,
        weights=dict(zip(net.preferences, effective.tolist(), strict=True)),
        pairs=len(compared.case_of),
        conflicts_before=compared.conflicts(net),
        conflicts_after=compared.conflicts(adjusted),
        impossible=compared.pairs(compared.impossible),
        feasible=feasible,
    )


def _compare(
    net: Net,
    candidates: Source,
    ranking: Ranking | None,
    choices: Choices | None,
    service_column: str | None,
    encoding: str | None,
) -> _Comparisons:
    table = read_table(candidates, encoding=encoding)
    evidence = read_evidence(table, ranking, choices, service_column, encoding)
    patterns, pattern_of = distinct_rows(read_patterns(net, table)[evidence.rows])
    violations = net.violations(patterns)
    cases, case_of = distinct_rows(pattern_of[evidence.pairs])
    differences = violations[cases[:, 1]] - violations[cases[:, 0]]
    # Gaps of 0.1 and 0.2 under one rule equal a gap of 0.3 under another, whatever the rounding says.
    differences[abs(differences) <= TIE] = 0
    compared = _Comparisons(evidence, violations, pattern_of, cases, case_of, differences)
    if alike := compared.counts[~compared.distinguishable].sum():
        logger.info(
            "Left out %d of %d pairs, whose two services have the same violations.", alike, len(case_of)
        )
    return compared


def _fit_weights(stated: Weights, compared: _Comparisons, method: Method) -> tuple[Weights, bool | None]:
    used = compared.depends_on_weights
    if not used.any():
        return stated, True if method == "linear" else None
    differences, position = np.unique(compared.differences[used].round(12), axis=0, return_inverse=True)
    if method == "linear":
        from jqsp_jax.selection.preferences.linear import nearest_weights

        return nearest_weights(stated, differences)
    from jqsp_jax.selection.preferences.descent import fit_weights

    return fit_weights(stated, differences, np.bincount(position.ravel(), compared.counts[used])), None


def _fit_network(stated: Weights, compared: _Comparisons, seed: int) -> Network | None:
    # A network need not rise with every violation, so it keeps the pairs that weights cannot change.
    used = compared.distinguishable
    if not used.any():
        return None
    from jqsp_jax.selection.preferences.descent import fit_network_to_pairs, fit_network_to_scores

    if compared.evidence.ranks is None:
        return fit_network_to_pairs(
            stated, compared.violations, compared.cases[used], compared.counts[used], seed
        )
    violations = compared.violations[compared.pattern_of]
    return fit_network_to_scores(
        stated, violations, _targets(stated, violations, compared.evidence.ranks), seed
    )


def _targets(
    stated: Weights, violations: Violations, ranks: Float[np.ndarray, " service"]
) -> Float[np.ndarray, " service"]:
    """The stated scores, sorted and handed out again in the user's order."""
    scores = np.sort(violations @ stated)
    # Equal scores could not teach the user's order, so steps are at least a quarter of an even step.
    steps = np.maximum(np.diff(scores), np.ptp(violations, axis=0) @ stated / (4 * len(scores)))
    targets = np.empty(len(scores))
    targets[np.argsort(ranks)] = np.cumsum([scores[0], *steps])
    return pd.Series(targets).groupby(ranks).transform("mean").to_numpy()
