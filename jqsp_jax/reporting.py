"""`report`: the status page of a model, or the tables of a benchmark's folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from jqsp_jax.errors import InputError, argument
from jqsp_jax.files import PathLike, as_path

if TYPE_CHECKING:
    from jqsp_jax.evaluation.benchmark.results import Results
    from jqsp_jax.io.formats import Source
    from jqsp_jax.models.interface import Predictor
    from jqsp_jax.models.model import Model
    from jqsp_jax.selection.query import Candidates
    from jqsp_jax.selection.ranking import GoodEnd


@overload
def report(
    source: PathLike,
    output: None = None,
    *,
    all_runs: bool = False,
    gains_over: str | None = None,
    against: str | None = None,
) -> Results: ...


@overload
def report(source: Model, output: PathLike, **options: Any) -> Path: ...


@overload
def report(source: PathLike, output: PathLike | None, **options: Any) -> Results | Path: ...


def report(  # type: ignore[misc]  # the overloads give the result's type, and do not repeat every option
    source: Model | PathLike,
    output: PathLike | None = None,
    *,
    user: str | int | Iterable[str | int] | None = None,
    by: str | None = None,
    best: GoodEnd | None = None,
    among: Candidates = None,
    require: str | Iterable[str] = (),
    per: str | None = None,
    fallback_across: str | None = None,
    current: Source | None = None,
    predictor: str | Predictor | type[Predictor] | None = None,
    all_runs: bool = False,
    gains_over: str | None = None,
    against: str | None = None,
) -> Results | Path:
    """Writes the status page of a model, or gives the results that a benchmark has stored.

    The page is one HTML file that needs no network. It shows the choices of `recommend`, a heat map of users
    by services, the incidents of `changes`, and how far to trust the model. A benchmark's results need no
    data and no fitting, whatever has happened to the data or the code since.

    Args:
        source: A model, a model file, or a benchmark's folder. The results of a folder are those of its
            latest benchmark. If it does not say which runs that was, they cover all its runs.
        output: For a model, the `.html` file to write. For a benchmark, a folder to write the tables and
            plots to, which may be `source`; by default nothing is written.
        user: The users to show on the page. By default it shows as many as it has room for.
        by: The attribute to rank by; by default the first whose direction is known.
        best: "lowest" or "highest", if the attribute's name does not tell which end is good.
        among: The services to choose from: ids, or a table with a column of them. By default, all.
        require: Requirements that a choice should meet, such as "rt_p95<300".
        per: A context column of the services. The page has a choice for each of its values.
        fallback_across: A context column of the services, in which a fallback differs from the choice.
        current: An earlier result of `recommend`. Its choices stay unless another is clearly better.
        predictor: The predictor of your own that the model file was fitted with, if any.
        all_runs: Cover every stored run of a benchmark. Runs of other settings or code get rows of their
            own, and labels, outside predictions and published figures are left out.
        gains_over: The model that a benchmark's Gains are measured against; by default the benchmark's.
        against: The model that a benchmark's p-values refer to; by default the benchmark's.

    Returns:
        For a model, the path of the page. For a benchmark, its results, in which `missing` counts the jobs
        that are unfinished or damaged.

    Raises:
        InputError: If an option is for the other kind of source. For a model, if `output` is missing or
            holds something other than such a page, and in the same cases as `recommend`. For a folder, if it
            has no finished run, or if the runs to cover are of several data sets.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.simulate_log(days=3, incidents=1).data, "imean")
        >>> jq.report(model, "page.html", fallback_across="provider").name
        'page.html'
        >>> data = jq.simulate(12, 30, attributes=["rt"])
        >>> results = jq.benchmark(data, "results", models=["imean"], densities=[0.4], runs=1, report=False)
        >>> jq.report("results").runs.equals(results.runs)
        True
    """
    for_page: dict[str, Any] = {
        "user": user,
        "by": by,
        "best": best,
        "among": among,
        "require": ([require] if isinstance(require, str) else list(require)) or None,
        "per": per,
        "fallback_across": fallback_across,
        "current": current,
    }
    if isinstance(source, str | os.PathLike) and _is_folder(source, output):
        from jqsp_jax.evaluation.benchmark.report.from_folder import report_folder

        _refuse(
            for_page | {"predictor": predictor}, f"is for the page of a model, and {source} is no model file"
        )
        return report_folder(source, output, all_runs=all_runs, gains_over=gains_over, against=against)

    from jqsp_jax.models.model import Model, load
    from jqsp_jax.selection.page.main import write_page

    _refuse(
        {"all_runs": all_runs or None, "gains_over": gains_over, "against": against},
        "is for a benchmark's folder, not a model",
    )
    if isinstance(source, Model):
        _refuse({"predictor": predictor}, "is for a model file, and this model is already loaded")
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"report takes a model or a benchmark's folder, not a {type(source).__name__}")
    model = source if isinstance(source, Model) else load(source, predictor)
    if output is None:
        raise InputError(f"the report of a model is a page, so give {argument('output', 'page.html')}")
    return write_page(model, output, **{name: value for name, value in for_page.items() if value is not None})


def _is_folder(source: PathLike, output: PathLike | None) -> bool:
    """Where nothing has this name, the output tells which of the two is missing."""
    if os.path.exists(path := as_path(source)):  # noqa: PTH110  # `Path.exists` raises for a closed folder
        return path.is_dir()
    return output is None or not as_path(output).suffix


def _refuse(options: Mapping[str, object], reason: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{argument(name)} {reason}; leave it out")
