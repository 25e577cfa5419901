"""The fixed numbers inside the network of jqsp-plus."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class PlusConstants:
    """The numbers that are neither learned nor settings, and on which trained weights depend.

    A model stores its constants, so a new default changes only new fits. A new field needs a new format of
    the model file, with a step in `jqsp_jax.models.migrations` that gives older files their value.

    Each value is a tuned choice, and none follows from a formula. They apply to standardised values, so they
    suit any units. Their names use four words:

    - A *prior* is a pseudo-count. A mean is `sum / (count + prior)`, which shrinks a mean of few values to 0.
    - A *cut* is a soft threshold, such as `sigmoid(slope * (x - cut))`, and its *slope* says how sharp it is.
    - A *gain*, a *divisor* and a *shift* bring an input of the network to a size of about 1.
    - A *residual* is an edge's value minus its user's bias and its service's bias.

    Examples:
        >>> from dataclasses import asdict
        >>> from jqsp_jax.nn import PlusConstants
        >>> constants = PlusConstants(cell_prior=1.0)
        >>> PlusConstants.from_state(asdict(constants)) == constants
        True
    """

    bias_robustness: tuple[float, ...] = (0.0, 0.0, 5.0, 5.0)
    """One number `k` per round of fitting the biases. An edge weighs `1 / sqrt(1 + (k * residual)²)`."""
    user_bias_prior: float = 1.0
    """Shrinks a user's bias."""
    service_bias_prior: float = 0.2
    """Shrinks a service's bias."""

    residual_gain: float = 1.5
    """Multiplies an edge's residual and its absolute residual."""
    residual_sign_slope: float = 5.0
    """An edge's soft sign is `tanh(slope * residual)`."""

    value_cuts: tuple[float, ...] = (-1.0, 0.0, 1.0, 2.0)
    """A node's histogram has the fraction of its values above each. Those above the last count as high."""
    value_cut_slope: float = 6.0
    """The sharpness of `value_cuts`."""
    residual_cuts: tuple[float, ...] = (-0.5, 0.5, 1.5)
    """The histogram also has the fraction of the node's residuals above each of these."""
    residual_cut_slope: float = 8.0
    """The sharpness of `residual_cuts`."""
    small_residual_width: float = 0.07
    """The histogram's last bin counts residuals near 0, as `exp(-(residual / width)²)`."""
    user_histogram_prior: float = 3.0
    """Shrinks a user's histogram."""
    user_histogram_gain: float = 3.0
    """Multiplies a user's histogram."""
    service_histogram_prior: float = 0.5
    """Shrinks a service's histogram."""

    bias_cuts: tuple[float, ...] = (-0.7, 0.0, 0.7)
    """A service is described by `tanh(slope * (bias - cut))` for each of these."""
    bias_cut_slope: float = 2.0
    """The sharpness of `bias_cuts`."""
    spread_gain: float = 2.0
    """A service is also described by `gain * spread - shift`. Its spread is its mean absolute residual."""
    spread_shift: float = 0.6
    """See `spread_gain`."""
    position_gain: float = 1.5
    """Multiplies a node's position, which is a unit vector."""

    group_member_prior: float = 3.0
    """In its group's mean, a node with `count` edges weighs `count / (count + prior)`."""
    group_prior: float = 0.3
    """Shrinks a group's mean."""
    cell_prior: float = 0.3
    """Shrinks a cell's mean."""

    degree_divisor: float = 3.0
    """A node's number of edges enters as `log(1 + count) / divisor - shift`."""
    degree_shift: float = 1.0
    """See `degree_divisor`."""
    evidence_divisor: float = 2.0
    """The total weight in a group, a cell or a window enters as `log(1 + weight) / divisor`."""

    distance_floor: float = 1e-4
    """A distance enters as `log(distance² + floor) / divisor + shift`. The floor keeps it finite at 0."""
    distance_divisor: float = 5.0
    """See `distance_floor`."""
    distance_shift: float = 0.8
    """See `distance_floor`."""
    pair_distance_gain: float = 2.0
    """Multiplies both measures of the distance between a pair's own user and service."""

    key_width: int = 8
    """How many features of a neighbouring user's embedding join its token."""
    message_width: int = 16
    """How many learned features join each token in the attention."""
    score_limit: float = 6.0
    """Bounds the attention scores, so that their exponentials cannot overflow."""
    attention_prior: float = 0.1
    """Shrinks the mean of a window, which therefore goes to 0 where no edge is relevant."""
    norm_epsilon: float = 1e-5
    """Keeps the RMS normalisation of a zero vector finite."""

    location_offsets: tuple[float, float] = (-0.3, 0.6)
    """The mixture's components start evenly spaced over this range, around the sum of the pair's biases."""
    log_scale_shift: float = 1.5
    """A component's scale is `min_scale + exp(output - shift)`."""
    min_scale: float = 0.004
    """Without it, repeated values would drive a scale to 0 and the likelihood to infinity."""

    @classmethod
    def from_state(cls, stored: Mapping[str, Any]) -> "PlusConstants":
        """Reads the constants of a fitted model.

        Args:
            stored: The fields by name. Tuples may be lists, as a model file returns them.

        Returns:
            The constants. They are hashable, so they can be a static argument of `jax.jit`.
        """
        # Every field must be stored. A default in its place would silently change an older model.
        values: list[Any] = [stored[field.name] for field in fields(cls)]
        values = [tuple(value) if isinstance(value, list) else value for value in values]
        return cls(*values)


DEFAULT_CONSTANTS = PlusConstants()
"""What a new fit uses."""
