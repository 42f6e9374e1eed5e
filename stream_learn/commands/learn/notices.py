"""What a user should be told as a run goes on."""

import logging
from collections import Counter
from collections.abc import Iterator

from stream_learn.alarms.watch import Shift, in_words, ranked, was_and_is
from stream_learn.base.digits import spelt
from stream_learn.base.errors import InputError
from stream_learn.data.batch import LABEL_PARTITIONS
from stream_learn.engine.step import Step
from stream_learn.engine.thresholds import Alert
from stream_learn.pipeline.reading import check_rejects
from stream_learn.runs.run import Run
from stream_learn.schema import HEAD, names
from stream_learn.schema.labels import is_update

log = logging.getLogger(__name__)

_ENOUGH_ROWS = 200
_SETTLED_ROWS = 10_000  # from which scores are judged before the run ends
_MOST_NOTICES, _MOST_COLUMNS = 50, 10
_MOST_ALERTS = 5  # of a batch
_UPDATES = (
    "An update teaches only if it brings the label of a row that this run has seen inserted without one. "
    "None has so far. If labels are filled in later, let their column be NULL until then."
)
_NO_UPDATES = (
    "Updates are left out, and so are the labels that they fill in. To learn those, start a run on this "
    "topic without --delay or --label-time."
)


class Notices:
    """Logs each drift event, and each warning once."""

    def __init__(self, run: Run) -> None:
        self._columns, self._new = set(run.engine.schema.columns), 0
        self._said: set[str] = set()
        self._reasons = Counter[str]()
        self._label_trouble: str | None = None
        self._first = self._last = -2  # the numbers of the records that bound the latest streak of rejects

    def after(self, step: Step, run: Run) -> None:
        if len(columns := run.engine.schema.columns) > len(self._columns) and self._new < _MOST_COLUMNS:
            new = sorted(columns.keys() - self._columns)
            self._columns, self._new = set(columns), self._new + 1
            log.warning(
                f"New and now learnt from: {names.listed(new)}. If a column is not known at prediction "
                "time, it leaks the label: go on --from an earlier snapshot, with --ignore."
            )
        for drift in step.drifts:
            log.info(f"Drift at row {drift['row']:,}: the error of {drift['model']} has risen.")
        for shift in ranked(run.engine.with_effects(step.shifts)):
            log.warning(_of_shift(shift))
        self._on_alerts(run.engine.alerts_in(step))
        self._reasons.update(reject.reason for reject in list(step.prepared.rejects.values())[:HEAD])
        self._reasons = Counter(dict(self._reasons.most_common(_MOST_NOTICES)))
        self._warn(*self._streaks(run.cursor.records, step), *run.engine.warnings(step), *_warnings(run))
        run.engine.check_labels()
        self._on_labels(run)
        if is_update(step.prepared.batch).any():
            self._warn(*_on_updates(run))
        if step.taught.seqs.size and run.engine.rows >= _SETTLED_ROWS and run.engine.board.losses():
            self.conclude(run)

    def _on_alerts(self, alerts: list[Alert]) -> None:
        for alert in alerts[:_MOST_ALERTS]:
            blamed = repr(alert["column"]) + ("" if alert["key"] is None else f" of {alert['key']!r}")
            log.info(f"Alert at row {alert['row']:,}: {blamed}, with a score of {alert['score']:.3g}.")
        if more := alerts[_MOST_ALERTS:]:
            log.info(f"And {len(more):,} more up to row {more[-1]['row']:,}. --predictions has them all.")

    def _on_labels(self, run: Run) -> None:
        """Each outage is logged as it begins and ends."""
        timeline = run.engine.timeline
        trouble = timeline.trouble()
        if trouble and trouble != self._label_trouble:
            log.warning(f"{trouble}.")
        elif self._label_trouble and not trouble:
            log.warning("Labels are meeting their rows again, and learning goes on.")
        self._label_trouble = trouble
        if overrun := timeline.overrun():
            self._warn(f"{overrun}.")

    def check(self, run: Run) -> None:
        """Raise if most records have been rejected, or the labels are positives alone."""
        run.engine.check_labels(ended=run.cursor.ended)
        for reason, _ in self._reasons.most_common(1):
            check_rejects(run.rejected, run.cursor.records, f"Most often: {reason}")

    def conclude(self, run: Run) -> None:
        self._warn(*run.engine.verdicts())

    def _warn(self, *warnings: str) -> None:
        for warning in warnings:
            if warning not in self._said and len(self._said) < _MOST_NOTICES:
                self._said.add(warning)
                log.warning(warning)

    def _streaks(self, records: int, step: Step) -> Iterator[str]:
        """So many rejects in a row are no bad luck. At the start of a run they are a wrong setting."""
        for row, reject in step.prepared.rejects.items():
            number = records - len(step.prepared.read) + row
            if number != self._last + 1:
                self._first = number
            self._last = number
            if self._last - self._first + 1 != HEAD:
                continue
            if self._first == 0:
                raise InputError(
                    f"None of the first {HEAD} records can be used: {reject.reason}. "
                    "Check the source and the flags."
                )
            yield f"{HEAD} records in a row were rejected: {reject.reason}. Check their producer."


def _of_shift(shift: Shift) -> str:
    moved = f" That moves the answers by about {effect:.3g}." if (effect := shift.get("effect")) else ""
    before, now = map(spelt, was_and_is(shift))
    what = f"in {shift['column']!r}, the {in_words(shift)}"
    return f"Shift at row {shift['row']:,}: {what} was {before} and is {now}.{moved}"


def _on_updates(run: Run) -> Iterator[str]:
    counts = run.engine.waiting
    if "joined" not in counts or run.engine.recipe.late.label_time:
        yield _NO_UPDATES
    elif not counts["joined"] and not counts["waiting"]:
        yield _UPDATES


def _warnings(run: Run) -> Iterator[str]:
    engine, cursor = run.engine, run.cursor
    barren = cursor.parent and engine.rows == cursor.head_start and not engine.late
    if barren and cursor.records >= _ENOUGH_ROWS:
        yield f"No row has had a label in {engine.schema.target!r} so far. --target names another column."
    partitions = sum(number < LABEL_PARTITIONS for number in cursor.position)
    if engine.features.lags and partitions > 1 and not engine.schema.options.by:
        yield "Lags need rows in order, which several partitions do not keep. Use one, or keys and --by."
