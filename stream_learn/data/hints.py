"""What a file knows beyond its first records: its format's declarations, and how its later rows are spelt."""

from dataclasses import dataclass, field
from typing import Any

from stream_learn.data.batch import Batch
from stream_learn.data.times import Order
from stream_learn.data.values import Mark


@dataclass(frozen=True)
class Hints:
    """The same for every batch of a file."""

    target: str | None = None  # the label's column, where there is no `y`
    categorical: frozenset[str] = frozenset()
    typed_categories: frozenset[str] = frozenset()  # by a frame's types, which its file would not have
    marks: dict[str, Mark] = field(default_factory=dict)  # the decimal mark, for the columns that show it
    orders: dict[str, Order] = field(default_factory=dict)  # likewise the order of day and month
    delimiter: str | None = None


@dataclass(frozen=True)
class HintedBatch(Batch):
    """A batch of a file."""

    hints: Hints = Hints()


def hints_of(batch: Batch) -> Hints:
    """The hints that came with a batch, if any did."""
    return batch.hints if isinstance(batch, HintedBatch) else Hints()


def hinted(batch: Batch, hints: Hints) -> Batch:
    """The batch with these hints."""
    if hints == hints_of(batch):
        return batch
    parts: dict[str, Any] = vars(batch) | {"hints": hints}
    return HintedBatch(**parts)
