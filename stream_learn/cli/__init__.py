"""The `stream-learn` command. Each command imports the library only once it runs."""

import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from stream_learn.base.errors import StreamLearnError
from stream_learn.cli import (
    compare,
    demo,
    explain,
    fit,
    forecast,
    inspect,
    learn,
    predict,
    preview,
    produce,
    serve,
    terminal,
)
from stream_learn.cli.help import GroupedHelp
from stream_learn.cli.startup import collect_seldom

log = logging.getLogger(__name__)

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for module in (demo, produce, learn, compare, fit, predict, forecast, explain, inspect, preview, serve):
    name = module.__name__.rpartition(".")[2]
    app.command(name, cls=GroupedHelp, short_help=module.command.__doc__)(module.command)


def _show_version(asked: bool) -> None:
    if asked:
        print(version("stream-learn-pipeline"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Online learning on Kafka streams and files: no tuning, no blow-ups, every row exactly once."""


def main() -> None:
    collect_seldom()
    terminal.prepare()
    try:
        app(prog_name="stream-learn")
    except StreamLearnError as error:
        log.error(error)
        sys.exit(error.exit_status)
    except OSError as error:
        log.error(f"{error.filename or 'The output'}: {error.strerror or error}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or a last flush fails again
        sys.exit(1)
    except Exception as error:
        if os.environ.get("STREAM_LEARN_DEBUG"):
            raise
        log.error(f"Unexpected {error!r:.300}. Set STREAM_LEARN_DEBUG=1 to see where, and please report it.")
        sys.exit(1)
