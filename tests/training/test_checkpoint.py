"""A fit that is interrupted and resumed ends exactly as one that ran through."""

import stat
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from small_models import SETTINGS, small_split

import jqsp_jax as jq
from jqsp_jax.training.ensemble import train_members
from jqsp_jax.training.loop import train
from jqsp_jax.training.schedule import TrainingSchedule, cosine


@dataclass(frozen=True)
class NoisyMean:
    """Finds the mean from noisy samples. It has an optimiser's state and a mutable collection."""

    size: int = 1

    def initialise(self, key, data):
        return {"params": jax.random.normal(key, (self.size,)), "count": jnp.zeros(())}

    def sample(self, key, data, shard):
        return data, jax.random.normal(key, (1,))

    def loss(self, variables, data, noise, key, shard):
        return jnp.sum((variables["params"] - data - noise) ** 2), {"count": variables["count"] + 1}

    def validate(self, variables, data):
        return jnp.abs(variables["params"] - data).sum()

    def optimiser(self, steps):
        return optax.adam(cosine(0.3, steps))


@dataclass(frozen=True)
class Means(jq.Settings):
    """Two loops in a row with one `Run`, and then an ensemble."""

    rounds: int = 40
    patience: int = 3

    def task(self):
        return NoisyMean()

    def fit(self, data, run):
        schedule = TrainingSchedule(self.rounds, 10, self.patience, averaging=0.5, stretch=2)
        fits = [train(self.task(), np.float32(mean), schedule, run) for mean in (1, 30)]
        fits += train_members(self.task(), np.float32(2), schedule, run, 2)
        return jq.Fit({"fits": [fit.state for fit in fits], "histories": [fit.history for fit in fits]})

    def scorer(self, state, data):
        return lambda user, service: np.ones((len(user), 2))


class Interruption(Exception):
    pass


def interrupted(after, *arguments, **options):
    seen = []

    def progress(done, entry):
        seen.append(entry)
        if len(seen) >= after:
            raise Interruption

    with pytest.raises(Interruption):
        jq.fit(*arguments, progress=progress, **options)


def counted(*arguments, **options):
    entries = []
    return jq.fit(*arguments, progress=lambda done, entry: entries.append(entry), **options), len(entries)


def assert_same(model, expected):
    jax.tree.map(np.testing.assert_array_equal, model.state, expected.state)
    assert model.history == expected.history


@pytest.fixture
def data():
    return small_split()[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


def test_a_fit_resumes_from_any_validation(data, path):
    expected, total = counted(data, Means)
    stopped_early, stretched, *_ = (history[-1]["step"] for history in expected.state["histories"])
    assert stopped_early < 40 < stretched
    for after in range(1, total + 1, 6):
        interrupted(after, data, Means, checkpoint=path)
        resumed, reports = counted(data, Means, checkpoint=path)
        assert_same(resumed, expected)
        assert reports <= total - after + 4  # each of the four loops reports once if it had ended
        path.unlink()


def test_a_finished_fit_trains_nothing(data, path):
    path.touch()  # as `mktemp` leaves it
    expected = jq.fit(data, Means, checkpoint=path)
    written = path.stat().st_mtime_ns
    assert_same(jq.fit(data, Means, checkpoint=path), expected)
    assert path.stat().st_mtime_ns == written


def test_the_checkpoint_of_another_fit_is_refused_and_kept(data, path, monkeypatch):
    interrupted(1, data, Means, checkpoint=path)
    before = path.read_bytes()

    def refused(difference, *arguments, **options):
        with pytest.raises(jq.InputError, match=f"differs in the {difference}"):
            jq.fit(*arguments, checkpoint=path, **options)

    refused("seed: it was 0, and is now 1", data, Means, seed=1)
    refused("setting patience: it was 3, and is now 4", data, Means, patience=4)
    refused("data", replace(data, values=data.values * 2), Means)
    refused("data", replace(data, users=data.users.without_context()), Means)
    refused("model", data, "imean")
    monkeypatch.setattr(Means, "task", lambda self: NoisyMean(size=2))
    refused("network", data, Means)
    assert path.read_bytes() == before


def test_no_other_file_is_replaced_and_a_damaged_one_is_refused(data, path):
    jq.fit(data, "imean").save(path)
    with pytest.raises(jq.InputError, match="is not a jqsp checkpoint file"):
        jq.fit(data, Means, checkpoint=path)
    assert jq.load(path).name == "imean"

    path.unlink()
    interrupted(1, data, Means, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-5] + b"wrong")
    with pytest.raises(jq.InputError, match="damaged"):
        jq.fit(data, Means, checkpoint=path)


def test_a_checkpoint_is_as_private_as_the_data(data, path, tmp_path):
    log = tmp_path / "log.csv"
    data.frame().to_csv(log, index=False)
    log.chmod(0o600)
    interrupted(1, jq.read(log), Means, checkpoint=path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_command_refuses_a_checkpoint_that_cannot_serve(jqsp, path):
    command = "fit", "data.csv", "--checkpoint", path
    assert "a file of its own" in jqsp(*command, "-o", path, code=2).stderr
    assert "across processes" in jqsp(*command, "-o", f"{path}.jqsp", "--cluster", "x", 2, 0, code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "after"), [("single-mgcn", {}, 13), ("jqsp-plus", {"members": 2}, 3)]
)
def test_a_built_in_model_resumes_to_the_same_weights(name, settings, after, data, path):
    settings = SETTINGS[name] | settings
    expected, total = counted(data, name, **settings)
    interrupted(after, data, name, checkpoint=path, **settings)
    resumed, reports = counted(data, name, checkpoint=path, **settings)
    assert_same(resumed, expected)
    assert reports < total
