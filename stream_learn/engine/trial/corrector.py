"""Trees that read a row's features and the incumbent's prediction, and so can correct that.

The prediction takes the first slots after the intercept, and the run's own slots move up behind those. It has
a scale of its own, so whatever the incumbent does leaves the run's other models untouched.
"""

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, RecArray, nested, section
from stream_learn.base.kernel import kernel
from stream_learn.encoding.encoded import ENTRY, INTERCEPT, ROW, Encoded
from stream_learn.encoding.frozen import FROZEN, as_then, freeze
from stream_learn.encoding.scaling import SCALE, TOTALS, scale_rows
from stream_learn.encoding.slots import column_code
from stream_learn.engine.model import Model
from stream_learn.learners.parts.learner import Dimensions
from stream_learn.learners.trees import Trees
from stream_learn.mixing.mix import Recall, blinded

SUREST = 1e-5  # a probability is kept so far from 0 and 1. Lower tells rarer events apart, and has outliers
CLASS_SLOTS = 32  # for the predicted class, if there are many. Later classes share them

_NUMBER, _FIRST_CLASS = 1, 2  # slots
_CLASS_CODE = column_code("--incumbent")


class Corrector:
    """It says NaN for a row whose incumbent is missing or far from the usual, and until that has varied."""

    def __init__(self, dims: Dimensions, stored: Arrays) -> None:
        self._reserved = 1 + CLASS_SLOTS * bool(dims.classes)
        self.model = Model("corrected", Trees(), self._widened(dims), section(stored, "model"))
        self._scales = stored.get("scales", np.zeros(2, SCALE)).view(SCALE)
        self._frozen = stored.get("frozen", np.zeros(0, FROZEN)).view(FROZEN)

    def _widened(self, dims: Dimensions) -> Dimensions:
        return dims._replace(slots=dims.slots + self._reserved, names=())

    def grow(self, dims: Dimensions) -> None:
        self.model.grow(self._widened(dims))

    @property
    def has_copy(self) -> bool:
        return len(self._frozen) > 0

    def freeze(self) -> None:
        """Take a stale copy, if there is anything to copy."""
        if self._scales["count"][_NUMBER]:
            self._frozen = freeze(self._scales)
            self.model.freeze()

    def run(self, encoded: Encoded, said: Floats, recall: Recall | None, part: slice) -> Floats:
        """Predict, then learn, each row. `said` is the incumbent's `[row, class]`."""
        out, (both, usable) = np.empty_like(said), self._scaled(encoded, said)
        self.model.run(both, out, recall, part)
        out[~usable] = np.nan
        return out

    def answer(self, blind: Encoded, said: Floats, *, fresh: bool) -> Floats:
        out, (both, usable) = np.empty_like(said), self._scaled(blind, said)
        self.model.answer(both, out, fresh=fresh)
        out[~usable] = np.nan
        return out

    def judge(self, stale: Encoded, said: Floats) -> Floats:
        """What the copy says of rows that are scaled as they were when it was taken."""
        present = ~np.isnan(said[:, 0])
        numbers = as_then(self._frozen, self._alone(said[present])).entries
        sizes = np.abs(numbers["value"])
        usable = present.copy()
        usable[present] = (sizes > 0) & (sizes < self._frozen["limit"][_NUMBER])
        rows, entries = self._beside(stale, said, numbers, present, usable)
        out = np.empty_like(said)
        self.model.judge(rows, Encoded(blinded(rows), entries), out)
        out[~usable] = np.nan
        return out

    def _scaled(self, encoded: Encoded, said: Floats) -> tuple[Encoded, Bools]:
        """The rows with the incumbent's entries, and which have them. Those with labels move its scale on."""
        present = ~np.isnan(said[:, 0])
        alone = self._alone(said[present])
        alone.rows["given"] = encoded.rows["given"][present] > 0
        scale_rows(self._scales, np.zeros(2), np.zeros(1, TOTALS), np.zeros(1), True, *alone)
        usable, teaches = present.copy(), present.copy()
        usable[present] = ~alone.rows["clipped"] & (alone.entries["value"] != 0)
        teaches[present] = ~alone.rows["clipped"] & (alone.rows["counted"] > 0)
        both = self._beside(encoded, said, alone.entries, present, teaches)
        both.rows["renews"][present] |= alone.rows["renews"]
        return both, usable

    def _alone(self, said: Floats) -> Encoded:
        """Rows of one entry: the number, or the log odds of the first class. They are all of one class."""
        rows, entries = np.zeros(len(said), ROW), np.zeros(len(said), ENTRY)
        rows["start"] = np.arange(len(said))
        rows["stop"] = rows["start"] + 1
        entries["slot"], entries["raw"] = _NUMBER, said[:, 0]
        if self.model.dims.classes:
            chances = said[:, 0].clip(SUREST, 1 - SUREST)
            entries["raw"] = np.log(chances / (1 - chances))
        return Encoded(rows, entries)

    def _beside(
        self, encoded: Encoded, said: Floats, numbers: RecArray, present: Bools, teaches: Bools
    ) -> Encoded:
        """The `numbers` are the entries of the rows whose incumbent is `present`."""
        rows = teaching_only(encoded.rows, teaches)
        entries = np.zeros((rows["stop"] - rows["start"]).sum() + 2 * len(numbers), ENTRY)
        _append(self._reserved, numbers, present, said.argmax(axis=1), rows, encoded.entries, entries)
        return Encoded(rows, entries)

    def learnt(self) -> Arrays:
        return self.model.learnt() | {"scales": self._scales}

    def dump(self) -> Arrays:
        return nested(model=self.model.dump()) | {"scales": self._scales, "frozen": self._frozen}


def teaching_only(rows: RecArray, chosen: Bools) -> RecArray:
    """A copy, in which the other rows are only predicted."""
    own = rows.copy()
    own["counted"] *= chosen
    own["weight"] *= chosen
    return own


@kernel
def _append(
    reserved: int,
    numbers: RecArray,
    present: Bools,
    classes: Ints,
    rows: RecArray,
    given: RecArray,
    entries: RecArray,
) -> None:
    """Copy each row's entries. One that is `present` gets the next of the `numbers` too, and its class."""
    end = 0
    taken = 0
    for i, row in enumerate(rows):
        start = end
        for at in range(row.start, row.stop):
            entries[end] = given[at]
            if given[at].slot != INTERCEPT:
                entries[end].slot += reserved
            end += 1
        if present[i]:
            entries[end] = numbers[taken]
            taken += 1
            end += 1
        if present[i] and row.classes > 2:
            level = entries[end]
            level.slot = _FIRST_CLASS + classes[i] % CLASS_SLOTS
            level.level = True
            level.raw = _CLASS_CODE
            level.value = 1.0
            end += 1
        row.start, row.stop = start, end
