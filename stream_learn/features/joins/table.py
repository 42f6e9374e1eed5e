"""One joined table: it takes its source's records, and gives rows its cells."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, convert, structs

from stream_learn.base.arrays import Arrays, Bools, Floats
from stream_learn.base.errors import InputError
from stream_learn.base.hashing import hash_names
from stream_learn.data import times
from stream_learn.data.batch import DELETED, Batch, Position
from stream_learn.data.cells import array_of, either, flags, only, plain, present
from stream_learn.data.hints import hints_of
from stream_learn.data.values import UNAVAILABLE
from stream_learn.features.joins.versions import VersionLayer, Versions
from stream_learn.schema import names, normalise
from stream_learn.schema.column import ColumnType
from stream_learn.schema.inference import column_in
from stream_learn.schema.options import ColumnOptions

log = logging.getLogger(__name__)

MOST_BYTES = 1 << 30  # of one table's versions
LATE = times.DAY  # by which a row may lag behind the others, and still find a value that has been replaced


class TimeColumn(Struct, frozen=True):
    """`--time`, as it is read before there is a schema."""

    name: str
    column: ColumnType
    options: ColumnOptions

    @classmethod
    def among(cls, head: Batch, options: ColumnOptions, *, numbered: bool = False) -> "TimeColumn | None":
        name = options.time and names.find(options.time, list(head.columns), numbered=numbered)
        if not name:
            return None
        own = ColumnOptions(
            time=name, missing=options.missing, dates=options.dates, timezone=options.timezone
        )
        column = column_in(name, plain(head.columns[name]), own, hints_of(head))
        return cls(name, column, own) if column else None

    def seconds(self, batch: Batch) -> Floats:
        if (name := names.find(self.name, batch.columns)) is None:
            return np.full(len(batch), np.nan)
        hints, column = hints_of(batch), self.column
        if name in hints.orders and not self.options.dates:
            column = structs.replace(column, dates=hints.orders[name])
        counts = column.measure(batch.columns[name], hints.marks.get(name, "."), self.options)[0]
        return times.in_seconds(counts, column.unit)


class TableFacts(Struct, kw_only=True):
    """What is settled about a join, and how far its source has been read."""

    key: str  # the rows' column
    source: str
    taken: tuple[str, ...]  # names that a column of the table cannot have, and so gets a prefix
    rows_time: TimeColumn | None  # unless the rows go by their record times
    own_time: TimeColumn | None = None  # of a file that has dates
    columns: tuple[str, ...] = ()  # that it adds
    identity: dict[str, Any] = {}
    position: Position = {}


class JoinedTable:
    def __init__(self, facts: TableFacts, arrays: Arrays | None = None) -> None:
        self.facts = facts
        self.versions = Versions((arrays or {}).get("versions.arrow"))
        self._aliases = Versions((arrays or {}).get("aliases.arrow"))  # from a message's key to its row's
        self._horizon = -np.inf
        self._warned = False

    def take(self, batch: Batch) -> None:
        """Its source's next records. A file's are of all time unless it has dates."""
        if len(batch):
            moments = _record_times(batch, self.facts.own_time, -np.inf)
            deleted = (
                flags(batch.envelope[DELETED]) if DELETED in batch.envelope else np.zeros(len(batch), bool)
            )
            keys = self._keys_of(batch, moments, deleted)
            usable = present(keys) & ~np.isin(np.arange(len(batch)), list(batch.rejects))
            if self.facts.own_time:
                usable &= moments > -np.inf
            self._warn_of(batch, ~usable)
            new = VersionLayer(hash_names(keys), moments, deleted, self._cells_of(batch))
            self.versions.add(self._with_unchanged(new.only(np.flatnonzero(usable))), self._horizon)
            if self.versions.bytes > MOST_BYTES:
                raise InputError(
                    f"The table {self.facts.source} is over {MOST_BYTES >> 20:,} MiB, with its keys' past "
                    "values. Join one with fewer columns, or compact its topic."
                )
        self.facts.position = self.facts.position | batch.end()

    def _keys_of(self, batch: Batch, moments: Floats, deleted: Bools) -> pa.StringArray:
        """A record's own field, or else its message's key. A tombstone has that alone."""
        name = names.find(self.facts.key, batch.columns)
        own = normalise.names(batch.columns[name] if name else pa.nulls(len(batch)))
        if "key" not in batch.envelope:
            return own
        sent = normalise.names(batch.envelope["key"])
        hashes = hash_names(sent)
        if len(differing := np.flatnonzero(flags(pc.not_equal(own, sent)))):
            self._aliases.add(
                VersionLayer(hashes, moments, deleted, {"key": own}).only(differing), self._horizon
            )
        if deleted.any() and (known := self._aliases.find(hashes, moments)[1]):
            own = either(own, only(known["key"], deleted))
        return either(own, sent)

    def _cells_of(self, batch: Batch) -> dict[str, pa.Array]:
        facts, marks, cells = self.facts, hints_of(batch).marks, {}
        roles = (facts.key, *(it.name for it in (facts.rows_time, facts.own_time) if it))
        apart, taken = set(map(names.fold, roles)), set(map(names.fold, facts.taken))
        for name, column in batch.columns.items():
            if names.fold(name) in apart or name in names.INDEXES:
                continue
            if name in marks:  # the rows' source may have another decimal mark
                numbers, strays = normalise.numbers(column, marks[name])
                column = column if 2 * len(strays) > len(column) else pa.array(numbers, from_pandas=True)
            cells[f"{facts.key}.{name}" if names.fold(name) in taken else name] = plain(column)
        facts.columns = tuple(sorted({*facts.columns, *cells}))
        return cells

    def _with_unchanged(self, new: VersionLayer) -> VersionLayer:
        """A long value that Debezium leaves out of an update is the key's last, with all its parts."""
        cells = dict(new.cells)
        for name, column in new.cells.items():
            if column.type != pa.string() or not (left_out := flags(pc.equal(column, UNAVAILABLE))).any():
                continue
            stored, nothing = self.versions.find(new.keys, new.times)[1], pa.nulls(len(column))
            for part in (it for it in self.facts.columns if it == name or it.startswith(f"{name}.")):
                latest = dict(zip(new.keys.tolist(), stored.get(part, nothing).to_pylist(), strict=True))
                values = cells.get(part, nothing).to_pylist()
                for row, key in enumerate(new.keys.tolist()):
                    if left_out[row]:
                        values[row] = latest[key]
                    latest[key] = values[row]
                cells[part] = array_of(values)
        return new._replace(cells=cells)

    def is_later_than(self, head: Batch) -> bool:
        """Whether all these rows have times from before its first record."""
        whole, moments = self.versions.whole(), _record_times(head, self.facts.rows_time, np.inf)
        return bool(whole and len(head) and moments.max() < whole.times.min())

    def _warn_of(self, batch: Batch, unusable: Bools) -> None:
        if unusable.any() and not self._warned:
            self._warned, row = True, int(unusable.argmax())
            lack = f"it has no {self.facts.key!r}" + (" or no time" if self.facts.own_time else "")
            reason = batch.rejects[row].reason if row in batch.rejects else lack
            log.warning(
                f"The record at offset {batch.places.offset[row]} of {self.facts.source} is left out of the "
                f"table, as any like it will be: {reason}."
            )

    def cells_for(self, batch: Batch, *, asked: bool) -> tuple[dict[str, pa.Array], pa.StringArray]:
        """Its columns for these rows, and their keys where it lacks them.

        A row that should have a time and has none gets no dated value, unless it is only `asked` about.
        """
        facts = self.facts
        name = names.find(facts.key, batch.columns)
        keys = normalise.names(batch.columns[name] if name else pa.nulls(len(batch)))
        undated = -np.inf if (facts.rows_time or batch.places.timestamp is not None) and not asked else np.inf
        moments, keyed = _record_times(batch, facts.rows_time, undated), present(keys)
        held, cells = self.versions.find(hash_names(keys), moments)
        if not asked and (dated := keyed & np.isfinite(moments)).any():
            self._horizon = moments[dated].min() - LATE
        nothing = pa.nulls(len(batch))
        lacked = only(keys, ~held) if (keyed & ~held).any() else nothing
        return {name: cells.get(name, nothing) for name in facts.columns}, lacked

    def learn_history(self, later: "JoinedTable") -> None:
        """It is left as it is unless its versions have times."""
        whole = later.versions.whole() if later.facts.position != self.facts.position else None
        if whole and (whole.times > -np.inf).all():
            self.versions.add(whole, -np.inf)
            self._aliases, self.facts = Versions(later._aliases.dump()), structs.replace(later.facts)

    def sample(self, size: int) -> dict[str, pa.Array]:
        """Some values of each column, which show its kind whichever keys the first rows have."""
        if not (whole := self.versions.whole()):
            return {}
        found = {}
        for name, column in whole.cells.items():
            filled = np.flatnonzero(present(column))
            found[name] = column.take(np.resize(filled[:size], size)) if len(filled) else pa.nulls(size)
        return found

    def dump(self) -> tuple[TableFacts, Arrays]:
        arrays = {"versions.arrow": self.versions.dump(), "aliases.arrow": self._aliases.dump()}
        return structs.replace(self.facts), arrays

    @classmethod
    def restored(cls, facts: Any, arrays: Arrays) -> "JoinedTable":
        return cls(convert(facts, TableFacts, str_keys=True), arrays)


def _record_times(batch: Batch, column: TimeColumn | None, otherwise: float) -> Floats:
    """In seconds: by this column, or else by Kafka."""
    found = column.seconds(batch) if column else np.full(len(batch), np.nan)
    stamps = batch.places.timestamp
    fallback = otherwise if stamps is None else np.where(stamps < 0, otherwise, stamps / 1000)
    return np.where(np.isnan(found), fallback, found)
