"""Turns normalised rows into the sparse, standardised rows that learners take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, grown
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import Encoded
from stream_learn.encoding.scaling import SCALE, TOTALS, scale_rows
from stream_learn.encoding.slots import Slots
from stream_learn.encoding.vocabulary import Vocabulary

MAX_CLASSES = 256
MAX_FEATURES = 32_768  # by default

_AFFIRMATIVE = ("1", "true", "yes")


def positive_of(classes: Sequence[str], named: str | None) -> int:
    """Which of the first two classes is the positive one. The first label settles it."""
    first = classes[0] if classes else ""
    return 0 if (first.lower() in _AFFIRMATIVE if named is None else first == named) else 1


class Encoder:
    """The vocabulary of slots and classes, and each slot's scale. All learners of a run share one."""

    def __init__(self, classify: bool, positive: str | None, max_features: int, by: str | None) -> None:
        self.classify = classify
        self.slots = Slots(max_features, by)
        self._classes = Vocabulary(MAX_CLASSES)
        self.scales = np.zeros(1, SCALE)
        self.totals = np.zeros(1, TOTALS)
        self._positive = positive

    @property
    def classes(self) -> list[str]:
        return self._classes.names

    @property
    def rows(self) -> int:
        """How many rows have been learnt."""
        return int(self.totals["rows"][0])

    @property
    def positive(self) -> int:
        return positive_of(self.classes, self._positive)

    @property
    def clipped(self) -> int:
        """How many rows held an absurd value."""
        return int(self.totals["clipped"][0])

    def labels(self, y: Floats | Levels, weight: Floats) -> Floats:
        """The labels as numbers. A new class takes the next index, and one past `MAX_CLASSES` gets NaN."""
        if not isinstance(y, Levels):
            return y
        indices = self._classes.number(y, weight > 0)
        return np.where(indices < 0, np.nan, indices)

    def lay_out(self, rows: Rows, labels: Floats, grows: Bools) -> Encoded:
        """Give the rows their slots. Those marked in `grows` may add some."""
        encoded = self.slots.assign(rows, labels, grows)
        self.scales = grown(self.scales, len(self.slots))
        return encoded

    def scale(self, encoded: Encoded) -> bool:
        """Standardise and clip the rows in place. Return whether any of them is `fresh`."""
        return scale_rows(self.scales, self.totals, self.classify, *encoded)

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {
            "hashes": self.slots.hashes,
            "taken": self.slots.taken,
            "scales": self.scales[: len(self.slots)],
            "totals": self.totals,
        }
        return {"slots": self.slots.names, "classes": self.classes}, arrays

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        self.slots.restore(names["slots"], arrays["hashes"], arrays["taken"])
        self._classes = Vocabulary(MAX_CLASSES, names["classes"])
        self.scales, self.totals = arrays["scales"].view(SCALE), arrays["totals"].view(TOTALS)
