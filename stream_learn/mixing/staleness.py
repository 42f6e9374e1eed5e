"""When the models are copied, which rows the copies are judged on, and whether they can be relied on.

A stored model answers long after its last label. So its mix is judged on what a copy of the weights says
of the rows that follow the copy, which keeps no rows. After a lasting change that says nothing, and the
stored mix is *in doubt* until a new copy has been judged for a while.
"""

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, Rec, RecArray, rec_dtype
from stream_learn.base.hashing import evenly_one
from stream_learn.base.kernel import inlined, kernel
from stream_learn.encoding.encoder import MAX_CLASSES
from stream_learn.mixing import change
from stream_learn.mixing.stacking import BLOCK

AGE = 3 / 16  # of the rows so far, for which a copy serves. Longer is staler, with fewer copies to judge by
YOUNGEST, OLDEST = 8, 32_768  # rows. The latter bounds how long a stored mix is in doubt
ALL_JUDGED = 16_384  # rows. From here the share that is judged falls, which saves time
FEWEST_JUDGED = 1 / 16
RARE = 0.05  # a class with a smaller share is judged as often as if it had this one, and counts for less
MEMORY = 2000.0  # judged rows, over which a model is set against the constant

SCHEDULE = rec_dtype(
    labelled="i8",  # rows
    copy_at="i8",
    weight="f8",  # of the judged rows
    judged="f8",
    doubt="f8",  # judged rows for which it lasts
    **dict.fromkeys(change.COUNTERS, "f8"),
)


class Staleness:
    def __init__(self, series: int, of_classes: bool) -> None:
        self._of_classes = of_classes
        self._schedule = np.zeros(1, SCHEDULE)
        self._schedule["copy_at"] = YOUNGEST
        self._constant = np.zeros(MAX_CLASSES)  # the mean label, or the classes' shares
        self._rarity = np.ones(MAX_CLASSES)  # how many times as often each class is judged
        self._losses = np.zeros(series + 1)  # the constant's comes last

    @property
    def in_doubt(self) -> bool:
        return bool(self._schedule["doubt"][0] > 0)

    @property
    def copy_is_due(self) -> bool:
        return bool(self._schedule["labelled"][0] >= self._schedule["copy_at"][0])

    def until_copy(self, rows: RecArray) -> int:
        """How many of these rows come before the next copy. That follows a label, however batches fall."""
        left = int(self._schedule["copy_at"][0] - self._schedule["labelled"][0])
        if left > len(rows):
            return len(rows)
        labelled = np.flatnonzero(rows["given"] > 0)
        return int(labelled[left - 1]) + 1 if left <= len(labelled) else len(rows)

    def copied(self) -> None:
        schedule = self._schedule[0]
        schedule.copy_at = schedule.labelled + min(max(int(AGE * schedule.labelled), YOUNGEST), OLDEST)
        schedule.doubt = min(schedule.doubt, BLOCK)
        if self._of_classes:
            self._rarity = np.maximum(RARE / (self._constant + 1e-9), 1.0)

    def count(self, rows: RecArray) -> tuple[Ints, Floats]:
        """Count scaled rows. Return which of them are to be judged, and what each of those counts for."""
        chosen, counts = np.empty(len(rows), np.intp), np.empty(len(rows))
        found = _choose(self._schedule, self._rarity, self._of_classes, rows, chosen, counts)
        return chosen[:found], counts[:found]

    def score(self, rows: RecArray, predictions: Floats) -> Bools:
        """Take in the copies' `[series, row, class]`, and return at which rows there is no doubt."""
        trusted = np.empty(len(rows), np.bool_)
        _score(self._schedule, self._constant, self._losses, self._of_classes, rows, predictions, trusted)
        return trusted

    def worse_than_constant(self) -> Bools:
        """Which series have lastingly had a tenth more loss."""
        return (self._losses[:-1] > 1.1**2 * self._losses[-1]) & (self._schedule["judged"] >= MEMORY)

    def dump(self) -> Arrays:
        own = {"constant": self._constant, "rarity": self._rarity, "losses": self._losses}
        return own | {"schedule": self._schedule}

    def restore(self, arrays: Arrays, *, same_models: bool) -> None:
        self._schedule, self._constant = arrays["schedule"].view(SCHEDULE), arrays["constant"]
        self._rarity = arrays["rarity"]
        if same_models:
            self._losses = arrays["losses"]
        else:
            self._schedule["judged"] = 0


@kernel
def _choose(
    schedules: RecArray, rarity: Floats, of_classes: bool, rows: RecArray, chosen: Ints, counts: Floats
) -> int:
    schedule, found = schedules[0], 0
    for i, row in enumerate(rows):
        if row.given == 0:
            continue
        usual = min(max(ALL_JUDGED / (schedule.labelled + 1), FEWEST_JUDGED), 1.0)
        chance = min(usual * rarity[int(row.y)], 1.0) if of_classes else usual
        if evenly_one(schedule.labelled) < chance and row.weight > 0:
            chosen[found], counts[found] = i, usual / chance
            found += 1
        schedule.labelled += 1
    return found


@inlined
def _wanted(row: Rec, output: int, of_classes: bool) -> float:
    return 1.0 * (output == row.y) if of_classes else float(row.target)


@inlined
def _doubt(schedule: Rec, squared_error: float, of_classes: bool) -> None:
    """It lasts while the copy's errors stay large. If that is until the next copy, all is judged anew."""
    if 0 < schedule.doubt < np.inf:
        schedule.doubt -= 1
        schedule.watched = schedule.excess = schedule.peak = 0.0
    else:
        schedule.doubt = np.inf if change.has_come(schedule, squared_error, of_classes) else 0.0


@kernel
def _score(
    schedules: RecArray,
    constant: Floats,
    losses: Floats,
    of_classes: bool,
    rows: RecArray,
    predictions: Floats,
    trusted: Bools,
) -> None:
    schedule = schedules[0]
    for i, row in enumerate(rows):
        schedule.weight += row.weight
        schedule.judged += 1
        share = 1.0 / min(schedule.judged / 4 + 1, MEMORY)
        for series in range(len(losses)):
            loss = 0.0
            if schedule.judged > 1:  # before which there is no constant
                for k in range(row.classes):
                    said = predictions[series, i, k] if series < len(predictions) else constant[k]
                    loss += row.weight * (_wanted(row, k, of_classes) - said) ** 2
            if loss < np.inf:
                losses[series] += share * (loss - losses[series])
                if series == len(predictions) - 1:  # which answers
                    _doubt(schedule, loss, of_classes)
        trusted[i] = schedule.doubt == 0
        for k in range(predictions.shape[2]):
            constant[k] += (_wanted(row, k, of_classes) - constant[k]) * (row.weight / schedule.weight)
