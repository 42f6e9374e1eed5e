"""`stream-learn learn`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_learn.base.errors import InputError
from stream_learn.cli.config import settings_of
from stream_learn.cli.flags import Json, with_flags
from stream_learn.cli.progress import showing_progress
from stream_learn.cli.startup import importing_quickly
from stream_learn.cli.terminal import challenger_table, say, say_json, score_table, table
from stream_learn.engine.measure import Measure
from stream_learn.pipeline.settings import GROUPS, Options
from stream_learn.pipeline.signals import stop_on_signals

_LISTED = 5  # alerts


@with_flags(*GROUPS.values())
def command(
    source: Annotated[
        str | None,
        typer.Argument(metavar="SOURCE", help="A file, -, kafka://host:port/topic or synthetic:NAME."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Any of these flags, and source.")
    ] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Learn from a source, row by row. The same command resumes."""
    settings = settings_of(config, flags)
    configured, as_json = settings.pop("source", None), settings.pop("json", False) or as_json
    if not isinstance(address := source or configured, str):
        raise InputError("Name a SOURCE: a file, -, kafka://host:port/topic or synthetic:NAME.")
    options = Options.of(settings)
    with stop_on_signals() as stop, showing_progress() as progress:
        with importing_quickly():
            from stream_learn.commands.learn.daemon import run_daemon

        summary = run_daemon(address, options, stop, [progress])
    if as_json:
        say_json(summary)
    else:
        positive = f" The positive class is {summary['positive']}." if "positive" in summary else ""
        say(counts(summary) + positive)
        if summary["position"] or summary["rows"]:
            sections = *results(summary, _LISTED), f"Run: {summary['run']}"
            say("", "\n\n".join(sections))


def results(summary: dict[str, Any], most: int) -> Iterator[str]:
    from stream_learn.display import tables
    from stream_learn.display.steps import by_step

    if summary["scores"]:
        measure = Measure.of(summary)
        advice = f"\nJudge by {measure.key}{measure.reason}." if measure.reason else ""
        yield score_table(summary["scores"]) + advice
    if "incumbent" in summary:
        yield trial_table(summary)
    if "by_step" in summary:
        steps = by_step(summary)
        yield table(steps.header, steps.rows)
    yield from challenger_table(summary)
    for found in tables.alerts(summary.get("alerts", {}), most):
        yield table(found.header, found.rows)


def trial_table(summary: dict[str, Any]) -> str:
    """The verdict on the incumbent and, if it has not answered every row, the scores on those that it has."""
    trial = summary["incumbent"]
    same_rows = trial["rows"] == summary["scores"]["blend"]["rows"]
    return (
        trial["text"]
        if same_rows or not trial["rows"]
        else f"{trial['text']}\n{score_table(trial['scores'])}"
    )


def counts(summary: dict[str, Any]) -> str:
    others = {name: summary[name] for name in ("unlabelled", "rejected", "clipped")}
    others |= {"flagged": summary.get("alerts", {}).get("count", 0)}
    others |= {"repeated rows": summary.get("repeated", 0), "stray cells": sum(summary["strays"].values())}
    others["keys missing from a table"] = sum(summary.get("missing_keys", {}).values())
    others |= {name.replace("_", " "): count for name, count in summary.get("labels", {}).items()}
    learnt = "1 row learnt" if summary["rows"] == 1 else f"{summary['rows']:,} rows learnt"
    return ", ".join([learnt, *(f"{n:,} {name}" for name, n in others.items() if n)]) + "."
