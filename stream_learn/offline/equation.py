"""Coefficients and formulas, as the summary gives them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.features.expression import Binary, Call, Column, Expression, Number, parse
from stream_learn.offline.inputs import gap

SHORT_DIGITS = 4


@dataclass(frozen=True)
class Equation:
    """A sum of terms in the data's own units. Its arrays are [1 + term, output], with the intercept first."""

    terms: Sequence[Expression]
    weights: Floats
    errors: Floats | None = None
    sigmoid: bool = False
    steadier: "Equation | None" = None  # the same sum, for the formula, where this one would cancel badly
    fills: Mapping[str, float] = field(default_factory=dict)  # of the numbers that have gaps
    ranges: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    limits: tuple[float, float] | None = None  # of the sum

    def describe(
        self,
        classes: Sequence[str] | None,
        positive: Callable[[Sequence[str]], int],
        derived: Collection[str],
    ) -> dict[str, Any]:
        """One fit, or of two classes the positive one's, or of more classes one fit for each."""
        if classes is None:
            return self._describe(0, derived)
        if len(classes) > 2:
            return {"per_class": {name: self._describe(k, derived) for k, name in enumerate(classes)}}
        chosen = min(positive(classes), len(classes) - 1)
        return {"class": classes[chosen]} | self._describe(chosen, derived)

    def _describe(self, output: int, derived: Collection[str]) -> dict[str, Any]:
        names = [term.heading for term in self.terms]
        coefficients = dict.fromkeys(names, 0.0)
        for name, weight in zip(names, self.weights[1:, output], strict=True):
            coefficients[name] += float(weight)  # a derived column `x**2` shares its name with that power
        described = {"intercept": self.weights[0, output], "coefficients": coefficients}
        if self.errors is not None:
            errors = dict(zip(["intercept", *names], self.errors[:, output], strict=True))
            described["standard_errors"] = {
                name: errors[name] for name in errors if not np.isnan(errors[name])
            }
        written = self.steadier or self
        exact = replace(written, terms=[term.substitute(self._as_read) for term in written.terms])
        formula = exact._formula(output, derived, "")
        if self.limits:
            low, high = self.limits
            formula = f"(abs({formula} {_less(low)}) - abs({formula} {_less(high)}) {_less(-low - high)})/2"
        return described | {
            "formula": formula,
            "short_formula": written._formula(output, derived, f".{SHORT_DIGITS}g"),
        }

    def _as_read(self, node: Expression) -> Expression:
        """An input with its gaps filled and its range held, in plain arithmetic that any language has."""
        if not isinstance(node, Column):
            return node
        value: Expression = node
        if node.name in self.fills:  # a NaN to the power of 0 is 1
            missing = Column(gap(node.name))
            value = Binary("**", value, Binary("-", Number(1), missing))
            value = Binary("+", value, Binary("*", Number(self.fills[node.name] - 1), missing))
        low, high = self.ranges.get(node.name, (None, None))
        if low is None and high is None:
            return value
        above = (
            value if low is None else Binary("+", Call("abs", Binary("-", value, Number(low))), Number(low))
        )
        below = (
            value
            if high is None
            else Binary("-", Number(high), Call("abs", Binary("-", value, Number(high))))
        )
        return Binary("/", Binary("+", above, below), Number(2))

    def _formula(self, output: int, derived: Collection[str], style: str) -> str:
        intercept, *weights = self.weights[:, output].tolist()
        text = format(intercept, style) if intercept or not any(weights) else ""
        for term, weight in zip(self.terms, weights, strict=True):
            if weight:
                minus, plus = (" - ", " + ") if text else ("-", "")
                sign = minus if weight < 0 else plus
                text += f"{sign}{abs(weight):{style}}{_as_factor(spelt_out(term, derived))}"
        return f"1/(1 + exp(-({text})))" if self.sigmoid else text


def spelt_out(term: Expression, derived: Collection[str]) -> Expression:
    """With each derived column replaced by the expression that names it."""
    return term.substitute(
        lambda node: parse(node.name) if isinstance(node, Column) and node.name in derived else node
    )


def _less(amount: float) -> str:
    return f"{'+' if amount < 0 else '-'} {abs(amount)}"


def _as_factor(term: Expression) -> str:
    if isinstance(term, Binary) and term.operator in ("+", "-"):
        return f"*({term})"
    return str(term)[1:] if str(term).startswith("1/") else f"*{term}"
