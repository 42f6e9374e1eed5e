"""Card payments, each with a verdict an hour or so later: first as a history, and then live over HTTP.

python producers/payments.py history
python producers/payments.py live http://127.0.0.1:8080
"""

import csv
import heapq
import json
import random
from collections.abc import Iterator
from pathlib import Path
from time import sleep
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import typer

BEGAN = 1_767_225_600  # 2026
HISTORY = 100_000  # payments
MERCHANTS = 300
DIRECT = build_opener(ProxyHandler({}))

app = typer.Typer()


def payments(rows: int, began: float) -> Iterator[tuple[dict[str, Any], int]]:
    """One every two seconds. Now and then a stolen card is used in a burst, for unusual amounts."""
    draw = random.Random(0)
    bursts: list[tuple[float, int]] = []
    for number in range(rows):
        now, card = began + 2 * number, draw.randrange(2000)
        if draw.random() < 0.002:
            for _ in range(draw.randint(3, 9)):
                heapq.heappush(bursts, (now + draw.uniform(0, 600), card))
        if fraud := bool(bursts) and bursts[0][0] <= now:
            card = heapq.heappop(bursts)[1]
        usual = 3.5 if fraud else random.Random(card).gauss(3, 1)
        merchant = int(MERCHANTS * draw.random() ** (1 if fraud else 3))
        amount = round(draw.lognormvariate(usual, 0.5), 2)
        yield {"at": now, "card": f"card{card}", "merchant": f"shop{merchant}", "amount": amount}, int(fraud)


def with_verdicts(rows: int) -> Iterator[tuple[int, dict[str, Any], int, int]]:
    """Each payment's id and fields, whether it is fraud, and when that is known."""
    draw = random.Random(1)
    for number, (x, fraud) in enumerate(payments(rows, BEGAN)):
        yield number, x, fraud, x["at"] + 2 * draw.randrange(900, 2700) + 1


@app.command()
def history(folder: Path = Path(), rows: int = HISTORY) -> None:
    """Write payments.csv, whose latest rows have no verdict yet, and merchants.csv."""
    draw, last = random.Random(2), BEGAN + 2 * (rows - 1)
    with (folder / "payments.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "at", "card", "merchant", "amount", "fraud", "known"])
        for number, x, fraud, known in with_verdicts(rows):
            table.writerow([number, *x.values(), *((fraud, known) if known < last else ("", ""))])
    with (folder / "merchants.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["merchant", "trade", "years"])
        for number in range(MERCHANTS):
            years = round(draw.lognormvariate(2.5 - number / 100, 0.5), 1)
            table.writerow([f"shop{number}", draw.choice(["food", "fuel", "games", "travel"]), years])


def checkout(servers: list[str], after: int, rows: int) -> Iterator[dict[str, Any]]:
    """The answers to the payments that follow the history. Verdicts are sent as they fall due."""
    coming = list[tuple[int, int, int]]()
    for number, x, fraud, known in with_verdicts(after + rows):
        server, is_live = servers[number % len(servers)].rstrip("/"), number >= after
        while coming and coming[0][0] < x["at"]:
            _, earlier, verdict = heapq.heappop(coming)
            if is_live:
                post(f"{server}/labels", {"id": earlier, "y": verdict})
        heapq.heappush(coming, (known, number, fraud))
        if is_live:
            yield post(f"{server}/rows", {"id": number, "x": x})


def post(url: str, body: dict[str, Any]) -> Any:
    """If a server is not there or not ready, it is safe to send the same again."""
    while True:
        try:
            with DIRECT.open(url, json.dumps(body).encode(), timeout=30) as response:
                return json.load(response)
        except OSError as error:
            if isinstance(error, HTTPError) and error.code != 503:
                raise
            print(f"{url}: {error}. Trying again.")
            sleep(1)


@app.command()
def live(servers: list[str], after: int = HISTORY, rows: int = 2000) -> None:
    """Have these servers judge each payment, and print those that they refuse."""
    for answer in checkout(servers, after, rows):
        if answer["prediction"] == 1:
            print(f"Refused {answer['partition']}:{answer['offset']}, at {answer['probabilities']['1']:.2f}")


if __name__ == "__main__":
    app()
