"""What the columns of a log mean."""

from dataclasses import dataclass
from typing import Literal, get_args

from jqsp_jax.core.column_names import Side
from jqsp_jax.errors import unknown

Aggregate = Literal["median", "mean", "p95"]


@dataclass(frozen=True)
class Layout:
    """How a table of measurements was read, so that later files are read the same way.

    Attributes:
        user, service: The id columns.
        success: The column that tells whether a call succeeded.
        aggregate: How the repeated measurements of a pair were combined.
        user_context, service_context: The columns that described a user, or a service.
        marks_failures: Whether `success` is the other way round, and is set where a call failed.
    """

    user: str = "user"
    service: str = "service"
    success: str | None = None
    aggregate: Aggregate = "median"
    user_context: tuple[str, ...] = ()
    service_context: tuple[str, ...] = ()
    marks_failures: bool = False

    def __post_init__(self) -> None:
        if self.aggregate not in get_args(Aggregate):
            raise unknown("aggregate", str(self.aggregate), get_args(Aggregate))

    @property
    def columns(self) -> set[str | None]:
        """All that it names."""
        return {self.user, self.service, self.success, *self.user_context, *self.service_context}

    def id_column(self, side: Side) -> str:
        return self.user if side == "user" else self.service

    def context(self, side: Side) -> tuple[str, ...]:
        return self.user_context if side == "user" else self.service_context
