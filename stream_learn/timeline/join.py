"""`--labels`: rows and labels meet by id, whichever comes first. A table's updates are labels too."""

import math
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from stream_learn.base.arrays import Arrays, Ints, RecArray, joined, nested, picked, section
from stream_learn.base.errors import InputError
from stream_learn.base.hash_table import ABSENT
from stream_learn.base.hashing import hash_names
from stream_learn.data.batch import Batch
from stream_learn.data.cells import present
from stream_learn.data.rows import Rows
from stream_learn.schema.labels import is_label
from stream_learn.timeline import clock, diagnosis, holding, join_arrays, liveness, matching, queue
from stream_learn.timeline.events import Advance, Events, Records
from stream_learn.timeline.join_arrays import END, EVENT, LABEL, OUTCOMES, PLACES, RECORD, JoinArrays, Rules
from stream_learn.timeline.queue import ITEM
from stream_learn.timeline.timeline import Timeline


class Join(Timeline):
    """`matching.py` and `leaving.py` have the rules. They go by record time, so a replay decides the same."""

    late = labels_apart = True

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self._clock = clock.started()
        self._harmless = (
            rules.wait / 10 if rules.wait < math.inf else 0.0
        )  # a leap by which some waits end early
        self._arrays = JoinArrays(
            rows=queue.empty(),
            labels=queue.empty(),
            rules=rules,
            state=join_arrays.started(),
            holding=holding.started(),
            liveness=liveness.started(),
            places=np.zeros(1, PLACES),
            events=np.zeros(0, EVENT),
        )
        self._nameless = False  # whether this process has met a row that no label can find

    def check(self, batch: Batch) -> None:
        at = batch.places
        stamps = np.full(len(batch), -1) if at.timestamp is None else at.timestamp
        if self._arrays.rules.wait < math.inf and (untimed := stamps < 0).any():
            raise InputError(
                f"--label-wait goes by record timestamps, and the record at offset {at.offset[untimed][0]} "
                f"of the {'labels' if is_label(batch)[untimed][0] else 'rows'} has none (-1). Have its "
                "producer set them, or give the topic message.timestamp.type=LogAppendTime."
            )

    def advance(self, records: Records) -> Advance:
        """Only the rows, and the labels that name a row, play a part."""
        seqs, read, stamps = self._number(records), records.read, records.timestamps
        found, (ids, named) = np.zeros(len(read), RECORD), self._ids_of(read)
        found["id"], found["seq"], found["y"] = ids, LABEL, records.labels
        found["seq"][records.is_row] = seqs
        found["labelled"] = (read.weight > 0) & ~np.isnan(records.labels)
        found["waits"], found["again"] = named & ~(records.is_update | records.is_repeat), records.is_repeat
        usable = records.is_row | (named & found["labelled"])
        found = picked(found, usable)
        self._nameless |= bool((~found["waits"] & ~found["labelled"]).any())
        times = np.full(len(read), np.nan) if stamps is None else np.where(stamps < 0, np.nan, stamps / 1000)
        readings = clock.read(self._clock, times[usable], self._harmless)
        for field in ("now", "since", "settled", "leapt"):
            found[field] = readings[field]
        return Advance(self._match(found), np.zeros(len(seqs), np.int64))

    @staticmethod
    def _ids_of(read: Rows) -> tuple[Ints, RecArray]:
        """Their hashes, and which records have one."""
        if read.ids is None:
            return np.zeros(len(read), np.uint64), np.zeros(len(read), np.bool_)
        return hash_names(read.ids), present(read.ids)

    def _match(self, records: RecArray) -> Events:
        join, new = self._arrays, int(np.count_nonzero(records["seq"] >= 0))
        rows = queue.with_room(join.rows, new)
        join = self._arrays = join._replace(
            rows=rows, labels=queue.with_room(join.labels, len(records) - new)
        )
        for field in ("turn", "evictable"):
            join.places[field] = bisect_left(queue.items(rows)["seq"], join.state[field][0])
        join.places["events"] = 0
        events = np.empty(2 * queue.size(rows) + 3 * new, EVENT)
        matching.match(join._replace(events=events), records)
        events = events[: join.places["events"][0]]
        return Events._make(events[field].copy() for field in EVENT.names or ())

    @property
    def holds_labels(self) -> bool:
        labels = queue.waiting(self._arrays.rows)["y"]
        return not np.isnan(labels[:1] if self._has_default else labels).all()

    @property
    def _has_default(self) -> bool:
        return not math.isnan(self._arrays.rules.default)

    def flush(self) -> Events:
        return self._finish(np.zeros(0, RECORD))

    def _finish(self, labels: RecArray) -> Events:
        """Take these last labels, and then the source's end."""
        end = np.zeros(1, RECORD)
        end["seq"], end["now"], end["settled"] = END, -math.inf, math.inf
        return self._match(joined(labels, end))

    def change_source(self) -> None:
        """The waits go on from the new source's first record, since labels may be sent to it again."""
        clock.resume(self._clock, pause_counts=False)

    def first_undecided(self) -> int:
        rows = self._arrays.rows
        if self._has_default and queue.size(rows):
            return int(rows.items["seq"][rows.ends["head"][0]])
        return self.arrived

    def awaits(self, id: str) -> bool:
        return queue.find(self._arrays.rows, hash_names([id])[0]) != ABSENT

    def counts(self) -> dict[str, int]:
        join = self._arrays
        sizes = {"waiting": queue.size(join.rows), "labels_waiting": queue.size(join.labels)}
        return sizes | {name: int(join.state[name][0]) for name in OUTCOMES}

    def warnings(self) -> Iterator[str]:
        if self._clock["ignored"][0]:
            yield clock.IGNORED
        if self._nameless:
            yield 'Some rows have neither a label nor an id, so are never learnt. Send "id", or pass --id.'
        yield from diagnosis.warnings(self._arrays)

    def trouble(self) -> str | None:
        return diagnosis.silence(self._arrays)

    def overrun(self) -> str | None:
        return diagnosis.short_wait(self._arrays)

    def only_label(self, *, ended: bool) -> float | None:
        return diagnosis.only_label(self._arrays, ended=ended)

    def dump(self) -> Arrays:
        join = self._arrays
        states = {
            "state": join.state,
            "holding": join.holding,
            "liveness": join.liveness,
            "clock": self._clock,
        }
        return nested(rows=queue.dump(join.rows), labels=queue.dump(join.labels)) | states

    def restore(self, arrays: Arrays) -> None:
        rows, labels = (
            queue.of(side["items"].view(ITEM), side["ids"], 0)
            for side in (section(arrays, "rows"), section(arrays, "labels"))
        )
        join = self._arrays = self._arrays._replace(rows=rows, labels=labels)
        for name in ("state", "holding", "liveness"):
            getattr(join, name)[:] = arrays[name]
        self._clock[:] = arrays["clock"]
