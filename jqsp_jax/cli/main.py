"""The entry point. Commands import the library inside their bodies, which keeps `--help` fast."""

import logging
import os
import sys
from importlib import import_module
from typing import Any

import click
from platformdirs import user_cache_path

from jqsp_jax.cli.output import printable
from jqsp_jax.errors import InputError

_COMMANDS = {
    "demo": "demo",
    "fit": "training",
    "predict": "prediction",
    "evaluate": "prediction",
    "update": "training",
    "info": "info",
    "download": "download",
    "benchmark": "benchmark",
    "recommend": "recommend",
    "similar": "recommend",
    "explain": "explain",
    "select": "preferences",
    "reweight": "preferences",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"{__package__}.{_COMMANDS[name]}"), name) if name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(printable(f"Error: {error}"), err=True)
            ctx.exit(2)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jqsp-jax")
def jqsp() -> None:
    """Predict how a web service will perform for a user who never called it."""
    logger = logging.getLogger("jqsp_jax")
    logger.handlers, logger.propagate = [_Notes()], False
    logger.setLevel(logging.INFO)


def main() -> None:
    # JAX reads these when it is first imported; the user's own values win.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(user_cache_path("jqsp_jax") / "compiled")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # As under `python -m`, a model written package:Name may live in the working folder.
    sys.path.append("")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    jqsp()
