"""Options shared by the commands that read tables. Their values go straight into `read`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_CONTEXT = (
    click.option("--users", metavar="TABLE", help="A table that describes the users, one row per id."),
    click.option("--services", metavar="TABLE", help="A table that describes the services, one row per id."),
    click.option("--encoding", metavar="NAME", help="Of the text files, if it is detected wrongly."),
)
_MEASUREMENTS = (
    click.option(
        "--attributes",
        metavar="A,B",
        help="The measured columns, as A, A:time or A:rate. [default: found by their names]",
    ),
    click.option("--user-column", metavar="C", help="The column of user ids."),
    click.option("--service-column", metavar="C", help="The column of service ids."),
    click.option("--success", metavar="C", help="The column of success flags, or of HTTP status codes."),
    click.option(
        "--failure", metavar="C", help="Or the column that is blank, 0 or false unless a call failed."
    ),
    click.option(
        "--aggregate",
        type=click.Choice(["median", "mean", "p95"]),
        help="How the repeated measurements of a pair are combined. [default: median]",
    ),
)


def context_options(command: Command) -> Command:
    """Adds --users, --services and --encoding."""
    for option in reversed(_CONTEXT):
        command = option(command)
    return command


def reading_options(command: Command) -> Command:
    """Adds the context options, and those that say how to read a table of measurements."""
    for option in reversed(_MEASUREMENTS):
        command = option(command)
    return context_options(command)
