"""Reading the tables of `--join`, and keeping them ahead of the rows."""

import logging
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import structs

from stream_learn.base.errors import InputError, Unavailable
from stream_learn.data.batch import Batch, Places, Position, has_reached
from stream_learn.data.limits import HEAD
from stream_learn.features.joins.joins import Joins
from stream_learn.features.joins.table import JoinedTable, TableFacts, TimeColumn
from stream_learn.pipeline.settings import Options, is_topic, joins_of
from stream_learn.schema import Schema, names
from stream_learn.schema.head import rows_in
from stream_learn.schema.options import ColumnOptions, FileReading
from stream_learn.streams.open import open_source
from stream_learn.streams.source import FRAME, Source

log = logging.getLogger(__name__)

_NOTHING = Batch(Places.counted(0, 0))
_IDLE_LOOK = 0.2  # seconds between looks at a topic, while no row comes
_USUAL_PAUSE = 0.75  # within which the next look is done


def begin(
    head: Batch,
    options: Options,
    stop: threading.Event | None = None,
    parent: tuple[Schema, Joins] | None = None,
) -> Joins:
    """The tables that the options name, read to their ends, for rows like these or else a `parent`'s.

    A topic's table goes on from the parent's, which may have values that were compacted away since.
    """
    joins, columns = Joins(), options.columns
    known, rows_time = list(head.columns), TimeColumn.among(head, columns, numbered=head.paired is None)
    schema, earlier = parent or (None, Joins())
    if schema:
        known += sorted({*schema.columns, *schema.keyed, *earlier.keys} - earlier.columns - {*known})
        rows_time = rows_time or _time_in(schema)
    for typed, address in joins_of(options.features.join):
        if (key := names.find(typed, [*known, *joins.columns])) is None:
            raise names.unknown(typed, known, "--join")
        if names.find(columns.target, [key]):
            raise InputError(f"--join goes by the target {key!r}, which would leak it. Name another column.")
        facts = TableFacts(key=key, source=address, taken=_taken(known, joins, columns), rows_time=rows_time)
        if is_topic(address):
            table = _of_topic(facts, earlier, options, stop)
            if not (table.facts.rows_time or head.places.timestamp is not None or schema):
                log.warning(f"The rows have no dates in --time, so they get the latest values of {address}.")
        else:
            table = _of_file(facts, options.frames.get(address) or _opened_file(facts), columns)
        if table.is_later_than(head):
            log.warning(
                f"The first rows are older than all of {address}, so they get nothing from it: a row never "
                "gets a later value. Date the table's records from when they held, or join a file without "
                "times, which holds for all rows."
            )
        log.info(f"Joining {table.facts.source} by {key}: {names.listed(table.facts.columns)}.")
        joins.tables.append(table)
    return joins


def _time_in(schema: Schema) -> TimeColumn | None:
    name = schema.options.time or ""
    return TimeColumn(name, schema.columns[name], schema.options) if name in schema.columns else None


def _taken(known: Collection[str], joins: Joins, columns: ColumnOptions) -> tuple[str, ...]:
    """A table's column must never pass for a row's label, id or weight."""
    roles = filter(None, (columns.target, columns.id, columns.weight, columns.variance))
    return tuple(sorted({*known, *joins.columns, *roles, names.DEFAULT_TARGET, "id"}))


def _of_file(facts: TableFacts, source: Source, columns: ColumnOptions) -> JoinedTable:
    table = JoinedTable(facts)
    with source:
        if not source.repeatable or facts.source.startswith("synthetic:"):
            raise InputError(f"--join takes a file or a topic, and {facts.source} is neither.")
        facts.source = source.address
        for batch in source.batches({}):
            if not facts.position and len(batch):
                _settle_file(facts, batch.slice(0, HEAD), columns)
            table.take(batch)
        facts.identity = source.identity()
    if not facts.columns:
        raise InputError(f"{facts.source} has no rows, or no column but {facts.key!r}, to --join.")
    return table


def _settle_file(facts: TableFacts, head: Batch, columns: ColumnOptions) -> None:
    if names.find(facts.key, head.columns) is None:
        raise InputError(
            f"{facts.source} has no column {facts.key!r} to --join by. It has {names.listed(head.columns)}."
        )
    if rows_time := facts.rows_time:
        facts.own_time = TimeColumn.among(head, structs.replace(rows_time.options, time=rows_time.name))
        if facts.own_time and facts.own_time.column.dated != rows_time.column.dated:
            raise InputError(
                f"Write the times in {rows_time.name!r} alike in the rows and in {facts.source}."
            )
    if not facts.own_time:
        facts.rows_time = None


