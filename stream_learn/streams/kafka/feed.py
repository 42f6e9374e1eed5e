"""One pass over some partitions: from a position, in canonical order, with bounded buffers."""

import logging
import math
import time
from collections.abc import Callable, Sequence

from stream_learn.base.errors import StreamLearnError
from stream_learn.data.batch import Position
from stream_learn.streams.kafka.address import named
from stream_learn.streams.kafka.client import Reader
from stream_learn.streams.kafka.merge import Messages, PartitionQueue, take_ready
from stream_learn.streams.kafka.watch import Survey

log = logging.getLogger(__name__)

BUFFER_BYTES = 48 << 20  # shared by the partitions
LEAST_SHARE = 1 << 20  # one packed message


class Feed:
    """Steers a client, and merges what it brings.

    `on_gap` is told the partition and the first and last of any offsets that were deleted before they were
    read. Without it, they stop the feed.
    """

    def __init__(
        self,
        reader: Reader,
        topics: Sequence[str],
        start: Position,
        stop: Position | None,
        on_gap: Callable[[tuple[int, int, int]], None] | None,
        tombstones: bool = False,
    ) -> None:
        self._reader, self._topics, self._on_gap = reader, topics, on_gap
        self._start, self._stop, self._tombstones = start, stop, tombstones
        self._queues: dict[int, PartitionQueue] = {}
        self._paused: set[int] = set()
        self._stranded: dict[int, float] = {}  # since when the broker has refused a partition's offset
        self._survey: Survey | None = None

    @property
    def finished(self) -> bool:
        return self._stop is not None and all(queue.head >= queue.limit for queue in self._queues.values())

    @property
    def stranded(self) -> bool:
        """Whether it needs a new survey to go on."""
        return bool(self._stranded)

    def position(self) -> Position:
        """Just past everything that has been taken."""
        position = {}
        for number, queue in self._queues.items():
            here = (queue.head, 0) if self._stop is None else min((queue.head, 0), self._stop[number])
            position[number] = max(here, self._start.get(number, here))
        return position

    def update(self, survey: Survey) -> None:
        """Take up new partitions and new ends, and settle what has happened to refused offsets."""
        if survey is self._survey:
            return
        self._survey = survey
        for number, end in survey.end.items():
            if number not in self._queues:
                if self._stop is None or number in self._stop:
                    self._add(number, survey)
                continue
            self._queues[number].end = end
            if self._stranded.get(number, math.inf) <= survey.begun:
                del self._stranded[number]
                self._seek(self._queues[number], survey)

    def read(self, seconds: float) -> None:
        """Wait at most that long for the client to bring something."""
        if self.finished:
            return
        self._throttle()
        polled = self._reader.poll(seconds)
        for number, fetched in polled.messages.items():
            self._queues[number].receive(fetched)
        for number, offset in polled.reached.items():
            self._queues[number].wanted = max(self._queues[number].wanted, offset)
        for number in polled.out_of_range:
            self._stranded.setdefault(number, time.monotonic())

    def take(self) -> Messages:
        return take_ready(list(self._queues.values()))

    def _add(self, number: int, survey: Survey) -> None:
        offset, _ = self._start.get(number, (survey.first[number], 0))
        queue = PartitionQueue(number, offset, survey.end[number], tombstones=self._tombstones)
        self._queues[number] = queue
        if self._stop is not None:
            last, rows = self._stop[number]
            if self._start.get(number, (0, 0)) >= (last, rows):
                queue.limit = offset
            else:
                queue.limit = last + 1 if rows else last  # a stop inside a packed message needs that message
        self._seek(queue, survey)

    def _seek(self, queue: PartitionQueue, survey: Survey) -> None:
        topic, partition = named(self._topics, queue.partition)
        where = f"partition {partition} of {topic!r}"
        if queue.wanted > queue.end:
            raise StreamLearnError(
                f"The run stands at offset {queue.wanted} in {where}, which ends at {queue.end}: the log was "
                "cut short or replaced. Start a new run, or go on from an older snapshot with --from."
            )
        kept = int(min(survey.first[queue.partition], queue.limit))
        if queue.wanted < kept:
            lost = f"{kept - queue.wanted} offsets ({queue.wanted} to {kept - 1}) of {where}"
            if self._on_gap is None:
                raise StreamLearnError(
                    f"{lost} were deleted before they were read. Pass --allow-gaps to go on without them."
                )
            log.warning("%s were deleted before they were read. Going on without them.", lost)
            self._on_gap((queue.partition, queue.wanted, kept - 1))
            queue.wanted = kept
        if queue.wanted < queue.limit:
            self._reader.seek(queue.partition, queue.wanted)
            self._paused.discard(queue.partition)
        else:
            self._paused.add(queue.partition)

    def _throttle(self) -> None:
        """Pause a partition that is done or far ahead, and resume one whose queue runs low."""
        share = max(BUFFER_BYTES // max(len(self._queues), 1), LEAST_SHARE)
        for number, queue in self._queues.items():
            if number in self._stranded:
                continue
            paused = number in self._paused
            room = share // 2 if paused else share
            done = queue.wanted >= queue.limit
            far_ahead = queue.bytes > room and not queue.starved
            if done or far_ahead:
                if not paused:
                    self._reader.pause(number)
                    self._paused.add(number)
            elif paused:
                self._reader.resume(number)
                self._paused.remove(number)
