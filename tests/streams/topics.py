"""Filling topics with numbered rows, and looking at what a source makes of them."""

import json
import time

from kafka import TopicPartition

from stream_learn.streams.kafka.source import KafkaSource
from tests.broker import admin, create_topic


def pairs(numbers):
    """A JSON message for each number, with the number as its feature `n`."""
    return [json.dumps({"x": {"n": int(n)}, "y": 1}).encode() for n in numbers]


def collect(batches, start=None):
    """The feature `n` of every row, and the position after them."""
    numbers, position = [], dict(start or {})
    for batch in batches:
        numbers += batch.columns["n"].to_pylist() if "n" in batch.columns else [None] * len(batch)
        position |= batch.end()
    return numbers, position


def read(url, start=None, stop=None, options=None, **arguments):
    with KafkaSource(url, options, until_end=True, **arguments) as source:
        return collect(source.batches(start or {}, stop), start)


def await_rows(batches, count):
    """Follow a live source until it has given that many rows."""
    numbers, deadline = [], time.monotonic() + 60
    while len(numbers) < count:
        assert time.monotonic() < deadline, f"only {len(numbers)} of {count} rows came"
        numbers += collect([next(batches)])[0]
    return numbers


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def delete_before(url, offset):
    with admin(url) as (client, name):
        client.delete_records({TopicPartition(name, 0): offset})


def delete_topic(url):
    with admin(url) as (client, name):
        client.delete_topics([name])
        until(lambda: name not in client.list_topics())


def make_again(url):
    delete_topic(url)
    create_topic(url)


def committed(url, group):
    with admin(url) as (client, _):
        return {
            tuple(partition): at.offset for partition, at in client.list_group_offsets(group)[group].items()
        }


def head_by_head(partitions):
    """The naive merge of {partition: [(timestamp, item), ...]}."""
    left, merged = {number: list(reversed(items)) for number, items in partitions.items()}, []
    while heads := [(items[-1][0], number) for number, items in left.items() if items]:
        merged.append(left[min(heads)[1]].pop()[1])
    return merged
