"""All that rests on kafka-python's private names. If one is missing, its public API serves alone."""

import functools
import logging
import pkgutil
from typing import Any

log = logging.getLogger(__name__)

NEEDED = {
    "kafka:KafkaConsumer": "_fetcher",
    "kafka:KafkaProducer": "_sender",
    "kafka.producer.sender:Sender": "force_close",
    "kafka.consumer.fetcher:Fetcher": "_completed_fetches _nodes_with_pending_fetch_requests",
    "kafka.consumer.fetcher:Fetcher.PartitionRecords": "_unpack_records _contains_abort_marker",
    "kafka.record.default_records:DefaultRecordBatch": "_maybe_uncompress _buffer _pos",
    "kafka.net.compat:KafkaNetClient": "",
    "kafka.net.selector:NetworkSelector": "stop",
    "kafka.net.manager:KafkaConnectionManager": "_build_transport _connect _auth_failures _net",
    "kafka.net.transport:KafkaTCPTransport": "_sock _sock_recv",
    "kafka.protocol.parser:KafkaProtocol": "receive_bytes _process_response _validate_frame_size",
}


@functools.cache
def fit() -> bool:
    """Whether each class has these names, as its own or as attributes that its constructor sets."""
    try:
        for path, names in NEEDED.items():
            kind = pkgutil.resolve_name(path)
            for name in set(names.split()) - set(kind.__init__.__code__.co_names):
                getattr(kind, name)
    except (ImportError, AttributeError) as error:
        log.warning(f"This kafka-python is not one that was tested ({error}). Reading will be slower.")
        return False
    return True


def client_arguments() -> dict[str, Any]:
    return {"kafka_client": pkgutil.resolve_name(f"{__name__}.network:client")} if fit() else {}


def speed_up(consumer: Any) -> None:
    """A polled record's value may then be a list of the real records, as (offset, timestamp, key, value)."""
    if fit():
        pkgutil.resolve_name(f"{__name__}.whole_batches:keep_batches_whole")(consumer)


def stop_sending(producer: Any) -> None:
    if fit():
        producer._sender.force_close()
