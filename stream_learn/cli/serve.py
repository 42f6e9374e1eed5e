"""`stream-learn serve`."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_learn.cli.config import settings_of
from stream_learn.cli.flags import ModelArgument, with_flags
from stream_learn.pipeline.settings import KafkaOptions, ServeOptions
from stream_learn.pipeline.signals import stop_on_signals

_SWITCH_SECONDS = 0.002  # for which a busy thread may keep a request from the interpreter


@with_flags(ServeOptions, KafkaOptions)
def command(
    path: ModelArgument,
    config: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Any of these flags.")] = None,
    **flags: Any,
) -> None:
    """Answer POST /predict, and show a live page. A run is followed; a snapshot stays pinned."""
    with stop_on_signals() as stop:
        from stream_learn.web.service import Service

        sys.setswitchinterval(_SWITCH_SECONDS)
        service = Service(path, settings_of(config, flags))
        gc.freeze()  # or every full collection goes through all that was loaded, and requests wait for it
        service.run(stop)
