"""What a user should be told as a run goes on."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stream_learn.data import values
from stream_learn.data.batch import LABEL_PARTITIONS
from stream_learn.data.cells import present
from stream_learn.data.errors import InputError
from stream_learn.data.rows import Rows
from stream_learn.data.schema import HEAD
from stream_learn.pipeline.engine import Engine, Step
from stream_learn.pipeline.late.delay import Delay
from stream_learn.pipeline.late.join import Join
from stream_learn.pipeline.runs.run import Run

if TYPE_CHECKING:
    from stream_learn.pipeline.daemon.worker import Worker

log = logging.getLogger(__name__)

_ENOUGH_ROWS = 200
_FEATURE_TRIAL_ROWS = 1000
_MANY_CLIPPED = 50
_FEW_CLASSES = 4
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
        run = worker.run
        for warning in (*self._streaks(run.trail.records, step), *_warnings(run, step)):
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


def _warnings(run: Run, step: Step) -> Iterator[str]:
    engine = run.engine
    for name in step.prepared.read.strays:
        kind = engine.schema.columns[name].kind
        yield f"Some cells of {name!r} are no {kind}s. They are counted, and taken as missing."
    if len(engine.features.keys) == engine.recipe.inputs.max_keys and engine.schema.options.by:
        yield "--max-keys is reached. Further keys get the shared weights alone, and no lags."
    if engine.encoder.clipped >= _MANY_CLIPPED:
        yield "Many rows hold a value far beyond all others, and teach nothing. Is it a code for --missing?"
    barren = run.trail.parent and engine.encoder.rows == run.trail.head_start and not engine.late
    if barren and run.trail.records >= _ENOUGH_ROWS:
        yield f"No row has had a label in {engine.schema.target!r} so far. --target names another column."
    yield from _about_classes(engine)
    yield from _about_order(run)
    yield from _about_features(engine, step)
    if isinstance(engine.late, Join):
        yield from _about_labels(engine, engine.late.counts(), step.prepared.rows)


def _about_classes(engine: Engine) -> Iterator[str]:
    classes, schema = engine.encoder.classes, engine.schema
    positive = values.level(schema.options.positive)
    if positive and len(classes) == 2 and positive not in classes:
        yield f"--positive {positive!r} is neither of the classes, so {classes[1]!r} is taken."
    if schema.guessed and len(classes) > _FEW_CLASSES and classes[0] in ("0", "1"):
        yield (
            f"{schema.target!r} was taken for classes, but now holds many whole numbers. "
            "If it is a count, start a new run with --task regression."
        )


def _about_order(run: Run) -> Iterator[str]:
    engine, lags = run.engine, run.engine.features.lags
    if (lags and lags.disordered) or (isinstance(engine.late, Delay) and engine.late.disordered):
        yield (
            f"{engine.schema.options.time!r} runs far backwards, which spoils --delay and lags by duration. "
            "Sort the rows by time, and look for a mistyped date."
        )
    partitions = sum(number < LABEL_PARTITIONS for number in run.trail.position)
    if lags and partitions > 1 and not engine.schema.options.by:
        yield "Lags need rows in order, which several partitions do not keep. Use one, or keys and --by."


def _about_features(engine: Engine, step: Step) -> Iterator[str]:
    encoder = engine.encoder
    due = encoder.rows - len(step.taught.rows) < _FEATURE_TRIAL_ROWS <= encoder.rows
    if not due or len(encoder.slots.names) == encoder.slots.cap:
        return
    for name in filter(step.prepared.rows.numbers.__contains__, engine.features.names):
        if (slot := encoder.slots.find(name)) is None or not encoder.scales[slot]["variance"]:
            yield f"The feature {name} has been missing or constant so far, and so adds nothing."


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
