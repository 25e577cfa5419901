"""Fitting one model for each attribute."""

from collections.abc import Callable

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, History, Run


def fit_separately(
    fit_one: Callable[[Measurements, Run], Fit], data: Measurements, run: Run
) -> tuple[list[Tree], History]:
    """Fits each attribute in turn, on the pairs that have a value of it.

    Args:
        fit_one: Fits measurements of one attribute. Its history must always have the same length.
        data: The measurements.
        run: The options of the whole fit.

    Returns:
        The state of each attribute, and one history. It has the steps of the first attribute, and the sums
        of all attributes' errors.
    """
    names = data.attribute_names
    fits = [fit_one(data.select(name), run.part(number, len(names))) for number, name in enumerate(names)]
    history = [
        {key: sum(entry[key] for entry in entries) for key in entries[0]} | {"step": entries[0]["step"]}
        for entries in zip(*(fit.history for fit in fits), strict=True)
    ]
    return [fit.state for fit in fits], history
