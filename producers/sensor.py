"""A sensor whose calibration drifts: a regression stream.

python producers/sensor.py kafka://localhost:9092/sensor
"""

import itertools
import math
import random
import time

import typer

from stream_learn import Producer


def main(url: str, rate: float = 100, rows: int | None = None) -> None:
    draw = random.Random(0)
    with Producer(url) as producer:
        for i in itertools.islice(itertools.count(), rows):
            volts, celsius = draw.uniform(0, 5), draw.gauss(20, 5)
            gain = 2 + 0.5 * math.sin(i / 20_000)
            pressure = gain * volts + 0.02 * volts * celsius + draw.gauss(0, 0.1)
            producer.send({"volts": volts, "celsius": celsius}, pressure)
            time.sleep(1 / rate)


if __name__ == "__main__":
    typer.run(main)
