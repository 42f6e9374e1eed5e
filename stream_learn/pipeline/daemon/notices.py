"""What a user should be told as a run goes on."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stream_learn.data import values
from stream_learn.data.cells import present
from stream_learn.data.errors import InputError
from stream_learn.data.rows import Rows
from stream_learn.data.schema import HEAD
from stream_learn.pipeline.engine import Engine, Step
from stream_learn.pipeline.late.join import Join

if TYPE_CHECKING:
    from stream_learn.pipeline.daemon.worker import Worker

log = logging.getLogger(__name__)

_ENOUGH_ROWS = 200
_MOST_NOTICES = 50


class Notices:
    """Logs each drift event, and each warning once."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._first = self._last = -2  # the numbers of the records that bound the latest streak of rejects

    def __call__(self, worker: "Worker", step: Step | None) -> None:
        if step is None:
            return
        for drift in step.drifts:
            log.info(f"Drift at row {drift['row']:,}: the error of {drift['model']} has risen.")
        for warning in (*self._streaks(worker.run.trail.records, step), *_warnings(worker.run.engine, step)):
            if warning not in self._said and len(self._said) < _MOST_NOTICES:
                self._said.add(warning)
                log.warning(warning)

    def _streaks(self, records: int, step: Step) -> Iterator[str]:
        """So many rejects in a row are no bad luck. At the start of a run they are a wrong setting."""
        for row, reject in step.prepared.rejects.items():
            number = records - len(step.prepared.read) + row
            self._first, self._last = self._first if number == self._last + 1 else number, number
            if self._last - self._first + 1 != HEAD:
                continue
            if self._first == 0:
                raise InputError(
                    f"None of the first {HEAD} records can be used: {reject.reason}. "
                    "Check the source and the flags."
                )
            yield f"{HEAD} records in a row were rejected: {reject.reason}. Check their producer."


def _warnings(engine: Engine, step: Step) -> Iterator[str]:
    classes = engine.encoder.classes
    for name in step.prepared.read.strays:
        kind = engine.schema.columns[name].kind
        yield f"Some cells of {name!r} are no {kind}s. They are counted, and taken as missing."
    if len(engine.features.keys) == engine.recipe.inputs.max_keys and engine.schema.options.by:
        yield "--max-keys is reached. Further keys get the shared weights alone, and no lags."
    positive = values.level(engine.schema.options.positive)
    if positive and len(classes) == 2 and positive not in classes:
        yield f"--positive {positive!r} is neither of the classes, so {classes[1]!r} is taken."
    if isinstance(engine.late, Join):
        yield from _about_labels(engine, engine.late.counts(), step.prepared.rows)


def _about_labels(engine: Engine, counts: dict[str, int], rows: Rows) -> Iterator[str]:
    nameless = True if rows.ids is None else ~present(rows.ids)
    if (nameless & (rows.weight == 0)).any():
        yield 'Some rows have neither a label nor an id, so they are never learnt. Send "id", or pass --id.'
    if not counts["joined"] and counts["expired"] + counts["evicted"] + counts["unmatched"] >= _ENOUGH_ROWS:
        yield "No label has met its row so far. Check that the ids agree and --label-wait is long enough."
    if counts["joined"] >= _ENOUGH_ROWS and len(classes := engine.encoder.classes) == 1:
        yield (
            f"Only the class {classes[0]!r} has come so far. If the labels are positives alone, "
            "start a run with --label-wait and --default-label, which learns a row that gets none."
        )
