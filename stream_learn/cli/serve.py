"""`stream-learn serve`."""

import gc
import os
import sys
from typing import Annotated, Any

import typer

from stream_learn.cli.flags import AllowPickle, Fresh, ModelArgument, ModelName, Threshold, with_flags
from stream_learn.pipeline.settings import KafkaOptions, Options
from stream_learn.pipeline.signals import stop_on_signals

_SWITCH_SECONDS = 0.002  # for which a busy thread may keep a request from the interpreter


@with_flags(KafkaOptions)
def command(
    model: ModelArgument,
    name: ModelName = None,
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="0 takes any free one.")
    ] = 8080,
    host: Annotated[
        str, typer.Option("--host", metavar="HOST", help="The address to bind to.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option("--token", metavar="TOKEN", help="Require this bearer token, or STREAM_LEARN_TOKEN."),
    ] = None,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Allow an address other than loopback without a token.")
    ] = False,
    write: Annotated[
        bool, typer.Option("--write", help="Take POST /rows and /labels, and write them to the run's topics.")
    ] = False,
    no_follow: Annotated[
        bool, typer.Option("--no-follow", help="Answer from snapshots alone, and do not read the topic.")
    ] = False,
    threshold: Threshold = None,
    fresh: Fresh = False,
    allow_pickle: AllowPickle = False,
    **flags: Any,
) -> None:
    """Answer POST /predict, and show a live page. A run is followed; a snapshot stays pinned."""
    token = token or os.environ.get("STREAM_LEARN_TOKEN")  # typer 0.26.0 would ignore an `envvar`
    with stop_on_signals() as stop:
        from stream_learn.runs.places import place
        from stream_learn.web.access import check_exposure
        from stream_learn.web.following import Follower
        from stream_learn.web.service import serve

        check_exposure(host, token, no_token=no_token)
        gc.freeze()  # or every full collection goes through all that was imported, and requests wait for it
        sys.setswitchinterval(_SWITCH_SECONDS)
        kafka = Options.of(flags).kafka.parsed()
        follower = Follower(
            place(model), name, threshold, allow_pickle, fresh, no_follow=no_follow, write=write, kafka=kafka
        )
        serve(follower, host, port, token, stop)
