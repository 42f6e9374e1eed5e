"""Hourly demand in three cities, with daily and weekly cycles, slow swings and a few lost hours.

python producers/demand.py kafka://localhost:9092/demand
"""

import itertools
import math
import random
import time
from datetime import UTC, datetime, timedelta

import typer

from stream_learn import Producer

SIZES = {"Zug": 0.01, "Bern": 1.0, "Tokyo": 100.0}


def main(url: str, rate: float = 100, rows: int | None = None) -> None:
    draw, swings = random.Random(0), dict.fromkeys(SIZES, 0.0)
    places = ((hour, city) for hour in itertools.count() for city in SIZES)
    with Producer(url) as producer:
        for hour, city in itertools.islice(places, rows):
            at = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=hour)
            swings[city] = 0.99 * swings[city] + draw.gauss(0, 3)
            usual = 200 + 40 * (at.weekday() < 5) + 60 * math.sin(2 * math.pi * at.hour / 24)
            demand = SIZES[city] * (usual + swings[city] + draw.gauss(0, 2))
            if draw.random() > 0.01:
                producer.send({"at": at.isoformat(), "city": city}, demand, key=city)  # a key keeps its order
            time.sleep(1 / rate)


if __name__ == "__main__":
    typer.run(main)
