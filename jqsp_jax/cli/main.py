"""The entry point. Commands import the library inside their bodies, which keeps `--help` fast."""

import errno
import logging
import os
import re
import shlex
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from jqsp_jax.cli.interrupt import end_on_interrupt
from jqsp_jax.cli.output import printable
from jqsp_jax.compile_cache import use_cache
from jqsp_jax.errors import InputError, argument_spelling

_COMMANDS = {
    "demo": "demo",
    "schema": "schema",
    "fit": "training",
    "predict": "prediction",
    "evaluate": "prediction",
    "update": "training",
    "changes": "changes",
    "backtest": "backtest",
    "info": "info",
    "download": "download",
    "benchmark": "benchmark",
    "report": "report",
    "recommend": "recommend",
    "plan": "plan",
    "similar": "recommend",
    "explain": "explain",
    "select": "preferences",
    "reweight": "preferences",
}
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_XLA_OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|Out of memory")
# multiprocessing frees the locks of a process that Ctrl-C has ended, and need not say so.
_QUIET_TRACKER = "ignore:resource_tracker:UserWarning"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"{__package__}.{_COMMANDS[name]}"), name) if name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        spelling = argument_spelling.set(_as_an_option)
        try:
            return super().invoke(ctx)
        except InputError as error:
            _fail(str(error))
        except (MemoryError, RuntimeError, ValueError) as error:  # XLA raises either of the last two
            if not (isinstance(error, MemoryError) or _XLA_OUT_OF_MEMORY.search(str(error))):
                raise
            cause = str(error).partition("\n")[0] or "an allocation failed"
            _fail(f"out of memory ({cause}); use less data, smaller settings or a larger machine")
        finally:
            argument_spelling.reset(spelling)


def _as_an_option(name: str, value: object) -> str:
    option = "--" + name.replace("_", "-")
    if value is None or value is True:
        return option
    return f"{option} {shlex.quote(f'{value:.10g}' if isinstance(value, float) else str(value))}"


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jqsp-jax")
def jqsp() -> None:
    """Predict how a web service will perform for a user who never called it."""
    logger = logging.getLogger("jqsp_jax")
    logger.handlers = [_Notes()]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def main() -> None:
    """Sets this process and its children up, and runs the command that `sys.argv` names."""
    end_on_interrupt()
    use_cache()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ["PYTHONSAFEPATH"] = "1"  # or a worker would start by importing from the working folder
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, [os.environ.get("PYTHONWARNINGS"), _QUIET_TRACKER]))
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it remarks on a missing home folder
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        try:
            jqsp()
        finally:
            sys.stdout.flush()  # a short output meets the disk only here
    except BrokenPipeError:
        _drop_output()
        sys.exit(1)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        _drop_output()
        _fail(
            f"cannot write {error.filename or 'the output'}: {error.strerror}; make room, or write elsewhere"
        )


def _drop_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> NoReturn:
    click.echo(printable(f"Error: {message}"), err=True)
    sys.exit(2)
