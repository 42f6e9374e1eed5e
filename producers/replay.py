"""Replays one of River's data sets. The default, web pages that may be phishing, is a classification stream.

python producers/replay.py kafka://localhost:9092/phishing
"""

import time

import typer
from river import datasets

from stream_learn import Producer


def main(url: str, dataset: str = "Phishing", rate: float = 10) -> None:
    with Producer(url) as producer:
        for x, y in getattr(datasets, dataset)():
            producer.send(x, y)
            time.sleep(1 / rate)


if __name__ == "__main__":
    typer.run(main)
