"""What the live page shows."""

import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from markupsafe import Markup

from stream_learn.engine.ensemble import Ensemble
from stream_learn.pipeline.curves import Stretches, curves
from stream_learn.pipeline.daemon.status import Status
from stream_learn.pipeline.predictor import Predictor
from stream_learn.pipeline.summary import summarise
from stream_learn.runs.store import COMPARISON, Store
from stream_learn.web.charts import learning_curves
from stream_learn.web.pages import render

_MOST_FIELDS, _DRIFTS = 200, 5
_SILENT_SECONDS = 10.0  # after which a worker is taken to have stopped


def content(store: Store, predictor: Predictor) -> Markup:
    """The page's body: the workers' status, the snapshot that answers, and the latest comparison."""
    working = [it for it in map(Status.read, store.parts()) if it and time.time() - it.time < _SILENT_SECONDS]
    shown: dict[str, Any] = {"predictor": predictor, "status": None, "comparison": None} | _of_snapshot(
        predictor
    )
    with suppress(msgspec.DecodeError):
        shown["comparison"] = msgspec.json.decode(store.read(COMPARISON) or b"")
    if working:
        shown["status"] = {name: sum(getattr(it, name) for it in working) for name in ("rows", "rate", "lag")}
        shown["status"]["trouble"] = next(filter(None, (it.trouble for it in working)), None)
        shown["losses"] = _rows(max(working, key=lambda it: it.rows).losses)
    return Markup(render("content.html", **shown))


def _rows(losses: dict[str, tuple[float, float]]) -> list[list[Any]]:
    return [[name, *pair] for name, pair in losses.items()]


def _example(predictor: Predictor) -> dict[str, str]:
    """For each field of the form, a typical value or nothing."""
    options = predictor.schema.options
    fields = dict.fromkeys(
        [*predictor.schema.kinds(), *filter(None, (options.by, options.time)), *predictor.lags], ""
    )
    for run in predictor.runs[:1]:
        for name, scale in reversed(run.engine.insight.features().items()):
            column, _, level = (
                (name, "", f"{scale[0]:.6g}") if scale and name in fields else name.partition("=")
            )
            if column in fields and column not in predictor.lags and "*" not in level:
                fields[column] = level
    return dict(list(fields.items())[:_MOST_FIELDS])


@lru_cache(maxsize=1)
def _of_snapshot(predictor: Predictor) -> dict[str, Any]:
    """Drawn once for each snapshot."""
    if not predictor.runs:
        return {"summary": None, "example": _example(predictor)}
    engine = max((run.engine for run in predictor.runs), key=lambda engine: engine.rows)
    summary = summarise(predictor.runs)
    measure = "error rate" if engine.classify else "RMSE"
    chart = learning_curves(
        curves([Stretches.on(engine.board)], engine.board.series, measure.lower()),
        measure,
        [it["row"] for it in engine.board.events],
    )
    return {
        "summary": summary,
        "spreads": Ensemble([engine]).spreads(),
        "measure": measure,
        "chart": chart,
        "drifts": [[event["model"], event["row"]] for event in summary["drift"][::-1][:_DRIFTS]],
        "losses": _rows(engine.board.losses()),
        "example": _example(predictor),
    }
