"""One answer as people read it: its figures, its classes, its features and its reasons."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from stream_learn.base.digits import Digits
from stream_learn.base.grammar import counted, natural
from stream_learn.display.tables import TextTable

_AMOUNTS = ("prediction", "lower", "upper")


def digits_of(answer: Mapping[str, Any]) -> Digits:
    """Those of the amount, probability or score that the reasons add up to. They follow an interval."""
    terms = [answer.get("base") or 0.0, *(answer.get("effects") or {}).values()]
    if "probabilities" in answer or "score" in answer:
        return Digits.of([answer.get("probability", answer.get("score")), *terms])
    prediction, lower, upper = map(answer.get, _AMOUNTS)
    width = 0.0 if lower is None or upper is None else upper - lower
    return Digits.of([prediction, lower, upper], width, terms)


def rounded(answer: Mapping[str, Any]) -> dict[str, Any]:
    """With its amounts and quantiles in its digits."""
    if "probabilities" in answer or "score" in answer:
        return dict(answer)
    digits = digits_of(answer)

    def known(amounts: Mapping[str, float | None]) -> dict[str, Decimal]:
        return {name: digits.rounded(it) for name, it in amounts.items() if it is not None}

    amounts = known({name: answer.get(name) for name in _AMOUNTS})
    return {**answer, **amounts, "quantiles": known(answer.get("quantiles", {}))}


def chances(probabilities: Mapping[str, float], most: int) -> TextTable:
    """The likeliest classes."""
    likeliest = sorted(probabilities, key=lambda name: (-probabilities[name], natural(name)))
    return TextTable("Probabilities", ["class", "probability"], _first(likeliest, probabilities, most))


def features(values: Mapping[str, float | str | None]) -> TextTable:
    """A number has digits enough to be looked up."""
    rows = [[name, Decimal(f"{it:.7g}") if isinstance(it, float) else it] for name, it in values.items()]
    return TextTable("Features", ["feature", "value"], rows)


def reasons(subject: str, answer: Mapping[str, Any], most: int) -> TextTable:
    """The largest effects that show in the answer's digits. The rows add up to the last.

    >>> answer = {"prediction": 1, "base": 1, "effects": {"a": 2, "b": -3, "c": 1, "d": 1e-9}}
    >>> [f"{name} {amount}" for name, amount in reasons("it", answer, 1).rows]
    ['typical rows 1.000', 'b -3.000', '2 others 3.000', 'in all 1.000']
    """
    base, effects, digits = answer["base"], answer["effects"], digits_of(answer)
    showing = (name for name, effect in effects.items() if digits.rounded(effect))
    largest = sorted(showing, key=lambda name: (-abs(effects[name]), natural(name)))
    rows = [["typical rows", base], *_first(largest, effects, most), ["in all", base + sum(effects.values())]]
    return TextTable(
        "Reasons", ["reason", f"adds to {subject}"], [[name, digits.rounded(it)] for name, it in rows]
    )


def _first(names: Sequence[str], amounts: Mapping[str, float], most: int) -> list[list[Any]]:
    """The first names with their amounts, and the sum of the others."""
    rest = [amounts[name] for name in names[most:]]
    others = [[counted(len(rest), "other"), sum(rest)]] if rest else []
    return [*([name, amounts[name]] for name in names[:most]), *others]
