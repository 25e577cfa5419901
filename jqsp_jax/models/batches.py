"""Predicting many pairs a batch at a time, so that memory does not grow with their number."""

from collections.abc import Iterator

PAIRS_PER_BATCH = 1 << 18  # a table of this many predictions takes a few tens of MB


def in_batches(total: int, size: int = PAIRS_PER_BATCH) -> Iterator[slice]:
    """Cuts `range(total)` into slices of at most `size`. There is always one, so that a result has columns.

    Examples:
        >>> [(batch.start, batch.stop) for batch in in_batches(5, size=2)]
        [(0, 2), (2, 4), (4, 5)]
    """
    for start in range(0, max(total, 1), size):
        yield slice(start, min(start + size, total))
