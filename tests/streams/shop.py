"""A table of orders with a history, the JSON that means the same, and real Debezium capturing it.

`python -m tests.streams.shop` records its messages again, for the quick tests.
"""

import json
import lzma
import uuid
from pathlib import Path

from tests.broker import create_topic, read_raw
from tests.registry import StandIn
from tests.streams.schemas import client_of
from tests.support import until
from tools import local_servers
from tools.local_kafka import LocalKafka

RECORDED = Path(__file__).with_name("debezium.json.xz")
TABLE = """CREATE TABLE orders (
    id int PRIMARY KEY, price numeric(10, 2), share numeric, fees numeric(6, 3)[], due date, placed timestamp,
    paid timestamptz, opens time, took interval, city text, express boolean, extra jsonb, days float8)"""
UNWRAP = {
    "transforms": "unwrap",
    "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.unwrap.add.fields": "op",
}


def order(i):
    """Every third is inserted without its label."""
    return {
        "id": i,
        "price": round(9.99 + i * 37 % 900 / 4, 2),
        "share": i * 7 % 100 / 8,
        "fees": [i % 5 / 8, 2.125],
        "due": f"2026-03-{1 + i % 28:02}",
        "placed": f"2026-02-{1 + i % 28:02}T{i % 24:02}:15:00.250",
        "paid": f"2026-02-{1 + i % 28:02}T{i * 5 % 24:02}:30:00Z",
        "opens": f"{i * 7 % 24:02}:45:00",
        "took": 60.5 + i % 9,
        "city": ["Oslo", "Bern", "Łódź"][i * i % 3],
        "express": i % 4 == 0,
        "extra": {"items": i % 6},
        "days": label(i) if i % 3 else None,
    }


def label(i):
    return 1 + i * 37 % 900 / 300 + (i % 4 == 0) + i % 7 / 4


def _insert(numbers):
    rows = [order(i) | {"took": f"{order(i)['took']} seconds"} for i in numbers]
    return f"INSERT INTO orders SELECT * FROM json_populate_recordset(NULL::orders, '{json.dumps(rows)}')"


def captured(broker, database, registry, rows):
    """The topic of each set-up of the connector.

    Half of the rows are in its snapshot, and half are inserted. Then all move to another city, the missing
    labels are filled in, every label is changed, and two rows are deleted.
    """
    avro = {
        f"{side}.converter{key}": value
        for side in ("key", "value")
        for key, value in {
            "": "io.apicurio.registry.utils.converter.AvroConverter",
            ".apicurio.registry.url": registry.replace("ccompat/v7", "registry/v2"),
            ".apicurio.registry.auto-register": "true",
            ".apicurio.registry.as-confluent": "true",
            ".apicurio.registry.use-id": "contentId",
            ".apicurio.registry.headers.enabled": "false",
        }.items()
    }
    bare = {f"{side}.converter": "org.apache.kafka.connect.json.JsonConverter" for side in ("key", "value")}
    bare |= {f"{side}.converter.schemas.enable": "false" for side in ("key", "value")}
    setups = {"json": {}, "avro": avro, "unwrapped": UNWRAP, "bare": bare}
    prefixes = {name: f"{name}_{uuid.uuid4().hex[:8]}" for name in setups}
    urls = {name: create_topic(f"kafka://{broker}/{it}.public.orders") for name, it in prefixes.items()}

    def wait_for(count):
        until(lambda: all(len(read_raw(url)) >= count for url in urls.values()), 300)

    database.execute(f"{TABLE}; {_insert(range(rows // 2))}")
    with local_servers.debezium(broker, database, {prefixes[name]: more for name, more in setups.items()}):
        wait_for(rows // 2)
        database.execute(_insert(range(rows // 2, rows)))
        database.execute("UPDATE orders SET city = 'Rome'")
        late = range(0, rows, 3)
        database.execute(";".join(f"UPDATE orders SET days = {label(i)} WHERE id = {i}" for i in late))
        database.execute("UPDATE orders SET days = 1000")
        database.execute("DELETE FROM orders WHERE id < 2")
        wait_for(3 * rows + len(late) + 2)
    return urls


def recording(broker, rows):
    """Each set-up's keys and values, and the Avro schemas by id. Bytes are as Latin-1 text."""
    with local_servers.postgres() as database, local_servers.registry() as registry:
        urls = captured(broker, database, registry, rows)
        topics = {name: [(it.key, it.value) for it in read_raw(url)] for name, url in urls.items()}
        stand_in, client = StandIn(), client_of(registry)

        def copied(schema, subject):
            """Into the stand-in's form, with all that it refers to."""
            references = [
                {"name": it.name, "subject": it.subject, "version": 1}
                for it in schema.references or ()
                if copied(client.get_version(it.subject, it.version).schema, it.subject)
            ]
            return stand_in.add(subject, {"schema": schema.schema_str, "references": references})["id"]

        ids = {int.from_bytes(it[:5]) for pair in topics["avro"] for it in pair if it}
        copies = {number: copied(client.get_schema(number), "orders") for number in ids}
    topics["avro"] = [
        [it and copies[int.from_bytes(it[:5])].to_bytes(5) + it[5:] for it in pair] for pair in topics["avro"]
    ]
    texts = {
        name: [[it and it.decode("latin-1") for it in pair] for pair in pairs]
        for name, pairs in topics.items()
    }
    return {
        "rows": rows,
        "topics": texts,
        "schemas": list(stand_in.schemas.values()),
        "subjects": stand_in.subjects,
    }


if __name__ == "__main__":
    with LocalKafka() as kafka:
        RECORDED.write_bytes(lzma.compress(json.dumps(recording(kafka.address, 30)).encode()))
