"""`stream-learn inspect`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from stream_learn.base.grammar import counted
from stream_learn.cli.flags import AllowPickle, Json
from stream_learn.cli.learn import counts, results
from stream_learn.cli.terminal import say, say_json, table
from stream_learn.display.wording import figure, size
from stream_learn.pipeline.settings import flag_of

_LATEST = 5


def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run, or one snapshot.")],
    key: Annotated[str | None, typer.Option(metavar="KEY", help="Show this --by key's weights.")] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="How many weights and columns to list.")] = 20,
    allow_pickle: AllowPickle = False,
    as_json: Json = False,
) -> None:
    """Show a run's settings, position, scores, weights, drift events and snapshots."""
    from stream_learn.engine.ensemble import Ensemble
    from stream_learn.pipeline.summary import inspect
    from stream_learn.runs.find import runs_at
    from stream_learn.runs.places import place

    where = place(run)
    parts = [part.settled() for part in runs_at(where, allow_pickle=allow_pickle)]
    found = inspect(where, parts, key) | Ensemble([part.engine for part in parts]).sizes()
    if as_json:
        say_json(found)
    else:
        say("\n\n".join(_sections(found, top, key)))


def _sections(found: dict[str, Any], top: int, key: str | None) -> Iterator[str]:
    from stream_learn.display import tables

    yield table(["run", ""], ([name, fact] for name, fact in _facts(found).items() if fact))
    yield from results(found, top)
    for column, words in found.get("words", {}).items():
        yield table([f"word in {column}", "weight"], words.items())
    if leads := found["leads"]:
        yield table(
            ["model", "led by", "share"], ([name, it["leader"], it["share"]] for name, it in leads.items())
        )
    if found["importance"]:
        columns = tables.importance(found["importance"], top)
        yield table(columns.header, columns.rows)
    whose = tables.whose(found["settings"]["options"].get("by"), key)
    for title, header, rows, left_out in tables.weights(found["weights"], found, top, whose):
        more = f"\n{counted(left_out, 'weaker weight')} left out: see --json." if left_out else ""
        yield f"{title}\n{table(header, rows)}{more}"
    if drifts := [[it["model"], it["row"]] for it in found["drift"] if "model" in it]:
        yield table(["latest drift of", "at row"], drifts[-_LATEST:])
    if (shifts := tables.shifts(found["drift"], top)).rows:
        yield table(shifts.header, shifts.rows)
    yield table(
        ["snapshot", "written", "size"],
        ([it["path"], it["written"], size(it["bytes"])] for it in found["snapshots"]),
    )


def _facts(found: dict[str, Any]) -> dict[str, Any]:
    settings, full = found["settings"], found["table"]
    hashed = (
        f", and {full['hashed_used']:,} of {full['hashed_slots']:,} hashed slots"
        if full["hashed_slots"]
        else ""
    )
    options = (f"{flag_of(name)} {_typed(value)}" for name, value in settings["options"].items())
    return {
        "source": found["source"],
        "task": found["task"] if found["target"] is None else f"{found['task']} of {found['target']!r}",
        "horizon": found.get("horizon", {}).get("text"),
        "classes": ", ".join(
            name + " (positive)" * (name == found.get("positive")) for name in found.get("classes", ())
        ),
        "models": ", ".join(settings["models"]),
        "options": " ".join(options),
        "features": ", ".join(settings["features"]),
        "left out": ", ".join(settings["left_out"]),
        "from": "from" in found and f"{found['from']['snapshot']}, after {found['from']['rows']:,} rows",
        "position": ", ".join(f"{partition}:{at['offset']}" for partition, at in found["position"].items()),
        "lost": ", ".join("{partition}:{first}..{last}".format(**gap) for gap in found.get("lost", ())),
        "so far": counts(found),
        "labels": found.get("label_trouble"),
        "table": f"{full['features']:,} of {full['max_features']:,} named slots{hashed}",
        "threshold": "alerts" in found and figure(found["alerts"]["threshold"]),
        "keys": "keys" in found and f"{found['keys']:,}",
        "digest": found["digest"],
    }


def _typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
