"""Mixes forecasts by how well each has done: a learner's lanes, or a run's models for `blend`.

`tracking` follows the last few rows, which is right when each label comes at once. `stacking` then moves
its answer as far towards fixed shares as the long past supports, which is all the way when labels are late.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, RecArray, copy_into, rec_dtype
from stream_learn.base.kernel import bound, kernel
from stream_learn.base.lanes import Packed, aligned, packed
from stream_learn.mixing import stacking, tracking

TRACK, STACK, BOTH = 1, 2, 3
ARRAYS = ("shares", "recent", "stack", "jitter")

# The stored array `recent` holds plain floats. The kernels see it as one record, with these fields.
_NUMBER_COUNTERS = rec_dtype(**dict.fromkeys(tracking.NUMBER_COUNTERS + stacking.COUNTERS, "f8"))
_CLASS_COUNTERS = rec_dtype(**dict.fromkeys(tracking.CLASS_COUNTERS + stacking.COUNTERS, "f8"))

Mix: TypeAlias = Callable[[int, RecArray, Packed, Floats], None]
"""Runs these halves: writes each row's mix to `out[row, class]`, then learns from its label."""


class Mixer:
    """Before any label there is no prediction, and before a negative one none below 0, unless it is `raw`."""

    def __init__(self, forecasters: int, of_classes: bool, raw: bool, stored: Arrays | None = None) -> None:
        counters = _CLASS_COUNTERS if of_classes else _NUMBER_COUNTERS
        self.state = {
            # For classes, the first line of shares mixes the other two.
            "shares": np.full((3, forecasters), 1 / forecasters),
            "recent": np.zeros(1, counters).view(np.float64),
            "stack": aligned(stacking.init(forecasters)),
            "jitter": np.zeros(forecasters),
        }
        copy_into(self.state, stored or {})
        shares, recent, stack, jitter = self.state.values()
        self._counters = recent.view(counters)
        arrays = packed(shares), self._counters, packed(stack), stack, jitter
        self.mix: Mix = (
            bound(_mix_probabilities, *arrays) if of_classes else bound(_mix_numbers, raw, *arrays)
        )

    def shares(self, first: Floats | None = None) -> Floats:
        """Each forecaster's share of the mix, if the first answer has these, or else the tracked ones."""
        first = self.state["shares"][0] if first is None else first
        stacked = self.state["stack"][stacking.SHARES]
        return stacked + max(1 - stacked.sum(), 0.0) * first / first.sum()

    def hold(self, shares: Floats) -> None:
        """Make the first answer the mix of these shares, for as long as `TRACK` sees no label."""
        self.state["shares"][0] = shares

    def lean(self, first: Floats, strength: float) -> None:
        """Make this a stored mix, which keeps to these shares until it knows better."""
        self.hold(first)
        self._counters["leaning"] = strength

    @property
    def leans(self) -> bool:
        return bool(self._counters["leaning"][0])

    def heed_jitter(self, fresh: "Mixer") -> None:
        self.state["jitter"][:] = stacking.jitter_of(fresh.state["stack"], fresh._counters[0])


@kernel
def _mix_numbers(
    raw: bool,
    shares: Packed,
    counters: RecArray,
    stack: Packed,
    flat: Floats,
    jitter: Floats,
    halves: int,
    rows: RecArray,
    forecasts: Packed,
    out: Floats,
) -> None:
    if halves & TRACK:
        tracking.track_numbers(shares, counters[0], raw, rows, forecasts, out)
    if halves & STACK and flat.shape[1] > 1:
        stacking.stack(stack, flat, jitter, counters[0], False, rows, forecasts, out)
    if halves & STACK and not raw:
        for i in range(len(rows)):
            if rows[i].nonnegative and out[i, 0] < 0:
                out[i, 0] = 0.0


@kernel
def _mix_probabilities(
    shares: Packed,
    counters: RecArray,
    stack: Packed,
    flat: Floats,
    jitter: Floats,
    halves: int,
    rows: RecArray,
    forecasts: Packed,
    out: Floats,
) -> None:
    if halves & TRACK:
        tracking.track_probabilities(shares, counters[0], rows, forecasts, out)
    if halves & STACK and flat.shape[1] > 1:
        stacking.stack(stack, flat, jitter, counters[0], True, rows, forecasts, out)
