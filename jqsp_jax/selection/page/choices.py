"""The section on choices: the result of `recommend`, with each fallback beside its choice."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.page.wording import duration, number, percent, quantity
from jqsp_jax.selection.query import label_columns
from jqsp_jax.selection.ranking import Ranker
from jqsp_jax.text import counted

MOST_CHOICES = 400
_HOUR = 3600
_NEARLY_SURE = 0.99


class Offer(NamedTuple):
    """A service for a user, in words. Its `label` is a title or an address, and `details` is the evidence."""

    service: str
    label: str
    value: str
    interval: str
    details: list[str]
    fails: bool
    changed: bool
    previous: str
    reason: str


class Row(NamedTuple):
    """What one user should call in one group."""

    user: str
    group: str
    choice: Offer
    fallback: Offer | None


class Choices(NamedTuple):
    """The first rows, and what is known of all choices.

    `unserved` has the groups in which a user has no choice, and `roles` is by user row and service row.
    """

    rows: list[Row]
    unserved: dict[str, list[str]]
    needed: int
    made: int
    usable: int
    changed: int
    predicted: int
    has_intervals: bool
    has_ages: bool
    roles: dict[tuple[int, int], str]


def describe_choices(ranker: Ranker, table: pd.DataFrame, users: Rows, groups: "pd.Series[str]") -> Choices:
    """Words the choices, with those that need attention first.

    Args:
        ranker: The model, and the attribute that was ranked by.
        table: The `plain_columns` of one choice for each of `users` in each group.
        users: The rows of the users.
        groups: The group of each candidate, by its row. It is "" for a service that has none.
    """
    ids = ranker.model.data.users.ids
    table = table.assign(group=groups[table["service"]].to_numpy())[table["role"] != ""]
    choices, fallbacks = (
        table[table["role"] == role].set_index(["user", "group"]) for role in ("choice", "fallback")
    )
    foremost = choices.sort_values(["fails", "changed"], ascending=False).head(MOST_CHOICES)
    fallback_of = fallbacks[fallbacks.index.isin(foremost.index)].to_dict("index")
    rows = [
        Row(
            ids[key[0]],
            key[1],
            _offer(choice, ranker.attribute),
            _offer(fallback_of[key], ranker.attribute) if key in fallback_of else None,
        )
        for key, choice in zip(foremost.index, foremost.to_dict("records"), strict=True)
    ]
    # `recommend` has no row where nothing meets the requirements, which is just what the page must show.
    every = pd.MultiIndex.from_product([users, sorted(set(groups) - {""}) or [""]], names=choices.index.names)
    unserved = every[~every.isin(choices.index)].to_frame(index=False).groupby("user")["group"].agg(list)
    return Choices(
        rows,
        unserved=dict(zip(ids[unserved.index], unserved, strict=True)),
        needed=len(every),
        made=len(choices),
        usable=int((~choices["fails"]).sum()),
        changed=int(choices["changed"].sum()),
        predicted=int((choices["source"] == "predicted").sum()),
        has_intervals=bool(table["low"].notna().any()),
        has_ages=bool(table["age_hours"].notna().any()),
        roles=dict(zip(zip(table["user"], table["service"], strict=True), table["role"], strict=True)),
    )


def plain_columns(
    ranker: Ranker, recommended: pd.DataFrame, *, is_grouped: bool, has_roles: bool
) -> pd.DataFrame:
    """Gives a result of `recommend` the same columns whatever its options were, with rows in place of ids.

    A name of the user's, such as `source`, may have pushed one of them aside to `source_`.
    """
    if is_grouped:
        recommended = recommended.drop(columns=recommended.columns[1])
    numbers = recommended.select_dtypes(["number", "bool"])
    texts = recommended.drop(columns=numbers.columns)

    def take(table: pd.DataFrame, name: str, default: str | float, place: int = -1) -> "pd.Series[Any]":
        alike = [known for known in table.columns if known.rstrip("_") == name.rstrip("_")]
        return table.pop(alike[place]).fillna(default) if alike else pd.Series(default, table.index)

    model, name = ranker.model, ranker.attribute.name
    service = model.rows("service", take(texts, "service", "", place=0))
    labels = [cells for _, cells in label_columns(model, "service", service)]
    return pd.DataFrame(
        {
            "user": model.rows("user", recommended["user"]),
            "service": service,
            "id": labels[0],
            "label": labels[1].fillna("") if len(labels) > 1 else "",
            "role": take(texts, "role", "", place=0) if has_roles else "choice",
            "value": take(numbers, name, np.nan, place=0),
            "low": take(numbers, f"{name}_low", np.nan),
            "high": take(numbers, f"{name}_high", np.nan),
            "fails": take(numbers, "mostly_fails", False).astype(bool),
            "changed": take(numbers, "changed", False).astype(bool),
            **{text: take(texts, text, "") for text in ("source", "previous", "reason")},
            **{one: take(numbers, one, np.nan) for one in ("availability", "chance", "calls", "age_hours")},
        }
    )


def _offer(row: dict[Any, Any], attribute: Attribute) -> Offer:
    details = [row["source"]]
    if row["calls"] > 0:
        details.append(counted(row["calls"], "call"))
    if not np.isnan(row["age_hours"]):
        details.append(f"{duration(row['age_hours'] * _HOUR)} old")
    if not attribute.from_outcomes and not np.isnan(row["availability"]):
        details.append(f"{percent(row['availability'])} available")
    if not np.isnan(row["chance"]):
        details.append(f"{row['chance']:.0%} chance" if row["chance"] <= _NEARLY_SURE else "over 99% chance")
    spell = percent if attribute.unit == "fraction" else number
    interval = "" if np.isnan(row["low"]) else f"{spell(row['low'])} to {spell(row['high'])}"
    state = (row[name] for name in ("fails", "changed", "previous", "reason"))
    return Offer(row["id"], row["label"], quantity(row["value"], attribute), interval, details, *state)
