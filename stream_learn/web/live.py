"""What the live page shows."""

import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from markupsafe import Markup

from stream_learn.pipeline.daemon.status import Status
from stream_learn.pipeline.ensemble import Ensemble
from stream_learn.pipeline.predictor import Predictor
from stream_learn.pipeline.runs.summary import summarise
from stream_learn.snapshots.store import Store
from stream_learn.web.charts import learning_curves
from stream_learn.web.pages import render
from stream_learn.web.report import RESULT

_MOST_FIELDS, _DRIFTS = 200, 5
_SILENT_SECONDS = 10.0  # after which a worker is taken to have stopped


def content(path: Path, predictor: Predictor) -> Markup:
    """The page's body: the workers' pulse, the snapshot that answers, and the latest comparison."""
    folders = [store.folder for store in (Store(path), *Store(path).partitions().values())]
    beating = [it for it in map(Status.read, folders) if it and time.time() - it.time < _SILENT_SECONDS]
    shown = {"predictor": predictor, "pulse": None, "comparison": None} | _of_snapshot(predictor)
    with suppress(OSError, msgspec.DecodeError):
        shown["comparison"] = msgspec.json.decode((path / RESULT).read_bytes())
    if beating:
        shown["pulse"] = {name: sum(getattr(it, name) for it in beating) for name in ("rows", "rate", "lag")}
        shown["losses"] = _rows(max(beating, key=lambda it: it.rows).losses)
    return Markup(render("content.html", **shown))


def _rows(losses: dict[str, tuple[float, float]]) -> list[list[Any]]:
    return [[name, *pair] for name, pair in losses.items()]


def _example(predictor: Predictor) -> dict[str, str]:
    """For each field of the form, a typical value or nothing."""
    options = predictor.schema.options
    fields = dict.fromkeys(
        [*predictor.schema.kinds(), *filter(None, (options.by, options.time)), *predictor.lags], ""
    )
    for encoder in (run.engine.encoder for run in predictor.runs[:1]):
        for name, mean in list(zip(encoder.slots.names, encoder.scales["average"], strict=False))[:0:-1]:
            column, _, level = (name, "", f"{mean:.6g}") if name in fields else name.partition("=")
            if column in fields and column not in predictor.lags and "*" not in level:
                fields[column] = level
    return dict(list(fields.items())[:_MOST_FIELDS])


@lru_cache(maxsize=1)
def _of_snapshot(predictor: Predictor) -> dict[str, Any]:
    """Drawn once for each snapshot."""
    if not predictor.runs:
        return {"summary": None, "example": _example(predictor)}
    engine = max((run.engine for run in predictor.runs), key=lambda engine: engine.encoder.rows)
    summary = summarise(predictor.runs)
    measure = "error rate" if engine.classify else "RMSE"
    chart = learning_curves(engine.board.curves(), measure, engine.board.events)
    return {
        "summary": summary,
        "spreads": Ensemble([engine]).spreads(),
        "measure": measure,
        "chart": chart,
        "drifts": [[event["model"], event["row"]] for event in summary["drift"][::-1][:_DRIFTS]],
        "losses": _rows(engine.board.losses()),
        "example": _example(predictor),
    }
