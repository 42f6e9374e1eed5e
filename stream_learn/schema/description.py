"""What was settled about a source's columns."""

from collections.abc import Sequence
from typing import Self

import pyarrow as pa
from msgspec import Struct, structs

from stream_learn.base.arrays import Floats
from stream_learn.base.grammar import natural
from stream_learn.data import times, values
from stream_learn.data.rows import Levels
from stream_learn.data.values import Kind, Mark
from stream_learn.schema import booleans, names, normalise
from stream_learn.schema.arrivals import Arrivals
from stream_learn.schema.booleans import Spelling
from stream_learn.schema.codes import Codes
from stream_learn.schema.column import ColumnType
from stream_learn.schema.leaks import Leaks
from stream_learn.schema.options import ColumnOptions, TaskName


class Description(Struct, kw_only=True):
    """The target, the task and each column's kind."""

    options: ColumnOptions  # with names as the source spells them
    task: TaskName
    guessed: bool = False  # whether a fractional label would show the task to be wrong
    decimal: Mark | None = None
    marks: dict[str, Mark] = {}
    columns: dict[str, ColumnType] = {}
    label_time: tuple[str, ColumnType] | None = None  # that column, which is no feature, and how it is read
    incumbent: str | None = None  # the column of another model's predictions. It is read like a feature
    positives: tuple[str, ...] = ("1", "true", "yes")  # see `positive_of`
    width: int = 0  # of the arrays that were learnt
    keyed: tuple[str, ...] = ()  # the columns that windows are by
    changes: bool = False  # whether its rows are a table's, whose updates may bring their labels
    timed_index: bool = False  # whether the first column has no name, and holds times
    spellings: dict[str, Spelling] = {}  # of each column's 1 and 0, or true and false
    tentative: dict[str, tuple[str, ...]] | None = None  # categories that may yet be numbers: their levels
    left_out: dict[str, None] = {}  # columns that may leak the label, in order
    # What is watched as records are learnt. An estimator and `produce` watch none of it.
    arrivals: Arrivals | None = None
    leaks: Leaks | None = None
    codes: Codes | None = None

    @property
    def target(self) -> str:
        return self.options.target

    def kinds(self) -> dict[str, Kind]:
        """The kind of each feature column."""
        return {name: column.kind for name, column in self.columns.items() if self.is_feature(name)}

    def categories(self) -> set[str]:
        """The columns that a feature takes as categories, with the parts of times and a target of classes."""
        columns = self.columns.items()
        return {
            *self.options.categorical,
            *(name for name, column in columns if column.kind == "category"),
            *(f"{name}.{part}" for name, column in columns for part in column.parts),
            *([self.target] if self.task == "classification" else []),
        }

    def is_feature(self, name: str) -> bool:
        options = self.options
        if name == self.incumbent:
            return True
        if name in (options.id, options.weight, options.variance, options.by) or name in options.ignore:
            return False
        if self.label_time and name == self.label_time[0]:
            return False
        if name == options.target and name != names.DEFAULT_TARGET:
            return False
        if options.columns:
            return name in options.columns
        return name not in self.left_out and (self.timed_index or name not in names.INDEXES)

    def is_named(self, name: str) -> bool:
        """Whether a flag asks for this column."""
        options = self.options
        declared = (*options.categorical, *options.numeric, *options.text)
        return name in (options.time, self.incumbent, *options.columns, *declared)

    def leave_out(self, columns: Sequence[str]) -> None:
        for name in columns:
            self.left_out[name] = None
            self.columns.pop(name, None)

    def bags(self) -> list[str]:
        """The columns of words."""
        return sorted({*self.options.text, *(name for name, it in self.columns.items() if it.kind == "text")})

    def nests(self) -> tuple[str, ...]:
        """How the names of the parts of lists and maps of words begin."""
        return tuple(
            f"{name}." for name in self.bags() if name not in self.columns or self.columns[name].nested
        )

    def other_unit(self, moments: Floats | None) -> str | None:
        """A warning, if some of these seconds were read from a count in another unit than the column's."""
        if moments is None or (clock := self.columns.get(self.options.time or "")) is None:
            return None
        if ((moments >= times.FAR) | ((moments < times.FAR / 1000) & (clock.unit > 1))).any():
            unit = times.UNITS[clock.unit]
            return f"{self.options.time!r} is read as {unit}, but some rows have another unit."
        return None

    def mark(self, name: str) -> Mark | None:
        """The decimal mark of a column."""
        return self.marks.get(name, self.decimal)

    def levels(self, cells: pa.Array) -> Levels:
        return normalise.levels(cells, self.options.missing)

    def levels_in(self, name: str, cells: pa.Array, *, learning: bool = False) -> Levels:
        """The levels of this column, with its one spelling of true and false."""
        return self.spelt_alike(name, self.levels(cells), learning=learning)

    def spelt_alike(self, name: str, column: Levels, *, learning: bool) -> Levels:
        if learning and name not in self.spellings and (spelling := booleans.first_spelling(column)):
            self.spellings = dict(sorted((self.spellings | {name: spelling}).items()))
        return booleans.in_spelling(column, self.spellings.get(name))

    def class_named(self, typed: str | None) -> str | None:
        """The class that a flag's value means."""
        level = values.level(typed)
        return level and booleans.spelt(level, self.spellings.get(self.target))

    @property
    def positive(self) -> str | None:
        """The class that `--positive` names."""
        return self.class_named(self.options.positive)

    def positive_of(self, classes: Sequence[str]) -> int:
        """The class that is named, else the first if it is one of the `positives`, else the second."""
        if self.positive in classes:
            return classes.index(self.positive)
        first = {classes[0], classes[0].lower()} if classes and not self.positive else set()
        return int(first.isdisjoint(self.positives))

    def trial(self) -> Self:
        """A copy to try records on: it raises nothing over labels, and growing it leaves this one be."""
        tentative = None if self.tentative is None else dict(self.tentative)
        copy = structs.replace(self, guessed=False, columns=dict(self.columns), tentative=tentative)
        return structs.replace(copy, arrivals=None, leaks=None, codes=None)

    def adopt(self, trial: Self) -> bool:
        """Take over what a `trial` has met since. Return whether a column has changed its kind."""
        turned = any(trial.columns[name] != self.columns[name] for name in self.tentative or ())
        self.columns, self.spellings, self.tentative = trial.columns, trial.spellings, trial.tentative
        return turned

    def describe(self) -> str:
        """One line that says what was settled."""
        kinds = {name: kind for name, kind in self.kinds().items() if name != self.incumbent}
        plurals = {"number": "numbers", "category": "categories", "time": "times", "text": "texts"}
        groups = []
        for kind, plural in plurals.items():
            if found := sorted((name for name in kinds if kinds[name] == kind), key=natural):
                groups.append(f"{len(found):,} {plural if len(found) > 1 else kind} ({names.listed(found)})")
        features = ", ".join(groups) or "no features yet"
        task = "Anomalies" if self.task == "anomaly" else f"Target {names.listed([self.target])}, {self.task}"
        said = f"{task}; {features}."
        if (clock := self.columns.get(self.options.time or "")) and clock.is_numeric:
            said += f" --time is in {times.UNITS[clock.unit]}."
        if self.incumbent:
            said += f" The incumbent is {names.listed([self.incumbent])}."
        if self.left_out:
            said += f" Left out: {names.listed(self.left_out)}."
        if positive := self.positive or (len(self.positives) == 1 and self.positives[0]):
            said += f" The positive class is {names.listed([positive])}."
        return said

    def resolve(self, name: str) -> str:
        """The column that a typed name means."""
        known = list(dict.fromkeys([*self.columns, self.target]))
        found = names.find(name, known)
        if found is None and self.columns:
            raise names.unknown(name, known)
        return found or name
