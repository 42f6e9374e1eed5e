"""Settling a schema from the first records of a source."""

import difflib
import logging
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from stream_learn.base.errors import InputError
from stream_learn.data import limits, times, values
from stream_learn.data.batch import Batch
from stream_learn.data.cells import only
from stream_learn.data.hints import Hints, hints_of
from stream_learn.data.limits import HEAD
from stream_learn.schema import growth, labels, names, normalise, styles, words
from stream_learn.schema.classes import positives_in
from stream_learn.schema.column import ColumnType, column_of, kind_in
from stream_learn.schema.head import head_of, rows_in
from stream_learn.schema.options import ColumnOptions, TaskName
from stream_learn.schema.schema import Schema

_FEW = 10  # records, which cannot show a bag

log = logging.getLogger(__name__)
KINDS = ("categorical", "numeric", "text")  # the options that say what a column holds


def infer(
    head: Batch,
    options: ColumnOptions,
    *,
    classifier: bool = False,
    labelled: bool = True,
    incumbent: str | None = None,
) -> Schema:
    """Settle the names, the task and the columns' kinds. Without `labelled`, no target need be there."""
    head = head_of(head)
    times.zone_named(options.timezone)
    if options.task is None:  # with a task, a live topic's head may be as short as one bad message
        _check_usable(head)
    schema = Schema(
        options=_resolved(head, options, labelled=labelled), task="regression", incumbent=incumbent
    )
    options, hints = schema.options, hints_of(head)
    schema.columns, schema.changes = _bags(head, options, hints), labels.has_changes(head)
    indexes = (head.columns[name] for name in names.INDEXES if name in head.columns)
    schema.timed_index = any(kind_in(cells, options.missing) == "time" for cells in indexes)
    features = {
        name: only(cells, ~labels.is_label(head)) for name, cells in schema.feature_cells(head).items()
    }
    for name in sorted(features.keys() - schema.columns.keys()):
        if len(schema.columns) >= limits.REMEMBERED_COLUMNS:
            break
        if column := column_in(name, features[name], options, hints):
            schema.columns[name] = column
    if options.task == "anomaly":
        schema.changes = False  # no row waits for an update
        schema.options = options = structs.replace(options, time=options.time or _only_clock(schema))
    if (clock := schema.columns.get(options.time or "")) and options.time in names.INDEXES:
        schema.timed_index = clock.kind == "time"
    schema.tentative = growth.tentative_in(schema, features, hints.categorical)
    label = labels.label_cells(head, schema.target)
    numeric = {name: features[name] for name, column in schema.columns.items() if column.kind == "number"}
    numeric |= {
        name: head.columns[name] for name in (options.weight, options.variance) if name in head.columns
    }
    if kind_in(label, options.missing) == "number":
        numeric[schema.target] = label
    _settle_marks(schema, numeric, hints)
    schema.task, schema.guessed = _task(schema, label, hints, classifier=classifier)
    schema.positives, schema.width = positives_in(schema, label), names.width(head.columns)
    schema.columns = dict(sorted(schema.columns.items()))
    if rows_in(head) == HEAD:
        rejects = schema.trial().read(head).rejects
        _check_usable(Batch(head.places, rejects=rejects))
    return schema


def _only_clock(schema: Schema) -> str | None:
    """The column of times, if there is just one."""
    clocks = [name for name, kind in schema.kinds().items() if kind == "time"]
    return clocks[0] if len(clocks) == 1 else None


def with_label_time(schema: Schema, typed: str, head: Batch) -> Schema:
    """Set this column apart as `--label-time`. If the head has no such time, it is read as `--time` is."""
    options = schema.options
    if options.time is None:
        raise InputError("--label-time needs each row's own time too. Name its column with --time.")
    if (name := names.find(typed, list(head.columns), numbered=head.paired is None)) is None:
        raise names.unknown(typed, head.columns, "--label-time")
    if name in (options.time, options.target):
        raise InputError(f"--label-time needs a column of its own, and {name!r} is the --time or the target.")
    own, timed = schema.columns.get(options.time), structs.replace(options, time=name)
    column = column_in(name, head_of(head).columns[name], timed, hints_of(head), "--label-time") or own
    if column is None or (own and not _are_alike(column, own)):
        raise InputError(
            f"{name!r} holds no times for --label-time. Write them as {options.time!r} is written."
        )
    others = {other: it for other, it in schema.columns.items() if other != name}
    return structs.replace(schema, columns=others, label_time=(name, column))


