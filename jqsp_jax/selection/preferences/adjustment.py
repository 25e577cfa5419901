"""Finding where a net disagrees with its user, and adjusting it."""

import logging
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.seeds import check_seed
from jqsp_jax.errors import unknown
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.selection.preferences.comparisons import MAX_LISTED_PAIRS, Comparisons
from jqsp_jax.selection.preferences.feedback import Choices, Ranking, read_feedback
from jqsp_jax.selection.preferences.mlp_scorer import MlpScorer
from jqsp_jax.selection.preferences.net import Net, Violations, WeightVector
from jqsp_jax.selection.preferences.patterns import check_units, read_patterns

AdjustmentMethod = Literal["linear", "backprop", "network"]
logger = logging.getLogger(__name__)
# Equal targets would teach no order, so they lie at least this fraction of an even spacing apart.
_MIN_TARGET_STEP = 0.25


@dataclass(frozen=True)
class Adjustment:
    """The result of `reweight`: the adjusted net, and how well it agrees with the user.

    Each table has a row per pair, with the columns `preferred`, `other` and `impossible`. It lists at most
    the first 100,000 pairs, and `counts` has the full numbers.

    Attributes:
        net: The adjusted net.
        method: The method used.
        weights: The new weights. For a network, its mean gradient over the patterns in the feedback.
        pairs: How many pairs the feedback holds.
        conflicts_before: The pairs that the old net does not order as the user did.
        conflicts_after: The same for the new net.
        impossible: The pairs that no weights can order so, because the rules disagree with the user.
        feasible: Whether the linear method could fit every other pair. None for the other methods.
        counts: How many pairs there are of `conflicts_before`, `conflicts_after` and `impossible`.

    Examples:
        >>> import jqsp_jax as jq
        >>> net = jq.load_net("data/preferences.toml")
        >>> adjustment = jq.reweight(net, "data/candidates.csv", ranking=["api-00", "api-04"])
        >>> adjustment.method, adjustment.pairs, adjustment.counts["conflicts_after"]
        ('linear', 1, 0)
    """

    net: Net
    method: AdjustmentMethod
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
    """Lists the pairs of services that a net does not order as the user did.

    Args:
        net: The preferences.
        candidates: A file or a DataFrame that describes the services that the feedback names.
        ranking: A table of services or a list of ids, best first.
        choices: A log of choices: a table, or a list of (chosen id, offered ids).
        service_column: The id column of the candidates, if its name does not tell.
        encoding: The text encoding of the tables, if it is detected wrongly.

    Returns:
        A row per pair, for at most the first 100,000: the `preferred` service, the `other`, and whether the
        pair is `impossible` for any weights. `attrs["count"]` is the number of all conflicts.

    Raises:
        InputError: Unless exactly one of `ranking` and `choices` is given. Also if the feedback names an
            unknown service or makes more than 20 million pairs, or if the net cannot read the candidates.

    Examples:
        >>> from jqsp_jax.selection.preferences import conflicts, load_net
        >>> net = load_net("data/preferences.toml")
        >>> conflicts(net, "data/candidates.csv", ranking=["api-04", "api-00"])
          preferred   other  impossible
        0    api-04  api-00        True
    """
    found = _read_comparisons(net, candidates, ranking, choices, service_column, encoding).conflicts(net)
    _warn_if_truncated({"conflicts": found})
    return found


