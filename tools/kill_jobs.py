"""The jobs that the kill tests disturb. Each fills its topics, and says how to learn them."""

import json
import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from stream_learn.streams.kafka.sink import TopicSink

UNREADABLE = (b'{"x":', b"\xff", b"[]")
BAD = (*UNREADABLE, b'{"x": {"a": 1}, "y": "high"}')
START = 1_700_000_000_000  # the first record's time. All times are in milliseconds
SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000
CITIES, SERIES = 20, 50


class Message(NamedTuple):
    time: int
    value: dict[str, Any] | bytes
    key: str | None = None


class Filled(NamedTuple):
    options: dict[str, Any]  # of `learn`
    bad: int  # messages that it must reject


Job: TypeAlias = Callable[[str, int, random.Random], Filled]


def plain(url: str, rows: int, chance: random.Random) -> Filled:
    """Rows that bring their labels."""
    messages = [Message(START + SECOND * number, _pair(chance)) for number in range(rows)]
    return Filled({}, _send_among_bad(url, messages, chance))


def everything(url: str, rows: int, chance: random.Random) -> Filled:
    """Windows, quantiles, a table that changes, late and corrected labels, and repeated rows."""
    messages, labels = list[Message](), list[Message]()
    for number in range(rows):
        time, pair = START + SECOND * number, _pair(chance)
        y, known = pair.pop("y"), time + chance.randrange(MINUTE)
        pair["x"]["at"] = time
        messages += [Message(time, pair | {"id": number})] * (2 if chance.random() < 0.002 else 1)
        if chance.random() < 0.05:
            labels.append(Message(known, {"id": number, "y": y + 10}, str(number)))
            known += chance.randrange(MINUTE)
        labels.append(Message(known, {"id": number, "y": y}, str(number)))
    _send(f"{url}-labels", sorted(labels, key=lambda label: label.time))
    _send(f"{url}-cities", _changing_table(START + SECOND * rows, chance))
    options = {
        "time": "at",
        "feature": 'mean(y, "10m", by=city) - mean(a, 50, by=city)',
        "quantiles": "0.1,0.5,0.9",
        "labels": f"{url}-labels",
        "join": f"city={url}-cities",
    }
    return Filled(options, _send_among_bad(url, messages, chance))


def forecasts(url: str, rows: int, chance: random.Random) -> Filled:
    """Hourly series of many sizes, with a price that is known ahead."""
    messages = []
    for number in range(rows):
        hour, series = divmod(number, SERIES)
        time, price = START + HOUR * hour, chance.random()
        y = (1 + series) ** 2 * (5 + _daily(hour) - price + chance.gauss() / 5)
        x = {"at": time, "shop": f"s{series}", "price": price}
        messages.append(Message(time, {"x": x, "y": y}, f"s{series}"))
    options = {"time": "at", "by": "shop", "horizon": "12h"}
    return Filled(options, _send_among_bad(url, messages, chance))


def anomalies(url: str, rows: int, chance: random.Random) -> Filled:
    """Machines whose two sensors agree, but for rare spikes."""
    messages = []
    for number in range(rows):
        minute, machine = divmod(number, SERIES)
        time, load = START + MINUTE * minute, _daily(minute / 60) + chance.gauss() / 5
        heat = 2 * load + chance.gauss() / 5 + 30 * (chance.random() < 0.001)
        x = {"at": time, "machine": f"m{machine}", "load": load, "heat": heat}
        messages.append(Message(time, {"x": x}, f"m{machine}"))
    options = {"task": "anomaly", "time": "at", "by": "machine", "alert_rate": 0.01}
    return Filled(options, _send_among_bad(url, messages, chance, UNREADABLE))


JOBS: dict[str, Job] = {job.__name__: job for job in (plain, everything, forecasts, anomalies)}


def _pair(chance: random.Random) -> dict[str, Any]:
    a, b, city = chance.gauss(), chance.gauss(), chance.randrange(CITIES)
    return {"x": {"a": a, "b": b, "city": f"c{city}"}, "y": 2 * a - a * b + city % 3 + chance.gauss() / 10}


def _daily(hour: float) -> float:
    return math.sin(2 * math.pi * hour / 24)


def _changing_table(end: int, chance: random.Random) -> list[Message]:
    """One city is never in it."""
    changes = [(START, city) for city in range(1, CITIES)]
    changes += [(time, chance.randrange(1, CITIES)) for time in range(START, end, 5 * MINUTE)]
    return [Message(time, {"rain": chance.random()}, f"c{city}") for time, city in changes]


def _send_among_bad(
    url: str, messages: list[Message], chance: random.Random, bad: Sequence[bytes] = BAD
) -> int:
    """Return how many bad ones were added."""
    mixed = []
    for message in messages:
        mixed.append(message)
        if chance.random() < 0.002:
            mixed.append(Message(message.time, chance.choice(bad)))
    _send(url, mixed)
    return len(mixed) - len(messages)


def _send(url: str, messages: Iterable[Message]) -> None:
    times, values, keys = zip(*messages, strict=True)
    encoded = [value if isinstance(value, bytes) else json.dumps(value).encode() for value in values]
    with TopicSink(url, partitions=3) as sink:
        sink.retention.keep(START)
        sink.send(encoded, [key and key.encode() for key in keys], time=times)
