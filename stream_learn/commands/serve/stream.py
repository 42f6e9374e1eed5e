"""A server's ties to a run's topics: the tail that reads them and, with `--write`, the way into them."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import msgspec
import numpy as np
from msgspec import Struct, structs

from stream_learn.base.errors import InputError
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.commands.serve.beginning import Beginning
from stream_learn.commands.serve.receipt import Receipt
from stream_learn.commands.serve.tail import Tail
from stream_learn.data import values
from stream_learn.data.batch import LABEL_PARTITIONS, SERVED, Batch
from stream_learn.data.cells import array_of
from stream_learn.data.frames import judged
from stream_learn.data.records import Record, batch_of
from stream_learn.data.rows import Rows
from stream_learn.engine.brought import brought_by
from stream_learn.engine.past import Sighting
from stream_learn.pipeline.settings import is_topic
from stream_learn.runs.find import Found
from stream_learn.runs.format import Snapshot
from stream_learn.runs.places import Place
from stream_learn.schema import Schema
from stream_learn.schema.names import KAFKA_KEY, listed
from stream_learn.schema.respelling import respelt

Id: TypeAlias = str | int
Label: TypeAlias = int | float | str | bool


class NewRow(Struct, forbid_unknown_fields=True):
    """A row for the run's topic. Sending it again is safe. It brings `y` only if that is known at once."""

    id: Id
    x: dict[str, Any] | list[Any]
    y: Label | None = None


class NewLabel(Struct, forbid_unknown_fields=True):
    """The label of the row with this id."""

    id: Id
    y: Label


class Disagreement(InputError):
    """A request does not agree with what has come before."""


class RowUnknown(Disagreement):
    """A label cannot be sent to its row's partition."""


def is_streamed(model: StoredModel) -> bool:
    """Whether its features depend on what has come by Kafka since its snapshot."""
    if not model.runs:
        return False
    sources = [table.facts.source for table in model.joins.tables]
    if model.past.features.pasts:
        sources.append(model.runs[0].cursor.source)
    return any(map(is_topic, sources))


def lineage_of(model: StoredModel) -> object:
    """What snapshots share if the later one has merely read on."""
    tables = [table.facts.identity for table in model.joins.tables]
    return tables, [(run.cursor.id, run.cursor.source, run.cursor.schemas) for run in model.runs[:1]]


def without_tables(found: Found) -> Found:
    """For a model that is given the tail's, since they may be large."""
    path, (manifest, arrays) = found
    return path, Snapshot(
        manifest, {name: it for name, it in arrays.items() if not name.startswith("joins/")}
    )


