"""Standardises rows as it was done at an earlier row, which is what a model that was stored then would do."""

import numpy as np

from stream_learn.base.arrays import Floats, RecArray, copied, rec_dtype
from stream_learn.base.kernel import kernel
from stream_learn.encoding.encoded import ENTRY, INTERCEPT, Encoded

FROZEN = rec_dtype(average="f8", inverse="f8", limit="f8")  # the labels' limit is their radius


def freeze(scales: RecArray) -> RecArray:
    """What is needed of each slot's scale, up to the last that is a number's."""
    scales = scales[: np.flatnonzero(scales["count"]).max(initial=INTERCEPT) + 1]
    frozen = np.zeros(len(scales), FROZEN)
    frozen["average"], frozen["inverse"] = scales["average"], scales["inverse"]
    limits: Floats = scales["limit"].copy()
    limits[INTERCEPT] = scales["radius"][INTERCEPT]
    frozen["limit"] = limits * np.maximum(scales["trust"], 1.0)
    return frozen


def as_then(frozen: RecArray, encoded: Encoded) -> Encoded:
    """A copy of scaled rows."""
    rows = copied(encoded.rows)
    entries = np.empty((rows["stop"] - rows["start"]).sum(), ENTRY)
    _rescale(frozen, rows, encoded.entries, entries)
    return Encoded(rows, entries)


@kernel
def _rescale(frozen: RecArray, rows: RecArray, given: RecArray, entries: RecArray) -> None:
    labels = frozen[INTERCEPT]
    end = 0
    for row in rows:
        start = end
        for at in range(row.start, row.stop):
            entries[end] = given[at]
            entry = entries[end]
            slot = given[at - entry.to_shared].slot
            end += 1
            if entry.level or (entry.to_shared and entry.value == 0):
                continue
            entry.value = 0.0
            if slot < len(frozen):
                scale = frozen[slot]
                entry.value = min(max((entry.raw - scale.average) * scale.inverse, -scale.limit), scale.limit)
        row.start, row.stop = start, end
        row.centre, row.leap, row.radius = labels.average, 0.0, labels.limit
        row.scale = 1.0 / labels.inverse if labels.inverse else 0.0
