"""What we ask of a cluster apart from records: topics, offsets and commits."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple, TypeVar

from kafka import IsolationLevel, KafkaAdminClient, OffsetAndMetadata, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from stream_learn.base.errors import InputError, StreamLearnError, Unavailable
from stream_learn.streams.kafka.address import Address, named, numbered
from stream_learn.streams.kafka.connection import python_config
from stream_learn.streams.kafka.diagnosis import cause_of, diagnose
from stream_learn.streams.kafka.options import ClientOptions

T = TypeVar("T")


class MissingTopic(InputError):
    """The cluster has no such topic."""


class Unreachable(InputError):
    """No connection could be made."""


class Topic(NamedTuple):
    id: str  # new each time that a topic of this name is made
    partitions: int
    made: bool = False  # by this very request


class Cluster:
    """A checked connection, which any thread may use."""

    def __init__(self, servers: str, options: ClientOptions) -> None:
        self.servers, self.options = servers, options
        config = python_config(servers, options, "connection")
        self._patience = config["bootstrap_timeout_ms"] / 1000
        try:
            self._check_token()
            with self._explained():
                self._admin = KafkaAdminClient(**config, request_timeout_ms=config["bootstrap_timeout_ms"])
        except Unavailable as error:
            of_kafka = isinstance(error.__cause__, errors.KafkaError | OSError)
            raise Unreachable(diagnose(servers, options) if of_kafka else str(error)) from None
        try:
            self.id: str = self.patiently(self._id)
        except Unavailable as error:
            self.close()
            raise Unreachable(
                f"Kafka at {servers} answers, but not at the address that it advertises "
                f"({cause_of(error.__cause__)}). Correct the broker's advertised.listeners, "
                "or use a listener meant for this machine."
            ) from None

    def patiently(self, ask: Callable[[], T], passing: type[Exception] = Unavailable) -> T:
        """Ask again for a few seconds, which is long enough for a leader to be elected."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return ask()
            except (Unavailable, passing):
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def describe(self, topic: str) -> Topic:
        with self._explained():
            (found,) = self._admin.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                raise MissingTopic(
                    f"There is no topic {topic!r} at {self.servers}. "
                    "Check its name, or create it by sending rows with `stream-learn produce`."
                )
            if error is not errors.NoError:
                raise error(topic)
        return Topic(str(found.get("topic_id")), len(found["partitions"]))

    def ensure(self, topic: str, partitions: int | None, settings: Mapping[str, str] | None = None) -> Topic:
        """Describe a topic, after creating it with these partitions and settings if there is none."""
        if partitions is not None and partitions < 1:
            raise InputError("A topic needs at least one partition.")
        try:
            return self.patiently(lambda: self.describe(topic))
        except MissingTopic:
            request = {topic: {"num_partitions": partitions or -1, "configs": dict(settings or {})}}
        with self._explained():
            (answer,) = self._admin.create_topics(request, raise_errors=False)["topics"]
        outcome = errors.for_code(answer["error_code"])
        if outcome not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise InputError(f"Kafka would not create the topic {topic!r}: {answer['error_message']}")
        found = self.patiently(lambda: self.describe(topic), MissingTopic)
        self.patiently(lambda: self.offsets([topic], range(found.partitions), "latest"))  # awaits leaders
        return found._replace(made=outcome is errors.NoError)

    def settings(self, topic: str) -> dict[str, str]:
        """A topic's configuration, or none of it if this user may not see that."""
        with suppress(StreamLearnError, KeyError), self._explained():
            found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
            return {name: setting["value"] for name, setting in found["topic"][topic].items()}
        return {}

    def configure(self, topic: str, settings: Mapping[str, str]) -> None:
        """Change these of a topic's settings."""
        with self._explained():
            resource = ConfigResource("topic", topic, dict(settings))
            answer = self._admin.alter_configs([resource], raise_on_unknown=False)["topic"][topic]
        if answer != "OK":
            raise InputError(f"Kafka would not change the topic {topic!r}: {answer}")

    def offsets(
        self, topics: Sequence[str], partitions: Iterable[int], when: str | int, *, committed: bool = True
    ) -> dict[int, int]:
        """Each partition's "earliest" or "latest" offset, or its first from a time in milliseconds (else -1).

        The latest that is `committed` stands before any open transaction, as the position of a reader does.
        """
        spec = OffsetSpec[when.upper()] if isinstance(when, str) else when
        request = {TopicPartition(*named(topics, number)): spec for number in partitions}
        with self._explained():
            level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
            found = self._admin.list_partition_offsets(request, level)
        return {numbered(topics, *partition): found[partition].offset for partition in request}

    def commit(self, group: str, topics: Sequence[str], offsets: Mapping[int, int]) -> None:
        """Set the offsets of a group that has no members."""
        request = {
            TopicPartition(*named(topics, number)): OffsetAndMetadata(offset, "", -1)
            for number, offset in offsets.items()
        }
        with self._explained():
            for error in self._admin.alter_group_offsets(group, request).values():
                if error is not errors.NoError:
                    raise error(group)

    def close(self) -> None:
        self._admin.close()

    def _id(self) -> str:
        with self._explained():
            return self._admin.describe_cluster()["cluster_id"]

    def _check_token(self) -> None:
        """A client that gets none would only time out."""
        if self.options.tokens:
            self.options.tokens.get()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except errors.SaslAuthenticationFailedError:
            advice = (
                "the token's audience, issuer and expiry,"
                if self.options.tokens
                else "sasl.username, sasl.password"
            )
            raise InputError(
                f"Kafka at {self.servers} refused the login: authentication failed. "
                f"Check {advice} and sasl.mechanism."
            ) from None
        except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
            raise InputError(
                f"Kafka at {self.servers} does not offer SASL {self.options.get('sasl.mechanism')}. "
                "Check the port, sasl.mechanism and security.protocol."
            ) from None
        except errors.AuthorizationError as error:
            raise InputError(
                f"Kafka at {self.servers} denies access ({error}). Check this user's ACLs."
            ) from None
        except (errors.KafkaError, OSError) as error:
            self._check_token()
            raise Unavailable(f"Kafka at {self.servers} is not available ({cause_of(error)}).") from error


def cluster_ids(urls: Iterable[str], options: ClientOptions) -> set[str]:
    """The clusters that these topics are in."""
    found = set()
    for servers in {Address.parse(url).servers for url in urls}:
        with closing(Cluster(servers, options)) as cluster:
            found.add(cluster.id)
    return found


def await_readable(url: str, options: ClientOptions, stop: threading.Event) -> None:
    """Return once no open transaction, such as a dead writer's, hides anything that a topic now holds."""
    address = Address.parse(url)
    with closing(Cluster(address.servers, options)) as cluster, suppress(MissingTopic):
        numbers = range(cluster.patiently(lambda: cluster.describe(address.topic)).partitions)
        ends = partial(cluster.offsets, [address.topic], numbers, "latest")
        written = cluster.patiently(partial(ends, committed=False))
        while any(end < written[number] for number, end in cluster.patiently(ends).items()):
            if stop.wait(0.25):
                return
