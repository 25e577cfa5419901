"""A fitted model: a predictor, what it learned, and the measurements that it predicts from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jqsp_jax.core.column_names import Side, deduplicate_names
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import find_rows
from jqsp_jax.core.schema import Schema
from jqsp_jax.core.times import Moment
from jqsp_jax.errors import InputError, listing
from jqsp_jax.files import PathLike
from jqsp_jax.ingest.context import with_context
from jqsp_jax.ingest.pairs import AskedPairs, read_pairs
from jqsp_jax.io.formats import Source
from jqsp_jax.models.availability import forecaster_with_availability, scorer_with_availability
from jqsp_jax.models.file import ModelParts, Origin, read_model, write_model
from jqsp_jax.models.interface import (
    Forecast,
    Forecaster,
    HasDistribution,
    HasRawScores,
    HasVectors,
    Inspectable,
    Predictor,
    Rows,
    Scorer,
    Updatable,
    Values,
)
from jqsp_jax.models.registry import DEFAULT, find_predictor, models_with, name_of
from jqsp_jax.reading import read_more
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import History, Run

Ability = TypeVar("Ability")
_PAIRS_PER_TABLE = 1 << 18


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns. It never changes: `update` and `described` return new models.

    Attributes:
        predictor: The method, with its settings.
        data: The measurements and context that predictions draw on.
        state: What the predictor learned.
        history: The loss and the validation error during training.
        gained_availability: Whether an update brought the first outcomes, so that `data` ends in an attribute
            that the predictor was not fitted on.
    """

    predictor: Predictor
    data: Measurements
    state: Tree
    history: History = field(default_factory=list)
    gained_availability: bool = False
    _origin: Origin = field(default_factory=dict)

    @property
    def name(self) -> str:
        return name_of(self.predictor)

    def __repr__(self) -> str:
        return f"Model({self.name}, {self.data!r})"

    def predict(
        self,
        pairs: Source | None = None,
        *,
        level: float = 0.9,
        users: Source | None = None,
        services: Source | None = None,
        allow_unknown: bool = False,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """One row per pair, in the order given and in the units of the training data.

        Args:
            pairs: A table of user and service ids, which may describe newcomers as the measurements did.
                Without one, every pair.
            level: The chance that a pair's value lies between the `_low` and `_high` columns.
            users, services: Context tables that describe newcomers.
            allow_unknown: Treat an id found nowhere as a newcomer with no description.
        """
        model = self.described(users, services, encoding=encoding)
        if pairs is None:
            return pd.concat(model.stream(level=level), ignore_index=True)
        check_level(level)
        asked = read_pairs(pairs, model.data, allow_unknown=allow_unknown, encoding=encoding)
        predictions = pd.concat(model._tables(asked, level), ignore_index=True)
        if isinstance(pairs, pd.DataFrame):
            predictions.index = pairs.index[asked.row_numbers - 1]
        return predictions

    def stream(
        self,
        pairs: Source | None = None,
        *,
        level: float = 0.9,
        allow_unknown: bool = False,
        encoding: str | None = None,
    ) -> Iterator[pd.DataFrame]:
        """As `predict`, in tables of bounded size."""
        check_level(level)
        if pairs is None:
            width = len(self.data.services)
            spans = _spans(len(self.data.users) * width)
            return (self._table(*np.divmod(span, width), level) for span in spans)
        return self._tables(
            read_pairs(pairs, self.data, allow_unknown=allow_unknown, encoding=encoding), level
        )

    def update(
        self,
        more: Source | Measurements,
        *,
        users: Source | None = None,
        services: Source | None = None,
        schema: Schema | PathLike | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        encoding: str | None = None,
    ) -> Model:
        """Adds calls, users and services, with no retraining.

        The new calls join the earlier ones, and each pair's calls are combined anew. A call with a time that
        the model already holds counts once. A log without times is a later period.

        Args:
            more: A later log, which is read by the model's schema, or measurements. It may be empty.
            users: A context table that describes new users.
            services: A context table that describes new services.
            schema: What holds for this log alone, such as a unit or the format of its dates.
            since: Leave out the calls before this time.
            until: Leave out the calls at or after this time.
            encoding: That of the text files, if it is detected wrongly.

        Returns:
            A new model. This one does not change.

        Raises:
            InputError: If the predictor cannot be updated, or the log cannot be read like the first.

        Example:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv"), "imean")
            >>> "office" in model.update("data/office_probes.csv").data.users.ids
            True
        """
        predictor = self._able(Updatable, "be updated")
        newer = read_more(
            more,
            self.data,
            users=users,
            services=services,
            schema=schema,
            since=since,
            until=until,
            encoding=encoding,
        )
        data = self.data.merged(newer).with_bounded_log()
        gained = self.gained_availability or data.attributes != self.data.attributes
        updated = replace(self, data=data, gained_availability=gained)
        return replace(updated, state=predictor.update(self.state, updated._predictor_data))

    def described(
        self, users: Source | None = None, services: Source | None = None, *, encoding: str | None = None
    ) -> Model:
        """The model that also knows the users and services of these context tables."""
        if users is None and services is None:
            return self
        return replace(self, data=with_context(self.data, users, services, encoding=encoding))

    def save(self, path: PathLike) -> None:
        """Writes one file, atomically. It holds the measurements and the context too.

        The file is no more readable than those that the data came from.

        Raises:
            InputError: If `path` holds something other than a model. Also if this model was loaded from
                `path` and someone else has saved there since, because their change would be lost.
        """
        parts = ModelParts(self.predictor, self.data, self.state, self.history, self.gained_availability)
        write_model(path, parts, self._origin)

    def has(self, ability: type) -> bool:
        """Whether the predictor has one of the optional abilities of `jqsp_jax.models.interface`."""
        return isinstance(self.predictor, ability)

    def vectors(self) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]:
        """A vector for each row of `data.users` and of `data.services`."""
        users, services = self._vectors
        return users.copy(), services.copy()

    def inspect(self) -> Tree:
        """Learned quantities by name, such as attention weights."""
        return self._able(Inspectable, "be inspected").inspect(self.state, self._predictor_data)

    def rows(self, side: Side, ids: Iterable[Any]) -> Rows:
        """The rows of these ids among the users or the services."""
        return find_rows(self.data.nodes(side), side, ids)

    def cold(self, side: Side) -> Bool[np.ndarray, " node"]:
        """Which users, or services, have no measurement."""
        return self.data.cold(side)

    def score(self, user: Rows, service: Rows) -> Values:
        """Predictions for pairs given as rows."""
        return self._scorer(*self._checked(user, service))

    def forecast(self, user: Rows, service: Rows, level: float = 0.9) -> Forecast:
        """The prediction, mean and interval of pairs given as rows."""
        check_level(level)
        return self._forecaster(*self._checked(user, service), level)

    def unclipped_score(self, user: Rows, service: Rows) -> Values:
        """As `score`, without any clipping to the training range, which would make the best services tie."""
        return self._unclipped_scorer(*self._checked(user, service))

    @cached_property
    def _predictor_data(self) -> Measurements:
        """The measurements of the attributes that the predictor was fitted on."""
        return self.data.select(self.data.attribute_names[:-1]) if self.gained_availability else self.data

    @cached_property
    def _scorer(self) -> Scorer:
        return self._completed(self.predictor.scorer(self.state, self._predictor_data))

    @cached_property
    def _unclipped_scorer(self) -> Scorer:
        if not isinstance(self.predictor, HasRawScores):
            return self._scorer
        return self._completed(self.predictor.unclipped_scorer(self.state, self._predictor_data))

    @cached_property
    def _forecaster(self) -> Forecaster:
        forecaster = self._able(HasDistribution, "give intervals").forecaster(
            self.state, self._predictor_data
        )
        return forecaster_with_availability(forecaster, self.data) if self.gained_availability else forecaster

    def _completed(self, scorer: Scorer) -> Scorer:
        return scorer_with_availability(scorer, self.data) if self.gained_availability else scorer

    @cached_property
    def _vectors(self) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]:
        return self._able(HasVectors, "give vectors").vectors(self.state, self._predictor_data)

    def _able(self, ability: Callable[..., Ability], action: str) -> Ability:
        protocol = cast(type, ability)
        if not self.has(protocol):
            raise InputError(
                f"{self.name} cannot {action}; these models can: {listing(models_with(protocol))}"
            )
        return cast(Ability, self.predictor)

    def _checked(self, user: Rows, service: Rows) -> tuple[Rows, Rows]:
        """JAX would answer for a row out of range, with another node's values."""
        user, service = np.asarray(user), np.asarray(service)
        for side, rows, nodes in (("user", user, self.data.users), ("service", service, self.data.services)):
            if len(rows) and not 0 <= rows.min() <= rows.max() < len(nodes):
                raise InputError(f"{side} rows must lie between 0 and {len(nodes) - 1}")
        return user.astype(np.int32), service.astype(np.int32)

    def _tables(self, pairs: AskedPairs, level: float) -> Iterator[pd.DataFrame]:
        # A model keeps its compiled scorer, so it is replaced only for the sake of newcomers.
        model = self if pairs.data is self.data else replace(self, data=pairs.data)
        return (
            model._table(pairs.user[span], pairs.service[span], level) for span in _spans(len(pairs.user))
        )

    def _table(self, user: Rows, service: Rows, level: float) -> pd.DataFrame:
        if self.has(HasDistribution):
            parts = dict(
                zip(("", "_mean", "_low", "_high"), self.forecast(user, service, level), strict=True)
            )
        else:
            parts = {"": self.score(user, service)}
        parts["_measured"] = self.data.lookup(user, service)
        names = list(enumerate(self.data.attribute_names))
        columns: list[tuple[str, Any]] = [
            ("user", self.data.users.ids.array.take(user)),
            ("service", self.data.services.ids.array.take(service)),
            *((name, parts[""][:, a]) for a, name in names),
            *((name + end, values[:, a]) for a, name in names for end, values in parts.items() if end),
            ("cold", self.data.cold_sides(user, service)),
        ]
        return pd.DataFrame(deduplicate_names(columns))


