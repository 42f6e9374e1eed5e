"""A table of merchants in a topic, in the forms that its changes may have."""

import json

from tests.broker import send_raw
from tests.web.payments import START


def plain(key, row):
    return key.encode(), row and json.dumps(row).encode()


def by_another_key(key, row):
    return f"pk-{key}".encode(), row and json.dumps(row | {"merchant": key}).encode()


def debezium(key, row):
    event = {"op": "u" if row else "d", "before": None, "after": row and row | {"name": key}, "source": {}}
    return json.dumps({"name": key}).encode(), json.dumps(event).encode()


def change(url, changes, form=plain):
    """Each is a second, a key, and its row or None."""
    keys, values = zip(*(form(key, row) for _, key, row in changes), strict=True)
    stamps = [second and 1000 * second for second, *_ in changes]
    send_raw(url, values, key=list(keys), timestamp=stamps, partition=[int(it[1][1:]) % 2 for it in changes])


CHANGES = [
    *((START + 100, f"m{i}", {"risk": i}) for i in range(4)),
    (START + 500, "m1", {"risk": 11}),
    (START + 800, "m2", None),
    (START + 1500, "m2", {"risk": 22}),
    (START + 9000, "m0", {"risk": 99}),
]


def risk(x, changes=CHANGES):
    rows = [row for second, key, row in changes if key == x["merchant"] and second <= x["at"]]
    return rows[-1]["risk"] if rows and rows[-1] else None
