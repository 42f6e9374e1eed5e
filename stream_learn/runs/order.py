"""The order in which a run took its records, where a replay would not find it by itself.

A replay merges partitions by time. A live run does not wait for an idle partition, so it takes some records
after later ones of another. These *stragglers* are noted, and a replay holds each until its turn.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from stream_learn.base.arrays import Ints
from stream_learn.data.batch import Batch, Places
from stream_learn.data.concat import concat

KEPT = 50_000  # stragglers. More reach further back once snapshots are thinned, and make each one larger
NONE = np.zeros((0, 4), np.int64)
"""A line for each straggler: its turn among the run's records, and its partition, offset and row."""

_PARTITIONS = 1 << 21  # a rank has the partition below this, and the time above


def stragglers_among(places: Places, taken: int, highest: int) -> tuple[Ints, int]:
    """Those among a run's next records, and the highest rank in the merge that it has then taken."""
    if places.timestamp is None:
        return NONE, highest
    ranks = places.timestamp.clip(0, 2**62 // _PARTITIONS) * _PARTITIONS + places.partition
    leading = np.maximum(np.maximum.accumulate(ranks), highest)
    late = np.flatnonzero(leading & (_PARTITIONS - 1) != places.partition)
    lines = np.column_stack([taken + late, places.partition[late], places.offset[late], places.row[late]])
    return lines, int(leading.max(initial=highest))


def as_taken(batches: Iterable[Batch], stragglers: Ints, taken: int) -> Iterator[Batch]:
    """A replay's records in the order of the run, which had `taken` so many before them."""
    turns = {tuple(place): turn for turn, *place in stragglers.tolist() if turn >= taken}
    if not turns:
        yield from batches
        return
    held: list[Batch] = []
    for batch in batches:
        records = concat([*held, batch])
        now, later = _in_turn(records.places, turns, taken)
        held, taken = [records.take(later)], taken + len(now)
        yield records.take(now)
    yield from held


def _in_turn(places: Places, turns: dict[tuple[int, ...], int], taken: int) -> tuple[Ints, Ints]:
    """The records that can be taken now, in order, and the stragglers whose turn is yet to come."""
    punctual, waiting, order = list[int](), dict[int, int](), list[int]()
    each = zip(places.partition.tolist(), places.offset.tolist(), places.row.tolist(), strict=True)
    for record, place in enumerate(each):
        if place in turns:
            waiting[turns[place]] = record
        else:
            punctual.append(record)
    punctual.reverse()
    while (turn := taken + len(order)) in waiting or punctual:
        order.append(waiting.pop(turn) if turn in waiting else punctual.pop())
    return np.array(order, np.int64), np.array(list(waiting.values()), np.int64)
