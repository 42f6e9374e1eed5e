"""Where each label will go in a window, once it is known."""

import numpy as np

from stream_learn.base.arrays import Ints, RecArray, grown, picked, rec_dtype

WAITING = rec_dtype(seq="i8", hash="u8", position="f8")


class WaitingLines:
    """In the order of their rows. A step takes no longer for there being many."""

    def __init__(self, lines: RecArray | None = None) -> None:
        self._hold(np.zeros(0, WAITING) if lines is None else lines)

    def _hold(self, lines: RecArray) -> None:
        self._lines, self._seqs, self._waits = lines, lines["seq"].copy(), np.ones(len(lines), np.bool_)
        self._end = self._count = len(lines)

    def add(self, lines: RecArray) -> None:
        if self._end > 2 * self._count:
            self._hold(self.dump())
        start, self._end = self._end, self._end + len(lines)
        self._lines, self._seqs, self._waits = (
            grown(it, self._end) for it in (self._lines, self._seqs, self._waits)
        )
        new = slice(start, self._end)
        self._lines[new], self._seqs[new], self._waits[new] = lines, lines["seq"], True
        self._count += len(lines)

    def find(self, seqs: Ints) -> tuple[RecArray, Ints]:
        """The lines of these rows, and which of the rows have one."""
        at, which = self._places(seqs)
        return picked(self._lines, at), which

    def take(self, seqs: Ints) -> RecArray:
        """Those of these rows, in order. They wait no longer."""
        at = np.unique(self._places(seqs)[0])
        self._waits[at] = False
        self._count -= len(at)
        return picked(self._lines, at)

    def _places(self, seqs: Ints) -> tuple[Ints, Ints]:
        at, which = places_in(self._seqs[: self._end], seqs)
        return at[self._waits[at]], which[self._waits[at]]

    def dump(self) -> RecArray:
        return picked(self._lines[: self._end], self._waits[: self._end])


def places_in(ordered: Ints, seqs: Ints) -> tuple[Ints, Ints]:
    """Where these rows are, and which of them are there. Those from before a window began are not."""
    at = np.searchsorted(ordered, seqs)
    which = np.flatnonzero(at < len(ordered))
    which = which[ordered[at[which]] == seqs[which]]
    return at[which], which
