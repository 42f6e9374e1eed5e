"""`produce`: a source's records, cleaned, as (x, y) pairs on a topic."""

import logging
import threading
from typing import Any

from stream_learn.data.batch import Batch
from stream_learn.data.schema import infer
from stream_learn.pipeline.foresight import looking_ahead
from stream_learn.pipeline.reading import check_rejects, open_as_asked, with_head
from stream_learn.pipeline.settings import Options
from stream_learn.streams.producer import Producer, paced

log = logging.getLogger(__name__)

_MOST_WARNINGS = 10


def produce(
    address: str,
    url: str,
    options: Options,
    stop: threading.Event,
    format: Any = "json",
    rate: float | None = None,
    partitions: int | None = None,
) -> dict[str, Any]:
    """Send every usable record, and return once Kafka has confirmed them all."""
    kafka, rejected = options.kafka.parsed(), 0
    with open_as_asked(address, options, until_end=True, keys=True) as source:
        patient = options.columns.task is None
        head, batches = with_head(source.batches({}), patient=patient, stop=stop, lag=source.lag)
        options, batches = looking_ahead(head, batches, options, source)
        schema = infer(head, options.columns)
        schema.guessed = False  # the labels are only passed on
        pairs = map(schema.pairs, batches)
        with Producer(url, format=format, partitions=partitions, kafka_options=kafka) as producer:
            for batch in pairs if rate is None else paced(pairs, rate):
                _warn(batch, rejected)
                rejected += len(batch.rejects)
                if len(batch):
                    producer.send_batch(batch)
                if stop.is_set():
                    break
    check_rejects(rejected, rejected + producer.sent, "The others were sent")
    return {"rows": producer.sent, "rejected": rejected, "topic": url}


def _warn(batch: Batch, earlier: int) -> None:
    for row, reject in list(batch.rejects.items())[: max(_MOST_WARNINGS - earlier, 0)]:
        log.warning(f"The record at offset {batch.places.offset[row]} was not sent: {reject.reason}.")
