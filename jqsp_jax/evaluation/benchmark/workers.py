"""Doing a benchmark's jobs in several processes, each with a GPU of its own if there are any.

loky starts the processes and sends them the models, also those that a script or a notebook defines. It gives
all workers of an executor the same environment, so each worker here has an executor of its own.
"""

import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from pickle import PicklingError
from typing import TypeVar

from jqsp_jax.compile_cache import heal_when_damaged
from jqsp_jax.errors import InputError, argument, argument_spelling
from jqsp_jax.evaluation.benchmark.fitting import device_kind
from jqsp_jax.evaluation.benchmark.job_runner import JobRunner
from jqsp_jax.evaluation.benchmark.jobs import Job, JobResult

logger = logging.getLogger(__name__)
_Result = TypeVar("_Result")
# loky takes a worker whose memory has grown for a leak, and restarts it. That would discard compiled models.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
_runner: JobRunner  # set in each worker


def run_jobs(runner: JobRunner, jobs: Sequence[Job], processes: int) -> Iterator[tuple[Job, JobResult]]:
    """Completes the jobs, and yields each with its result as soon as it is done."""
    if not jobs:
        return
    if processes == 1:
        logger.info(f"Device: {device_kind()}")
        for job in jobs:
            yield job, runner.complete(job)
        return

    # Counting GPUs starts JAX on all of them, so a short-lived process does it.
    with _worker(environment={}) as worker:
        kind, gpu_count = _submit(worker, _find_gpus).result()
    devices = f"{kind} x {min(gpu_count, processes)}" if gpu_count > 1 else kind
    logger.info(f"Device: {devices}, for {processes} jobs")
    environments = gpu_environments(
        min(processes, len(jobs)), gpu_count, os.environ.get("CUDA_VISIBLE_DEVICES")
    )
    with _explaining_failures(), ExitStack() as stack:
        workers = [stack.enter_context(_worker(environment)) for environment in environments]
        # The runner holds the data. As an argument of the initializer, it would hold up each worker's start,
        # and Ctrl-C during that wait would print a traceback.
        for sent in [_submit(worker, _set_runner, runner) for worker in workers]:
            sent.result()
        yield from _distribute(jobs, workers)


def gpu_environments(processes: int, gpu_count: int, visible: str | None) -> list[dict[str, str]]:
    """Gives each worker's environment variables. Workers take the visible GPUs in turn, and may share one."""
    if not gpu_count:
        return [{}] * processes
    names = visible.split(",") if visible else [str(gpu) for gpu in range(gpu_count)]
    return [
        {"CUDA_VISIBLE_DEVICES": names[worker % gpu_count], "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        for worker in range(processes)
    ]


@contextmanager
def _explaining_failures() -> Iterator[None]:
    """Turns a failure of the workers themselves into a message that says what to do."""
    from loky.process_executor import BrokenProcessPool, TerminatedWorkerError

    try:
        yield
    except TerminatedWorkerError as error:
        raise InputError(
            "a worker process was killed, perhaps for lack of memory. The finished runs are stored; "
            f"run the benchmark again with a smaller {argument('jobs')}"
        ) from error
    except (PicklingError, BrokenProcessPool) as error:
        raise InputError(
            "a model cannot be copied to the worker processes. It may use a lock, an open file or a cached "
            f"function of your script; move it into a module that you import, or give {argument('jobs', 1)}"
        ) from error


def _distribute(jobs: Sequence[Job], workers: Sequence[Executor]) -> Iterator[tuple[Job, JobResult]]:
    """Gives the next job to whichever worker is idle."""
    waiting = deque(jobs)
    idle = deque(workers)
    running: dict[Future[JobResult], tuple[Job, Executor]] = {}
    while waiting or running:
        while waiting and idle:
            job = waiting.popleft()
            worker = idle.popleft()
            running[_submit(worker, _complete, job)] = job, worker
        for finished in wait(running, return_when=FIRST_COMPLETED).done:
            job, worker = running.pop(finished)
            idle.append(worker)
            if running and finished.exception():
                logger.warning("A job failed. Its error follows when the running jobs have ended.")
            yield job, finished.result()


@contextmanager
def _worker(environment: dict[str, str]) -> Iterator[Executor]:
    """Yields an executor with one process, which starts with its first task."""
    from loky import ProcessPoolExecutor

    # Nothing is sent through this pipe. It closes when this process ends, however that happens.
    workers_end, parents_end = multiprocessing.Pipe(duplex=False)
    executor = ProcessPoolExecutor(
        max_workers=1,
        initializer=_start_worker,
        initargs=(workers_end, argument_spelling.get()),
        env=environment | _NO_RESTARTS,
    )
    with workers_end, parents_end, executor:
        yield executor


def _submit(worker: Executor, task: Callable[..., _Result], *arguments: object) -> Future[_Result]:
    """Submits a task with Ctrl-C blocked.

    A process that starts now inherits the block, so Ctrl-C cannot print a traceback from its imports.
    """
    _block_interrupt(True)
    try:
        return worker.submit(task, *arguments)
    finally:
        _block_interrupt(False)


def _block_interrupt(blocked: bool) -> None:
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_BLOCK if blocked else signal.SIG_UNBLOCK, [signal.SIGINT])


def _start_worker(parent: Connection, spelling: Callable[[str, object], str]) -> None:
    """Sets up a worker process. Neither Ctrl-C nor a killed parent may leave it holding its GPU."""
    argument_spelling.set(spelling)
    heal_when_damaged()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _block_interrupt(False)
    threading.Thread(target=_end_with_parent, args=[parent], daemon=True).start()


def _end_with_parent(parent: Connection) -> None:
    with suppress(EOFError, OSError):
        parent.recv()
    os._exit(1)


def _find_gpus() -> tuple[str, int]:
    """Gives the kind of device that JAX uses, and the number of GPUs."""
    import jax

    gpu_count = jax.local_device_count() if jax.default_backend() == "gpu" else 0
    return device_kind(), gpu_count


def _set_runner(runner: JobRunner) -> None:
    global _runner
    _runner = runner


def _complete(job: Job) -> JobResult:
    return _runner.complete(job)
