"""Each model's threshold, which under `--alert-rate` follows its scores, and the record of alerts."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Any, NotRequired, TypedDict

import numpy as np

from stream_learn.alarms.budget import Budget
from stream_learn.base.arrays import Arrays, Floats, nested, section
from stream_learn.engine.waiting.log import Log
from stream_learn.timeline.events import Events


class Alert(TypedDict):
    row: int
    key: str | None
    column: str
    score: float


class Alerts(TypedDict):
    count: int
    threshold: float  # of the stored model
    columns: NotRequired[dict[str, int]]  # how many anomalies each was blamed for
    latest: NotRequired[list[Alert]]


def pooled(each: Sequence[Alerts]) -> Alerts:
    """Those of a group's partitions as one, with their median threshold."""
    total = Alerts(count=sum(it["count"] for it in each), threshold=median(it["threshold"] for it in each))
    if "columns" in each[0]:
        total["columns"] = dict(sum((Counter(it["columns"]) for it in each), Counter[str]()).most_common())
        total["latest"] = sorted((alert for it in each for alert in it["latest"]), key=lambda it: it["row"])
    return total


class Thresholds:
    def __init__(self, names: Sequence[str], rate: float | None, fixed: float) -> None:
        self._rate, self._fixed = rate, fixed
        self.budgets = {name: Budget(rate) for name in names} if rate else {}
        self._waiting = Log()

    def of(self, scores: Floats) -> Floats:
        """Take in `scores[model, row]`, and give their thresholds. Without a rate, those are of no models."""
        each = [budget.thresholds(own) for budget, own in zip(self.budgets.values(), scores, strict=False)]
        return np.array(each).reshape(len(each), scores.shape[1])

    def of_late(self, scores: Floats, events: Events) -> Floats:
        """Likewise for events. A row that leaves has the threshold that it had when it arrived."""
        found = np.full((len(events.seqs), len(self.budgets)), np.nan)
        if not self.budgets:
            return found.T
        found[events.arrives] = self.of(scores[:, events.arrives]).T
        if self._waiting.mostly_dead:
            self._waiting.compact()
        self._waiting.append(events.seqs[events.arrives])
        lines = self._waiting.find(events)
        self._waiting.exchange("thresholds", lines, found)
        self._waiting.remove(lines, events.leaves)
        return found.T

    def now(self, name: str, *, fresh: bool) -> float:
        if (budget := self.budgets.get(name)) is None:
            return self._fixed
        return budget.threshold if fresh else budget.lasting_threshold()

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {str(at): budget.dump() for at, budget in enumerate(self.budgets.values())}
        return {"rate": self._rate, "names": list(self.budgets)}, nested(
            **arrays, waiting=self._waiting.dump()
        )

    def restore(self, names: dict[str, Any], arrays: Arrays, *, with_waiting: bool) -> None:
        if with_waiting and names["names"] == list(self.budgets):
            self._waiting = Log(section(arrays, "waiting"))
        for at, name in enumerate(names["names"]):
            if name in self.budgets:
                self.budgets[name].restore(section(arrays, str(at)), same_rate=names["rate"] == self._rate)
