"""One column's kind and spelling."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from stream_learn.base.arrays import Floats, Ints
from stream_learn.base.errors import InputError
from stream_learn.data import times, values
from stream_learn.data.cells import plain, present
from stream_learn.data.times import DAY, Order, Part
from stream_learn.data.values import Kind, Mark
from stream_learn.schema import normalise, styles, words
from stream_learn.schema.options import ColumnOptions

FEW_WORDS = 3
MANY_VALUES = 10
_EPOCH_FROM = 1e8  # seconds: 1973. A smaller --time counts steps, or from a start of its own
_CALENDAR: tuple[Part, ...] = ("hour", "month", "weekday")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_THINGS = (
    "user|item|customer|client|member|account|product|article|sku|movie|song|shop|store|merchant|seller|vendor"
    "|supplier|device|zip|zipcode|postcode"
)
_ID_NAME = re.compile(rf"^({_THINGS})(id)?$|\w[ _.-](id|sku|zip)$")
_CODE = re.compile(r"\s*0[0-9]+\s*")


class ColumnType(Struct, frozen=True, omit_defaults=True):
    """How a column is read."""

    kind: Kind
    dates: Order | None = None
    parts: tuple[Part, ...] = ()  # of a time
    unit: int = 1  # of numbers that are times: how many make a second
    nested: bool = False  # of words: whether they may come as a list or a map
    counted: bool = False  # of a time: whether it comes as a count since 1970

    def measure(self, cells: pa.Array, decimal: Mark | None, options: ColumnOptions) -> tuple[Floats, Ints]:
        """The numbers, or the seconds of a time, and the rows that hold strays."""
        if not self.is_numeric:
            return normalise.seconds(cells, self.dates, options.missing, options.timezone, dated=self.dated)
        return normalise.numbers(cells, decimal, options.missing)

    @property
    def is_numeric(self) -> bool:
        """Whether its cells are written as numbers."""
        return self.kind == "number" or self.counted

    @property
    def dated(self) -> bool:
        return "month" in self.parts

    def local(self, measured: Floats, options: ColumnOptions) -> Floats:
        """Seconds by the clocks of `--timezone`."""
        moments = times.in_seconds(measured, self.unit)
        return moments + times.offsets(moments, options.timezone if self.dated else None)


def kind_in(cells: pa.Array | Sequence[str], missing: Sequence[str] = ()) -> Kind | None:
    """Numbers or times if half of these few values are, or if many different ones stand beside a few words.

    >>> kind_in(["1.5", "oops", "NA"]), kind_in(["offline"] * 80 + [str(n) for n in range(20)])
    ('number', 'number')
    """
    found: dict[Kind | None, list[Any]] = defaultdict(list)
    if isinstance(cells, pa.Array):
        cells = plain(cells).to_pylist()
    for cell in cells:
        found[_kind(cell, missing)].append(cell)
    total = sum(len(group) for kind, group in found.items() if kind)
    if not total:
        return None
    few_words = len(set(map(values.level, found["category"]))) <= FEW_WORDS
    kinds: tuple[Kind, ...] = ("number", "time")
    for kind in kinds:
        if 2 * len(found[kind]) >= total:
            return kind
    varied = (kind for kind in kinds if len(set(map(values.level, found[kind]))) >= MANY_VALUES)
    return next(varied, "category") if few_words else "category"


def column_of(name: str, kind: Kind | None, cells: pa.Array, options: ColumnOptions) -> ColumnType | None:
    """The column that the flags declare, or else one of this kind, spelt as these few cells are."""
    if name in options.categorical:
        return ColumnType("category")
    if name in options.text:
        return ColumnType("text")
    if name == options.time and kind == "number":
        return clock_of(cells, options, amount=name in options.numeric)
    if name in options.numeric:
        return ColumnType("number")
    if kind == "number" and any(isinstance(it, str) and _CODE.fullmatch(it) for it in cells.to_pylist()):
        return ColumnType("category")
    if kind == "number" and _holds_ids(name, cells, options):
        return ColumnType("category")
    if kind == "category" and words.is_prose(cells, words.SENTENCE * (1 if len(cells) > 10 else 2)):
        return ColumnType("text")
    if kind == "time":
        return _times_of(cells, options)
    return ColumnType(kind) if kind else None


def is_id_name(name: str) -> bool:
    """Whether whole numbers under this name would stand for things.

    >>> is_id_name("user"), is_id_name("storeId"), is_id_name("users"), is_id_name("paid")
    (True, True, False, False)
    """
    return bool(_ID_NAME.search(_CAMEL_HUMP.sub("_", name).lower()))


def _holds_ids(name: str, cells: pa.Array, options: ColumnOptions) -> bool:
    """Whether these are whole numbers under the name of an id. Those that only count up are a row's own."""
    if not is_id_name(name):
        return False
    found = normalise.numbers(cells, options.decimal or ".", options.missing)[0]
    found = found[~np.isnan(found)]
    counts_up = len(found) >= MANY_VALUES and (np.diff(found) > 0).all()
    return not (found % 1).any() and not counts_up


