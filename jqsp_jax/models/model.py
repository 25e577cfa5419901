"""A fitted model: a predictor, what it learned, and the measurements that it predicts from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import find_rows
from jqsp_jax.core.schema import Schema
from jqsp_jax.core.times import Moment
from jqsp_jax.errors import InputError, argument, listing
from jqsp_jax.files import PathLike
from jqsp_jax.ingest.context import with_context
from jqsp_jax.ingest.opening import Sources
from jqsp_jax.ingest.pairs import AskedPairs, read_pairs
from jqsp_jax.io.formats import Source
from jqsp_jax.models.availability import forecaster_with_availability, scorer_with_availability
from jqsp_jax.models.batches import in_batches
from jqsp_jax.models.file import ModelParts, Origin, read_model, write_model
from jqsp_jax.models.interface import (
    Forecast,
    Forecaster,
    HasDistribution,
    HasHeldOutErrors,
    HasRawScores,
    HasVectors,
    Inspectable,
    Predictor,
    Preparable,
    Prepared,
    Rows,
    Scorer,
    Updatable,
    Values,
)
from jqsp_jax.models.newcomers import adds_only_newcomers
from jqsp_jax.models.next_period import NextPeriod, time_rules_for
from jqsp_jax.models.prediction_table import prediction_table
from jqsp_jax.models.registry import DEFAULT, find_predictor, models_with, name_of
from jqsp_jax.models.resuming import open_checkpoint
from jqsp_jax.models.trust import trust_line
from jqsp_jax.reading import both_sides, read_more
from jqsp_jax.storage import Tree
from jqsp_jax.timeline.timeline import Timeline
from jqsp_jax.training.run import History, Run

Ability = TypeVar("Ability")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model, as `fit` and `load` return it.

    A model never changes: `update` and `described` return new ones. Several threads can use one model.

    Attributes:
        predictor: The method, with its settings.
        data: The measurements and context that predictions draw on.
        state: What the predictor learned.
        history: The loss and the validation error during training.
        gained_availability: Whether an update brought the first outcomes, so that `data` ends in an
            attribute that the predictor was not fitted on.
        time_rules: How the next period follows from the calls, if the log has times or repeated calls.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv", attributes="rt"), "imean")
        >>> model.name, model.data.attribute_names
        ('imean', ('rt',))
    """

    predictor: Predictor
    data: Measurements
    state: Tree
    history: History = field(default_factory=list)
    gained_availability: bool = False
    time_rules: Tree | None = None
    _origin: Origin = field(default_factory=dict)
    # This model without its newcomers, whose work it shares. `replace` drops it, so it cannot go stale.
    _earlier: Model | None = field(default=None, init=False)

    @property
    def name(self) -> str:
        """The predictor's built-in name, or `package:Name` for one of your own."""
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
        """Predicts every attribute for a table of pairs.

        If the log has times or repeated calls, the prediction is the value to expect in the next period. It
        weighs the pair's own calls against what the predictor expects from the rest.

        Args:
            pairs: A table of user and service ids. It may describe new ids as the log did. Without a table,
                every pair is predicted.
            level: The probability that a pair's value lies inside its interval.
            users: A context table that describes new users.
            services: A context table that describes new services.
            allow_unknown: Treat an id that is found nowhere as a new node with no description.
            encoding: That of the text files, if it is detected wrongly.

        Returns:
            One row per pair, in the order given and in the units of the log. The columns are `user`,
            `service`, and a prediction named after each attribute. Then come `rt_mean`, `rt_low` and
            `rt_high` if the model has a distribution, and `rt_measured`; likewise for each other attribute.
            A log with times or repeats adds `rt_p95` if calls are many, and `calls` and `last_call`.
            The last column, `cold`, says which side of the pair has no measurement.

        Raises:
            InputError: If an id is unknown, or the level is not between 0 and 1.

        Examples:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv", attributes="rt"), "imean")
            >>> model.predict("data/pairs.csv").columns.tolist()
            ['user', 'service', 'rt', 'rt_measured', 'calls', 'last_call', 'cold']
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
        """Predicts in tables of bounded size, so that memory does not grow with the number of pairs.

        Args:
            pairs: A table of user and service ids. Without one, every pair is predicted.
            level: The probability that a pair's value lies inside its interval.
            allow_unknown: Treat an id that is found nowhere as a new node with no description.
            encoding: That of the text file, if it is detected wrongly.

        Returns:
            Tables that together are what `predict` returns.

        Raises:
            InputError: If an id is unknown, or the level is not between 0 and 1.

        Examples:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv", attributes="rt"), "imean")
            >>> [len(table) for table in model.stream("data/pairs.csv")]
            [12]
        """
        check_level(level)
        if pairs is None:
            width = len(self.data.services)
            batches = (np.arange(part.start, part.stop) for part in in_batches(len(self.data.users) * width))
            return (self._table(batch // width, batch % width, level) for batch in batches)
        return self._tables(
            read_pairs(pairs, self.data, allow_unknown=allow_unknown, encoding=encoding), level
        )

    def update(
        self,
        more: Sources | Measurements,
        *,
        users: Source | None = None,
        services: Source | None = None,
        nodes: Source | None = None,
        schema: Schema | PathLike | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        encoding: str | None = None,
    ) -> Model:
        """Adds calls, users and services, with no retraining.

        The new calls join the earlier ones, and each pair's calls are combined anew. A call with a time that
        the model already holds counts once. A log without times is a later period.

        Args:
            more: A later log, which is read by the model's schema, or measurements. It may be empty,
                and may be several files or a folder.
            users: A context table that describes new users.
            services: A context table that describes new services.
            nodes: One table in place of those two, for a mesh.
            schema: What holds for this log alone, such as a unit or the format of its dates.
            since: Leave out the calls before this time.
            until: Leave out the calls at or after this time.
            encoding: That of the text files, if it is detected wrongly.

        Returns:
            A new model. This one does not change.

        Raises:
            InputError: If the predictor cannot be updated, or the log cannot be read like the first.

        Examples:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv"), "imean")
            >>> "office" in model.update("data/office_probes.csv").data.users.ids
            True
        """
        predictor = self._predictor_with(Updatable, "be updated")
        if nodes is not None and not self.data.schema.mesh:
            raise InputError(
                f"this model's log is no mesh, so give {argument('users')} and {argument('services')} "
                f"in place of {argument('nodes')}"
            )
        users, services = both_sides(users, services, nodes)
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
        time_rules = time_rules_for(data, self.time_rules)
        updated = replace(self, data=data, gained_availability=gained, time_rules=time_rules)
        if _are_alike(self._predictor_data, updated._predictor_data):
            return updated
        return replace(updated, state=predictor.update(self.state, updated._predictor_data))

    def described(
        self, users: Source | None = None, services: Source | None = None, *, encoding: str | None = None
    ) -> Model:
        """Adds users or services that have no measurement yet, or changes the context of known ones.

        Args:
            users: A context table with a row per user.
            services: A context table with a row per service.
            encoding: That of the text files, if it is detected wrongly.

        Returns:
            A model that knows these nodes too.

        Raises:
            InputError: If a table has no id column, or describes one id in two ways.

        Examples:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv", attributes="rt"), "imean")
            >>> model.described(users="data/office.csv").data.users.ids[-1]
            'office'
        """
        if users is None and services is None:
            return self
        return self._with_nodes_of(with_context(self.data, users, services, encoding=encoding))

    def timeless(self) -> Model:
        """Sets aside the times of the calls, and each pair's own course.

        Returns:
            A model that gives the plain predictor's answer for every pair: its value over the whole log,
            and not that of the next period.

        Examples:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv", attributes="rt"), "imean").timeless()
            >>> model.predict().groupby("service")["rt"].nunique().max().item()
            1
        """
        return self._plain

    def save(self, path: PathLike) -> None:
        """Writes the model to one file, atomically.

        The file also holds the calls and the context. It is no more readable than the files that they came
        from.

        Args:
            path: The file to write.

        Raises:
            InputError: If `path` holds something other than a model. Also if this model was loaded from
                `path` and someone else has saved there since, because their change would be lost.

        Examples:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv", attributes="rt"), "imean")
            >>> model.save("qos.jqsp")
            >>> jq.load("qos.jqsp").name
            'imean'
        """
        parts = ModelParts(
            self.predictor, self.data, self.state, self.history, self.gained_availability, self.time_rules
        )
        write_model(path, parts, self._origin)

    def has(self, ability: type) -> bool:
        """Tells whether the predictor has an optional ability.

        Args:
            ability: `HasDistribution`, `HasVectors`, `HasRawScores`, `HasHeldOutErrors`, `Updatable` or
                `Inspectable`.

        Returns:
            Whether it has.

        Examples:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv", attributes="rt"), "imean")
            >>> model.has(jq.Updatable), model.has(jq.HasDistribution)
            (True, False)
        """
        return isinstance(self.predictor, ability)

    def vectors(self) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]:
        """Gives the embeddings of the users and of the services.

        Returns:
            A matrix with a row for each row of `data.users`, and one for `data.services`.

        Raises:
            InputError: If the predictor has no embeddings.

        Examples:
            >>> import jqsp_jax as jq
            >>> users, services = jq.fit(jq.simulate(6, 9, attributes=["rt"]), "pmf", rank=2).vectors()
            >>> users.shape, services.shape
            ((6, 2), (9, 2))
        """
        users, services = self._vectors
        return users.copy(), services.copy()

    def inspect(self) -> Tree:
        """Gives learned quantities that are worth a look, such as attention weights.

        Returns:
            The quantities by name.

        Raises:
            InputError: If the predictor has none to show.
        """
        return self._predictor_with(Inspectable, "be inspected").inspect(self.state, self._predictor_data)

    def trust(self) -> str:
        """Says in one line how far to trust the predictions.

        Returns:
            The typical error on held-out pairs, beside that of each service's median, as the fit measured
            them. The line is empty for a model that measures none.

        Examples:
            >>> import jqsp_jax as jq
            >>> jq.fit(jq.read("data/probes.csv"), "imean").trust()
            ''
        """
        if not isinstance(self.predictor, HasHeldOutErrors):
            return ""
        return trust_line(self.predictor.held_out_errors(self.state), self.data)

    def rows(self, side: Side, ids: Iterable[Any]) -> Rows:
        """Turns ids into the row numbers that `score` and `forecast` take.

        Args:
            side: "user" or "service".
            ids: The ids.

        Returns:
            Each id's row in `data.users` or `data.services`.

        Raises:
            InputError: If an id is unknown.

        Examples:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv", attributes="rt"), "imean")
            >>> model.rows("user", ["probe-02", "probe-00"]).tolist()
            [2, 0]
        """
        return find_rows(self.data.nodes(side), side, ids)

    def cold(self, side: Side) -> Bool[np.ndarray, " node"]:
        """Tells which users, or services, have no measurement.

        Args:
            side: "user" or "service".

        Returns:
            A flag for each row of that side.
        """
        return self.data.cold(side)

    def score(self, user: Rows, service: Rows) -> Values:
        """Predicts for pairs that are given as rows, with no tables in between.

        Args:
            user: Each pair's row among the users; see `rows`.
            service: Each pair's row among the services.

        Returns:
            The predictions in the units of the log, with a column per attribute.

        Raises:
            InputError: If a row is out of range.

        Examples:
            >>> import jqsp_jax as jq
            >>> model = jq.fit(jq.read("data/probes.csv", attributes="rt"), "imean")
            >>> model.score([0, 0, 1], [3, 4, 3]).shape
            (3, 1)
        """
        return self._expected(lambda: self._plain._scorer, user, service)

    def forecast(self, user: Rows, service: Rows, level: float = 0.9) -> Forecast:
        """Predicts with intervals, for pairs that are given as rows.

        Args:
            user: Each pair's row among the users; see `rows`.
            service: Each pair's row among the services.
            level: The probability that a pair's value lies inside its interval.

        Returns:
            Each pair's prediction, mean and interval.

        Raises:
            InputError: If the predictor has no distribution, or a row or the level is out of range.
        """
        check_level(level)
        rows = self._checked_rows(user, service)
        if self.next_period is None or not self.has(HasDistribution):
            return self._plain._forecaster(*rows, level)
        return self.next_period.forecast(*rows, lambda *asked: self._plain._forecaster(*asked), level)

    def unclipped_score(self, user: Rows, service: Rows) -> Values:
        """Predicts without clipping to the measured range, where the best services would tie.

        Args:
            user: Each pair's row among the users; see `rows`.
            service: Each pair's row among the services.

        Returns:
            Values to rank by, with a column per attribute.

        Raises:
            InputError: If a row is out of range.
        """
        return self._expected(lambda: self._plain._unclipped_scorer, user, service)

    @cached_property
    def next_period(self) -> NextPeriod | None:
        """What the calls say about the next period; None if the log has no times and no repeated calls."""
        if self.time_rules is None:
            return None
        if self._earlier is not None and len(self._earlier.data.services) == len(self.data.services):
            return self._earlier.next_period  # it serves new users, but it has a row for each service
        return NextPeriod(Timeline(self.data), self.time_rules)

    @property
    def _plain(self) -> Model:
        """The model without time. It holds the predictor's prepared work, which both of them use."""
        return self if self.time_rules is None else self._without_time_rules

    @cached_property
    def _without_time_rules(self) -> Model:
        return self._sharing(None if self._earlier is None else self._earlier._plain, time_rules=None)

    def _with_nodes_of(self, data: Measurements) -> Model:
        """The model for `data`, which has the same pairs and calls, and other nodes."""
        earlier = self._earlier or self
        return self._sharing(earlier if adds_only_newcomers(earlier.data, data) else None, data=data)

    def _sharing(self, earlier: Model | None, **changes: Any) -> Model:
        """As `replace`, for a model that differs from `earlier` only by newcomers."""
        model = replace(self, **changes)
        object.__setattr__(model, "_earlier", earlier)
        return model

    def _expected(self, prepared: Callable[[], Scorer], user: Rows, service: Rows) -> Values:
        """Preparing a scorer can take long, so it waits until some pair needs it."""
        rows = self._checked_rows(user, service)
        if self.next_period is None:
            return prepared()(*rows)
        return self.next_period.points(*rows, lambda user, service: prepared()(user, service))

    @cached_property
    def _predictor_data(self) -> Measurements:
        """The measurements of the attributes that the predictor was fitted on."""
        return self.data.select(self.data.attribute_names[:-1]) if self.gained_availability else self.data

    @cached_property
    def _prepared(self) -> Prepared:
        earlier = None if self._earlier is None else self._earlier._prepared
        return cast(Preparable, self.predictor).scorer_and_forecaster(
            self.state, self._predictor_data, earlier
        )

    @cached_property
    def _scorer(self) -> Scorer:
        if self.has(Preparable):
            return self._with_gained_availability(self._prepared.score)
        return self._with_gained_availability(self.predictor.scorer(self.state, self._predictor_data))

    @cached_property
    def _unclipped_scorer(self) -> Scorer:
        if not isinstance(self.predictor, HasRawScores):
            return self._scorer
        return self._with_gained_availability(
            self.predictor.unclipped_scorer(self.state, self._predictor_data)
        )

    @cached_property
    def _forecaster(self) -> Forecaster:
        predictor = self._predictor_with(HasDistribution, "give intervals")
        forecaster: Forecaster = (
            self._prepared.forecast
            if self.has(Preparable)
            else predictor.forecaster(self.state, self._predictor_data)
        )
        return forecaster_with_availability(forecaster, self.data) if self.gained_availability else forecaster

    def _with_gained_availability(self, scorer: Scorer) -> Scorer:
        return scorer_with_availability(scorer, self.data) if self.gained_availability else scorer

    @cached_property
    def _vectors(self) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]:
        return self._predictor_with(HasVectors, "give vectors").vectors(self.state, self._predictor_data)

    def _predictor_with(self, ability: Callable[..., Ability], action: str) -> Ability:
        protocol = cast(type, ability)
        if not self.has(protocol):
            raise InputError(
                f"{self.name} cannot {action}; these models can: {listing(models_with(protocol))}"
            )
        return cast(Ability, self.predictor)

    def _checked_rows(self, user: Rows, service: Rows) -> tuple[Rows, Rows]:
        """Refuses a row that is out of range, for which JAX would answer with another node's values."""
        user = np.asarray(user)
        service = np.asarray(service)
        for side, rows, nodes in (("user", user, self.data.users), ("service", service, self.data.services)):
            if len(rows) and not 0 <= rows.min() <= rows.max() < len(nodes):
                raise InputError(f"{side} rows must lie between 0 and {len(nodes) - 1}")
        return user.astype(np.int32), service.astype(np.int32)

    def _tables(self, pairs: AskedPairs, level: float) -> Iterator[pd.DataFrame]:
        # A model keeps its compiled scorer, so it is replaced only for the sake of newcomers.
        model = self if pairs.data is self.data else self._with_nodes_of(pairs.data)
        batches = in_batches(len(pairs.user))
        return (model._table(pairs.user[batch], pairs.service[batch], level) for batch in batches)

    def _table(self, user: Rows, service: Rows, level: float) -> pd.DataFrame:
        predicted = (
            self.forecast(user, service, level) if self.has(HasDistribution) else self.score(user, service)
        )
        return prediction_table(self.data, user, service, predicted, self.next_period)


