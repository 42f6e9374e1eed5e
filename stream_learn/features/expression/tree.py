"""The nodes of an expression, and what every expression can do."""

import json
import keyword
import math
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from stream_learn.base.arrays import Floats

if TYPE_CHECKING:
    from stream_learn.data.rows import Levels

FUNCTIONS: dict[str, np.ufunc] = {
    name: getattr(np, name) for name in ("log", "exp", "sqrt", "abs", "sin", "cos", "tan", "arctan", "tanh")
}
OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}
COMPARISONS: dict[str, np.ufunc] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
WINDOWS = ("count", "since", "sum", "mean", "std", "min", "max")
RESERVED = frozenset({*FUNCTIONS, "pi", "col", "lag", "__debug__", *keyword.kwlist})
MISSING = "missing"
"""`col["temp=missing"]` is 1 where `temp` has no value, and 0 elsewhere."""

_COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(6)
_BINDING = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "**": _POWER}
_BINDING |= dict.fromkeys(COMPARISONS, _COMPARISON)


class Expression:
    """An immutable tree. `str` gives canonical text, which parses back to an equal tree."""

    __match_args__: ClassVar[tuple[str, ...]]

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        """It names a column in every batch."""
        return self._written()

    def _written(self) -> str:
        raise NotImplementedError

    def _parts(self) -> list[Any]:
        return [getattr(self, field) for field in self.__match_args__]

    def nodes(self) -> Iterator["Expression"]:
        """Every node, parents first and left to right."""
        yield self
        for value in self._parts():
            if isinstance(value, Expression):
                yield from value.nodes()

    @property
    def columns(self) -> frozenset[str]:
        """The names of the columns that it reads, of this row or of earlier ones."""
        plain = {node.name for node in self.nodes() if isinstance(node, Column)}
        windowed = [it.argument.columns for it in self.windows if it.argument]
        return frozenset(plain | {lag.column for lag in self.lags}).union(*windowed)

    @property
    def windows(self) -> list["Window"]:
        return list(dict.fromkeys(node for node in self.nodes() if isinstance(node, Window)))

    @property
    def lags(self) -> list["Lag"]:
        return list(dict.fromkeys(node for node in self.nodes() if isinstance(node, Lag)))

    @property
    def heading(self) -> str:
        """The name of the column that holds its values: a plain column's own, or else its text."""
        return self.name if isinstance(self, Column) else str(self)

    def factors(self) -> list["Expression"]:
        """The operands of a top-level product. Anything else is its own only factor."""
        if isinstance(self, Binary) and self.operator == "*":
            return self.left.factors() + self.right.factors()
        return [self]

    def substitute(self, change: Callable[["Expression"], "Expression"]) -> "Expression":
        """Rebuild from the leaves up, putting `change(node)` in the place of each node."""
        parts = (v.substitute(change) if isinstance(v, Expression) else v for v in self._parts())
        return change(type(self)(*parts))

    def evaluate(
        self, numbers: Mapping[str, Floats], size: int, categories: Mapping[str, "Levels"] | None = None
    ) -> Floats:
        """The value for each row: finite, or NaN where an input is missing or the arithmetic undefined.

        A row's value never depends on its neighbours. numpy picks its loops by memory layout and may take
        a lone value for a scalar, so columns are always laid out contiguously, and at least two long.
        """

        def read(name: str) -> Floats:
            column = np.ascontiguousarray(read_column(name, numbers, size, categories or {}), np.float64)
            return column.repeat(2) if size == 1 else column

        with np.errstate(all="ignore"):
            values = np.full(max(size, 2) if size else 0, self._value(read))[:size]
        return np.where(np.isfinite(values), values, np.nan)

    def _value(self, read: Callable[[str], Floats]) -> Floats | float:
        raise NotImplementedError

    def _binding(self) -> int:
        return _ATOM

    def _within(self, binding: int) -> str:
        return str(self) if self._binding() >= binding else f"({self})"


