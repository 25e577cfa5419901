"""What a context column holds."""

from dataclasses import dataclass
from typing import Literal

FieldKind = Literal["category", "number", "set", "text", "latitude", "longitude", "position", "unused"]
Role = Literal["country", "system", "provider", "ip", "subnet", "host", "address"]
POSITION = r"^\(?(?P<latitude>[-+]?\d+(?:\.\d+)?)(?:\s*[_,;/]\s*|\s+)(?P<longitude>[-+]?\d+(?:\.\d+)?)\)?$"


@dataclass(frozen=True)
class Field:
    """One context column.

    Attributes:
        kind: A set's members are joined by `|`. A position holds latitude and longitude in one cell.
        role: What the column means in a network; `system` is the autonomous system (AS).
    """

    name: str
    kind: FieldKind
    role: Role | None = None
