"""`--horizon`: a label is known at once, but what judges forecasts learns it only as the next round opens.

So the bands, and the effects of columns, are as they were at the origin for every row that it forecasts.
"""

import numpy as np

from stream_learn.base.arrays import Bools, Floats, Ints, RecArray
from stream_learn.timeline import pending
from stream_learn.timeline.events import Events
from stream_learn.timeline.pending import PENDING


class Rounds:
    def __init__(self, stored: RecArray | None = None) -> None:
        self.pending = np.zeros(0, PENDING) if stored is None else stored.view(PENDING)

    def advance(self, seqs: Ints, y: Floats, opens: Bools) -> Events:
        """All rows that wait leave just before one that `opens` a round. Only labelled ones wait."""
        arrivals, waits = Events.of(seqs, y, arrives=True), ~np.isnan(y)
        arrivals.leaves[:] = ~waits
        lines = pending.with_more(self.pending, seqs[waits], y[waits], np.full(waits.sum(), np.inf))
        openers = np.flatnonzero(opens)
        next_opener = np.searchsorted(seqs[openers], lines["seq"], "right")
        gone = int(np.count_nonzero(next_opener < len(openers)))
        leaves, self.pending = Events.of(lines["seq"][:gone], lines["y"][:gone], leaves=True), lines[gone:]
        return Events.merged((leaves, openers[next_opener[:gone]]), (arrivals, np.arange(len(seqs))))
