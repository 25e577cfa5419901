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
        fit_one: Fits measurements of one attribute.
        data: The measurements.
        run: The options of the whole fit.

    Returns:
        The state of each attribute, and their histories one after another. These may differ in length and in
        their best step, so with several attributes each entry has its attribute's number under "attribute".
    """
    names = data.attribute_names
    states = []
    history = History()
    for number, name in enumerate(names):
        fit = fit_one(data.select(name), run.part(number, len(names)))
        states.append(fit.state)
        history += [entry | {"attribute": number} if len(names) > 1 else entry for entry in fit.history]
    return states, history
