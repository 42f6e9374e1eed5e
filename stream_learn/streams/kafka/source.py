"""A topic as a source."""

import threading
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, Literal
from weakref import WeakSet

from stream_learn.base.cores import prefetched
from stream_learn.base.errors import InputError, StreamLearnError, Unavailable
from stream_learn.data.batch import LABEL_PARTITIONS, Batch, Places, Position
from stream_learn.streams.kafka.address import Address, named, numbered
from stream_learn.streams.kafka.client import Reader, chosen_client
from stream_learn.streams.kafka.cluster import Cluster, MissingTopic
from stream_learn.streams.kafka.committer import Committer
from stream_learn.streams.kafka.feed import Feed
from stream_learn.streams.kafka.merge import Messages
from stream_learn.streams.kafka.options import ClientOptions
from stream_learn.streams.kafka.schemas import Schemas
from stream_learn.streams.kafka.unpack import unpack
from stream_learn.streams.kafka.watch import Survey, TopicWatch
from stream_learn.streams.source import Source

TICK = 0.25  # seconds between empty batches
_ASKING_SECONDS = 2.0
_BACKLOG_ROWS = 4096  # in a batch. After fewer, to fetch the next at once would only make it smaller
EMPTY = Batch(Places.counted(0, 0))


class KafkaSource(Source):
    """The committed records of a topic, with its partitions merged in canonical order.

    `until_end` stops at the offsets where the topic ends when reading begins. `labels` is the URL of a
    second topic in the same cluster, whose partitions join the merge. `partitions` picks some of
    both. `keys` puts each message's key in the envelope. With `allow_gaps`, offsets that were deleted
    before they were read are listed in `gaps`, as (partition, first, last), instead of being an error.
    """

    tombstones = False  # whether they are unpacked too

    def __init__(
        self,
        url: str,
        options: Mapping[str, str] | None = None,
        *,
        until_end: bool = False,
        labels: str | None = None,
        partitions: Sequence[int] | None = None,
        keys: bool = False,
        allow_gaps: bool = False,
    ) -> None:
        address = Address.parse(url)
        self.address, self.name = str(address), address.topic
        self.gaps: list[tuple[int, int, int]] = []
        self._until_end, self._only, self._keys, self._allow_gaps = until_end, partitions, keys, allow_gaps
        self._topics = [address.topic]
        self._client = chosen_client()
        self._passes: WeakSet[Generator[Batch]] = WeakSet()
        self._watch: TopicWatch | None = None
        self._position: Position = {}
        self._asker: Reader | None = None  # of `ends`
        self._asking = threading.Lock()
        checked = ClientOptions(options)
        self._schemas = Schemas(checked, self._topics, keys)
        self._cluster = Cluster(address.servers, checked)
        self._committer = Committer(address.servers, checked, self._topics)
        try:
            if labels is not None:
                self._add_labels(Address.parse(labels))
            found = self._cluster.patiently(
                lambda: {name: self._cluster.describe(name) for name in self._topics}
            )
            self._ids = {name: topic.id for name, topic in found.items()}
            asked = {it % LABEL_PARTITIONS for it in partitions or ()}
            if missing := asked - set(range(found[self.name].partitions)):
                raise InputError(f"The topic {self.name!r} has no partition {min(missing)}.")
        except BaseException:
            self.close()
            raise

    def batches(self, start: Position, stop: Position | None = None) -> Iterator[Batch]:
        batches = prefetched(self._batches(dict(start), stop), lambda batch: len(batch) >= _BACKLOG_ROWS)
        self._passes.add(batches)
        return batches

    def identity(self) -> dict[str, Any]:
        return {"cluster": self._cluster.id, "topics": dict(self._ids)}

    def verify(self, identity: dict[str, Any]) -> None:
        if identity.get("cluster", self._cluster.id) != self._cluster.id:
            raise StreamLearnError(
                f"Kafka at {self._cluster.servers} is not the cluster that this run has read, so the run's "
                "offsets mean nothing there. Check the address, or start a new run with another --out."
            )
        for name, topic_id in identity.get("topics", {}).items():
            self._check_id(name, topic_id)

    def locate(self, when: Literal["earliest", "latest"] | float) -> Position:
        """Where each partition begins, ends, or first reaches a time in seconds since 1970."""
        survey = self._cluster.patiently(self._survey)
        if isinstance(when, str):
            offsets = {"earliest": survey.first, "latest": survey.end}[when]
        else:
            time_ms = max(0, round(when * 1000))
            found = self._cluster.patiently(lambda: self._cluster.offsets(self._topics, survey.end, time_ms))
            offsets = {number: survey.end[number] if at < 0 else at for number, at in found.items()}
        return {number: (offset, 0) for number, offset in offsets.items()}

    def lag(self, position: Position | None = None) -> int:
        """How many offsets are known to lie ahead of a position, or of the last batch. Any thread may ask."""
        survey = self._watch and self._watch.latest
        if not survey:
            return 0
        position = position or self._position
        return sum(max(0, end - position.get(p, (survey.first[p], 0))[0]) for p, end in survey.end.items())

    def ends(self) -> Position:
        survey = (self._watch and self._watch.latest) or self._cluster.patiently(self._survey)
        with self._asking:
            if not self._asker:
                self._asker = self._client.reader(self._cluster.servers, self._cluster.options, self._topics)
            return {number: (end, 0) for number, end in self._asker.ends(survey.end, _ASKING_SECONDS).items()}

    def behind(self, position: Position) -> float:
        return self._watch.behind(position) if self._watch else 0.0

    @property
    def away(self) -> str | None:
        return (self._watch and self._watch.away) or self._schemas.away

    @property
    def blocked(self) -> int:
        return sum(self._watch.latest.blocked.values()) if self._watch and self._watch.latest else 0

    def held_up(self, seconds: float) -> str | None:
        if not (self._watch and self._watch.open_since):
            return None
        for (number, offset), since in self._watch.open_since.items():
            waited = time.monotonic() - since
            if waited > seconds:
                topic, partition = named(self._topics, number)
                return (
                    f"{self.blocked} offsets wait behind an open transaction, in partition {partition} of "
                    f"{topic!r} for {waited:.0f} seconds. If its producer does not end it, it hangs: run "
                    f"kafka-transactions.sh --bootstrap-server {self._cluster.servers} abort --topic {topic} "
                    f"--partition {partition} --start-offset {offset}"
                )
        return None

    def commit(self, group: str, position: Position) -> None:
        """Show a position to lag tools, if the cluster takes it within seconds. No run resumes from it."""
        if not (self._watch and self._watch.away):
            self._committer.commit(group, position)

    def close(self) -> None:
        for batches in list(self._passes):
            if not batches.gi_running:  # type: ignore[attr-defined]
                batches.close()
        with self._asking:
            asker, self._asker = self._asker, None
        if asker:
            asker.close()
        self._schemas.close()
        self._committer.close()
        self._cluster.close()

    def _batches(self, start: Position, stop: Position | None) -> Generator[Batch]:
        self._position = start
        with closing(TopicWatch(self._survey)) as watch:
            self._watch = watch
            while (survey := watch.current(TICK)) is None:
                yield EMPTY
            if stop is not None or self._until_end:
                ends = {number: (end, 0) for number, end in survey.end.items()}
                if stop is not None:
                    ends = {number: min(stop[number], ends[number]) for number in stop.keys() & ends.keys()}
                stop = ends
            options = self._cluster.options.for_partitions(len(survey.end))
            on_gap = self.gaps.append if self._allow_gaps else None
            with closing(self._client.reader(self._cluster.servers, options, self._topics)) as reader:
                feed = Feed(reader, self._topics, start, stop, on_gap, self.tombstones)
                feed.update(survey)
                yield from self._follow(feed, watch, start, stop or {})

    def _follow(self, feed: Feed, watch: TopicWatch, start: Position, stop: Position) -> Iterator[Batch]:
        position = start
        while True:
            try:
                feed.read(TICK)
            except StreamLearnError:
                with suppress(Unavailable):
                    self._survey()  # a topic that was made again is the better explanation
                raise
            if feed.stranded:
                watch.hurry()
            while (survey := watch.current(TICK)) is None:
                yield EMPTY  # what was read waits until the topic is vouched for
            feed.update(survey)
            held, messages = EMPTY, feed.take()
            while not self._schemas.ready(messages, TICK):
                yield EMPTY
            for batch in self._unpacked(messages, start, stop):
                if len(held):
                    yield held
                held = batch
            passed = dict(feed.position().items() - position.items())
            position = position | passed
            self._position = position
            yield replace(held, passed=passed)
            if feed.finished:
                return

    def _unpacked(self, messages: Messages, start: Position, stop: Position) -> Iterator[Batch]:
        return unpack(messages, start, stop, self._schemas, self._keys)

    def _survey(self) -> Survey:
        begun = time.monotonic()
        numbers = []
        for name in self._topics:
            try:
                topic = self._cluster.describe(name)
            except MissingTopic:
                raise StreamLearnError(
                    f"The topic {name!r} was deleted while it was being read. "
                    "When it is back, start a new run with another --out."
                ) from None
            self._check_id(name, topic.id)
            numbers += [numbered(self._topics, name, partition) for partition in range(topic.partitions)]
        if self._only is not None:
            numbers = [number for number in numbers if number % LABEL_PARTITIONS in self._only]
        written = self._cluster.offsets(self._topics, numbers, "latest", committed=False)
        first, end = (self._cluster.offsets(self._topics, numbers, when) for when in ("earliest", "latest"))
        blocked = {it: written[it] - end[it] for it in numbers if written[it] > end[it]}
        return Survey(begun, first, end, blocked)

    def _check_id(self, name: str, topic_id: str) -> None:
        if self._ids.get(name, topic_id) != topic_id:
            raise StreamLearnError(
                f"The topic {name!r} was deleted and made again, so this run's offsets mean nothing in it. "
                "Start a new run with another --out."
            )

    def _add_labels(self, labels: Address) -> None:
        if labels.servers != self._cluster.servers:
            with closing(Cluster(labels.servers, self._cluster.options)) as other:
                if other.id != self._cluster.id:
                    raise InputError(f"The labels must be in the same Kafka cluster as {self.address}.")
        if labels.topic == self.name:
            raise InputError(f"The labels need a topic of their own: {self.name!r} is the source.")
        self._topics.append(labels.topic)
