"""Coefficients and formulas, as the summary gives them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.data.expression import Binary, Column, Expression, parse

SHORT_DIGITS = 4


@dataclass(frozen=True)
class Equation:
    """A sum of terms in the data's own units. Its arrays are [1 + term, output], with the intercept first."""

    terms: Sequence[Expression]
    weights: Floats
    errors: Floats | None = None
    sigmoid: bool = False
    steadier: "Equation | None" = None  # the same sum, for the formula, where this one would cancel badly

    def describe(
        self, classes: Sequence[str] | None, positive: str | None, derived: Collection[str]
    ) -> dict[str, Any]:
        """One fit, or of two classes the positive one's, or of more classes one fit for each."""
        if classes is None:
            return self._describe(0, derived)
        if len(classes) > 2:
            return {"per_class": {name: self._describe(k, derived) for k, name in enumerate(classes)}}
        usual = [name for name in classes if name.lower() in ("1", "true", "yes")]
        chosen = next(name for name in (positive, *usual, classes[-1]) if name in classes)
        return {"class": chosen} | self._describe(classes.index(chosen), derived)

    def _describe(self, output: int, derived: Collection[str]) -> dict[str, Any]:
        names = [term.name if isinstance(term, Column) else str(term) for term in self.terms]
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
        return described | {
            "formula": written._formula(output, derived, ""),
            "short_formula": written._formula(output, derived, f".{SHORT_DIGITS}g"),
        }

    def _formula(self, output: int, derived: Collection[str], style: str) -> str:
        intercept, *weights = self.weights[:, output].tolist()
        text = format(intercept, style) if intercept or not any(weights) else ""
        for term, weight in zip(self.terms, weights, strict=True):
            if weight:
                sign = (" - " if weight < 0 else " + ") if text else "-" * (weight < 0)
                text += f"{sign}{abs(weight):{style}}{_as_factor(spelt_out(term, derived))}"
        return f"1/(1 + exp(-({text})))" if self.sigmoid else text


def spelt_out(term: Expression, derived: Collection[str]) -> Expression:
    """With each derived column replaced by the expression that names it."""
    return term.substitute(
        lambda node: parse(node.name) if isinstance(node, Column) and node.name in derived else node
    )


def _as_factor(term: Expression) -> str:
    if isinstance(term, Binary) and term.operator in ("+", "-"):
        return f"*({term})"
    return str(term)[1:] if str(term).startswith("1/") else f"*{term}"
