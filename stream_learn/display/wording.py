"""Figures, names and formulas as people read them, in a page or a terminal."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from stream_learn.base.digits import four_digits, spelt

_ACRONYMS = ("rmse", "mae", "mase", "roc", "auc")
_MODELS = {
    "lms": "is linear",
    "perceptron": "is linear",
    "logistic": "is logistic regression",
    "mlp": "is a small neural network",
    "trees": "are boosted trees",
    "fm": "is a factorisation machine, for categories that act together",
    "gam": "adds up smooth curves of columns and of their pairs",
    "blend": "mixes the learners by how well they have done",
    "ols": "is least squares",
    "gmdh": "searches for a formula",
}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def figure(value: float | Decimal | None) -> str:
    """Four digits of a number, or all of a count or of one that has been rounded.

    >>> figure(4.56789), figure(123456.7), figure(1e-9), figure(17379), figure(None)
    ('4.568', '123,457', '1e-09', '17,379', '-')
    """
    if value is None:
        return "-"
    if isinstance(value, Decimal):
        return spelt(value)
    return f"{value:,.0f}" if isinstance(value, int) else four_digits(value)


def size(count: float | None) -> str:
    """Nothing takes no bytes, so 0 is a size that was not measured.

    >>> size(2_500_000), size(1200), size(640), size(0)
    ('2.5 MB', '1.2 kB', '640 B', '-')
    """
    if not count:
        return "-"
    unit, name = next(
        it for it in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")) if count >= 0.9995 * it[0]
    )
    return f"{count / unit:.3g} {name}"


def gap(share: float) -> str:
    """How far a loss lies above another.

    >>> gap(-0.406), gap(-0.0001), gap(3.285), gap(1e15)
    ('-40.6%', 'level', '× 4.29', '× 1e+15')
    """
    if abs(share) <= 0.0005:
        return "level"
    return f"{share:+.1%}" if -0.999 < share < 2 else f"× {share + 1:.3g}"


def measure(key: str) -> str:
    """
    >>> measure("log_loss"), measure("roc_auc"), measure("weighted_rmse")
    ('log loss', 'ROC AUC', 'weighted RMSE')
    """
    return " ".join(word.upper() if word in _ACRONYMS else word for word in key.split("_"))


def introduced(models: Iterable[str]) -> str:
    """What those with a default name are.

    >>> introduced(["lms", "mine", "ols"])
    'Of the models, lms is linear; ols is least squares.'
    """
    clauses = [f"{name} {_MODELS[name]}" for name in models if name in _MODELS]
    return f"Of the models, {'; '.join(clauses)}." if clauses else ""


def harmless(text: str) -> str:
    r"""With the codes spelt out that would steer a terminal, or turn the text around.

    >>> harmless("a\x1b[2Jb")
    'a\\x1b[2Jb'
    """
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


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


def provisos(fit: Mapping[str, Any]) -> str:
    """What a short formula leaves out.

    >>> provisos({"held_within": {"a": [0, None]}})
    'It holds a at 0 or more. The "formula" of the JSON is exact, and fills gaps too.'
    """
    held = [f"{name} {_bounds(low, high)}" for name, (low, high) in fit.get("held_within", {}).items()]
    said = f"It holds {', '.join(held)}. " * bool(held)
    return said + 'The "formula" of the JSON is exact, and fills gaps too.' * bool(held or fit.get("gaps"))


def _bounds(low: float | None, high: float | None) -> str:
    if high is None:
        return f"at {low:.4g} or more"
    return f"at {high:.4g} or less" if low is None else f"within {low:.4g} and {high:.4g}"
