import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def explicit_ranks():
    """Makes it an error to broadcast arrays of different ranks, which can hide a wrong axis."""
    with jax.numpy_rank_promotion("raise"):
        yield
