"""How far beyond the fitted rows a formula can be followed."""

import math

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.features.expression import Column
from stream_learn.offline.gmdh.selection import EXACT
from stream_learn.offline.inputs import design
from stream_learn.offline.least_squares import with_constant
from stream_learn.offline.limits import LAW, MARGIN
from stream_learn.offline.models import Guard, WeightedSum, parsed
from stream_learn.offline.table import TrainingTable

_STEPS = 1.15 ** np.arange(-30, 31)  # outwards, in spans of the input
_ROWS = 100


def guard(model: WeightedSum, table: TrainingTable, unexplained: float) -> Guard | None:
    """Each input's range, widened for as long as the predictions stay plausible. A straight line has none."""
    terms = [parsed(term) for term in model.terms]
    trusted = 0.5 / math.sqrt(max(unexplained, EXACT)) if unexplained < LAW else MARGIN
    columns = {
        name: np.tile(x[:_ROWS], len(_STEPS) + 1) for name, x in zip(table.names, table.x.T, strict=True)
    }

    def farthest(name: str, edge: float, span: float) -> float | None:
        steps = np.sort([*_STEPS, max(-edge / span, 0.0)])  # with 0, where poles are
        points: Floats = edge + span * steps
        moved = columns | {name: points.repeat(min(len(table), _ROWS))}
        with np.errstate(all="ignore"):
            said = with_constant(design(moved, terms, len(moved[name]))) @ model.weights
        outside = np.maximum(table.y.min() - said, said - table.y.max()) / np.ptp(table.y)
        worst = outside.reshape(len(points), -1).max(axis=1)
        return None if (worst <= trusted).all() else float([edge, *points][np.argmin(worst <= MARGIN)])

    curved = set().union(*(term.columns for term in terms if not isinstance(term, Column)))
    ranges = {
        name: (farthest(name, x.min(), -np.ptp(x)), farthest(name, x.max(), np.ptp(x)))
        for name, x in zip(table.names, table.x.T, strict=True)
        if name in curved and name in table.fills
    }
    ranges = {name: ends for name, ends in ranges.items() if ends != (None, None)}
    return Guard(None, ranges) if ranges else None
