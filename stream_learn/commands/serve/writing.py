"""`--write`: rows and labels go to the run's topics, and nothing is confirmed before Kafka has it."""

import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from stream_learn.base.errors import InputError, StreamLearnError, Unavailable
from stream_learn.commands.predict.fields import TooLarge
from stream_learn.pipeline.settings import is_topic
from stream_learn.runs.run import Run
from stream_learn.streams.kafka.sink import TopicSink

PATIENCE = 4.0  # seconds, after which a message counts as undelivered
_FRAMING = 500  # bytes around a message, at most


class _Message(NamedTuple):
    value: bytes
    key: bytes | None
    partition: int | None  # unless the key is to choose it
    delivered: Future[None]


def check_writable(runs: Sequence[Run], kafka: Mapping[str, str]) -> None:
    if not runs or not is_topic(runs[0].cursor.source):
        raise InputError("--write needs a run that reads a Kafka topic, and this model has read none.")
    if runs[0].engine.schema.changes:
        raise InputError("--write cannot add to a topic of a table's changes. Insert the rows in the table.")
    if any(name.startswith("schema.") for name in (*runs[0].cursor.schemas, *kafka)):
        raise InputError(
            "--write sends JSON, which other readers of a topic with a --schema-registry or --schema cannot "
            "read. Send the rows with a Kafka client, and ask /predict with their ids."
        )


class TopicWriter:
    """Sends what has gathered at once, from a thread of its own. After a failure it connects anew."""

    def __init__(self, url: str, kafka: Mapping[str, str], before: Callable[[], None] = lambda: None) -> None:
        """`before` is called after the messages were handed over, and before they are sent."""
        self._url, self._before = url, before
        self._kafka = {"delivery.timeout.ms": str(int(1000 * PATIENCE))} | dict(kafka)
        self._waiting = queue.SimpleQueue[_Message | None]()
        self._sink: TopicSink | None = None
        threading.Thread(target=self._run, name="write", daemon=True).start()

    def send(self, value: bytes, key: str | None, partition: int | None) -> Future[None]:
        """Done once Kafka has it. If it is cancelled in time, it is not sent."""
        message = _Message(value, None if key is None else key.encode(), partition, Future())
        self._waiting.put(message)
        return message.delivered

    def close(self) -> None:
        self._waiting.put(None)

    def _run(self) -> None:
        with suppress(StreamLearnError):  # the first request then tries again
            self._connected()
        while (messages := self._gathered()) is not None:
            try:
                self._deliver(messages)
            except Exception as error:
                for message in messages:
                    if not message.delivered.done():
                        message.delivered.set_exception(Unavailable(str(error)))
                self._disconnect()
        self._disconnect()

    def _gathered(self) -> list[_Message] | None:
        """All that is still wanted, once anything waits. None when it is closed."""
        waiting = [self._waiting.get()]
        while not self._waiting.empty():
            waiting.append(self._waiting.get())
        if None in waiting:
            return None
        return [it for it in waiting if it and it.delivered.set_running_or_notify_cancel()]

    def _deliver(self, messages: list[_Message]) -> None:
        sink, sent = self._connected(), []
        self._before()
        for value, key, partition, delivered in messages:
            if len(value) + len(key or b"") + _FRAMING > sink.largest:
                delivered.set_exception(TooLarge(f"{self._url} takes at most {sink.largest:,} bytes a row."))
            else:
                sink.send([value], [key], partition=partition)
                sent.append(delivered)
        sink.flush()
        for delivered in sent:
            delivered.set_result(None)

    def _connected(self) -> TopicSink:
        self._sink = self._sink or TopicSink(self._url, self._kafka, create=False)
        return self._sink

    def _disconnect(self) -> None:
        sink, self._sink = self._sink, None
        if sink:
            with suppress(StreamLearnError):
                sink.close()
