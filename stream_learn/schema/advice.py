"""What a careful colleague would say on seeing the first rows."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.base.arrays import Floats
from stream_learn.data import times
from stream_learn.data.batch import Batch
from stream_learn.data.hints import hints_of
from stream_learn.data.rows import Levels, Rows
from stream_learn.schema import names
from stream_learn.schema.column import is_id_name, kind_in
from stream_learn.schema.schema import Schema

_ENOUGH = 20  # rows, below which a pattern may be chance
_FEW = 12  # values, up to which whole numbers may be codes
_EXACT = 1e-6  # of the target's spread
_DATE_NAME = re.compile("date|day|time", re.IGNORECASE)
_SHORT_BASE64 = re.compile(r"([A-Za-z0-9+/]{4}){0,4}[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)")
_DAY_NUMBERS = ((25_569, 55_000), (19000000, 21000000))
_NUMBER_WITH_UNIT = r"""^[\s<>~='"]*(\pL{1,3} )?[-+]?\d[\d.,]*(D[-+]\d+)?\s*[\pL°%µ/²³"]{0,5}\s*$"""


def advise(head: Batch, schema: Schema) -> list[str]:
    """Warnings about how the head reads, each with the flag that acts on it."""
    rows = schema.trial().read(head).without(schema.incumbent)
    advice = [*_base64(head, schema), *_misreadings(head, schema, rows)]
    if len(rows) >= _ENOUGH:
        advice += _features(schema, rows)
    labelled = rows.labelled()
    if len(labelled) >= _ENOUGH:
        advice += _target(schema, labelled)
    elif len(rows) >= _ENOUGH and not len(labelled) and schema.options.task is None:
        advice.append(
            f"The first rows have no label, so the task is taken for {schema.task}. --task sets it."
        )
    return advice


def _base64(head: Batch, schema: Schema) -> Iterator[str]:
    """Without its schema, Kafka Connect's decimal has lost its scale."""
    if hints_of(head).delimiter:
        return
    for name, cells in head.columns.items():
        used = name == schema.target or (schema.is_feature(name) and name not in schema.options.categorical)
        texts = set(cells.drop_null().to_pylist()) if used and cells.type == pa.string() else set()
        signs = "=" if len(texts) < _FEW else "=+/"
        if all(map(_SHORT_BASE64.fullmatch, texts)) and set(signs) & set("".join(texts)):
            yield (
                f"{name!r} holds base64, such as {min(texts)!r}, and is read as categories. If these are "
                "decimals from Debezium, set decimal.handling.mode=double in its connector."
            )


def _misreadings(head: Batch, schema: Schema, rows: Rows) -> Iterator[str]:
    hints = hints_of(head)
    for name, count in rows.strays.items():
        if count > max(2, len(rows) // 20) and name != schema.incumbent:
            yield (
                f"{name!r} is read as {schema.columns[name].kind}s, but {count} of its first cells are not "
                "and count as missing. If it holds categories, pass it to --categorical."
            )
    for name, levels in rows.categories.items():
        undeclared = name in head.columns and name not in (*schema.options.categorical, *hints.categorical)
        if undeclared and name in hints.marks and name not in (schema.tentative or ()):
            yield (
                f"{name!r} is read as categories, by its first rows, but it holds fractions too. "
                "If its words mean missing, pass it to --numeric."
            )
        elif undeclared and kind_in(head.columns[name], schema.options.missing) == "number":
            reason = "by its name" if is_id_name(name) else "since some begin with 0"
            yield f"{name!r} is read as codes, {reason}. If they are amounts, pass --numeric."
        elif undeclared and (quoted := _quoted(levels.names.to_pylist())):
            yield f"The cells of {name!r} keep their marks, as in {quoted}. If they are quotes, use --quote."
        elif undeclared and _like_amounts(levels.names):
            yield (
                f"{name!r} is read as categories, but holds numbers with text, such as "
                f"{levels.names[0].as_py()!r}. To learn from their size, save them as bare numbers."
            )
        if alike := _spelt_alike(levels.names.to_pylist()):
            yield f"{name!r} has levels that are spelt almost alike, and stay apart: {names.listed(alike)}."
    for name, column in rows.numbers.items():
        dated = _DATE_NAME.search(name) or (len(column) >= _ENOUGH and (np.diff(column) > 0).all())
        if dated and name != schema.options.time and _like_day_numbers(column):
            yield f"{name!r} is read as numbers. If they are dates, save them like 2024-01-31."
    if codes := sorted(hints.typed_categories & rows.numbers.keys() - {*schema.options.numeric}):
        yield (
            f"The frame has {names.listed(codes)} as categories, but their numbers are read as amounts, "
            "as a file's would be. If they are codes, name them in categorical=."
        )
    if not schema.options.timezone:
        yield from _zones(head, schema)
    time = schema.options.time or ""
    counted = schema.columns.get(time)
    if rows.time is not None and counted and counted.kind == "number" and _like_day_numbers(rows.time):
        yield f"{time!r} is read as seconds. If they are dates, save them like 2024-01-31."


def _zones(head: Batch, schema: Schema) -> Iterator[str]:
    for name, column in schema.columns.items():
        if not column.dated or name not in head.columns:
            continue
        texts = head.columns[name].drop_null().to_pylist()
        moments = (times.moment(str(text).strip(), column.dates) for text in texts)
        if any(moment and moment.zoned for moment in moments):
            yield f"The hours and weekdays of {name!r} are taken in UTC. For local ones, pass --timezone."


def _spelt_alike(levels: list[str]) -> list[str]:
    """Words that differ only in case, spacing, an apostrophe or a full stop. Short codes, a and A, may."""
    words = {level: names.fold(level).rstrip(".").replace("’", "'") for level in levels if len(level) > 2}
    counts = Counter(words.values())
    return [level for level, word in words.items() if counts[word] > 1]


def _quoted(levels: list[str]) -> str | None:
    quoted = [level for level in levels if len(level) > 1 and level[0] == level[-1] == "'"]
    return names.listed(quoted[:1]) if quoted and 2 * len(quoted) >= len(levels) else None


def _like_day_numbers(column: Floats) -> bool:
    """Whether the values are a spreadsheet's count of days, or dates such as 20240131."""
    known = column[~np.isnan(column)]
    return any(len(known) and low < known.min() and known.max() < high for low, high in _DAY_NUMBERS)


def _like_amounts(levels: pa.StringArray) -> bool:
    matches = pc.sum(pc.match_substring_regex(levels, _NUMBER_WITH_UNIT)).as_py() or 0
    return len(levels) >= 5 and matches >= 0.8 * len(levels)


def _features(schema: Schema, rows: Rows) -> Iterator[str]:
    options = schema.options
    chosen = {*options.numeric, *options.categorical, options.time}
    numbers = {name: column for name, column in rows.numbers.items() if name not in chosen}
    ids = [name for name, column in numbers.items() if (np.diff(column) == 1).all() and column[0] % 1 == 0]
    ids += [name for name, levels in rows.categories.items() if name not in chosen and _all_differ(levels)]
    if ids:
        yield f"Looks like a row id: {names.listed(ids)}. If so, pass it to --id or --ignore."
    if codes := [name for name, column in numbers.items() if _like_codes(column, fewest=3)]:
        yield (
            f"Only a few small whole numbers so far in: {names.listed(codes)}. "
            "If they are codes rather than amounts, pass them to --categorical."
        )


def _all_differ(levels: Levels) -> bool:
    return len(levels) >= 2 * _ENOUGH and len(np.unique(levels.codes[levels.codes >= 0])) == len(levels)


def _like_codes(column: Floats, fewest: int) -> bool:
    """Whether the values are a short run of small whole numbers, each of them repeated."""
    known = column[~np.isnan(column)]
    seen = np.unique(known)
    if not fewest <= len(seen) <= min(_FEW, len(known) // 5) or (seen % 1).any():
        return False
    return bool(0 <= seen[0] <= _FEW and seen[-1] - seen[0] < 1.5 * len(seen))


def _target(schema: Schema, rows: Rows) -> Iterator[str]:
    if isinstance(rows.y, Levels):
        if alike := _spelt_alike(rows.y.names.to_pylist()):
            yield f"Some classes are spelt almost alike, and stay apart: {names.listed(alike)}."
        if _all_differ(rows.y):
            yield (
                f"Every label in {schema.target!r} so far is a class of its own, such as "
                f"{rows.y.names[0].as_py()!r}. Check --target, and that numbers are saved bare."
            )
        leaks = [name for name in (*rows.numbers, *rows.categories) if _names_the_class(rows, rows.y, name)]
    else:
        if schema.options.task is None and _like_codes(rows.y, fewest=2):
            yield (
                f"The target {schema.target!r} has only a few whole values so far. "
                "If they are classes, pass --task classification."
            )
        leaks = _exact_terms(rows.numbers, rows.y)
    if leaks:
        yield (
            f"The target {schema.target!r} follows exactly from {names.listed(leaks)}, which may leak it. "
            "Pass what is not known at prediction time to --ignore."
        )


def _names_the_class(rows: Rows, y: Levels, name: str) -> bool:
    """Whether a column's values and the classes go one to one, though the class changes often."""
    column = rows.numbers[name] if name in rows.numbers else rows.categories[name].codes
    classes = len(np.unique(y.codes))
    if np.count_nonzero(np.diff(y.codes)) < max(_ENOUGH / 2, 2 * classes):
        return False
    return len(np.unique(column)) == classes == np.unique(np.stack([column, y.codes]), axis=1).shape[1]


def _exact_terms(numbers: dict[str, Floats], y: Floats) -> list[str]:
    """The columns of a least-squares fit that leaves no error, if there is one and it is no accident."""
    varying = {name: x for name, x in numbers.items() if np.isfinite(x).all() and np.ptp(x) > 0}
    if not varying or np.ptp(y) == 0:
        return []
    with np.errstate(all="ignore"):
        table = np.column_stack([*varying.values(), y])
        table = (table - table.mean(axis=0)) / table.std(axis=0)
    if not np.isfinite(table).all():
        return []
    x, target = table[:, :-1], table[:, -1]
    weights, _, rank, _ = np.linalg.lstsq(x, target)
    spare = len(np.unique(table, axis=0)) - rank
    if spare < _ENOUGH / 4 or np.std(target - x @ weights) > _EXACT or len(np.unique(y)) < 5:
        return []
    return [name for name, weight in zip(varying, weights, strict=True) if abs(weight) > 100 * _EXACT]
