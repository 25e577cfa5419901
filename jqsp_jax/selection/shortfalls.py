"""Notes on what a result lacks: users who got no choice, or no fallback."""

from dataclasses import dataclass, replace

import numpy as np

from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.choosing import Choices, Chooser


@dataclass(frozen=True)
class Shortfalls:
    """Counts the missing choices and fallbacks over the grids of one query, and keeps an example of each."""

    chooser: Chooser
    choices: int = 0
    fallbacks: int = 0
    choice_example: str = ""
    fallback_example: str = ""

    def added(self, users: Rows, choices: Choices) -> "Shortfalls":
        """Takes in one more grid."""
        unmet = np.argwhere((choices.choice < 0) & bool(self.chooser.requirements))
        alone = np.argwhere(
            (choices.choice >= 0) & (choices.fallback < 0) & (self.chooser.across is not None)
        )
        result = replace(self, choices=self.choices + len(unmet), fallbacks=self.fallbacks + len(alone))
        if len(unmet) and not self.choices:
            row, group = unmet[0]
            example = f"{self._case(users[row], group)}.{self._nearest(choices.chance[row], group)}"
            result = replace(result, choice_example=example)
        if len(alone) and not self.fallbacks:
            result = replace(result, fallback_example=self._case(users[alone[0, 0]], alone[0, 1]))
        return result

    def notes(self) -> list[str]:
        """A sentence or two for each kind of shortfall that occurred."""
        notes = []
        if self.choices:
            limits = " and ".join(one.text for one in self.chooser.requirements.each)
            notes.append(f"No service is likely to meet {limits} {_among(self.choices)}{self.choice_example}")
        if self.fallbacks and self.chooser.across is not None:
            notes.append(
                f"There is no fallback {_among(self.fallbacks)}{self.fallback_example}: no suitable service "
                f"is known to have another {self.chooser.across.name}."
            )
        return notes

    def _case(self, user: int, group: int) -> str:
        groups = self.chooser.groups
        place = "" if groups is None else f" in the {groups.name} {groups.values[group]}"
        return f"for {self.chooser.ranker.model.data.users.ids[user]}{place}"

    def _nearest(self, chance: np.ndarray, group: int) -> str:
        chance = np.where(self.chooser.group == group, np.nan_to_num(chance), 0)
        if chance.max() < 0.005:
            return ""
        service = self.chooser.ranker.model.data.services.ids[self.chooser.services[chance.argmax()]]
        return f" {service} comes nearest, with a chance of {chance.max():.0%}."


def _among(count: int) -> str:
    return "" if count == 1 else f"in {count:,} cases, such as "
