"""Working on the cells of a study in several processes, each with a GPU of its own if there are any."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from multiprocessing.queues import SimpleQueue

from jqsp_jax.compile_cache import heal_when_damaged
from jqsp_jax.evaluation.benchmark.cells import Cell, Outcome
from jqsp_jax.evaluation.benchmark.study import Study
from jqsp_jax.evaluation.benchmark.trials import device_kind

logger = logging.getLogger(__name__)
_SPAWN = multiprocessing.get_context("spawn")  # JAX does not survive a fork
_study: Study


def run_cells(study: Study, cells: Sequence[Cell], jobs: int) -> Iterator[tuple[Cell, Outcome]]:
    """Yields the cells as they finish."""
    if not cells:
        return
    if jobs == 1:
        logger.info(f"Device: {device_kind()}")
        yield from map(study.run, cells)
        return
    # Counting GPUs starts JAX on all of them, so a short-lived process does it.
    with ProcessPoolExecutor(1, _SPAWN) as pool:
        with _interrupt_held():
            found = pool.submit(_find_gpus)
        kind, count = found.result()
    logger.info(f"Device: {kind}{f' x {min(count, jobs)}' if count > 1 else ''}, for {jobs} jobs")
    places: SimpleQueue[dict[str, str]] = _SPAWN.SimpleQueue()
    for place in gpu_places(jobs, count, os.environ.get("CUDA_VISIBLE_DEVICES")):
        places.put(place)
    pool = ProcessPoolExecutor(min(jobs, len(cells)), _SPAWN, _start, (study, places))
    try:
        with _interrupt_held():
            submitted = [pool.submit(_run, cell) for cell in cells]
        for finished in as_completed(submitted):
            yield finished.result()
    finally:
        pool.shutdown(cancel_futures=True)


def gpu_places(jobs: int, gpus: int, visible: str | None) -> list[dict[str, str]]:
    """Each job's environment. Jobs take the visible GPUs in turn, and share them if there are too few."""
    if not gpus:
        return [{}] * jobs
    names = visible.split(",") if visible else list(map(str, range(gpus)))
    shared = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return [{"CUDA_VISIBLE_DEVICES": names[job % gpus], **shared} for job in range(jobs)]


@contextmanager
def _interrupt_held() -> Iterator[None]:
    """A worker that starts in this block inherits the hold, so Ctrl-C raises nothing in its imports."""
    _hold_interrupt(True)
    try:
        yield
    finally:
        _hold_interrupt(False)


def _hold_interrupt(held: bool) -> None:
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, [signal.SIGINT])


def _find_gpus() -> tuple[str, int]:
    import jax

    return device_kind(), jax.local_device_count() if jax.default_backend() == "gpu" else 0


def _start(study: Study, places: "SimpleQueue[dict[str, str]]") -> None:
    global _study
    _study = study
    os.environ.update(places.get())
    heal_when_damaged()
    # Neither Ctrl-C nor a killed parent may leave a worker holding its GPU.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _hold_interrupt(False)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(cell: Cell) -> tuple[Cell, Outcome]:
    return _study.run(cell)
