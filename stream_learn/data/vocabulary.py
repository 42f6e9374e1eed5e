"""Lasting numbers for the levels of a category."""

import numpy as np

from stream_learn.base.arrays import Bools, Ints
from stream_learn.data.rows import Levels


class Vocabulary:
    """Names, numbered in the order in which they first come, up to a cap."""

    def __init__(self, cap: int, names: list[str] | None = None) -> None:
        self.cap, self.names = cap, list(names or [])
        self._numbers = {name: number for number, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self._numbers

    def number(self, column: Levels, grows: Bools) -> Ints:
        """Each row's number, or -1 if it has none. Only rows marked in `grows` add names."""
        names = column.names.to_pylist()
        numbers = np.array([*(self._numbers.get(name, -1) for name in names), -1])
        if len(self) < self.cap and (numbers[:-1] < 0).any():
            new = column.codes[grows & (column.codes >= 0) & (numbers[column.codes] < 0)]
            codes, firsts = np.unique(new, return_index=True)
            for code in codes[np.argsort(firsts)][: self.cap - len(self)]:
                numbers[code] = self._numbers[names[code]] = len(self)
                self.names.append(names[code])
        return numbers[column.codes]
