"""The models' losses as plain data, which a status file can hold and a group's partitions can pool."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_learn.engine.lineup import INCUMBENT
from stream_learn.engine.measure import ERROR_RATE, LOG_LOSS, Measure, deciding
from stream_learn.learners.registry import BLEND

LAST = "baseline_last"


class Loss(NamedTuple):
    recent: float
    overall: float
    weight: float  # of the rows that were scored


class Standings(Struct, frozen=True):
    losses: dict[str, dict[str, Loss]] = {}  # by measure, of each series that has been scored by it
    class_rows: dict[str, int] = {}
    weighted: bool = False

    @classmethod
    def pooled(cls, parts: Sequence["Standings"]) -> "Standings":
        each = defaultdict[str, dict[str, list[Loss]]](lambda: defaultdict(list))
        class_rows = Counter[str]()
        for part in parts:
            class_rows.update(part.class_rows)
            for measure, losses in part.losses.items():
                for name, loss in losses.items():
                    each[measure][name].append(loss)
        pooled = {
            measure: {name: _mean(own, Measure(measure).power) for name, own in found.items()}
            for measure, found in each.items()
        }
        return cls(pooled, dict(class_rows), any(part.weighted for part in parts))

    @property
    def measure(self) -> Measure:
        return deciding(self.class_rows.values(), self.weighted)

    def by(self, measure: str | None = None) -> dict[str, Loss]:
        """Each series' loss, by default in the measure that decides."""
        return self.losses.get(measure or self.measure.name, {})

    def best(self) -> str | None:
        """Of late or, since few recent rows are of a rare class, overall. A tie goes to the baseline.

        An incumbent that has skipped rows cannot be the best.
        """
        losses, rare = self.by(), self.measure.name == LOG_LOSS
        if losses.keys() >= {INCUMBENT, BLEND} and losses[INCUMBENT].weight < losses[BLEND].weight:
            losses = {name: loss for name, loss in losses.items() if name != INCUMBENT}
        return min(
            reversed(losses), key=lambda it: losses[it].overall if rare else losses[it].recent, default=None
        )

    def last_label_leads(self) -> bool:
        """Whether it makes the fewest mistakes, which the log loss hides: it has no probabilities."""
        rates = {name: loss.overall for name, loss in self.by(ERROR_RATE).items()}
        last = rates.pop(LAST, np.inf)
        return self.measure.name == LOG_LOSS and last < min(rates.values(), default=0.0)


def _mean(losses: Sequence[Loss], power: float) -> Loss:
    recent, overall, weights = np.array(losses).T
    means = np.average(np.array([recent, overall]) ** (1 / power), axis=1, weights=weights) ** power
    return Loss(float(means[0]), float(means[1]), float(weights.sum()))
