"""Records through confluent-kafka, the default client."""

import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from itertools import compress, count, filterfalse, groupby
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import (
    OFFSET_END,
    OFFSET_INVALID,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from kafka import ConsumerGroupMetadata

from stream_learn.base.errors import InputError, StreamLearnError, Unavailable
from stream_learn.streams.errand import errand
from stream_learn.streams.kafka.address import named, numbered
from stream_learn.streams.kafka.client import Client, Fetched, Offsets, Outgoing, Polled, transaction_error
from stream_learn.streams.kafka.headers import prefixed
from stream_learn.streams.kafka.options import ClientOptions, Role

MOST_MESSAGES = 16_384
UNREADABLE = {
    KafkaError._BAD_MSG,
    KafkaError._BAD_COMPRESSION,
    KafkaError._LOG_TRUNCATION,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}

warnings.filterwarnings("ignore", "Producer abort_transaction failed")  # as it must, once it is fenced


def _open(kind: Any, servers: str, options: ClientOptions, role: Role, config: dict[str, Any]) -> Any:
    common = {"bootstrap.servers": servers, "log_level": 0, "allow.auto.create.topics": False}
    try:
        return kind(options.for_confluent(role) | common | config)
    except KafkaException as error:
        raise InputError(f"confluent-kafka refuses its options: {error.args[0].str()}") from None


class ConfluentReader:
    def __init__(self, servers: str, options: ClientOptions, topics: Sequence[str]) -> None:
        self._topics = topics
        self._assigned: set[int] = set()
        config = {
            "group.id": "stream-learn",  # required, but never joined
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "enable.partition.eof": True,  # tells how far markers and gaps have moved the position
            "check.crcs": True,
            "queued.max.messages.kbytes": 8192,
            "fetch.queue.backoff.ms": 5,
        }
        self._consumer = _open(Consumer, servers, options, "reader", config)

    def seek(self, partition: int, offset: int) -> None:
        if partition in self._assigned:
            self._consumer.incremental_unassign(self._listed(partition))
        self._consumer.incremental_assign(self._listed(partition, offset))
        self._assigned.add(partition)
        self.resume(partition)

    def pause(self, partition: int) -> None:
        self._consumer.pause(self._listed(partition))

    def resume(self, partition: int) -> None:
        self._consumer.resume(self._listed(partition))

    def poll(self, seconds: float) -> Polled:
        polled = Polled()
        first = self._consumer.poll(seconds)  # `consume` would wait the whole time for a full list
        if first is None:
            return polled
        records: list[Any] = [first, *self._consumer.consume(MOST_MESSAGES, 0)]
        if any(map(Message.error, records)):
            for event in filter(Message.error, records):
                self._note(event, polled)
            records = list(filterfalse(Message.error, records))
        arrived: dict[int, list[Any]] = {}
        topic: Any  # only errors lack a topic or a partition
        partition: Any
        for topic, of_topic in groupby(records, Message.topic):  # they come in long runs
            for partition, run in groupby(of_topic, Message.partition):
                arrived.setdefault(numbered(self._topics, topic, partition), []).extend(run)
        for number, messages in arrived.items():
            keys, values = list(map(Message.key, messages)), list(map(Message.value, messages))
            for i in compress(count(), map(Message.headers, messages)):
                keys[i], values[i] = prefixed(keys[i], values[i], messages[i].headers())
            polled.messages[number] = Fetched(
                np.fromiter(map(Message.offset, messages), np.int64, len(messages)),
                np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages)),
                values,
                keys,
            )
        return polled

    def ends(self, partitions: Iterable[int], seconds: float) -> dict[int, int]:
        asked = [TopicPartition(*named(self._topics, number), OFFSET_END) for number in partitions]
        try:
            self._consumer.poll(0)  # which renews its token
            found = self._consumer.offsets_for_times(asked, seconds)
            for failed in (it for it in found if it.error):
                raise KafkaException(failed.error)
        except KafkaException as error:
            raise Unavailable(f"Kafka does not say where the topic ends ({error.args[0].str()}).") from None
        return {numbered(self._topics, it.topic, it.partition): it.offset for it in found}

    def close(self) -> None:
        self._consumer.close()

    def _listed(self, partition: int, offset: int = OFFSET_INVALID) -> list[TopicPartition]:
        return [TopicPartition(*named(self._topics, partition), offset)]

    def _note(self, event: Any, polled: Polled) -> None:
        """Take in what is not a record. Other errors pass, or are found and reported by the `TopicWatch`."""
        error = event.error()
        if error.code() == KafkaError._PARTITION_EOF:
            polled.reached[numbered(self._topics, event.topic(), event.partition())] = event.offset()
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            polled.out_of_range.append(numbered(self._topics, event.topic(), event.partition()))
        elif error.fatal() or error.code() in UNREADABLE:
            raise StreamLearnError(f"Reading from Kafka failed: {error.str()}")