def fit(
    data: Measurements,
    model: str | Predictor | type[Predictor] = DEFAULT,
    /,
    *,
    seed: int = 0,
    devices: int = 1,
    progress: Callable[[float, dict[str, float]], None] = Run.progress,
    **settings: Any,
) -> Model:
    """Fits a model to measurements.

    Args:
        model: A built-in name, `package:Name`, or a predictor of your own.
        devices: How many devices share each training step.
        progress: Called after each validation with the share done and the newest history entry.
        **settings: The model's settings, such as `effort="quick"`.
    """
    if not isinstance(data, Measurements):
        raise InputError(f"fit takes measurements, not a {type(data).__name__}; pass it through `read` first")
    predictor = find_predictor(model, **settings)
    for name, values in zip(data.attribute_names, data.values.T, strict=True):
        if np.isnan(values).all():
            raise InputError(f"the training data has no value of {name}; leave that attribute out")
    if devices > 1:
        from jqsp_jax.training.devices import check_devices  # the baselines run without JAX

        check_devices(devices)
    fitted = predictor.fit(data, Run(seed, devices, progress))
    return Model(predictor, data.with_bounded_log(), fitted.state, fitted.history)


def load(path: PathLike, predictor: str | Predictor | type[Predictor] | None = None) -> Model:
    """Opens a saved model. It imports no code that the file names, so pass any `predictor` of your own."""
    parts, origin = read_model(path, predictor)
    return Model(*parts, origin)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"the level must lie between 0 and 1, such as 0.9, not {level}")


def _spans(total: int) -> Iterator[Rows]:
    for start in range(0, max(total, 1), _PAIRS_PER_TABLE):
        yield np.arange(start, min(start + _PAIRS_PER_TABLE, total))
