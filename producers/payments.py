"""Sends card payments to one topic, and an hour or so later, whether each was fraud to another.

python producers/payments.py kafka://localhost:9092/payments kafka://localhost:9092/verdicts
"""

import heapq
import random
import time
from collections.abc import Iterator
from typing import Any

import typer

from stream_learn import Producer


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
        merchant = int(300 * draw.random() ** (1 if fraud else 3))
        amount = round(draw.lognormvariate(usual, 0.5), 2)
        yield {"at": now, "card": f"card{card}", "merchant": f"shop{merchant}", "amount": amount}, int(fraud)


def main(payments_url: str, verdicts_url: str, rows: int = 100_000) -> None:
    """The rows end now, so all are sent at once."""
    draw, coming = random.Random(1), list[tuple[float, int, int]]()
    with Producer(payments_url) as paid, Producer(verdicts_url) as verdicts:
        for number, (x, fraud) in enumerate(payments(rows, time.time() - 2 * rows)):
            while coming and coming[0][0] < x["at"]:
                known, earlier, verdict = heapq.heappop(coming)
                verdicts.send_label(earlier, verdict, time=known)
            paid.send(x, id=number, time=x["at"])
            heapq.heappush(coming, (x["at"] + draw.uniform(1800, 5400), number, fraud))


if __name__ == "__main__":
    typer.run(main)
