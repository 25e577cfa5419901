"""Whether the rules of a net fit together: parents exist and form no cycle, and every case has a rule."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from jqsp_jax.errors import InputError, unknown
from jqsp_jax.selection.preferences.error_places import errors_at
from jqsp_jax.selection.preferences.preference import Preference

Condition = dict[str, str]
"""Values of some attributes, as in the `when` of a rule."""


def check_rules(preferences: Mapping[str, Preference]) -> None:
    """Raises an `InputError` that names the first attribute and rule that do not fit the others."""
    _check_parents_exist(preferences)
    _check_no_cycle(preferences)
    for name, preference in preferences.items():
        case = _uncovered_case(preferences, [rule.when for rule in preference.rules], {})
        if case is not None:
            condition = " and ".join(f"{parent} = {value!r}" for parent, value in case.items())
            raise InputError(
                f"attribute {name!r}: no rule applies when {condition}; "
                "add one, or end with a rule that has no when"
            )


def topological_order(preferences: Mapping[str, Preference]) -> list[str]:
    """The attributes in an order in which each comes after its parents."""
    parents = {name: preference.parents for name, preference in preferences.items()}
    return list(TopologicalSorter(parents).static_order())


def unreachable_rules(preferences: Mapping[str, Preference]) -> Iterator[tuple[str, int]]:
    """Yields the attribute and the number, from 1, of each rule whose cases earlier rules already cover."""
    for name, preference in preferences.items():
        conditions = [rule.when for rule in preference.rules]
        for position, condition in enumerate(conditions):
            if _uncovered_case(preferences, conditions[:position], condition) is None:
                yield name, position + 1


def _check_parents_exist(preferences: Mapping[str, Preference]) -> None:
    for name, preference in preferences.items():
        for number, rule in enumerate(preference.rules, 1):
            with errors_at(f"attribute {name!r}: rule {number}"):
                for parent, value in rule.when.items():
                    if parent not in preferences:
                        raise unknown("parent", parent, preferences)
                    if value not in preferences[parent].values:
                        raise unknown(f"{parent} value", value, preferences[parent].values)


def _check_no_cycle(preferences: Mapping[str, Preference]) -> None:
    try:
        topological_order(preferences)
    except CycleError as error:
        cycle = error.args[1]
        parent, child = cycle[:2]
        number = next(n for n, rule in enumerate(preferences[child].rules, 1) if parent in rule.when)
        raise InputError(
            f"attribute {child!r}: rule {number}: its when is part of the cycle {' -> '.join(cycle)}; "
            "remove one of these conditions"
        ) from None


def _uncovered_case(
    preferences: Mapping[str, Preference], conditions: Sequence[Condition], case: Condition
) -> Condition | None:
    """Finds values of the parents that extend `case` and meet none of the `conditions`.

    The search branches only on parents that still matter, so it does not walk through every combination.
    """
    still_possible = [
        condition
        for condition in conditions
        if all(case.get(parent, value) == value for parent, value in condition.items())
    ]
    if not still_possible:
        return case
    if any(condition.keys() <= case.keys() for condition in still_possible):
        return None
    parent = next(name for name in still_possible[0] if name not in case)
    for value in preferences[parent].values:
        uncovered = _uncovered_case(preferences, still_possible, case | {parent: value})
        if uncovered is not None:
            return uncovered
    return None