@dataclass(frozen=True)
class Number(Expression):
    value: float

    def _written(self) -> str:
        return "pi" if self.value == math.pi else repr(float(self.value)).removesuffix(".0")

    def _value(self, read: Callable[[str], Floats]) -> float:
        return float(self.value)

    def _binding(self) -> int:
        return _SIGN if math.copysign(1, self.value) < 0 else _ATOM


@dataclass(frozen=True)
class Column(Expression):
    """A column of numbers, or the 0/1 indicator of a level, named as in `city=Oslo`."""

    name: str

    def _written(self) -> str:
        bare = self.name.isidentifier() and unicodedata.is_normalized("NFKC", self.name)
        if bare and self.name not in RESERVED:
            return self.name
        return f"col[{json.dumps(self.name, ensure_ascii=False)}]"

    def _value(self, read: Callable[[str], Floats]) -> Floats:
        return read(self.name)


@dataclass(frozen=True)
class Lag(Expression):
    """A column's value some rows or a duration ago. It evaluates as the column named `str(lag)`."""

    column: str
    by: int | str

    def _written(self) -> str:
        return f"lag({Column(self.column)}, {json.dumps(self.by)})"

    def _value(self, read: Callable[[str], Floats]) -> Floats:
        return read(str(self))


@dataclass(frozen=True)
class Window(Expression):
    """A summary of earlier rows. Like a lag it is a leaf, and evaluates as the column of its own name."""

    function: str
    argument: Expression | None
    span: int | str | None  # rows or a duration
    by: str | None

    def _written(self) -> str:
        parts = self.argument, self.span and json.dumps(self.span), self.by and f"by={Column(self.by)}"
        return f"{self.function}({', '.join(str(part) for part in parts if part)})"

    def nodes(self) -> Iterator[Expression]:
        yield self

    def substitute(self, change: Callable[[Expression], Expression]) -> Expression:
        return change(self)

    def _value(self, read: Callable[[str], Floats]) -> Floats:
        return read(str(self))


@dataclass(frozen=True)
class Call(Expression):
    function: str
    argument: Expression

    def _written(self) -> str:
        return f"{self.function}({self.argument})"

    def _value(self, read: Callable[[str], Floats]) -> Floats:
        return FUNCTIONS[self.function](self.argument._value(read))


@dataclass(frozen=True)
class Negative(Expression):
    operand: Expression

    def _written(self) -> str:
        return f"-{self.operand._within(_SIGN)}"

    def _value(self, read: Callable[[str], Floats]) -> Floats:
        return np.negative(self.operand._value(read))

    def _binding(self) -> int:
        return _SIGN


@dataclass(frozen=True)
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression

    def _written(self) -> str:
        binding = self._binding()
        left, right = (_ATOM, _SIGN) if binding == _POWER else (binding, binding + 1)
        left += binding == _COMPARISON
        sign = f" {self.operator} " if binding <= _SUM else self.operator
        return f"{self.left._within(left)}{sign}{self.right._within(right)}"

    def _value(self, read: Callable[[str], Floats]) -> Floats:
        left, right = self.left._value(read), self.right._value(read)
        if self.operator in OPERATORS:
            return OPERATORS[self.operator](left, right)
        return np.where(np.isnan(left) | np.isnan(right), np.nan, COMPARISONS[self.operator](left, right))

    def _binding(self) -> int:
        return _BINDING[self.operator]


def read_column(
    name: str, numbers: Mapping[str, Floats], size: int, categories: Mapping[str, "Levels"]
) -> Floats:
    """A column or an indicator by name. A level's indicator is NaN where its column is missing."""
    if name in numbers:
        return numbers[name]
    if (base := name.removesuffix(f"={MISSING}")) != name:
        if base in categories:
            return _indicator(categories[base], MISSING, 1.0)
        return np.isnan(numbers[base]).astype(np.float64) if base in numbers else np.ones(size)
    for base in sorted(categories):
        if name.startswith(f"{base}="):
            return _indicator(categories[base], name[len(base) + 1 :], np.nan)
    return np.full(size, np.nan)


def _indicator(column: "Levels", level: str, missing: float) -> Floats:
    return np.where(column.codes < 0, missing, column.codes == column.names.index(level).as_py())
