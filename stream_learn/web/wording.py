"""Figures and weights as people read them, in a page or a terminal."""

import re
from collections.abc import Mapping
from typing import Any


def figure(value: float | None) -> str:
    """Four digits of a number, or all of a count.

    >>> figure(4.56789), figure(123456.7), figure(1e-9), figure(17379), figure(None)
    ('4.568', '123,457', '1e-09', '17,379', '-')
    """
    if value is None:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or 1e3 <= abs(value) < 1e10 else f"{value:.4g}"


def size(count: float | None) -> str:
    """
    >>> size(2_500_000), size(640)
    ('2.5 MB', '0.64 kB')
    """
    if count is None:
        return "-"
    return f"{count / 1e6:.3g} MB" if count >= 999_500 else f"{count / 1e3:.3g} kB"


def gap(share: float) -> str:
    """How far a loss lies above another.

    >>> gap(-0.406), gap(3.285), gap(1e15)
    ('-40.6%', '× 4.29', '× 1e+15')
    """
    return f"{share:+.1%}" if share < 2 else f"× {share + 1:.3g}"


def summands(formula: str) -> list[str]:
    """
    >>> summands("-1 + 2*sin(a - b) - c")
    ['-1', '+ 2*sin(a - b)', '- c']
    """
    terms: list[str] = []
    for piece in re.split(r" (?=[+-] )", formula):
        if terms and terms[-1].count("(") > terms[-1].count(")"):
            piece = f"{terms.pop()} {piece}"
        terms.append(piece)
    return terms


def weight_rows(
    weights: Mapping[str, Mapping[str, Any]], spreads: Mapping[str, float], most: int
) -> tuple[list[str], list[list[Any]], int]:
    """A header, the rows of the `most` strongest weights side by side, and how many weights are left out.

    A number's weight is as strong as the effect of one deviation, and a level's as that of being present.
    Models differ in scale, so the first that has a weight ranks it.
    Weights of one model for each of many classes have a column for each class.
    """
    columns: dict[str, Mapping[str, Any]] = {}
    for model, found in weights.items():
        each = found.get("per_class", {})
        columns |= {f"{model}: {name}": unit for name, unit in each.items()} if each else {model: found}
    strength: dict[str, tuple[int, float]] = {}
    for place, found in enumerate(weights.values()):
        for unit in found.get("per_class", {"": found}).values():
            for name, weight in unit["coefficients"].items():
                rank = place, -abs(weight or 0.0) * spreads.get(name, 1.0)
                strength[name] = min(strength.get(name, rank), rank)
    names = sorted(strength, key=strength.__getitem__)[:most]
    rows = [[name, *(unit["coefficients"].get(name) for unit in columns.values())] for name in names]
    intercept = ["intercept", *(unit["intercept"] for unit in columns.values())]
    return ["weight", *columns], [intercept, *rows], len(strength) - len(names)


def importance_rows(
    importance: Mapping[str, Mapping[str, float]], most: int
) -> tuple[list[str], list[list[Any]]]:
    """A header, and the `most` important columns with their share of each model's effects.

    >>> importance_rows({"trees": {"a": 0.75, "b": 0.25}}, 1)
    (['column', 'trees, %'], [['a', 75.0]])
    """
    columns = list(dict.fromkeys(name for shares in importance.values() for name in shares))[:most]
    rows = [
        [name, *(round(100 * shares.get(name, 0.0), 1) for shares in importance.values())] for name in columns
    ]
    return ["column", *(f"{model}, %" for model in importance)], rows


def provisos(fit: Mapping[str, Any]) -> str:
    """What a short formula leaves out.

    >>> provisos({"held_within": {"a": [0, None]}})
    'It holds a at 0 or more. The "formula" of the JSON is exact, and fills gaps too.'
    """
    held = [
        f"{name} at {low:.4g} or more"
        if high is None
        else f"{name} at {high:.4g} or less"
        if low is None
        else f"{name} within {low:.4g} and {high:.4g}"
        for name, (low, high) in fit.get("held_within", {}).items()
    ]
    said = f"It holds {', '.join(held)}. " * bool(held)
    return said + 'The "formula" of the JSON is exact, and fills gaps too.' * bool(held or fit.get("gaps"))
