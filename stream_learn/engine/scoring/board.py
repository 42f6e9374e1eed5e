"""Test-then-train scores, learning curves and drift events, in bounded memory."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, RecArray
from stream_learn.base.kernel import bound
from stream_learn.data.prediction import BOUNDS, with_bounds
from stream_learn.engine.lineup import INCUMBENT
from stream_learn.engine.measure import LOG_LOSS, Measure, deciding
from stream_learn.engine.ranking import BINS
from stream_learn.engine.scoring import coverage, drift, tally
from stream_learn.engine.scoring.cycles import Cycles
from stream_learn.engine.scoring.standings import LAST, Loss, Standings
from stream_learn.engine.scoring.tally import Tally
from stream_learn.engine.tasks import Task

MAX_EVENTS = 1000  # the latest are kept

_NO_THRESHOLDS = np.zeros((0, 0))
_TOTALS = ("rows", "weight", "loss")


class Drift(TypedDict):
    row: int
    model: str


class Scoreboard:
    """Scores each series of predictions. A row without one is not scored.

    Weights count in the losses that decide between models, and in no other score.
    """

    def __init__(
        self, series: Sequence[str], task: Task, threshold: float, quantiles: Sequence[float] = ()
    ) -> None:
        self.series, self.task, self.threshold = list(series), task, threshold
        self.events: list[Drift] = []
        self._cycles = Cycles()
        self.alarms = dict.fromkeys((name for name in series if not name.startswith("baseline_")), 0)
        # For a series that joined later: the others' totals at that time.
        self.joined: dict[str, dict[str, list[list[float]]]] = {}
        self.learnt = np.zeros(1, np.int64)
        self.tally = Tally(
            np.zeros(len(series), tally.SUMS),
            np.zeros((len(series), len(task.measures)), tally.WEIGHED),
            np.zeros(len(series), drift.DETECTOR),
            np.zeros((len(series), len(task.measures), tally.CURVE_POINTS, 2)),
            np.zeros((len(series), 2, 2), np.int64),
            np.zeros((len(series), 2, BINS if task.probabilities else 0), np.int64),
        )
        self.quantiles, self.bands = quantiles, np.zeros(len(series), coverage.SUMS)
        levels = with_bounds(quantiles)
        counted = np.isin(levels, quantiles or levels) / len(quantiles or levels)
        self._cover = bound(coverage.add, self.bands, np.array(levels), counted, *map(levels.index, BOUNDS))
        self._add: Callable[..., int] | None = None

    def add(
        self,
        rows: RecArray,
        predictions: Floats,
        positive: int,
        quantiles: Floats,
        thresholds: Floats = _NO_THRESHOLDS,
        hours: Floats | None = None,
    ) -> list[Drift]:
        """Score `predictions[series, row, class]` and `quantiles[row, series]`. Return new drift events."""
        if quantiles.shape[1]:
            self._cover(rows, np.ascontiguousarray(quantiles))
        self._widen(predictions.shape[2])
        self._add = self._add or bound(tally.add, self.tally, self.learnt, len(self.alarms), self.threshold)
        rises = np.empty(len(self.series) * (1 + len(rows) // drift.WARM_UP), tally.RISE)
        said = np.ascontiguousarray(predictions), np.ascontiguousarray(thresholds)
        raised = self._add(positive if self.task.probabilities else -1, rows, *said, rises)
        events = []
        for at, row, series, error in rises[:raised].tolist():
            if self._cycles.is_new(
                self.series[series], row, np.nan if hours is None else float(hours[at]), error
            ):
                events.append(Drift(row=row, model=self.series[series]))
        for event in events:
            self.alarms[event["model"]] += 1
        self.events = [*self.events, *events][-MAX_EVENTS:] if events else self.events
        return events

    def blank(self) -> "Scoreboard":
        """One for the same series that has scored nothing."""
        return Scoreboard(self.series, self.task, self.threshold, self.quantiles)

    def details(self) -> dict[str, Any]:
        """What a summary holds of it beside the scores."""
        return {}

    def absorb(self, other: "Scoreboard", places: Sequence[int], flipped: bool) -> None:
        """Add a board whose classes are at `places` here. If `flipped`, its positive is our negative."""
        self._widen(max(places, default=0) + 1)
        ours, theirs, known = self.tally, other.tally, len(places)
        for name in ("rows", "loss", "second"):
            ours.sums[name] += theirs.sums[name]
        for name in _TOTALS:
            ours.weighed[name] += theirs.weighed[name]
        for name in ("rows", "covered", "width", "pinball"):
            self.bands[name] += other.bands[name]
        ours.confusion[np.ix_(range(len(self.series)), places, places)] += theirs.confusion[:, :known, :known]
        ours.histograms[:] += theirs.histograms[:, ::-1, ::-1] if flipped else theirs.histograms

    def _widen(self, classes: int) -> None:
        if (more := classes - self.tally.confusion.shape[1]) > 0:
            confusion = np.pad(self.tally.confusion, ((0, 0), (0, more), (0, more)))
            self.tally, self._add = self.tally._replace(confusion=confusion), None

    def scores(self, positive: int | None) -> dict[str, dict[str, float | None]]:
        """Each series' figures, with those of a `positive` class. One that does not exist yet is None."""
        return {
            name: self._weighted(name)
            | self._figures(i, positive)
            | {"rows": int(self.tally.sums["rows"][i])}
            for i, name in enumerate(self.series)
        }

    def _figures(self, series: int, positive: int | None) -> dict[str, float | None]:
        own = self.tally.sums, self.bands, self.tally.confusion, self.tally.histograms
        sums, band, confusion, histogram = (array[series] for array in own)
        figures = self.task.scores(sums, band, confusion, histogram, positive)
        if "accuracy" not in figures or self.has(self.series[series], LOG_LOSS):
            return figures
        kept = ("accuracy",) if self.series[series] == LAST else ("accuracy", "precision", "recall")
        return {name: figure for name, figure in figures.items() if name in kept}

    def has(self, name: str, measure: str) -> bool:
        """The log loss needs probabilities. The last label has none, nor has every incumbent."""
        if measure != LOG_LOSS or name not in (LAST, INCUMBENT):
            return True
        return name == INCUMBENT and bool(self.tally.histograms[self.series.index(name), :, 1:-1].any())

    def _weighted(self, name: str) -> dict[str, float | None]:
        if not self.task.weighted:
            return {}
        losses = {measure: self.losses(measure).get(name) for measure in self.task.measures}
        return {Measure(measure, True).key: it.overall if it else None for measure, it in losses.items()}

    @property
    def measure(self) -> Measure:
        """The one that decides, on the rows so far."""
        return deciding(self._class_rows(), self.task.weighted)

    def _class_rows(self) -> list[int]:
        return self.tally.confusion.sum(axis=2).max(axis=0).tolist() if self.task.probabilities else []

    def standings(self) -> Standings:
        class_rows = dict(zip(self.task.classes or [""], self._class_rows(), strict=False))
        return Standings({it: self.losses(it) for it in self.task.measures}, class_rows, self.task.weighted)

    def losses(self, measure: str | None = None) -> dict[str, Loss]:
        """Of each scored series, by default in the RMSE or the error rate."""
        if not self.task.measures:
            return {}
        measure = measure or self.task.measures[0]
        power, sums = Measure(measure).power, self.tally.weighed[:, self.task.measures.index(measure)]
        found = {}
        for name, (_, weight, loss, recent_weight, recent_loss) in zip(
            self.series, sums.tolist(), strict=True
        ):
            if weight and self.has(name, measure):
                recent = recent_loss / recent_weight if recent_weight else loss / weight
                found[name] = Loss(recent**power, (loss / weight) ** power, weight)
        return found

    def beside(self, challenger: str, champion: str) -> Floats:
        """`[(challenger, champion), measure, (rows, weight, loss)]`, over the rows that both were scored on.

        Totals only grow, so the larger are those from when the later of the two joined.
        """
        pair, now = (challenger, champion), dict(zip(self.series, summed(self.tally.weighed), strict=True))
        ours, theirs = (self.joined.get(name, {}) for name in pair)
        return np.array([now[name] - np.maximum(ours.get(name, 0.0), theirs.get(name, 0.0)) for name in pair])

    def coverages(self) -> dict[str, tuple[float, float]]:
        """Each interval's recent and overall coverage."""
        named = zip(self.series, self.bands[["rows", "covered", "recent"]].tolist(), strict=True)
        return {name: (recent, covered / rows) for name, (rows, covered, recent) in named if rows}

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        names = {"series": self.series, "events": self.events, "alarms": self.alarms, "joined": self.joined}
        own = {"learnt": self.learnt, "bands": self.bands, "quantiles": np.array(self.quantiles, np.float64)}
        return names | {"rises": self._cycles.rises}, self.tally._asdict() | own

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """Take up the stored series that are still here."""
        self._widen(arrays["confusion"].shape[1])
        self.learnt[:] = arrays["learnt"]
        self.events = [event for event in names["events"] if event["model"] in self.alarms]
        self._cycles = Cycles({name: it for name, it in names["rises"].items() if name in self.alarms})
        self.alarms = {name: names["alarms"].get(name, 0) for name in self.alarms}
        then = dict(zip(names["series"], summed(arrays["weighed"]).tolist(), strict=True))
        stored = {
            name: {other: it[other] for other in it.keys() & set(self.series)}
            for name, it in names["joined"].items()
        }
        self.joined = {name: stored.get(name, {}) if name in then else then for name in self.series}
        self.joined = {name: dict(sorted(marks.items())) for name, marks in self.joined.items() if marks}
        same = arrays["quantiles"].tolist() == list(self.quantiles)
        parts = self.tally._asdict() | ({"bands": self.bands} if same else {})
        for old, name in enumerate(names["series"]):
            if name not in self.series:
                continue
            for field, array in parts.items():
                array[self.series.index(name)] = arrays[field][old]


def summed(weighed: RecArray) -> Floats:
    """`[series, measure, (rows, weight, loss)]`."""
    return np.stack([weighed[name] for name in _TOTALS], axis=-1)
