"""`stream-learn explain`."""

import logging
from typing import Annotated, Any

import typer

from stream_learn.cli.flags import AllowPickle, Json, ModelName, with_flags
from stream_learn.cli.terminal import say, say_json, table
from stream_learn.pipeline.settings import KafkaOptions

log = logging.getLogger(__name__)

_REASONS = 10
_FACTS = ("id", "answered_by", "model", "prediction", "alert", "column", "probability", "lower", "upper")


@with_flags(KafkaOptions)
def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run's folder.")],
    row: Annotated[str, typer.Argument(metavar="PARTITION:OFFSET", help="Where the row is in the source.")],
    name: ModelName = None,
    allow_pickle: AllowPickle = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Replay a run to a row, and show the answer that it got, its features and the reasons."""
    from stream_learn.commands.explain.explain import explain
    from stream_learn.display import answers

    found = explain(run, row, name, allow_pickle=allow_pickle, **flags)
    for note in found["notes"]:
        log.warning(f"This may not be exactly the answer that the row got. {note}")
    if as_json:
        return say_json(found)
    if "alert" in found:
        found["alert"] = "yes" if found["alert"] else "no"
    shown, features = answers.rounded(found), answers.features(found["features"])
    facts = [[key.replace("_", " "), shown[key]] for key in _FACTS if shown.get(key) is not None]
    facts += [[f"{column} not in its table", key] for column, key in found.get("missing_keys", {}).items()]
    say(table(["row", row], facts), "", table(features.header, features.rows))
    if found["base"] is not None:
        subject = "the probability" if "probability" in found else "the prediction"
        reasons = answers.reasons(subject, found, _REASONS)
        say("", table(reasons.header, reasons.rows))
    return None
