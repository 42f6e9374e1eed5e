"""What people run today, each with its best settings for the job."""

import json
import subprocess
import sys

import confluent_kafka
import kafka
import vowpalwabbit
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext
from river import linear_model, preprocessing

from stream_learn.streams.kafka.address import Address


def river(pairs, model=None):
    """River's usual model, without the overhead of its pipeline class."""
    scaler, model = preprocessing.StandardScaler(), model or linear_model.LinearRegression()
    for x, y in pairs:
        scaler.learn_one(x)
        x = scaler.transform_one(x)
        model.predict_one(x)
        model.learn_one(x, y)


def river_one_hot(pairs):
    model = linear_model.LogisticRegression()
    for x, y in pairs:
        x = {f"{name}={level}": 1.0 for name, level in x.items()}
        model.predict_proba_one(x)
        model.learn_one(x, y)


def scikit_learn(X, y, size):
    """Only with a `size` of 1 is each row predicted by a model that has learnt all before it."""
    from sklearn.linear_model import SGDRegressor

    model = SGDRegressor().partial_fit(X[:1], y[:1])
    for start in range(1, len(X), size):
        model.predict(X[start : start + size])
        model.partial_fit(X[start : start + size], y[start : start + size])


def vowpal_wabbit_text(frame, path):
    """Write numeric rows in its own format, with numbered features, which spare it the hashing."""
    line = "{} |" + "".join(f" {j}:{{}}" for j in range(frame.shape[1] - 1)) + "\n"
    with path.open("w") as file:
        for start in range(0, len(frame), 100_000):
            part = frame[start : start + 100_000]
            file.writelines(
                line.format(y, *x)
                for y, x in zip(part["y"], part.drop(columns="y").values.tolist(), strict=True)
            )
    return path


def vowpal_wabbit(flags):
    vowpalwabbit.Workspace(flags, quiet=True).finish()


def vowpal_wabbit_process(path):
    subprocess.run([sys.executable, "-m", "vowpalwabbit", "--quiet", "-d", path], check=True)


def kafka_python_values(url, count):
    address = Address.parse(url)
    with kafka.KafkaConsumer(
        bootstrap_servers=address.servers, auto_offset_reset="earliest", max_poll_records=10_000
    ) as consumer:
        consumer.assign([kafka.TopicPartition(address.topic, 0)])
        while count > 0:
            for records in consumer.poll(1000).values():
                yield from (record.value for record in records[:count])
                count -= len(records)


def confluent_values(url, count, most=10_000):
    address = Address.parse(url)
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": address.servers, "group.id": "peer", "fetch.queue.backoff.ms": 10}
    )
    consumer.assign([confluent_kafka.TopicPartition(address.topic, 0, 0)])
    while count > 0:
        messages = consumer.consume(min(count, most), 1)
        yield from (message.value() for message in messages)
        count -= len(messages)
    consumer.close()


def usual_loop(values):
    river((pair["x"], pair["y"]) for pair in map(json.loads, values))


def avro_loop(url, count, registry):
    read = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    context = SerializationContext(Address.parse(url).topic, "value")
    river((pair["x"], pair["y"]) for pair in (read(value, context) for value in confluent_values(url, count)))


def kafka_python_send(url, pairs):
    address = Address.parse(url)
    producer = kafka.KafkaProducer(bootstrap_servers=address.servers, linger_ms=5, batch_size=1 << 18)
    for x, y in pairs:
        producer.send(address.topic, json.dumps({"x": x, "y": y}).encode())
    producer.close()
