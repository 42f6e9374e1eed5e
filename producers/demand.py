"""Hourly demand with a daily cycle, slow swings and a few lost hours: a series to forecast.

python producers/demand.py kafka://localhost:9092/demand
"""

import itertools
import math
import random
import time
from datetime import UTC, datetime, timedelta

import typer

from stream_learn import Producer


def main(url: str, rate: float = 100, rows: int | None = None) -> None:
    draw, swing = random.Random(0), 0.0
    with Producer(url, partitions=1) as producer:  # a series needs its order, which one partition keeps
        for hour in itertools.islice(itertools.count(), rows):
            at = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=hour)
            swing = 0.99 * swing + draw.gauss(0, 3)
            working = at.weekday() < 5
            demand = 200 + 40 * working + 60 * math.sin(2 * math.pi * at.hour / 24) + swing + draw.gauss(0, 2)
            if draw.random() > 0.01:
                producer.send({"at": at.isoformat()}, demand)
            time.sleep(1 / rate)


if __name__ == "__main__":
    typer.run(main)
