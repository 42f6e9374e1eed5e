"""What every timeline does, and the plainest one."""

from collections.abc import Iterator

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints
from stream_learn.data.batch import Batch
from stream_learn.timeline.events import Advance, Events, Outlook, Records


class Timeline:
    """Here labels come in their rows: each row arrives, is known and leaves in one event."""

    late = False  # whether a row may be learnt after later ones have been predicted
    labels_apart = False  # whether a row without a label may yet get one

    def __init__(self) -> None:
        self.arrived = 0  # rows

    def check(self, batch: Batch) -> None:
        """Raise if these records cannot be used in this way, before anything has changed."""

    def advance(self, records: Records) -> Advance:
        seqs = self._number(records)
        y = records.labels if len(seqs) == len(records.labels) else records.labels[records.is_row]
        events = Events.of(seqs, y, arrives=True, known=True, leaves=True)
        return Advance(events, np.zeros(len(seqs), np.int64))

    def outlook(self, times: Floats) -> Outlook:
        """For rows of these times that are only asked about."""
        return Outlook(times, np.zeros(len(times), np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))

    @property
    def holds_labels(self) -> bool:
        """Whether `flush` has anything to do."""
        return False

    def flush(self) -> Events:
        """The source has ended, so let go of the labels that are here but held back."""
        return Events.none()

    def first_undecided(self) -> int:
        """The `seq` of the oldest row that may yet get the default label, or else of the next to arrive."""
        return self.arrived

    def awaits(self, id: str) -> bool:
        """Whether a label with this id would meet a row."""
        return False

    def counts(self) -> dict[str, int]:
        """How many rows and labels wait, and what became of the others."""
        return {}

    def change_source(self) -> None:
        """The next record is another source's first, which may follow a long pause."""

    def warnings(self) -> Iterator[str]:
        return iter(())

    def trouble(self) -> str | None:
        """Why no row is being learnt, if the labels are at fault."""
        return None

    def overrun(self) -> str | None:
        """That rows wait for longer than they were told to."""
        return None

    def only_label(self, *, ended: bool) -> float | None:
        """The one label that comes, if many rows get none and nothing says what that means."""
        return None

    def dump(self) -> Arrays:
        return {}

    def restore(self, arrays: Arrays) -> None:
        """Take up a `dump`."""

    def _number(self, records: Records) -> Ints:
        """Give the new rows their sequence numbers."""
        first = self.arrived
        self.arrived += int(np.count_nonzero(records.is_row))
        return np.arange(first, self.arrived)