def _are_alike(time: ColumnType, other: ColumnType) -> bool:
    return (time.is_numeric and other.is_numeric) or (time.kind, time.dated) == (other.kind, other.dated)


def _bags(head: Batch, options: ColumnOptions, hints: Hints) -> dict[str, ColumnType]:
    """The columns of words that are declared, and the lists and maps that plainly are such."""
    filled = {name for name, cells in head.columns.items() if cells.null_count < len(cells)}
    found = {name: ColumnType("text", nested=name not in filled) for name in options.text}
    chosen = {*options.columns, *options.categorical, *options.numeric}
    if len(head) <= _FEW or hints.delimiter:
        return found
    for whole in names.wholes(head.columns):
        parts = names.parts_of(whole, head.columns)
        taken = whole in filled or any(f"{whole}.".startswith(f"{bag}.") for bag in found)
        if not taken and chosen.isdisjoint(f"{whole}.{it}" for it in parts) and words.is_bag(parts):
            found[whole] = ColumnType("text", nested=True)
    return found


def _check_usable(head: Batch) -> None:
    if len(head) and len(head.rejects) == len(head):
        reason = Counter(reject.reason for reject in head.rejects.values()).most_common(1)[0][0]
        raise InputError(
            f"None of the first {len(head)} records can be used: {reason}. Check the source and the flags."
        )


def _resolved(head: Batch, options: ColumnOptions, *, labelled: bool) -> ColumnOptions:
    """The options with each name as the source spells it."""
    late, columns = labels.is_label(head), list(head.columns)
    flat = ~labels.is_paired(head) & ~late & labels.Refusals(head).usable
    paired = bool(labels.is_paired(head).any())

    def resolve(name: str, flag: str, *, optional: bool = False) -> str:
        # A pair's columns are not numbered as those of the file that it came from.
        found = names.find(name, columns, numbered=not paired)
        if found is None and flag in ("--text", "--ignore", "--columns"):
            found = names.find(name, names.wholes(columns))
        if found is None and not optional and (paired or flat.any()):
            raise names.unknown(name, columns, flag)
        return found or name

    target = options.target
    if options.task == "anomaly":
        if target not in (names.DEFAULT_TARGET, names.NO_TARGET):
            raise InputError(f"--task anomaly has no --target. To leave {target!r} out, pass it to --ignore.")
        target, labelled = names.NO_TARGET, False
    if target == names.DEFAULT_TARGET and names.find(target, columns) is None:
        target = hints_of(head).target or target
    if target != names.DEFAULT_TARGET or flat.any():
        optional = not labelled or late.any() or "y" in head.envelope or (paired and not flat.any())
        if labels.has_changes(head) and not difflib.get_close_matches(target, columns, cutoff=0.7):
            optional = True  # a document has no field for a label that it does not have yet
        target = resolve(target, "--target", optional=bool(optional))
    changes: dict[str, Any] = {"target": target}
    for field in ("columns", "ignore", *KINDS):
        typed = getattr(options, field)
        changes[field] = tuple(resolve(n, f"--{field}", optional=paired and field == "ignore") for n in typed)
    kinds = Counter(name for field in KINDS for name in set(changes[field]))
    if twice := [name for name, count in kinds.items() if count > 1]:
        raise InputError(
            f"{twice[0]!r} is in more than one of --categorical, --numeric and --text. Choose one."
        )
    sent_as = {"id": "id", "weight": "weight", "variance": "weight", "time": None, "by": None}
    for field, envelope in sent_as.items():
        if (name := getattr(options, field)) not in (None, names.KAFKA_KEY):
            changes[field] = resolve(name, f"--{field}", optional=envelope in head.envelope)
    for field in ("by", "time"):
        if changes.get(field) == target and (flat.any() or target != names.DEFAULT_TARGET):
            raise InputError(
                f"--{field} names the target {target!r}, which would leak it. Name another column."
            )
    return structs.replace(options, **changes)


