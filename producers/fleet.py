"""Many sensors, each with its own gain and offset. The Kafka key names the device.

python producers/fleet.py kafka://localhost:9092/fleet
"""

import itertools
import random
import time

import typer

from stream_learn import Producer


def main(url: str, devices: int = 50, rate: float = 1000, rows: int | None = None) -> None:
    draw = random.Random(0)
    calibrations = [(draw.gauss(2, 0.2), draw.gauss(0, 0.5)) for _ in range(devices)]
    with Producer(url, partitions=3) as producer:
        for _ in itertools.islice(itertools.count(), rows):
            device, volts = draw.randrange(devices), draw.uniform(0, 5)
            gain, offset = calibrations[device]
            reading = gain * volts + offset + draw.gauss(0, 0.1)
            producer.send({"volts": volts}, reading, key=f"sensor-{device}")
            time.sleep(1 / rate)


if __name__ == "__main__":
    typer.run(main)