def clock_of(cells: pa.Array, options: ColumnOptions, *, amount: bool = False) -> ColumnType:
    """Numbers that are times. Small ones are an `amount`, which has a calendar only with `--timezone`."""
    counts = normalise.numbers(cells, options.decimal or ".", options.missing)[0]
    counts = np.sort(counts[~np.isnan(counts)])
    usual = counts[len(counts) // 2] if len(counts) else 0.0
    digits = f"{usual:.0f}"
    if re.fullmatch(r"(19|20)\d\d(0\d|1[012])[0-3]\d[0-2]\d([0-5]\d){1,2}", digits):
        raise InputError(f"--time holds dates as digits, such as {digits}. Write them like 2024-01-31 18:00.")
    unit = times.unit_of(usual)
    if amount or usual < _EPOCH_FROM:
        return ColumnType("number", parts=_CALENDAR if options.timezone else (), unit=unit)
    distinct = np.unique(times.in_seconds(counts, unit))
    midnights = len(distinct) > 1 and not (distinct % DAY).any()
    return ColumnType("time", parts=_CALENDAR[1:] if midnights else _CALENDAR, unit=unit, counted=True)


def _times_of(cells: pa.Array, options: ColumnOptions) -> ColumnType:
    texts = [values.trim(text) for text in plain(cells).cast(pa.string()).drop_null().to_pylist()]
    moments = [found for text in texts if (found := times.moment(text, "dmy") or times.moment(text, "mdy"))]
    clocks = [text for text in texts if times.moment(text, dated=False)]
    dates = [found for found in moments if "month" in found.parts]
    if len(dates) < max(len(clocks), 0.9 * len(moments)) and 2 * len(clocks) >= len(moments):
        return ColumnType("time", parts=("hour",))  # 18.05.10 is a time of day if 18.00.00 is beside it
    parts = {part for found in dates for part in found.parts}
    distinct = {found.seconds for found in dates}
    if len(distinct) > 1 and all(moment % DAY == 0 for moment in distinct):
        parts.discard("hour")  # dates that were saved as midnights
    return ColumnType("time", dates=options.dates or styles.order_of(cells), parts=tuple(sorted(parts)))


def first_value(cells: pa.Array, missing: Sequence[str]) -> tuple[int, Kind] | None:
    """The first row whose cell suggests a kind, and that kind."""
    if cells.null_count == len(cells):
        return None
    first = int(present(cells).argmax())
    if kind := _kind(cells[first].as_py(), missing):
        return first, kind
    for cell in cells.drop_null().unique().to_pylist():  # in order of appearance
        if kind := _kind(cell, missing):
            return cells.index(cell).as_py(), kind
    return None


def _kind(cell: Any, missing: Sequence[str]) -> Kind | None:
    if missing and (values.is_blank(cell, missing) or _is_token(values.number(cell), missing)):
        return None
    return values.kind_of(cell)


def _is_token(number: float, missing: Sequence[str]) -> bool:
    return any(number == values.number(token) for token in missing)
