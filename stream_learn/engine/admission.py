"""Decides which records of a batch are rows, counts the others, and hands all of them to the intake."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from msgspec import Struct, field

from stream_learn.base.arrays import Bools, Floats
from stream_learn.data.batch import Batch, Reject
from stream_learn.data.cells import present
from stream_learn.data.rows import Rows
from stream_learn.encoding.encoder import MAX_CLASSES
from stream_learn.engine.intake import Intake
from stream_learn.engine.step import Prepared
from stream_learn.features.joins.joins import lacked_in
from stream_learn.schema.labels import Refusals, is_label, is_update
from stream_learn.timeline.events import Records
from stream_learn.timeline.repeats import Repeats


class Counts(Struct):
    rejected: int = 0
    repeated: int = 0  # rows that came again, and were left out
    strays: dict[str, int] = field(default_factory=dict)
    missing_keys: dict[str, int] = field(default_factory=dict)  # rows, by the column of a join
    third_class: int | None = None  # how many rows had arrived when it came


def admit(batch: Batch, intake: Intake, repeats: Repeats, counts: Counts) -> Prepared:
    """It moves the intake, the repeats and the counts on."""
    task, timeline = intake.task, intake.timeline
    timeline.check(batch)
    read, had_two_classes = intake.inputs.schema.read(batch), len(task.classes) <= 2
    labels = task.labels(read.y, read.weight)
    rejects = _rejects(batch, read, labels, intake)

    updates = is_update(batch) & ~is_label(batch)
    is_row = ~(updates | is_label(batch))
    is_row[list(rejects)] = False
    is_repeat = repeats.among(intake.as_sent(read), is_row)
    is_row &= ~is_repeat
    kept = np.flatnonzero(is_row)

    counts.rejected += len(rejects)
    counts.repeated += int(np.count_nonzero(is_repeat))
    counts.strays = _added(counts.strays, read.strays)
    counts.missing_keys = _added(counts.missing_keys, _missing_keys(batch, is_row))
    if had_two_classes and len(task.classes) > 2:
        first = np.argmax((labels == 2) & (read.weight > 0))
        counts.third_class = timeline.arrived + int(np.searchsorted(kept, first))

    if rejects:
        labels = labels.copy()
        labels[list(rejects)] = np.nan
    rows, events = intake.advance(Records(read, labels, is_row, updates, is_repeat, batch.places.timestamp))
    return Prepared(batch, read, rejects, kept, rows, events, is_repeat)


def _rejects(batch: Batch, read: Rows, labels: Floats, intake: Intake) -> dict[int, Reject]:
    """The normaliser's, and those that only the task or the timeline has a reason for."""
    refusals = Refusals(batch)
    if len(intake.task.classes) == MAX_CLASSES:
        surplus = np.flatnonzero(np.isnan(labels) & (read.weight > 0))
        refusals.add(surplus, f"its class is new, and there are {MAX_CLASSES} already")
    if intake.timeline.labels_apart and read.offered is not None:
        refusals.add_bad_weights(read.offered, intake.inputs.schema.options)
    return dict(sorted((refusals.rejects | read.rejects).items()))


def _missing_keys(batch: Batch, is_row: Bools) -> dict[str, int]:
    return {name: int(np.count_nonzero(present(keys) & is_row)) for name, keys in lacked_in(batch).items()}


def _added(counts: dict[str, int], more: Mapping[str, int]) -> dict[str, int]:
    """Without zeros. The old dict is left as it is, since another thread may be reading it."""
    return dict(Counter(counts) + Counter(more)) if more else counts
