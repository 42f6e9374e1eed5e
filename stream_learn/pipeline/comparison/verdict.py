"""How far each online learner is from the best batch model, and whether that is more than noise."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from scipy.special import stdtrit

from stream_learn.base.arrays import Floats
from stream_learn.pipeline.tables import decisions

BLOCKS = 20  # neighbouring rows of a stream are alike, so the test compares stretches of rows
CONFIDENCE = 0.95
RARE = 0.1  # with a class rarer than this, the share of mistakes says little

NAMES = {"rmse": "an RMSE", "error_rate": "an error rate", "log_loss": "a log loss"}


def measure_for(y: Floats, classes: int) -> str:
    if not classes:
        return "rmse"
    return "log_loss" if classes == 2 and not RARE <= y.mean() <= 1 - RARE else "error_rate"


def row_losses(measure: str, y: Floats, predicted: Floats, positive: int, threshold: float) -> Floats:
    """NaN where there is no prediction."""
    if measure == "rmse":
        return np.minimum(np.abs(y - predicted[:, 0]), 1e140) ** 2
    if measure == "log_loss":
        return -np.log(np.maximum(predicted[np.arange(len(y)), y.astype(int)], 1e-15))
    chosen, _ = decisions(predicted, predicted.shape[1] == 2, positive, threshold)
    return np.where(chosen < 0, np.nan, chosen != y)


def judge(
    measure: str, losses: Mapping[str, Floats], online: Sequence[str], batch: Sequence[str]
) -> dict[str, Any]:
    """A `gap` is the share by which a loss exceeds the best batch model's, which cannot win by abstaining."""
    power = 0.5 if measure == "rmse" else 1.0
    means = {
        name: float(np.nanmean(rows)) ** power for name, rows in losses.items() if not np.isnan(rows).all()
    }
    unanswered = {name: int(np.isnan(losses[name]).sum()) for name in batch if name in means}
    best = min(unanswered, key=lambda name: (unanswered[name], means[name]))
    gaps = {
        name: {
            "gap": means[name] / means[best] - 1 if means[best] else None,
            "beyond_noise": _differs(losses[name] - losses[best]),
        }
        for name in means
        if name not in batch
    }
    verdict = {"measure": measure, "losses": means, "best_batch": best, "gaps": gaps}
    return verdict | {"text": _in_words(verdict, [name for name in online if name in means])}


def _differs(differences: Floats) -> bool:
    """A paired t-test on the means of consecutive blocks."""
    known = differences[~np.isnan(differences)]
    if len(known) < 2:
        return False
    means = np.array([block.mean() for block in np.array_split(known, min(BLOCKS, len(known)))])
    error = means.std(ddof=1) / np.sqrt(len(means))
    return bool(abs(means.mean()) > stdtrit(len(means) - 1, (1 + CONFIDENCE) / 2) * error)


def _in_words(verdict: dict[str, Any], online: Sequence[str]) -> str:
    losses, best, measure = verdict["losses"], verdict["best_batch"], verdict["measure"]
    ranked, clauses = sorted(online, key=losses.__getitem__), []
    for real, names in groupby(ranked, lambda name: verdict["gaps"][name]["beyond_noise"]):
        *others, last = (f"{name} {_standing(losses[name], losses[best])}" for name in names)
        listed = f"{', '.join(others)} and {last}" if others else last
        each = ("", "both ", "all ")[min(len(others), 2)]
        clauses.append(f"{listed} ({each}{'more than' if real else 'within'} noise)")
    return (
        f"The best batch model is {best}, with {NAMES[measure]} of {losses[best]:.4g} on the held-out rows. "
        f"Learning online, {'; '.join(clauses)}."
    )


def _standing(loss: float, best: float) -> str:
    """
    >>> _standing(0.9, 1), _standing(1, 1), _standing(5, 1), _standing(1, 1e-16)
    ('is 10.0% better', 'is level', 'errs 5 times as much', 'is far worse')
    """
    if loss == best:
        return "is level"
    if loss > 1000 * best:
        return "is far worse"
    if loss > 3 * best:
        return f"errs {loss / best:.3g} times as much"
    return f"is {abs(loss / best - 1):.1%} {'worse' if loss > best else 'better'}"
