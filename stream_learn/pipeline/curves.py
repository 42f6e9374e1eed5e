"""Learning curves. A group's partitions make one curve, as if all had advanced in step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Floats, Ints
from stream_learn.engine.measure import Measure
from stream_learn.engine.scoring import tally
from stream_learn.engine.scoring.board import Scoreboard

POINTS = 64


class Stretches(NamedTuple):
    """Losses, summed over consecutive stretches of learnt rows."""

    ends: Ints  # the rows learnt by the end of each
    sums: Floats  # [series, stretch, (weight scored, loss)]

    @classmethod
    def on(cls, board: Scoreboard, measure: Measure) -> "Stretches":
        learnt = int(board.learnt[0])
        width = tally.point_width(learnt)
        ends = np.minimum(np.arange(width, learnt + width, width), learnt)
        sums = board.tally.curves[:, board.task.measures.index(measure.name), : len(ends)]
        has_measure = np.array([board.has(name, measure.name) for name in board.series])
        return cls(ends, np.where(has_measure[:, None, None], sums, 0.0))

    @property
    def rows(self) -> int:
        return int(self.ends.max(initial=0))

    def between(self, shares: Floats) -> Floats:
        """The sums over other stretches, which begin and end at these shares of the rows."""
        edges = np.append(0, self.ends)
        cuts = shares[:, None] * self.rows
        overlaps = np.minimum(cuts[1:], edges[1:]) - np.maximum(cuts[:-1], edges[:-1])
        return (overlaps.clip(min=0) / np.diff(edges)) @ self.sums


def curves(
    parts: Sequence[Stretches], series: Sequence[str], measure: Measure, points: int = POINTS
) -> dict[str, Floats]:
    """Each scored series' loss over equal stretches, as rows of (rows learnt by its end, loss).

    >>> part = Stretches(np.array([2]), np.array([[[2.0, 8.0]]]))
    >>> curves([part], ["lms"], Measure("rmse"))["lms"].tolist()
    [[1.0, 2.0], [2.0, 2.0]]
    """
    learnt = sum(part.rows for part in parts)
    shares = np.linspace(0, 1, min(points, learnt) + 1)
    weights, losses = np.sum([part.between(shares) for part in parts], axis=0).transpose(2, 0, 1)
    scored = weights > 1e-9 * weights.max(initial=0)
    means = (losses / np.where(scored, weights, 1)) ** measure.power
    return {
        name: np.column_stack([np.round(learnt * shares[1:]), means[i]])[scored[i]]
        for i, name in enumerate(series)
        if scored[i].any()
    }
