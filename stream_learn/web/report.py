"""`compare`: runs the comparison, and writes it down as one offline page."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.commands.compare import compare as comparison
from stream_learn.commands.compare.window import TooFewRows
from stream_learn.commands.predict.stored import load
from stream_learn.pipeline.settings import CompareOptions, KafkaOptions, filled, key_of
from stream_learn.runs.places import Place, place
from stream_learn.runs.store import COMPARISON, REPORT, Store
from stream_learn.web import outlooks
from stream_learn.web.notebook import Comparison
from stream_learn.web.pages import render

log = logging.getLogger(__name__)


def compare(run: str | os.PathLike[str] | Place, **options: Any) -> dict[str, Any]:
    """Compare a run's learners with batch jobs, and return what `stream-learn compare --json` prints.

    The options are that command's flags. The report and the batch models are saved in the run's folder.
    A notebook shows the result as that report.
    """
    folder = place(run)
    result = Comparison(comparison.compare(folder, *_settings(options)))
    result |= {
        "report": str(folder.absolute() / REPORT),
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    figures = result.pop("figures")
    template = REPORT
    if "horizon" in result:
        model = load(folder, allow_pickle=_settings(options)[0].allow_pickle)
        template, figures = "forecast_report.html", outlooks.figures(model, result)
    result.page = render(template, result=result, figures=figures, name=folder.resolve().name)
    Store(folder).write(REPORT, result.page.encode())
    Store(folder).write(COMPARISON, msgspec.json.encode(result))
    return result


def comparisons(run: Place, pause: float, stop: threading.Event, **options: Any) -> Iterator[dict[str, Any]]:
    """A comparison whenever the run has a new snapshot, with a pause between. It waits for a run to begin.

    Unusable input ends it only before the first comparison: later, it is likelier to pass.
    """
    comparison.batch_specs(_settings(options)[0])
    compared: list[Place] | None = None
    store = Store(run)
    newest = list[Place]()
    worked = False
    while not stop.is_set():
        try:
            newest = list(store.newest())
            if newest != compared and newest:
                yield compare(run, **options)
                worked = True
            elif newest != compared:
                log.info(f"Waiting for the first snapshot in {run}.")
            compared = newest
        except StreamLearnError as error:
            if isinstance(error, InputError) and not isinstance(error, TooFewRows) and not worked:
                raise
            log.warning(f"{error} Trying again later.")
        stop.wait(pause if newest else min(pause, max(store.poll_seconds, 1.0)))


def _settings(options: Mapping[str, Any]) -> tuple[CompareOptions, dict[str, str]]:
    own = {key_of(key): value for key, value in options.items()}
    kafka = filled(KafkaOptions, {key: own.pop(key, None) for key in KafkaOptions.__struct_fields__})
    return filled(CompareOptions, own), kafka.parsed()
