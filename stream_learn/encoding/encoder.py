"""Turns normalised rows into the sparse, standardised rows that learners take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, RecArray, grown, recast
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import Encoded
from stream_learn.encoding.scaling import PATIENCE, SCALE, TOTALS, WINDOW, scale_rows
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
        self._class_counts = np.zeros(MAX_CLASSES if classify else 0)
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
        """How many rows held a value that was clipped."""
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
        """Standardise and clip the rows in place. Return whether any of them `restarts`."""
        return scale_rows(*self.scaling, encoded.rows, encoded.entries)

    @property
    def scaling(self) -> tuple[RecArray, RecArray, Floats, bool]:
        """The first arguments of `scale_rows`."""
        return self.scales, self.totals, self._class_counts, self.classify

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {
            "hashes": self.slots.hashes,
            "taken": self.slots.taken,
            "scales": self.scales[: len(self.slots)],
            "totals": self.totals,
            "class_counts": self._class_counts,
        }
        return {"slots": self.slots.names, "classes": self.classes}, arrays

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        self.slots.restore(names["slots"], arrays["hashes"], arrays["taken"])
        self._classes = Vocabulary(MAX_CLASSES, names["classes"])
        self.scales, self.totals = recast(arrays["scales"], SCALE), recast(arrays["totals"], TOTALS)
        self._class_counts = arrays.get("class_counts", self._class_counts)
        if "class_counts" not in arrays:
            self._upgrade()

    def _upgrade(self) -> None:
        """Fill in what format 1 did not keep."""
        self.scales["span"], self.scales["age"] = (
            self.scales["reach"],
            np.minimum(self.scales["count"] // WINDOW, PATIENCE),
        )
        self.totals["heaviest"] = self.totals["weight"] / max(self.rows, 1)
        self.totals["weight"] -= self.totals["heaviest"]
