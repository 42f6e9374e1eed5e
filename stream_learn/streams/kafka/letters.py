"""Dead letters: rejected records, with their places and reasons in headers."""

from collections.abc import Mapping

from stream_learn.data.batch import Places, Reject
from stream_learn.streams.kafka.sink import TopicSink


def send_letters(sink: TopicSink, source: str, at: Places, rejects: Mapping[int, Reject]) -> None:
    for i, reject in rejects.items():
        place = {"partition": at.partition[i], "offset": at.offset[i], "row": at.row[i]}
        facts = place | {"source": source, "reason": reject.reason}
        sink.send([reject.record], headers=[[(name, str(fact).encode()) for name, fact in facts.items()]])
