import logging
import os
import signal
from pathlib import Path
from unittest.mock import patch

import jax
import pytest
from click.testing import CliRunner
from hypothesis import settings

from jqsp_jax.cli.main import jqsp as command

jax.config.update("jax_num_cpu_devices", 2)
# A background job ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    # A machine's GPUs would take the place of the two CPU devices, here and in child processes.
    if "gpus" not in config.getoption("markexpr").replace("not gpus", ""):
        os.environ["JAX_PLATFORMS"] = "cpu"
        jax.config.update("jax_platforms", "cpu")
    # Tiny models spend their time compiling. The longer runs keep the compiler as users have it.
    quick = not config.getoption("--slow") and "JQSP_DATA" not in os.environ
    jax.config.update("jax_disable_most_optimizations", quick)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("runs with --slow")
    if item.get_closest_marker("real_data") and "JQSP_DATA" not in os.environ:
        pytest.skip("set JQSP_DATA to the folder of real data sets")
    if item.get_closest_marker("gpus") and (jax.default_backend() != "gpu" or jax.device_count() < 2):
        pytest.skip("needs two GPUs, and runs with -m gpus")


@pytest.fixture
def quick_compiler():
    """Turns the compiler's optimisations off, for a slow test whose programs serve no other test."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(scope="module", autouse=True)
def _release_compiled_programs(request):
    """Each program holds memory mappings, of which a process may have only so many."""
    yield
    if request.config.getoption("--slow"):
        jax.clear_caches()


@pytest.fixture(scope="session")
def real_data():
    return Path(os.environ["JQSP_DATA"])


@pytest.fixture(scope="session")
def jqsp():
    """Runs a command in this process, checks its exit code and returns click's result."""

    def run(*arguments, code=0):
        # The command takes the logger over, which would hide later tests' notes from `caplog`.
        logger = logging.getLogger("jqsp_jax")
        with patch.multiple(logger, handlers=[], propagate=True):
            result = CliRunner().invoke(command, [str(part) for part in arguments], catch_exceptions=False)
        logger.setLevel(logging.NOTSET)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def notes(caplog, monkeypatch):
    """What the library tells the user, in `notes.text`."""
    monkeypatch.setattr(logging.getLogger("jqsp_jax"), "propagate", True)  # a command turns this off
    caplog.set_level(logging.INFO, "jqsp_jax")
    return caplog
