"""Gathers the sections of a model's status page, and writes it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jqsp_jax.errors import InputError
from jqsp_jax.files import FileKind, PathLike, as_path, check_output, replacing
from jqsp_jax.io.formats import Source
from jqsp_jax.models.model import Model
from jqsp_jax.selection.page.choices import describe_choices, plain_columns
from jqsp_jax.selection.page.heat_map import draw_heat_map
from jqsp_jax.selection.page.incidents import describe_incidents, find_incidents
from jqsp_jax.selection.page.rendering import render
from jqsp_jax.selection.page.scope import services_to_show, users_to_show
from jqsp_jax.selection.page.trust import describe_trust
from jqsp_jax.selection.page.wording import moment
from jqsp_jax.selection.query import Candidates, label_services, locate, read_candidates
from jqsp_jax.selection.ranking import GoodEnd, Ranker
from jqsp_jax.selection.recommending import recommend

_GENERATOR = "jqsp report"
_SUFFIXES = (".html", ".htm")


def _is_status_page(path: Path) -> bool:
    with path.open("rb") as file:
        return f'<meta name="generator" content="{_GENERATOR}">'.encode() in file.read(512)


STATUS_PAGE = FileKind("status page", _is_status_page)


def write_page(
    model: Model,
    output: PathLike,
    *,
    user: str | int | Iterable[str | int] | None = None,
    by: str | None = None,
    best: GoodEnd | None = None,
    among: Candidates = None,
    require: Sequence[str] = (),
    per: str | None = None,
    fallback_across: str | None = None,
    current: Source | None = None,
) -> Path:
    """Writes the page, and returns its path. `jqsp_jax.report` describes the arguments."""
    check_output(output, kind=STATUS_PAGE)  # no input is of this kind
    if as_path(output).suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot write the page to {output}; give a file name that ends in .html")
    model, asked = (model, np.arange(len(model.data.users))) if user is None else locate(model, "user", user)
    if not len(asked := np.unique(asked)):
        raise InputError("there is no user to show; list at least one")
    data, ranker = model.data, Ranker(model, by, best)
    candidates, other_columns = read_candidates(model, among, None, [per, fallback_across])
    if among is not None:  # it may be a stream, which can be read only once
        among = other_columns.assign(**{data.schema.id_column("service"): data.services.ids[candidates]})
    groups = pd.Series("", candidates, dtype="str")
    if per is not None:
        labels = label_services(model, per, candidates, other_columns)
        groups = pd.Series(labels.of(np.arange(len(candidates))), candidates).fillna("")
    incidents = find_incidents(model)

    users = users_to_show(data, asked, len(candidates), incidents)
    recommended = recommend(
        model,
        data.users.ids[users],
        1,
        by=by,
        best=best,
        among=among,
        require=require,
        per=per,
        fallback_across=fallback_across,
        current=current,
    )
    table = plain_columns(
        ranker, recommended, is_grouped=per is not None, has_roles=fallback_across is not None
    )
    choices = describe_choices(ranker, table, users, groups)
    chosen = np.array([service for _, service in choices.roles], int)
    services = services_to_show(data, candidates, chosen, incidents)
    now = pd.Timestamp.now("UTC")
    page = render(
        generator=_GENERATOR,
        written=moment(now, ""),
        model=model,
        ranker=ranker,
        require=require,
        per=per,
        fallback_across=fallback_across,
        has_current=current is not None,
        asked=len(asked),
        candidates=len(candidates),
        ungrouped=0 if per is None else int((groups == "").sum()),
        choices=choices,
        heat_map=draw_heat_map(ranker, users, services, groups[services].tolist(), choices.roles),
        incidents=describe_incidents(data, incidents),
        trust=describe_trust(model, now),
    )
    with replacing(output, STATUS_PAGE, data.readers) as draft:
        draft.write_text(page, "utf-8")
    return as_path(output)
