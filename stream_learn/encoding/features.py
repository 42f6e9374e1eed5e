"""Derived columns: expressions, crosses of categories, and lags."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.base.arrays import Arrays
from stream_learn.base.errors import InputError
from stream_learn.data.expression import Column, Expression, Lag, parse_many
from stream_learn.data.rows import Levels, Rows
from stream_learn.data.schema import Schema
from stream_learn.encoding.keys import Keys, Seated
from stream_learn.encoding.lags import Lags


class Features:
    """Adds a column for each expression, named by its text, and takes the `hidden` columns away.

    It also gives each `--by` key its seat.
    """

    def __init__(
        self,
        schema: Schema,
        expressions: Sequence[str],
        hidden: Sequence[str] = (),
        delay: int | float = 0,
        max_keys: int = 1,
    ) -> None:
        self.expressions = [expression for text in expressions for expression in parse_many(text)]
        self.keys = Keys(max_keys)
        self._hidden = hidden
        self._categories = _categories(schema)
        lags = list(dict.fromkeys(lag for expression in self.expressions for lag in expression.lags))
        most_keys = max_keys if schema.options.by else 1
        self.lags = Lags(lags, schema.target, self._categories, delay, most_keys) if lags else None
        self._categories |= {str(lag) for lag in lags if lag.column in self._categories}

    def derive(self, rows: Rows, *, advance: bool = True) -> Rows:
        """Without `advance`, each row is taken as the next one, and nothing is remembered."""
        seated = Seated(np.zeros(len(rows), np.int64), np.zeros(0, np.int64), np.zeros(len(rows), np.bool_))
        if rows.keys is not None:
            seated = self.keys.seat(rows.keys) if advance else self.keys.find(rows.keys)
            rows = self._with_seats(rows, seated)
        if not self.expressions:
            return rows
        rows = replace(rows, numbers=dict(rows.numbers), categories=dict(rows.categories))
        if self.lags:
            self.lags.add_columns(rows, seated, advance)
        for expression in self.expressions:
            factors = [_column_name(factor) for factor in expression.factors()]
            if not self._categories.issuperset(factors):
                rows.numbers[str(expression)] = expression.evaluate(rows.numbers, len(rows), rows.categories)
            elif len(factors) > 1 and rows.categories.keys() >= set(factors):
                texts = (rows.categories[name].text() for name in factors)
                rows.categories[str(expression)] = Levels.of(pc.binary_join_element_wise(*texts, "*"))
        for name in {*self._hidden, *map(str, self.lags.lags if self.lags else ())} - set(self.names):
            rows.numbers.pop(name, None)
            rows.categories.pop(name, None)
        return rows

    def seated(self, rows: Rows) -> Rows:
        """The rows with the seats that their keys hold now."""
        return rows if rows.keys is None else self._with_seats(rows, self.keys.find(rows.keys))

    def _with_seats(self, rows: Rows, seated: Seated) -> Rows:
        used, codes = np.unique(seated.seats, return_inverse=True)
        names = pa.array(
            [self.keys.seat_names[seat] if seat >= 0 else "" for seat in used.tolist()], pa.string()
        )
        return replace(
            rows, seats=Levels(np.where(seated.seats < 0, -1, codes), names), tenures=seated.tenures
        )

    @property
    def names(self) -> list[str]:
        return [str(expression) for expression in self.expressions]

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        levels, arrays = self.lags.dump() if self.lags else ({}, {})
        return self.keys.dump() | {"levels": levels}, arrays

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        self.keys.restore(names)
        if self.lags:
            self.lags.restore(names["levels"], arrays)


def checked(texts: Sequence[str], schema: Schema) -> list[str]:
    """The expressions, one by one, with their columns spelt as the source spells them."""
    categories, done = _categories(schema), list[str]()

    def respell(node: Expression) -> Expression:
        if isinstance(node, Lag):
            if isinstance(node.by, str) and schema.options.time is None:
                raise InputError(f"{node} needs each row's time. Name its column with --time.")
            return Lag(resolve(node.column), node.by)
        if isinstance(node, Column) and resolve(node.name) == schema.target:
            raise InputError(f"A feature cannot use the target {schema.target!r}. Use a lag of it instead.")
        return Column(resolve(node.name)) if isinstance(node, Column) else node

    def resolve(name: str) -> str:
        known = name in categories or name in done or "=" in name  # the last is one level's indicator
        name = name if known else schema.resolve(name)
        if name in schema.columns and schema.columns[name].kind == "time":
            raise InputError(f'{name!r} holds times. In a feature, use a part such as col["{name}.hour"].')
        return name

    for text in texts:
        for expression in parse_many(text):
            expression = expression.substitute(respell)
            crossed = all(_source(factor) in categories for factor in expression.factors())
            if not crossed and (mixed := sorted(expression.columns & categories)):
                raise InputError(
                    f"In the feature {text!r}, {mixed[0]!r} is a category, which can only be crossed with "
                    f'another. Use one level, as col["{mixed[0]}=LEVEL"], or give each its weights with --by.'
                )
            if not isinstance(expression, Column) and str(expression) not in done:
                done.append(str(expression))
    return done


def _categories(schema: Schema) -> set[str]:
    columns = schema.columns.items()
    return {
        *schema.options.categorical,
        *(name for name, column in columns if column.kind == "category"),
        *(f"{name}.{part}" for name, column in columns for part in column.parts),
        *([schema.target] if schema.task == "classification" else []),
    }


def _column_name(factor: Expression) -> str:
    return factor.name if isinstance(factor, Column) else str(factor)


def _source(factor: Expression) -> str:
    return factor.column if isinstance(factor, Lag) else _column_name(factor)
