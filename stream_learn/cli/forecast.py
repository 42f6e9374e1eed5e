"""`stream-learn forecast`."""

from typing import Annotated, Any

import typer

from stream_learn.cli.flags import AllowPickle, ModelName, with_flags
from stream_learn.cli.startup import importing_quickly
from stream_learn.cli.terminal import say_csv
from stream_learn.pipeline.settings import KafkaOptions, Options
from stream_learn.schema.options import FileOptions


@with_flags(FileOptions, KafkaOptions)
def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run with a --horizon, or one snapshot.")],
    future: Annotated[
        str | None, typer.Argument(metavar="[FUTURE]", help="A source of the columns that are known ahead.")
    ] = None,
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="Only the series of this --by key.")
    ] = None,
    name: ModelName = None,
    allow_pickle: AllowPickle = False,
    **flags: Any,
) -> None:
    """Print CSV with each series' next steps, and their intervals."""
    with importing_quickly():
        from stream_learn.commands.forecast import printed
        from stream_learn.pipeline.tables import to_csv

    for number, columns in enumerate(printed(run, future, key, name, allow_pickle, Options.of(flags))):
        say_csv(to_csv(columns, header=number == 0))
