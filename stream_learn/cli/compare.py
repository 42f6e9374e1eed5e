"""`stream-learn compare`."""

from typing import Annotated, Any

import typer

from stream_learn.base.durations import seconds
from stream_learn.base.errors import InputError
from stream_learn.base.grammar import counted
from stream_learn.cli.flags import Json, with_flags
from stream_learn.cli.terminal import say, say_json, score_table, table
from stream_learn.pipeline.settings import CompareOptions, KafkaOptions
from stream_learn.pipeline.signals import stop_on_signals

_WEIGHTS = 12


@with_flags(CompareOptions, KafkaOptions)
def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A folder that learn has written to.")],
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="Repeat as the run grows.")] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Score batch jobs against the online learners on the same rows, and write a report."""
    show = say_json if as_json else _show
    if every is None:
        from stream_learn.web.report import compare

        return show(compare(run, **flags))
    if not (pause := seconds(every)):
        raise InputError("--every must be more than 0.")
    with stop_on_signals() as stop:
        from stream_learn.runs.places import place
        from stream_learn.web.report import comparisons

        for result in comparisons(place(run), pause, stop, **flags):
            show(result)
    return None


def _show(result: dict[str, Any]) -> None:
    from stream_learn.display.steps import by_step
    from stream_learn.display.tables import compared_weights

    exact = "reached" if result["replay_exact"] else "did not reach"
    say(result["verdict"]["text"], *result["notes"], *result.get("conditions", ()), "")
    learnt = "Learnt from" if "horizon" in result else "Fitted on"
    rows = f"{learnt} {counted(result['train_rows'], 'row')}, scored on {result['test_rows']:,}."
    say(f"{rows} The replay {exact} the snapshot's digest.")
    say("", score_table(result["scores"]), "")
    if 0 < result.get("incumbent", {}).get("rows", 0) < result["test_rows"]:
        say("On the incumbent's rows:", score_table(result["incumbent"]["scores"]), "")
    if "horizon" in result:
        steps = by_step(result)
        say(table(steps.header, steps.rows), "")
    elif result["task"] == "regression":
        weights = compared_weights(result, _WEIGHTS)[0]
        say(weights.title, table(weights.header, weights.rows), "")
    say(f"Report: {result['report']}")
