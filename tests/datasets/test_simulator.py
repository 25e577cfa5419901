import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.errors import InputError
from jqsp_jax.reading import read

ROOT = Path(__file__).parents[2]
NETWORK = simulate(attributes=("rt", "tp", "reliability"))


def test_the_seed_decides_the_network():
    assert simulate(5, 9, seed=1).frame().equals(simulate(5, 9, seed=1).frame())
    assert not simulate(5, 9, seed=1).frame().equals(simulate(5, 9, seed=2).frame())


def test_it_behaves_like_a_network():
    calls = NETWORK.frame()
    closeness = (
        NETWORK.users.unit_vectors()[NETWORK.user] * NETWORK.services.unit_vectors()[NETWORK.service]
    ).sum(1)
    assert calls.rt[closeness < 0].median() > 2 * calls.rt[closeness > 0.99].median()
    reply = (calls.rt * calls.tp).groupby(calls.service)
    np.testing.assert_allclose(reply.min(), reply.max())
    assert 10 * calls.rt.median() < calls.rt.max() < 20
    assert set(calls.reliability[calls.rt.isna()]) == {0}
    assert calls.reliability.between(0, 1).all()


def test_its_tables_read_back_as_the_same_measurements():
    users, services = (NETWORK.nodes(side).context.rename_axis(side) for side in ("user", "service"))
    data = read(NETWORK.frame(), users=users, services=services)
    pd.testing.assert_frame_equal(data.frame(), NETWORK.frame())
    assert data.services.fields == NETWORK.services.fields
    pd.testing.assert_frame_equal(data.services.context, NETWORK.services.context)


def test_a_large_sparse_network_is_never_dense():
    tracemalloc.start()
    data = simulate(10_000, 10_000, 1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # one byte per cell would be 100e6
    assert 9_900 < len(data) <= 10_000
    assert (np.diff(data.service.astype(int) * 10_000 + data.user) > 0).all()


def test_limits():
    with pytest.raises(InputError, match="2,000,000,000 pairs need 89 GiB"):
        simulate(10_000, 200_000)
    with pytest.raises(InputError, match="a density above 0"):
        simulate(density=0)
    with pytest.raises(InputError, match="did you mean 'reliability'"):
        simulate(attributes=["reliable"])


def test_the_example_files_are_what_their_script_writes(tmp_path):
    runpy.run_path(str(ROOT / "experiments/write_examples.py"))["write_examples"](tmp_path)
    for name in ("probes", "users", "services", "pairs", "newcomers"):
        written, kept = (pd.read_csv(folder / f"{name}.csv") for folder in (tmp_path, ROOT / "data"))
        pd.testing.assert_frame_equal(written, kept)
