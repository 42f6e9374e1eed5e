"""What the live page shows."""

import hashlib
import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from markupsafe import Markup

from stream_learn.base.errors import Unavailable
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.display import tables
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.measure import Measure
from stream_learn.pipeline.curves import Stretches, curves
from stream_learn.pipeline.summary import summarise
from stream_learn.runs.store import COMPARISON, Store
from stream_learn.web import charts, form, outlooks
from stream_learn.web.following import Follower
from stream_learn.web.pages import render
from stream_learn.web.pulse import Pulse

_WEIGHTS = 15


def content(follower: Follower, has: str | None = None) -> Markup:
    """The page's `main`. If the page `has` this snapshot's version, what comes from that is left out."""
    with suppress(Unavailable):
        if follower.follows and not follower.away and follower.store.exists():
            return _content(follower, follower.store, has)
    return _content(follower, None, has)


def _content(follower: Follower, store: Store | None, has: str | None) -> Markup:
    predictor, behind = follower.predictor, follower.behind(follower.serving)
    version = version_of(predictor) if predictor else ""
    html = render(
        "content.html",
        follower=follower,
        predictor=predictor,
        version=version,
        behind=None if math.isnan(behind) else round(behind, 1),
        snapshot=_of_snapshot(predictor) if predictor and has != version else None,
        pulse=Pulse(predictor.runs if predictor else [], store),
        comparison=_decoded(store.read(COMPARISON)) if store else None,
    )
    return Markup(html)


def version_of(predictor: StoredModel) -> str:
    identity = predictor.name, predictor.snapshot, [run.time for run in predictor.runs]
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


@lru_cache(maxsize=1)
def _decoded(comparison: bytes | None) -> Any:
    try:
        return msgspec.json.decode(comparison or b"")
    except msgspec.DecodeError:
        return None


@lru_cache(maxsize=1)
def _of_snapshot(predictor: StoredModel) -> dict[str, Any]:
    """Worked out once for each snapshot."""
    shown: dict[str, Any] = {"fields": form.fields(predictor)}
    engines = [run.engine for run in predictor.runs]
    if not engines:
        return shown
    summary = summarise(predictor.runs)
    measure = Measure.of(summary) if "measure" in summary else None
    parts = [Stretches.on(engine.board, measure) for engine in engines] if measure else []
    lines = curves(parts, engines[0].board.series, measure) if measure else {}
    drift = [
        event["row"] * sum(it.rows for it in parts) // part.rows
        for engine, part in zip(engines, parts, strict=False)
        for event in engine.board.events
    ]
    title = tables.whose(predictor.schema.options.by)
    return shown | {
        "chart": charts.learning_curves(lines, measure.words, drift) if measure and lines else None,
        "measure": measure,
        "challengers": summary.get("challengers", {}),
        "positive": summary.get("positive") if len(predictor.classes) == 2 else None,
        "importance": summary["importance"],
        "summary": summary,
        "forecasts": outlooks.figures(predictor, summary) if "horizon" in summary else None,
        "drift": summary["drift"],
        "alerts": summary.get("alerts"),
        "weights": tables.weights(summary["weights"], Ensemble(engines).sizes(), _WEIGHTS, title),
    }
