"""Planning the runs of each job, and doing those that are missing."""

from dataclasses import dataclass, field

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.conditions import OFFICIAL, Conditions
from jqsp_jax.evaluation.benchmark.fitting import fit_and_score
from jqsp_jax.evaluation.benchmark.jobs import CandidateRuns, Job, JobResult, gather_job_result
from jqsp_jax.evaluation.benchmark.model_specs import ComparedModel, ModelSpec
from jqsp_jax.evaluation.benchmark.splits import Split, drawn_split, given_split, later_split
from jqsp_jax.evaluation.benchmark.store.records import Record
from jqsp_jax.evaluation.benchmark.store.run_store import RunStore, run_name
from jqsp_jax.evaluation.held_out import HeldOutPairs


@dataclass(frozen=True)
class JobRunner:
    """Does any job of one benchmark. Each worker process gets a copy.

    Attributes:
        data: The measurements to split; with `test`, the training set.
        test: The user's own test pairs or those of a split by time, if there are any.
        models: The models, by label.
        store: Where the runs are kept.
        by_time: Whether `test` holds the calls that came after `data`.
        conditions: How the splits depart from the official protocol.
    """

    data: Measurements
    test: HeldOutPairs | None
    models: dict[str, ComparedModel]
    store: RunStore
    by_time: bool = False
    conditions: Conditions = OFFICIAL
    _latest_split: dict[tuple[float, int], Split] = field(default_factory=dict)

    def split(self, density: float, seed: int) -> Split:
        """Makes a split. Only the latest is cached, since splits are large and jobs come in their order."""
        if (density, seed) not in self._latest_split:
            self._latest_split.clear()
            if self.test is None:
                split = drawn_split(self.data, density, seed, self.conditions)
            elif self.by_time:
                split = later_split(self.data, self.test, seed, self.conditions)
            else:
                split = given_split(self.data, self.test, seed, self.conditions)
            self._latest_split[density, seed] = split
        return self._latest_split[density, seed]

    def plan(self, model: ComparedModel, split: Split, *, reuse_stale: bool) -> Job:
        """Names the runs of one model on one split. With `reuse_stale`, stale runs fill any gaps."""

        def name(spec: ModelSpec, *, validate: bool) -> str:
            current = run_name(spec, split, validate, self.store.extra)
            # `find` also refuses a run in a newer format, so it is called even without `reuse_stale`.
            if self.store.find(current) is None and reuse_stale:
                return self.store.find_stale(spec, split, validate) or current
            return current

        sweep = tuple(
            CandidateRuns(setting, value, name(spec, validate=True), name(spec, validate=False))
            for setting, value, spec in model.candidates
        )
        run = "" if sweep else name(model.spec, validate=False)
        return Job(model.label, split.density, split.seed, run, sweep)

    def stored_result(self, job: Job) -> JobResult | None:
        """Gives the job's result if all its runs are in the store, and otherwise None."""
        return gather_job_result(job, self.store.find, self.data.attribute_names)

    def complete(self, job: Job) -> JobResult:
        """Does the job's missing runs, stores them, and gives its result."""
        model = self.models[job.label]
        split = self.split(job.density, job.seed)
        specs = {job.run: model.spec}
        for runs, candidate in zip(job.sweep, model.candidates, strict=True):
            specs[runs.validation_run] = candidate.spec
            specs[runs.refit] = candidate.spec
        validation_runs = {runs.validation_run for runs in job.sweep}

        def find_or_fit(name: str) -> Record:
            if record := self.store.find(name):
                return record
            validate = name in validation_runs
            run_result, predicted = fit_and_score(specs[name], split, self.store.extra, validate=validate)
            return self.store.save(specs[name], split, validate, run_result, predicted)

        try:
            result = gather_job_result(job, find_or_fit, self.data.attribute_names)
        except InputError as error:
            raise InputError(f"{model.label} on the split {split.name}: {error}") from error
        assert result is not None
        return result
