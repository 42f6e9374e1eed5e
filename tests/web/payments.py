"""A small stream of payments, and what its windows should hold."""

import json
import random

import pytest

from tests.broker import send_raw
from tests.support import until

START = 1_700_000_000
COUNT, SPENT, RATE = 'count("10m", by=card)', 'sum(amount, "1h", by=card)', 'mean(y, "1d", by=merchant)'
SETTINGS = {"time": "at", "feature": [COUNT, SPENT], "model": "logistic", "task": "classification"}


def payments(count, first=0):
    """One every ten seconds."""
    rows = []
    for number in range(first, first + count):
        draw = random.Random(number)
        x = {"at": START + 10 * number, "card": f"c{draw.randrange(8)}", "merchant": f"m{draw.randrange(5)}"}
        x["amount"] = draw.randrange(1, 100)
        rows.append({"id": f"p{number}", "x": x, "y": int(x["amount"] + draw.gauss(0, 10) > 70)})
    return rows


def send(url, rows, **how):
    stamps = [1000 * row["x"]["at"] for row in rows]
    send_raw(url, [json.dumps(row).encode() for row in rows], timestamp=stamps, **how)


def windows(row, earlier):
    def within(seconds):
        own = (it["x"] for it in earlier if it["x"]["card"] == row["x"]["card"])
        return [it["amount"] for it in own if 0 <= row["x"]["at"] - it["at"] <= seconds]

    return {COUNT: len(within(600)), SPENT: pytest.approx(sum(within(3600)))}


def post(client, path, body, status=200):
    response = client.post(path, json=body)
    assert response.status_code == status, response.text
    return response.json()


def features(client, row, *, named=False):
    body = {"x": row["x"]} | ({"id": row["id"]} if named else {})
    return post(client, "/predict?explain=true", body)["features"]


def ready(client):
    until(lambda: client.get("/health").is_success)
    return client
