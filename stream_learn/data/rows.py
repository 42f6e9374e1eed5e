"""Rows after the normaliser: every value is a number, a level or missing."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from stream_learn.base.arrays import Bools, Floats, Ints
from stream_learn.base.errors import InputError
from stream_learn.data.batch import Reject


@dataclass(frozen=True)
class Levels:
    """A column of categories. `codes` index the distinct `names`, and -1 is missing.

    The codes mean nothing beyond this column of this batch, and a name need not be in use.
    """

    codes: Ints
    names: pa.StringArray

    @classmethod
    def of(cls, names: pa.Array | Iterable[str | None]) -> "Levels":
        """The column that holds these names, which are already normalised."""
        encoded = pa.array(names, pa.string()).dictionary_encode()
        return cls(encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Ints) -> "Levels":
        return Levels(self.codes[rows], self.names)

    def text(self) -> pa.StringArray:
        """Each row's name, or null."""
        return self.names.take(pa.array(self.codes, mask=self.codes < 0))


@dataclass(frozen=True)
class Bags:
    """Each row's distinct words: those from `bounds[row]` up to `bounds[row + 1]`."""

    bounds: Ints
    words: Levels

    def __getitem__(self, rows: slice | Ints) -> "Bags":
        starts, sizes = self.bounds[:-1][rows], np.diff(self.bounds)[rows]
        bounds = np.concatenate([[0], np.cumsum(sizes)])
        return Bags(bounds, self.words[np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(sizes)])

    def beside(self, other: "Bags") -> "Bags":
        """Each row's words here, and then there."""
        words = Levels.of(pa.concat_arrays([self.words.text(), other.words.text()]))
        both = Bags(np.concatenate([self.bounds, self.bounds[-1] + other.bounds[1:]]), words)
        paired = both[np.arange(len(both.bounds) - 1).reshape(2, -1).T.ravel()]
        return Bags(paired.bounds[::2], paired.words)


@dataclass(frozen=True)
class Rows:
    """Normalised rows, one for each record of a batch. A column that is not here is missing in every row."""

    y: Floats | Levels  # by the task; NaN or -1 where there is no label
    weight: Floats  # above 0 exactly where the row is to be learnt; 0 if unlabelled or rejected
    numbers: dict[str, Floats] = field(default_factory=dict)  # finite, or NaN for missing
    categories: dict[str, Levels] = field(default_factory=dict)  # with the calendar parts of time columns
    ids: pa.StringArray | None = None
    time: Floats | None = None  # `--time`, in seconds since 1970
    keys: Levels | None = None  # `--by`
    label_time: Floats | None = None  # `--label-time`, likewise
    bags: dict[str, Bags] = field(default_factory=dict)
    groups: dict[str, Levels] = field(default_factory=dict)  # the keys of windows
    key_names: Levels | None = None  # under which the keys' own weights are: see `features/keys.py`
    key_indexes: Ints | None = None  # or -1
    generations: Ints | None = None
    past: "dict[str, Floats | Levels]" = field(default_factory=dict)  # each lag's and window's own values
    offered: Floats | None = None  # the weights as they were sent, also of rows that have no label yet
    rejects: dict[int, Reject] = field(default_factory=dict)
    strays: dict[str, int] = field(default_factory=dict)  # by column, the cells that were not of its kind

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: slice | Ints) -> "Rows":
        """Some of the rows. Of the fields after `groups`, only `past` goes with them."""
        return Rows(
            self.y[rows],
            self.weight[rows],
            {name: column[rows] for name, column in self.numbers.items()},
            {name: column[rows] for name, column in self.categories.items()},
            None if self.ids is None else self.ids.take(np.arange(len(self))[rows]),
            None if self.time is None else self.time[rows],
            None if self.keys is None else self.keys[rows],
            None if self.label_time is None else self.label_time[rows],
            {name: column[rows] for name, column in self.bags.items()},
            {name: column[rows] for name, column in self.groups.items()},
            past={name: column[rows] for name, column in self.past.items()},
        )

    def insist(self, outcome: str = "") -> None:
        """Raise if any record was rejected."""
        if self.rejects:
            row = min(self.rejects)
            raise InputError(f"Row {row} cannot be used: {self.rejects[row].reason}. {outcome}".strip())

    def usable(self) -> Ints:
        """The indices of the rows that were not rejected."""
        return np.delete(np.arange(len(self)), list(self.rejects))

    def lack(self, name: str) -> Bools:
        """Which rows have no value of this number or category."""
        if name in self.numbers:
            return np.isnan(self.numbers[name])
        return self.categories[name].codes < 0 if name in self.categories else np.ones(len(self), np.bool_)

    def times(self) -> Floats:
        """NaN throughout, if there is no `--time`."""
        return np.full(len(self), np.nan) if self.time is None else self.time

    def without(self, column: str | None) -> "Rows":
        """A copy that lacks this number or category."""
        numbers = {name: it for name, it in self.numbers.items() if name != column}
        categories = {name: it for name, it in self.categories.items() if name != column}
        return replace(self, numbers=numbers, categories=categories)

    def anonymous(self) -> "Rows":
        return replace(self, ids=None)

    def labelled(self) -> "Rows":
        """The rows that there is something to learn from."""
        return self if self.weight.all() else self[np.flatnonzero(self.weight)]
