"""Finding where a net disagrees with its user, and adjusting it."""

import logging
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.errors import InputError, unknown
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.selection.preferences.candidates import check_units, read_patterns
from jqsp_jax.selection.preferences.comparisons import MOST_LISTED, Comparisons
from jqsp_jax.selection.preferences.feedback import Choices, Ranking, read_evidence
from jqsp_jax.selection.preferences.mlp_scorer import Network
from jqsp_jax.selection.preferences.net import Net, Violations, Weights

Method = Literal["linear", "backprop", "network"]
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Adjustment:
    """What `reweight` did. Each table has a row per pair: `preferred`, `other` and `impossible`.

    A table lists its first 100,000 pairs at most, and `counts` has the full numbers.

    Attributes:
        net: The adjusted net.
        method: The method used.
        weights: The new weights. For a network, its mean gradient over the patterns in the evidence.
        pairs: How many pairs the evidence holds.
        conflicts_before: The pairs that the old net does not order as the user did.
        conflicts_after: The same for the new net.
        impossible: The pairs that no weights can order so, because the rules disagree with the user.
        feasible: Whether the linear method could fit every other pair. None for the other methods.
        counts: How many pairs there are of `conflicts_before`, `conflicts_after` and `impossible`.
    """

    net: Net
    method: Method
    weights: dict[str, float]
    pairs: int
    conflicts_before: pd.DataFrame
    conflicts_after: pd.DataFrame
    impossible: pd.DataFrame
    feasible: bool | None
    counts: dict[str, int]


def conflicts(
    net: Net,
    candidates: Source,
    *,
    ranking: Ranking | None = None,
    choices: Choices | None = None,
    service_column: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The pairs that `net` does not order as the user did. The arguments are those of `reweight`.

    Returns:
        The first 100,000 at most, as `preferred`, `other` and `impossible`. `attrs["count"]` counts them all.
    """
    found = _compare(net, candidates, ranking, choices, service_column, encoding).conflicts(net)
    _warn_if_cut({"conflicts": found})
    return found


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
    """Adjusts `net` to a ranking or a log of choices.

    Every method starts from `net.weights`, so a second adjustment builds on the first.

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
    tables = {
        "conflicts_before": compared.conflicts(net),
        "conflicts_after": compared.conflicts(adjusted),
        "impossible": compared.impossible(),
    }
    _warn_if_cut(tables)
    return Adjustment(
        net=adjusted,
        method=method,
        weights=dict(zip(net.preferences, effective.tolist(), strict=True)),
        pairs=compared.count,
        feasible=feasible,
        counts={name: table.attrs["count"] for name, table in tables.items()},
        **tables,
    )


def _compare(
    net: Net,
    candidates: Source,
    ranking: Ranking | None,
    choices: Choices | None,
    service_column: str | None,
    encoding: str | None,
) -> Comparisons:
    table = read_table(candidates, encoding=encoding)
    evidence = read_evidence(table, ranking, choices, service_column, encoding)
    check_units(net, table)
    compared = Comparisons.of(net, read_patterns(net, table)[evidence.rows], evidence)
    if compared.alike:
        logger.info(
            "Left out %d of %d pairs, whose two services have the same violations.",
            compared.alike,
            compared.count,
        )
    return compared


def _warn_if_cut(tables: dict[str, pd.DataFrame]) -> None:
    counts = {name: table.attrs["count"] for name, table in tables.items()}
    if cut := [f"{name} ({count:,})" for name, count in counts.items() if count > MOST_LISTED]:
        logger.warning("Only the first %s pairs are listed of %s.", f"{MOST_LISTED:,}", " and ".join(cut))


def _fit_weights(stated: Weights, compared: Comparisons, method: Method) -> tuple[Weights, bool | None]:
    pairs = compared.pairs(compared.depends_on_weights)
    if not pairs:
        return stated, True if method == "linear" else None
    if method == "linear":
        from jqsp_jax.selection.preferences.fit_qp import nearest_weights

        return nearest_weights(stated, pairs)
    from jqsp_jax.selection.preferences.fit_gradient import fit_weights

    return fit_weights(stated, pairs), None


def _fit_network(stated: Weights, compared: Comparisons, seed: int) -> Network | None:
    if compared.alike == compared.count:
        return None
    from jqsp_jax.selection.preferences.fit_gradient import fit_network_to_pairs, fit_network_to_scores

    if compared.evidence.ranks is None:
        # A network need not rise with every violation, so it keeps the pairs that weights cannot change.
        return fit_network_to_pairs(stated, compared.pairs(compared.distinguishable), seed)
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
