"""Test-then-train scores, learning curves and drift events, in bounded memory."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, RecArray
from stream_learn.base.kernel import bound
from stream_learn.data.prediction import BOUNDS, with_bounds
from stream_learn.engine.ranking import BINS
from stream_learn.engine.scoring import coverage, drift, tally
from stream_learn.engine.scoring.cycles import Cycles
from stream_learn.engine.scoring.tally import Tally
from stream_learn.engine.tasks import Task

MAX_EVENTS = 1000  # the latest are kept

_NO_THRESHOLDS = np.zeros((0, 0))


class Drift(TypedDict):
    row: int
    model: str


class Scoreboard:
    """Scores each series of predictions. A row without one is not scored, and weights are ignored."""

    def __init__(
        self, series: Sequence[str], task: Task, threshold: float, quantiles: Sequence[float] = ()
    ) -> None:
        self.series, self.task, self.threshold = list(series), task, threshold
        self.events: list[Drift] = []
        self._cycles = Cycles()
        self.alarms = dict.fromkeys((name for name in series if not name.startswith("baseline_")), 0)
        # For a series that joined later: the others' rows and loss at that time.
        self.joined: dict[str, dict[str, list[float]]] = {}
        self.learnt = np.zeros(1, np.int64)
        self.tally = Tally(
            np.zeros(len(series), tally.SUMS),
            np.zeros(len(series), drift.DETECTOR),
            np.zeros((len(series), tally.CURVE_POINTS, 2)),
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
            name: self._figures(i, positive) | {"rows": int(self.tally.sums["rows"][i])}
            for i, name in enumerate(self.series)
        }

    def beside(self, challenger: str, champion: str) -> Floats:
        """`[(challenger, champion), (rows, loss)]`, summed over the rows that both have been scored on."""
        now = dict(zip(self.series, self.tally.sums[["rows", "loss"]].tolist(), strict=True))
        marks = [self.joined.get(name, {}) for name in (challenger, champion)]
        since = marks[0] if champion in marks[0] else marks[1]
        return np.array([np.subtract(now[name], since.get(name, 0.0)) for name in (challenger, champion)])

    def _figures(self, series: int, positive: int | None) -> dict[str, float | None]:
        own = self.tally.sums, self.bands, self.tally.confusion, self.tally.histograms
        sums, band, confusion, histogram = (array[series] for array in own)
        figures = self.task.scores(sums, band, confusion, histogram, positive)
        if self.series[series] == "baseline_last" and "accuracy" in figures:  # it has no probabilities
            return {"accuracy": figures["accuracy"]}
        return figures

    def losses(self) -> dict[str, tuple[float, float]]:
        """Each scored series' recent and overall loss: the RMSE, or the share of mistakes."""
        power = self.task.loss_power
        named = zip(self.series, self.tally.sums.tolist(), strict=True)
        return {
            name: (recent**power, (loss / rows) ** power) for name, (rows, loss, _, recent) in named if rows
        }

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
        then = dict(zip(names["series"], map(list, arrays["sums"][["rows", "loss"]].tolist()), strict=True))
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
