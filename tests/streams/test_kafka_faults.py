"""Lost offsets, replaced topics and outages, on a real broker."""

import pytest

from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.streams.kafka.group import Membership
from stream_learn.streams.kafka.sink import TopicSink
from stream_learn.streams.kafka.source import KafkaSource
from tests.broker import create_topic, fresh_url, read_raw, send_raw
from tests.streams.topics import (
    await_rows,
    collect,
    committed,
    delete_before,
    delete_topic,
    make_again,
    pairs,
    read,
    until,
)

CLIENTS = ["kafka-python", "confluent"]


def test_deleted_offsets_stop_a_run_unless_gaps_are_allowed(topic, client, caplog):
    send_raw(topic, pairs(range(60)))
    delete_before(topic, 50)
    with pytest.raises(StreamLearnError, match=r"40 offsets \(10 to 49\).*--allow-gaps"):
        read(topic, {0: (10, 0)})
    with KafkaSource(topic, until_end=True, allow_gaps=True) as source:
        assert collect(source.batches({0: (10, 0)})) == (list(range(50, 60)), {0: (60, 0)})
        assert collect(source.batches({0: (10, 0)}, {0: (20, 0)})) == ([], {0: (20, 0)})
    assert source.gaps == [(0, 10, 49), (0, 10, 19)]
    assert "40 offsets" in caplog.text
    assert read(topic)[0] == list(range(50, 60))


def test_offsets_deleted_under_a_slow_reader_are_a_gap(topic, client):
    send_raw(topic, [value + b" " * 500_000 for value in pairs(range(60))])  # more than a client prefetches
    with KafkaSource(topic, {"fetch.max.bytes": "1100000"}, until_end=True, allow_gaps=True) as source:
        batches = source.batches({})
        numbers = await_rows(batches, 1)
        delete_before(topic, 58)
        numbers += collect(batches)[0]
    ((_, first, last),) = source.gaps
    assert (numbers, last) == ([*range(first), 58, 59], 57)


def test_an_offset_past_the_end_stops_a_run(topic, client):
    send_raw(topic, pairs(range(3)))
    with pytest.raises(StreamLearnError, match=r"offset 9 .* ends at 3"):
        read(topic, {0: (9, 0)})


def test_a_topic_made_again_is_noticed_while_running_and_on_resuming(topic, client):
    send_raw(topic, pairs([1]))
    with KafkaSource(topic) as source:
        identity, batches = source.identity(), source.batches({})
        source.verify(identity)
        await_rows(batches, 1)
        make_again(topic)
        with pytest.raises(StreamLearnError, match="was deleted"):
            await_rows(batches, 1)
    with KafkaSource(topic) as source:
        with pytest.raises(StreamLearnError, match="deleted and made again"):
            source.verify(identity)
        with pytest.raises(StreamLearnError, match="not the cluster"):
            source.verify(source.identity() | {"cluster": "another"})


def test_a_deleted_topic_stops_a_run_and_reading_does_not_create_it(topic, client):
    with KafkaSource(create_topic(topic)) as source:
        batches = source.batches({})
        next(batches)
        delete_topic(topic)
        with pytest.raises(StreamLearnError, match="deleted while it was being read"):
            await_rows(batches, 1)
    with pytest.raises(InputError, match="There is no topic"):
        KafkaSource(topic)


def test_an_outage_is_waited_out_by_readers_writers_and_members(own_broker, monkeypatch, caplog, capfd):
    """Both clients sit through one restart, as a restart is slow."""
    urls, sources, feeds, sinks, impatient = [], [], [], [], []
    for client in CLIENTS:
        monkeypatch.setenv("STREAM_LEARN_KAFKA_CLIENT", client)
        urls.append(fresh_url(own_broker.address))
        sinks.append(TopicSink(urls[-1]))
        impatient.append(TopicSink(fresh_url(own_broker.address), {"delivery.timeout.ms": "1000"}))
        sources.append(KafkaSource(urls[-1]))
        feeds.append(sources[-1].batches({}))
        sinks[-1].send(pairs(range(5)))
        assert await_rows(feeds[-1], 5) == list(range(5))

    member = Membership(urls[0], sources[0].name, {"session.timeout.ms": "3000"})
    until(lambda: member.poll() == {0})

    own_broker.kill()
    until(lambda: not any(len(next(feed)) for feed in feeds) and caplog.text.count("to come back") == 2)
    for source, sink, hasty in zip(sources, sinks, impatient, strict=True):
        source.commit("group", {0: (5, 0)})
        sink.send(pairs(range(5, 10)))
        with pytest.raises(StreamLearnError, match="not delivered"), hasty:
            hasty.send([b"{}"])
    own_broker.start()

    for url, source, feed, sink in zip(urls, sources, feeds, sinks, strict=True):
        sink.close()
        assert await_rows(feed, 5) == list(range(5, 10))
        source.close()
        assert len(read_raw(url)) == 10
    with member:
        group = sources[0].name
        until(lambda: member.commit({0: (10, 0)}) or (member.poll() and committed(urls[0], group)))
    assert caplog.text.count("Kafka is back") == 2
    assert capfd.readouterr().err == ""
