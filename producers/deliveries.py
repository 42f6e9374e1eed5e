"""Deliveries, each with the minutes that the model in production has promised.

python producers/deliveries.py kafka://localhost:9092/deliveries

That model knows the traffic, which the rows do not tell, but nothing of rain. Now and then it times out.
"""

import itertools
import random
import time

import typer

from stream_learn import Producer


def main(url: str, rate: float = 100, rows: int | None = None) -> None:
    draw = random.Random(0)
    with Producer(url) as producer:
        for _ in itertools.islice(itertools.count(), rows):
            km, traffic, rain = draw.uniform(1, 10), draw.uniform(0, 15), draw.random() < 0.3
            promised = 5 + 3 * km + traffic
            minutes = promised + 1.5 * km * rain + draw.gauss(0, 2)
            answered = draw.random() > 0.05
            producer.send({"km": km, "rain": rain, "promised": promised if answered else None}, minutes)
            time.sleep(1 / rate)


if __name__ == "__main__":
    typer.run(main)
