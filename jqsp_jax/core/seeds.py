"""The seeds that users give."""

from jqsp_jax.errors import InputError

SEEDS = range(2**31)  # JAX counts in 32 bits


def check_seed(seed: int) -> None:
    """Raises an `InputError` for a seed that is out of range."""
    if not SEEDS.start <= seed < SEEDS.stop:
        raise InputError(f"the seed must lie between 0 and {SEEDS[-1]}, not {seed}")