def column_in(
    name: str, cells: pa.Array, options: ColumnOptions, hints: Hints, flag: str = "--time"
) -> ColumnType | None:
    kind = "category" if name in hints.categorical else kind_in(cells, options.missing)
    column = column_of(name, kind, cells, options)
    if name == options.time and column and column.kind in ("category", "text"):
        raise InputError(
            f"{name!r} holds no times for {flag}. Write them like 2024-01-31 18:00, or as seconds."
        )
    if column is None or column.kind != "time" or "weekday" not in column.parts or column.dates:
        return column
    order = hints.orders.get(name)
    if order is None and (doubt := styles.date_in_doubt(cells)):
        order = styles.steady_order(cells)
        if order is None:
            raise InputError(
                f"In the column {name!r}, {doubt!r} may have the day or the month first. "
                "Pass --dates dmy or --dates mdy."
            )
        log.warning(
            f"Dates in {name!r} such as {doubt!r} are read as {order}, because they then run without gaps. "
            "--dates settles it."
        )
    return structs.replace(column, dates=order)


def _settle_marks(schema: Schema, numeric: dict[str, pa.Array], hints: Hints) -> None:
    """Each column's own cells tell its decimal mark; failing that, the other columns do."""
    schema.decimal = schema.options.decimal
    shown = {name: mark for name, cells in numeric.items() if (mark := styles.mark_of(cells))}
    if schema.decimal:
        for name in sorted(name for name, mark in shown.items() if mark != schema.decimal):
            log.warning(
                f"The decimal mark of {name!r} seems to be {shown[name]!r}, but under this --decimal, "
                f"1{shown[name]}234 is read as 1234."
            )
        return
    shown = {
        name: mark for name, mark in hints.marks.items() if name in numeric or name not in schema.columns
    } | shown
    usual = styles.commonest(shown.values()) or ("." if hints.delimiter == "," else None)
    if usual is None:
        _check_marks({name: numeric[name] for name in sorted(numeric.keys() - shown.keys())}, hints)
    schema.decimal = usual or (None if hints.delimiter else ".")
    schema.marks = {name: shown[name] for name in sorted(shown) if shown[name] != schema.decimal}


def _check_marks(unmarked: dict[str, pa.Array], hints: Hints) -> None:
    doubted = ".," if hints.delimiter == ";" else ","  # semicolons come from where 1.234 may be thousands
    for name, cells in unmarked.items():
        if doubt := styles.number_in_doubt(cells, doubted):
            raise InputError(
                f"In the column {name!r}, the mark in {doubt!r} may part thousands or decimals. "
                "Name the decimal mark with --decimal '.' or --decimal ','."
            )


def _task(schema: Schema, label: pa.Array, hints: Hints, *, classifier: bool) -> tuple[TaskName, bool]:
    """The task, and whether it is only a guess."""
    options = schema.options
    if options.task:
        return options.task, False
    kind = kind_in(label, options.missing)
    if kind in ("category", "time") and schema.target not in options.numeric:
        lone = len(set(map(values.level, label.to_pylist())) - {None}) == 1  # such as "pending"
        return "classification", lone and not classifier and options.positive is None
    if schema.target in (*options.categorical, *hints.categorical):
        return "classification", False
    found = normalise.numbers(label, schema.mark(schema.target), options.missing)[0]
    seen = set(found[~np.isnan(found)].tolist())
    binary = bool(seen) and (seen <= {0, 1} or seen <= {-1, 1}) and schema.target not in options.numeric
    if binary or classifier or options.positive is not None:
        return "classification", True
    return "regression", False