def reweight(
    net: Net,
    candidates: Source,
    *,
    ranking: Ranking | None = None,
    choices: Choices | None = None,
    method: AdjustmentMethod | None = None,
    seed: int = 0,
    service_column: str | None = None,
    encoding: str | None = None,
) -> Adjustment:
    """Adjusts the weights of a net to a user's ranking, or to a log of their choices.

    Every method starts from `net.weights`, so a second adjustment builds on the first.

    Args:
        net: The preferences.
        candidates: A file or a DataFrame that describes the services that the feedback names.
        ranking: A table of services or a list of ids, best first.
        choices: A log of choices: a table, or a list of (chosen id, offered ids).
        method: "linear" makes the least change that fits, and is the default for a ranking. "backprop"
            minimises a pairwise loss, and is the default for choices. "network" replaces the weighted sum
            with a neural network, which can fit feedback that no weights can.
        seed: The seed of the network's initial parameters.
        service_column: The id column of the candidates, if its name does not tell.
        encoding: The text encoding of the tables, if it is detected wrongly.

    Returns:
        An `Adjustment`, with the new net and the conflicts before and after. `net` itself does not change.

    Raises:
        InputError: Unless exactly one of `ranking` and `choices` is given. Also if the feedback names an
            unknown service or makes more than 20 million pairs, or if the net cannot read the candidates.

    Examples:
        >>> import jqsp_jax as jq
        >>> net = jq.load_net("data/preferences.toml")
        >>> adjustment = jq.reweight(net, "data/candidates.csv", choices="data/choices.csv", method="linear")
        >>> adjustment.counts
        {'conflicts_before': 9, 'conflicts_after': 0, 'impossible': 0}
    """
    method = method or ("backprop" if ranking is None else "linear")
    if method not in get_args(AdjustmentMethod):
        raise unknown("method", method, get_args(AdjustmentMethod))
    check_seed(seed)
    compared = _read_comparisons(net, candidates, ranking, choices, service_column, encoding)
    weights = net.weight_vector
    network = None
    feasible = None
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
    _warn_if_truncated(tables)
    return Adjustment(
        net=adjusted,
        method=method,
        weights=dict(zip(net.preferences, effective.tolist(), strict=True)),
        pairs=compared.count,
        feasible=feasible,
        counts={name: table.attrs["count"] for name, table in tables.items()},
        conflicts_before=tables["conflicts_before"],
        conflicts_after=tables["conflicts_after"],
        impossible=tables["impossible"],
    )


def _read_comparisons(
    net: Net,
    candidates: Source,
    ranking: Ranking | None,
    choices: Choices | None,
    service_column: str | None,
    encoding: str | None,
) -> Comparisons:
    """Reads the candidates and the feedback, and looks up the violations of the services that it names."""
    table = read_table(candidates, encoding=encoding)
    feedback = read_feedback(table, ranking, choices, service_column, encoding)
    check_units(net, table)
    compared = Comparisons.of(net, read_patterns(net, table)[feedback.rows], feedback)
    if compared.alike:
        logger.info(
            "Left out %d of %d pairs, whose two services have the same violations.",
            compared.alike,
            compared.count,
        )
    return compared


def _warn_if_truncated(tables: dict[str, pd.DataFrame]) -> None:
    counts = {name: table.attrs["count"] for name, table in tables.items()}
    if cut := [f"{name} ({count:,})" for name, count in counts.items() if count > MAX_LISTED_PAIRS]:
        logger.warning(
            "Only the first %s pairs are listed of %s.", f"{MAX_LISTED_PAIRS:,}", " and ".join(cut)
        )


def _fit_weights(
    stated: WeightVector, compared: Comparisons, method: AdjustmentMethod
) -> tuple[WeightVector, bool | None]:
    """Fits the weights. The second result is `Adjustment.feasible`."""
    pairs = compared.pairs(compared.depends_on_weights)
    if not pairs:
        return stated, True if method == "linear" else None
    if method == "linear":
        from jqsp_jax.selection.preferences.fit_qp import nearest_weights

        return nearest_weights(stated, pairs)
    from jqsp_jax.selection.preferences.fit_gradient import fit_weights

    return fit_weights(stated, pairs), None


def _fit_network(stated: WeightVector, compared: Comparisons, seed: int) -> MlpScorer | None:
    """Fits a network, unless the feedback holds no pair that violations can tell apart."""
    if compared.alike == compared.count:
        return None
    from jqsp_jax.selection.preferences.fit_gradient import fit_network_to_pairs, fit_network_to_scores

    if compared.feedback.ranks is None:
        # A network need not rise with every violation, so it keeps the pairs that weights cannot change.
        return fit_network_to_pairs(stated, compared.pairs(compared.distinguishable), seed)
    violations = compared.violations[compared.pattern_of]
    return fit_network_to_scores(
        stated, violations, _regression_targets(stated, violations, compared.feedback.ranks), seed
    )


def _regression_targets(
    stated: WeightVector, violations: Violations, ranks: Float[np.ndarray, " service"]
) -> Float[np.ndarray, " service"]:
    """The scores that a network should give, so that it reproduces a ranking.

    The stated scores are sorted. The user's first service gets the lowest, the second gets the next, and so
    on. Services of equal rank share the mean of their targets.
    """
    scores = np.sort(violations @ stated)
    score_range = np.ptp(violations, axis=0) @ stated
    steps = np.maximum(np.diff(scores), _MIN_TARGET_STEP * score_range / len(scores))
    targets = np.empty(len(scores))
    targets[np.argsort(ranks)] = np.cumsum([scores[0], *steps])
    return pd.Series(targets).groupby(ranks).transform("mean").to_numpy()
