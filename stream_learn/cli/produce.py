"""`stream-learn produce`."""

from typing import Annotated, Any

import typer

from stream_learn.cli.flags import Json, SourceArgument, with_flags
from stream_learn.cli.terminal import say, say_json
from stream_learn.data.options import ColumnOptions, FileOptions
from stream_learn.pipeline.settings import KafkaOptions, Options
from stream_learn.pipeline.signals import stop_on_signals


@with_flags(ColumnOptions, FileOptions, KafkaOptions)
def command(
    source: SourceArgument,
    url: Annotated[str, typer.Argument(metavar="KAFKA_URL", help="kafka://host:port/topic")],
    format: Annotated[
        str, typer.Option(metavar="json|arrow", help="A message a row, or many rows packed.")
    ] = "json",
    rate: Annotated[float | None, typer.Option(metavar="ROWS_PER_S", help="Full speed if not given.")] = None,
    partitions: Annotated[int | None, typer.Option(metavar="N", help="For a topic that is created.")] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Send (x, y) pairs to a topic, which is created if there is none."""
    with stop_on_signals() as stop:
        from stream_learn.pipeline.sending import produce

        result = produce(source, url, Options.of(flags), stop, format, rate, partitions)
    if as_json:
        say_json(result)
    else:
        rejected = f", and left out {result['rejected']:,} that cannot be used" if result["rejected"] else ""
        say(f"Sent {result['rows']:,} rows to {url}{rejected}.")