class Stream:
    def __init__(self, path: Place, model: StoredModel, kafka: Mapping[str, str], *, write: bool) -> None:
        from stream_learn.commands.serve.writing import PATIENCE, TopicWriter, check_writable  # and so Kafka

        if write:
            check_writable(model.runs, kafka)
        run = model.runs[0]
        self.tail = Tail(Beginning(path, run, allow_pickle=model.choice.allow_pickle), kafka)
        self._grouped, self._by = run.cursor.grouped, model.schema.options.by
        self._rows = self._labels = None
        if write:
            # A server reads partitions as their records come. So a row is written only once this server
            # has read every earlier request, whichever server took that.
            self._rows = TopicWriter(run.cursor.source, kafka, partial(self.tail.catch_up, PATIENCE))
            if labels := run.engine.recipe.late.labels:
                self._labels = TopicWriter(labels, kafka)

    def check_retry(self, new: NewRow, sighting: Sighting) -> None:
        """A row that comes again must be the same, as the run tells that."""
        assert self.tail.past
        engine = next(iter(self.tail.runs.values())).engine
        message, key = self._message(new)
        batch = batch_of([judged(message)])
        batch = replace(batch, envelope=batch.envelope | {"key": array_of([key])})
        with self.tail.past.turn:
            read = engine.intake.as_sent(engine.schema.trial().read(batch))
        if engine.repeats.fingerprints(read)[0] != sighting.fingerprint:
            raise Disagreement(
                f"Another row has this id, at {sighting.partition}:{sighting.offset}. "
                "A retry must have the same fields, and a new row a new id."
            )

    def write_row(self, model: StoredModel, rows: Rows, new: NewRow) -> Future[None]:
        """A `--by` key's rows keep to one partition, and any other row's retries do."""
        assert self._rows and self.tail.past
        (message, key), partition = self._message(new), None
        if rows.keys is not None:
            if self._by != KAFKA_KEY:
                key = rows.keys.text()[0].as_py() or key
            if self._grouped and (owner := self.tail.past.owners(rows.keys)[0]) >= 0:
                partition = list(self.tail.runs)[owner]  # another producer may hash keys in its own way
        return self._rows.send(
            msgspec.json.encode(message | {SERVED: str(Receipt.of(model))}), key, partition
        )

    def _message(self, new: NewRow) -> tuple[dict[str, Any], str | None]:
        """With its key: the field `@key` where the run goes by that, or else the id."""
        message = {"id": new.id, "x": new.x} | ({} if new.y is None else {"y": new.y})
        if self._by != KAFKA_KEY:
            return message, _named(new.id)
        if not isinstance(new.x, dict):
            return message, None
        x = {name: value for name, value in new.x.items() if name != KAFKA_KEY}
        return message | {"x": x}, values.spell(new.x.get(KAFKA_KEY))

    def write_label(self, model: StoredModel, new: NewLabel) -> Future[None]:
        if not self._labels:
            raise Disagreement(
                "The run has no topic of --labels. Start one that has, or send `y` with the row."
            )
        batch = batch_of([Record({}, structs.asdict(new))])
        places = replace(batch.places, partition=np.full(1, LABEL_PARTITIONS))
        _check_learnable(model.schema, replace(batch, places=places))
        partition = self._partition_of(_named(new.id)) if self._grouped else None
        return self._labels.send(msgspec.json.encode(new), _named(new.id), partition)

    def _partition_of(self, id: str) -> int | None:
        """Under `--group`, a label must lie in its row's partition."""
        if past := self.tail.past:
            with past.turn:
                for number, run in self.tail.runs.items():
                    if run.engine.timeline.awaits(id):
                        return min(run.cursor.position) if number is None else number
        if self._by:
            raise RowUnknown("No row with this id waits for a label, so its partition is not known.")
        return None

    def close(self) -> None:
        for writer in filter(None, (self._rows, self._labels)):
            writer.close()
        self.tail.close()


def checked(model: StoredModel, new: Sequence[NewRow]) -> list[Rows]:
    """Each of these rows as it is read. Raise unless the run would take them all."""
    batch = model.batch_of([it.x for it in new], [it.id for it in new])
    if any(it.y is not None for it in new):
        batch = replace(batch, envelope=batch.envelope | {"y": array_of([it.y for it in new])})
    rows = model.read(batch, strict=True)
    if brought := brought_by(rows, model.past.features):
        raise InputError(f"Leave out {listed(brought)}: a row that is written gets that from the topic.")
    if unlike := batch.columns.keys() - respelt(model.schema, batch).columns.keys():
        raise InputError(f"Spell {listed(sorted(unlike))} just as the run does, or it would be a new column.")
    if [_named(it.id) for it in new] != (rows.ids and rows.ids.to_pylist()):
        raise InputError(f"The row's `id` differs from its field {model.schema.options.id!r}.")
    if "y" in batch.envelope or model.schema.target in batch.columns:
        _check_learnable(model.schema, batch)
    return [rows] if len(new) == 1 else [rows[row : row + 1] for row in range(len(new))]


def _named(id: Id) -> str:
    if (name := values.level(id)) is None:
        raise InputError(f"{id!r} counts as a missing value, so it cannot be an `id`.")
    return name


def _check_learnable(schema: Schema, batch: Batch) -> None:
    """Raise if the run would reject this record, or stop at it."""
    rows = structs.replace(schema.trial(), guessed=schema.guessed).read(batch)
    for reject in rows.rejects.values():
        raise InputError(f"The run could not use this: {reject.reason}.")
