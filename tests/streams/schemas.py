"""Schemas, and confluent-kafka's own serialisers to write by them."""

import io
import json
import subprocess
import sys

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from stream_learn.data.concat import concat
from stream_learn.streams.kafka.address import Address
from stream_learn.streams.kafka.source import KafkaSource


def record(name, /, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": it} for key, it in fields.items()],
    }


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def datum(schema, value):
    fastavro.schemaless_writer(message := io.BytesIO(), schema, value)
    return message.getvalue()


def registered(stand_in, schema):
    """The prefix of an Avro schema."""
    return b"\0" + stand_in.add("any", {"schema": json.dumps(schema)})["id"].to_bytes(4)


def client_of(url):
    return SchemaRegistryClient({"url": url})


def context(url, field="value", headers=None):
    return SerializationContext(Address.parse(url).topic, field, headers)


def compiled(folder, **texts):
    """The path of these files' descriptor set, and a function that gives a message's class by its name."""
    for name, text in texts.items():
        (folder / f"{name}.proto").write_text(text)
    flags = [
        "-I.",
        "--include_imports",
        "--descriptor_set_out=all.desc",
        *(f"{name}.proto" for name in texts),
    ]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags], cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in FileDescriptorSet.FromString((folder / "all.desc").read_bytes()).file:
        pool.Add(file)
    return folder / "all.desc", lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def whole(url, registry=None, schema=None, **more):
    """A topic as one batch, with its keys."""
    options = {"schema.registry.url": registry, "schema.file": schema}
    with KafkaSource(url, options, until_end=True, keys=True, **more) as source:
        return concat(source.batches({}))


def cells(batch):
    """Each record's cells that are not null, or why it was rejected."""
    columns = {name: column.to_pylist() for name, column in batch.columns.items()}
    return [
        batch.rejects[i].reason
        if i in batch.rejects
        else {k: v[i] for k, v in columns.items() if v[i] is not None}
        for i in range(len(batch))
    ]