class ConfluentWriter:
    def __init__(self, servers: str, options: ClientOptions, topic: str, **more: Any) -> None:
        self.failure: str | None = None
        self._error: KafkaError | None = None
        config = more | {
            "enable.idempotence": True,
            "queue.buffering.max.messages": 0,  # no limit: the sink bounds what is under way
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: self._fail(error),
        }
        self._producer = _open(Producer, servers, options, "writer", config)
        with suppress(KafkaException):  # connect now, or the first message waits half a second for an id
            self._producer.list_topics(topic, timeout=2)
        self._closed = threading.Event()
        self._renewing: Future[None] | None = None
        if options.tokens:
            self._renewing = errand("kafka-tokens", self._keep_polling)

    def send(self, topic: str, messages: Iterable[Outgoing]) -> None:
        produce = self._producer.produce
        try:
            for value, key, partition, headers, time in messages:
                if headers or time:
                    produce(topic, value, key, partition, headers=list(headers or ()), timestamp=time or 0)
                else:
                    produce(topic, value, key, partition)
            self._producer.poll(0)
        except KafkaException as error:
            self._fail(error.args[0])

    def flush(self, seconds: float) -> bool:
        try:
            return self._producer.flush(seconds) == 0
        except KafkaException as error:
            self._fail(error.args[0])
            return True

    def close(self) -> None:
        self._closed.set()
        if self._renewing:
            self._renewing.result()
        self._producer.purge()
        self._producer.close()

    def _keep_polling(self) -> None:
        """Only a poll renews its token, and a writer may be idle for longer than that lasts."""
        with suppress(KafkaException, SystemError):  # a fatal error, which its next use raises too
            while not self._closed.wait(0.5):
                self._producer.poll(0)

    def _fail(self, error: KafkaError) -> None:
        self._error = self._error or error
        self.failure = self._error.str()


class ConfluentTransactor:
    """It commits for a group as a whole, and never as one of its members."""

    def __init__(self, servers: str, options: ClientOptions, topic: str, name: str) -> None:
        self._writer = ConfluentWriter(servers, options, topic, **{"transactional.id": name})
        self._producer = self._writer._producer
        self._seconds = options.get("transaction.timeout.ms") / 1000
        self._stuck: Future[None] | None = None
        with ExitStack() as failing, _judged():
            failing.callback(self.close)
            self._producer.init_transactions(self._seconds)
            failing.pop_all()

    def commit(
        self, messages: Mapping[str, Iterable[Outgoing]], offsets: Offsets, group: ConsumerGroupMetadata
    ) -> None:
        listed = [TopicPartition(*it, at, str(row)) for it, (at, row) in offsets.items()]
        with _judged():
            self._producer.begin_transaction()
            with suppress(SystemError):  # 2.16 loses a fatal error while it polls. The next call raises it
                for topic, outgoing in messages.items():
                    self._writer.send(topic, outgoing)
                while not (self._writer.flush(1) or self._writer.failure):
                    continue
            self._send_offsets(listed, _metadata(group.group_id))
            if self._writer._error:  # a message that never left, which the transaction knows nothing of
                raise KafkaException(self._writer._error)
            self._producer.commit_transaction(self._seconds)

    def close(self) -> None:
        if self._stuck and not self._stuck.done():
            self._stuck.add_done_callback(lambda _: self.close())
            return
        with suppress(KafkaException, SystemError):  # it aborts what is open, which the broker also does
            self._writer.close()

    def _send_offsets(self, offsets: list[TopicPartition], group: Any) -> None:
        """librdkafka may ignore the time limit while it waits for the group's coordinator."""
        send = self._producer.send_offsets_to_transaction
        sending = errand("kafka-offsets", lambda: send(offsets, group, self._seconds))
        if wait([sending], self._seconds).not_done:
            self._stuck = sending
            raise Unavailable("the group's coordinator did not take its offsets in time")
        sending.result()


CLIENT = Client(ConfluentReader, ConfluentWriter, ConfluentTransactor)


@cache
def _metadata(group: str) -> Any:
    """Only a consumer can spell a group's name for a transaction. It needs no broker for that."""
    with closing(Consumer({"group.id": group, "log_level": 0})) as consumer:
        return consumer.consumer_group_metadata()


@contextmanager
def _judged() -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise transaction_error(exception.args[0].name(), exception.args[0].str()) from None
