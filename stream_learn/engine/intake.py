"""From normalised records to rows with features, in step with the timeline."""

from copy import deepcopy
from typing import Any

import numpy as np
from msgspec import structs

from stream_learn.base.arrays import Arrays, nested, section
from stream_learn.base.durations import rows_or_seconds
from stream_learn.data.rows import Rows
from stream_learn.engine.recipe import Inputs
from stream_learn.engine.tasks import task_for
from stream_learn.features.features import Features
from stream_learn.features.joins.joins import Joins
from stream_learn.timeline import clock
from stream_learn.timeline.choice import timeline_for
from stream_learn.timeline.events import Events, Records
from stream_learn.timeline.timeline import Timeline


class Intake:
    """All that a row's features depend on: classes, timeline, joins, and the past of lags and windows.

    A run, a batch job and a stored model each have one, so a row gets the same features from all of them.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.task = inputs, task_for(inputs.schema, forecasts=bool(inputs.horizon))
        schema = structs.replace(inputs.schema)  # a copy, since `predict` may give the target another name
        self._as_learnt = structs.replace(inputs, schema=schema)
        self.timeline = self._new_timeline()
        delay = rows_or_seconds(inputs.late.delay or "0")
        self.features = Features(
            inputs.schema, inputs.expressions, inputs.hidden, inputs.max_keys, inputs.horizon, delay
        )
        self.joins = Joins()  # whoever reads the records applies these first, and keeps their tables up

    def _new_timeline(self) -> Timeline:
        """Its default label is an index among the classes that the task has by now."""
        late, task = self.inputs.late, self.task
        default = np.nan if late.default_label is None else task.default_label(late.default_label)
        changes = self.inputs.schema.changes and not self.inputs.horizon  # a forecast waits for no update
        return timeline_for(late, default, of_classes=task.probabilities > 0, changes=changes)

    def advance(self, records: Records) -> tuple[Rows, Events]:
        """The rows among these records, with their features, and the events that the records set off."""
        advance = self.timeline.advance(records)
        rows = records.read if records.is_row.all() else records.read[np.flatnonzero(records.is_row)]
        told = advance._replace(events=self._in_amounts(advance.events))
        return self.features.advance(rows, told), advance.events

    def follow(self, rows: Rows) -> Rows:
        """As `advance`, for rows that come one after another, with whatever labels they hold."""
        if not self.features.pasts and rows.keys is None:
            return self.ask(rows)
        return self.advance(Records.of_rows(rows, self.task.labels(rows.y, rows.weight)))[0]

    def ask(self, rows: Rows) -> Rows:
        """The rows with their features, if each were the very next. Nothing changes."""
        outlook = self.timeline.outlook(rows.times()) if self.features.pasts else None
        return self.features.ask(rows, outlook and outlook._replace(y=self.task.amounts(outlook.y)))

    def as_sent(self, read: Rows) -> Rows:
        """What tells one row from another."""
        return self.joins.as_sent(read, self.inputs.schema.options.by)

    def flush(self) -> Events:
        events = self.timeline.flush()
        self.features.tell(self._in_amounts(events))
        return events

    def change_source(self) -> None:
        """The next record is another source's first."""
        self.timeline.change_source()
        clock.resume(self.features.clock, pause_counts=True)

    def _in_amounts(self, events: Events) -> Events:
        return events._replace(y=self.task.amounts(events.y)) if self.features.windows else events

    def copy(self) -> "Intake":
        """For the rows of another source, which follow on from those so far."""
        return self.going_on_from(deepcopy(self.dump_past()))

    def going_on_from(self, dump: tuple[dict[str, Any], Arrays]) -> "Intake":
        """Likewise, from a `dump_past` that is its own."""
        copy = Intake(self._as_learnt)
        copy.restore(*dump)
        copy.joins = self.joins
        copy.change_source()
        return copy

    def without_past(self) -> "Intake":
        """One for rows that do not follow on from those so far."""
        fresh = Intake(self._as_learnt)
        fresh.task.restore(self.task.classes)
        fresh.timeline = fresh._new_timeline()
        fresh.features.keys.restore(self.features.keys.dump())
        fresh.joins = self.joins
        return fresh

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        names, arrays = self.dump_past()
        if self.joins:
            names["joins"], tables = self.joins.dump()
            arrays |= nested(joins=tables)
        return names, arrays

    def dump_past(self) -> tuple[dict[str, Any], Arrays]:
        features, past = self.features.dump()
        names = {"classes": self.task.classes, "arrived": self.timeline.arrived, "features": features}
        return names, nested(features=past, timeline=self.timeline.dump())

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """Take up a `dump`. Without its timeline, no row waits."""
        self.task.restore(names["classes"])
        self.joins = Joins.restored(names.get("joins", ()), section(arrays, "joins"))
        self.features.restore(names["features"], section(arrays, "features"))
        self.timeline = self._new_timeline()
        self.timeline.arrived = names["arrived"]
        if waiting := section(arrays, "timeline"):
            self.timeline.restore(waiting)
        elif self.features.windows:
            self.features.windows.forget_waiting()