def _opened_file(facts: TableFacts) -> Source:
    if facts.source.startswith(FRAME):
        raise InputError(
            f"The table of {facts.key!r} was a data frame, and must be read anew. Pass it in join=."
        )
    return open_source(facts.source, files=FileReading(words=(facts.key,)))


def _of_topic(
    facts: TableFacts, earlier: Joins, options: Options, stop: threading.Event | None
) -> JoinedTable:
    from stream_learn.streams.kafka.address import Address

    facts.source = str(Address.parse(facts.source))
    if facts.rows_time and not facts.rows_time.column.dated:  # they cannot be set beside Kafka's
        facts.rows_time = None
    same = (it for it in earlier.tables if (it.facts.key, it.facts.source) == (facts.key, facts.source))
    table = next(same, JoinedTable(facts))
    table.facts.rows_time = facts.rows_time
    with closing(TableReader(Joins([table]), options.kafka.parsed(), options.run.allow_gaps)) as reader:
        for _ in reader.catching_up():
            if stop and stop.is_set():
                break
    return table


class TableReader:
    """Reads the tables on from where they stand: a file once, for rows that were appended, a topic always."""

    def __init__(self, joins: Joins, kafka: Mapping[str, str], allow_gaps: bool = False) -> None:
        self._joins = joins
        self._topics: list[tuple[JoinedTable, Source, Iterator[Batch]]] = []
        self.current_at: float | None = None  # on the monotonic clock, when it last had all
        self.away: str | None = None
        with ExitStack() as stack:
            for table in joins.tables:
                if not is_topic(table.facts.source):
                    _read_appended(table)
                    continue
                from stream_learn.streams.kafka.table import TableTopic

                source = stack.enter_context(TableTopic(table.facts.source, kafka, allow_gaps=allow_gaps))
                source.verify(table.facts.identity)
                table.facts.identity = source.identity()
                changes = source.batches(table.facts.position)
                table.take(next(changes))
                self._topics.append((table, source, changes))
            self._opened = stack.pop_all()

    def joined(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Rows wait for all that the tables' topics held when they were read."""
        for batch in batches:
            if rows_in(batch) or not self.current_at or time.monotonic() > self.current_at + _IDLE_LOOK:
                yield from self.catching_up()
            yield self._joins.add(batch) if len(batch) else batch

    def catching_up(self) -> Iterator[Batch]:
        """Read each topic to its present end, with an empty batch after each wait."""
        began = time.monotonic()
        for table, source, changes in self._topics:
            while (ends := self._ends_of(source)) is None:
                table.take(next(changes))  # which raises if the topic is gone
                yield _NOTHING
            while not has_reached(table.facts.position, ends):
                table.take(next(changes))
                self.away = source.away
                yield _NOTHING
        self.current_at, self.away = began, None

    def behind(self) -> float:
        """Seconds since it last had all, once that is longer than between two empty batches."""
        since = time.monotonic() - self.current_at if self._topics and self.current_at else 0.0
        return since if since > _USUAL_PAUSE else 0.0

    def _ends_of(self, source: Source) -> Position | None:
        try:
            return source.ends()
        except Unavailable as error:
            self.away = source.away or str(error)
            return None

    def close(self) -> None:
        self._opened.close()


def joined(batches: Iterator[Batch], joins: Joins, source: Source) -> Iterator[Batch]:
    """A source's batches with the tables' columns."""

    def with_tables() -> Iterator[Batch]:
        with closing(TableReader(joins, source.kafka, source.allow_gaps)) as reader:
            yield from reader.joined(batches)

    return with_tables() if joins else batches


def _read_appended(table: JoinedTable) -> None:
    """A model has its own copy of a file, so that need not be here."""
    facts = table.facts
    if not Path(facts.source).is_file():
        return
    with _opened_file(facts) as source:
        if source.identity() == facts.identity:
            return
        try:
            source.verify(facts.identity)
        except InputError:
            log.warning(
                f"{facts.source} has changed, and the model keeps the table as it was. To take up the new "
                "one, start a run --from this with the same --join, or fit again."
            )
            return
        for batch in source.batches(facts.position):
            table.take(batch)
        facts.identity = source.identity()