def fit(
    data: Measurements,
    model: str | Predictor | type[Predictor] = DEFAULT,
    /,
    *,
    seed: int = 0,
    devices: int = 1,
    progress: Callable[[float, dict[str, float]], None] = Run.progress,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Model:
    """Fits a model to measurements.

    Args:
        data: What `read`, `simulate` or `split` returned.
        model: A built-in name such as "jqsp-plus", `package:Name`, or a predictor of your own.
        seed: The source of all randomness.
        devices: How many devices share each training step.
        progress: Called after each validation, with the fraction done and the newest history entry.
        checkpoint: A file in which a network's training is saved after each validation. If it exists, the
            fit goes on from there, and ends with the same model as if it had never stopped.
        **settings: The model's settings, such as `effort="quick"`.

    Returns:
        The fitted model.

    Raises:
        InputError: If the model or a setting is unknown, a value is out of range, there is too little
            data, or `checkpoint` is a file of another kind or of another fit.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv"), "upcc", neighbours=5)
        >>> model.predictor.neighbours
        5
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
    run = Run(seed, devices, progress)
    if checkpoint is not None:
        run = replace(run, checkpoint=open_checkpoint(checkpoint, predictor, data, seed))
    fitted = predictor.fit(data, run)
    data = data.with_bounded_log()
    return Model(predictor, data, fitted.state, fitted.history, time_rules=time_rules_for(data))


def load(path: PathLike, predictor: str | Predictor | type[Predictor] | None = None) -> Model:
    """Opens a model that `Model.save` wrote, in this release or an earlier one.

    Args:
        path: The model file.
        predictor: The predictor of your own that it was fitted with, if any. A file holds no code, and
            loading never imports code that a file names.

    Returns:
        The model.

    Raises:
        InputError: If the file is no model, is damaged or is too new, or if `predictor` is not the one that
            it was fitted with.

    Examples:
        >>> import jqsp_jax as jq
        >>> jq.fit(jq.read("data/probes.csv"), "imean").save("qos.jqsp")
        >>> jq.load("qos.jqsp").data.attribute_names
        ('rt', 'tp', 'availability')
    """
    parts, origin = read_model(path, predictor)
    return Model(*parts, origin)


def _are_alike(old: Measurements, new: Measurements) -> bool:
    """Whether an update has left the nodes, the pairs and their values as they were."""
    same_nodes = all(old.nodes(side).context.equals(new.nodes(side).context) for side in SIDES)
    return same_nodes and np.array_equal(old.values, new.values, equal_nan=True)


def check_level(level: float) -> None:
    """Raises an `InputError` unless the level of an interval lies between 0 and 1."""
    if not 0 < level < 1:
        raise InputError(f"the level must lie between 0 and 1, such as 0.9, not {level}")
