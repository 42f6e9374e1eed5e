"""What was settled about a source's columns."""

from typing import Self

from msgspec import Struct, structs

from stream_learn.data.options import ColumnOptions, Task
from stream_learn.data.schema import names
from stream_learn.data.schema.column import Column
from stream_learn.data.values import Kind, Mark


class Description(Struct, kw_only=True):
    """The target, the task and each column's kind."""

    options: ColumnOptions  # with names as the source spells them
    task: Task
    guessed: bool = False  # whether a fractional label would show the task to be wrong
    decimal: Mark | None = None
    marks: dict[str, Mark] = {}
    columns: dict[str, Column] = {}
    label_time: tuple[str, Column] | None = None  # that column, which is no feature, and how it is read

    @property
    def target(self) -> str:
        return self.options.target

    def kinds(self) -> dict[str, Kind]:
        """The kind of each feature column."""
        return {name: column.kind for name, column in self.columns.items() if self.is_feature(name)}

    def is_feature(self, name: str) -> bool:
        options = self.options
        if name in (options.id, options.weight, options.variance, options.by) or name in options.ignore:
            return False
        if self.label_time and name == self.label_time[0]:
            return False
        if name == options.target and name != names.DEFAULT_TARGET:
            return False
        return name in options.columns if options.columns else name not in names.INDEXES

    def mark(self, name: str) -> Mark | None:
        """The decimal mark of a column."""
        return self.marks.get(name, self.decimal)

    def trial(self) -> Self:
        """A copy to try records on: it raises nothing over labels, and growing it leaves this one be."""
        return structs.replace(self, guessed=False, columns=dict(self.columns))

    def describe(self) -> str:
        """One line that says what was settled."""
        kinds = self.kinds()
        groups = []
        for kind, plural in (("number", "numbers"), ("category", "categories"), ("time", "times")):
            if found := [name for name in kinds if kinds[name] == kind]:
                groups.append(f"{len(found):,} {plural if len(found) > 1 else kind} ({names.listed(found)})")
        features = ", ".join(groups) or "no features yet"
        return f"Target {names.listed([self.target])}, {self.task}; {features}."

    def resolve(self, name: str) -> str:
        """The column that a typed name means."""
        known = list(dict.fromkeys([*self.columns, self.target]))
        found = names.find(name, known)
        if found is None and self.columns:
            raise names.unknown(name, known)
        return found or name
