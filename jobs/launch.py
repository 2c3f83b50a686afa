"""Running a command: exit statuses, and one message in place of a traceback."""

import sys
from collections.abc import Callable, Mapping
from io import TextIOWrapper

import typer

from pipeline.errors import ActionreelError

SOME_VIDEOS_FAILED = 1
COULD_NOT_START = 2


def launch(commands: Mapping[str, Callable[..., None]], about: str | None = None) -> None:
    """A single command runs as a script, and several as subcommands."""
    app = typer.Typer(
        help=about, add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True
    )
    for name, command in commands.items():
        app.command(name)(command)
    if isinstance(sys.stdout, TextIOWrapper):  # A job's log may not be able to spell every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except ActionreelError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(COULD_NOT_START)
