"""How a run is doing now: each partition's status or snapshot, whichever is newer, summed up as one."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stream_learn.commands.learn.status import Event, Status
from stream_learn.data.batch import LABEL_PARTITIONS
from stream_learn.display import counts
from stream_learn.display.tables import TextTable
from stream_learn.engine.measure import ERROR_RATE, LOG_LOSS, RMSE, Measure
from stream_learn.engine.scoring.standings import Standings
from stream_learn.runs.run import Run
from stream_learn.runs.store import Store

SILENT_BEATS = 5  # after which a worker is taken to have stopped
_DRIFTS = 5
_OTHER = {ERROR_RATE: LOG_LOSS, LOG_LOSS: ERROR_RATE}


class Part(NamedTuple):
    partition: int | None
    figures: Status
    report: Status | None  # its worker's latest, however old

    @property
    def working(self) -> bool:
        return bool(self.report and time.time() - self.report.time < SILENT_BEATS * self.report.pulse)


class Losses(NamedTuple):
    recent: float | None  # by the measure that decides
    overall: float | None
    other: float | None  # the interval's coverage, or the other measure of classes


class Pulse:
    def __init__(self, runs: Sequence[Run], store: Store | None) -> None:
        """Without a `store`, it is that of the snapshots alone."""
        stores = dict[int | None, Store](store.partitions().items()) or {None: store} if store else {}
        saved = {_partition_of(run): run for run in runs}
        numbers = stores or saved
        found = (_part(number, saved.get(number), stores.get(number)) for number in numbers)
        self.parts = [part for part in found if part]
        self.working = [part.report for part in self.parts if part.report and part.working]
        self.silent = [part for part in self.parts if not part.working]
        self.troubles = _sentences(it.trouble for it in self.working)
        self.last_troubles = _sentences(part.figures.silence for part in self.silent)
        self.overruns = _sentences(part.figures.overrun for part in self.parts)
        self.heard = max((part.report.time for part in self.silent if part.report), default=None)
        self.standings = Standings.pooled([part.figures.standings for part in self.parts])
        self._inherited = runs[0].cursor.common_rows if runs else 0

    def total(self, count: str) -> int:
        return sum(getattr(part.figures, count) for part in self.parts)

    def outcomes(self) -> TextTable:
        labels, missing_keys = Counter[str](), Counter[str]()
        for part in self.parts:
            labels.update(part.figures.labels)
            missing_keys.update(part.figures.missing_keys)
        return counts.outcomes(labels, self.total("repeated"), missing_keys)

    @property
    def rows(self) -> int:
        """Every partition began with those of `--from`."""
        return self.total("rows") - self._inherited * (len(self.parts) - 1)

    @property
    def other_score(self) -> str:
        """What is shown beside the measure that decides, in words."""
        other = _OTHER.get(self.standings.measure.name)
        return Measure(other, self.standings.weighted).words if other else "coverage"

    def losses(self) -> dict[str, Losses]:
        """Of each series that has been scored."""
        deciding, other = self.standings.by(), _OTHER.get(self.standings.measure.name)
        names = self.standings.by(ERROR_RATE if other else RMSE)
        others: dict[str, float | None]
        if other:
            others = {name: it.overall for name, it in self.standings.by(other).items()}
        else:
            others = {name: self._coverage(name) for name in names}
        return {
            name: Losses(it.recent, it.overall, others.get(name))
            if (it := deciding.get(name))
            else Losses(None, None, others.get(name))
            for name in names
        }

    def _coverage(self, name: str) -> float | None:
        scores = [part.figures.scores.get(name, {}) for part in self.parts]
        known = np.array([(it["coverage"], it["rows"]) for it in scores if it.get("coverage") is not None])
        return float(np.average(known[:, 0], weights=known[:, 1])) if len(known) else None

    def drifts(self) -> list[tuple[Event, Part]]:
        """The latest first."""
        events = [(event, part) for part in self.parts for event in part.figures.events]
        return sorted(events, key=lambda it: (it[0].time or 0, it[0].row), reverse=True)[:_DRIFTS]


def _sentences(troubles: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(it.rstrip(".") + "." for it in troubles if it))


def _partition_of(run: Run) -> int | None:
    numbers = {number % LABEL_PARTITIONS for number in run.cursor.position}
    return min(numbers) if run.cursor.grouped and len(numbers) == 1 else None


def _part(partition: int | None, run: Run | None, store: Store | None) -> Part | None:
    """What a stopped worker learnt after its last snapshot is lost, and so is not counted."""
    report = Status.read(store) if store else None
    reported = Part(partition, report, report) if report else None
    if not run or (reported and reported.working and reported.figures.time > (run.time or 0)):
        return reported
    figures = Status.at_rest(run.engine, run.time or 0)
    figures.date_events(report.events if report else [])
    return Part(partition, figures, report)
