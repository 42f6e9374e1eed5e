"""How far each online learner is from the best batch model, and whether that is more than noise."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from stream_learn.data.arrays import Floats
from stream_learn.pipeline.tables import decisions

BLOCKS = 20  # neighbouring rows of a stream are alike, so the test compares stretches of rows
CONFIDENCE = 0.95
RARE = 0.1  # with a class rarer than this, the share of mistakes says little

NAMES = {"rmse": "RMSE", "error_rate": "error rate", "log_loss": "log loss"}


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
    """A `gap` is the share by which a loss exceeds the best batch model's."""
    power = 0.5 if measure == "rmse" else 1.0
    means = {
        name: float(np.nanmean(rows)) ** power for name, rows in losses.items() if not np.isnan(rows).all()
    }
    best = min((name for name in batch if name in means), key=means.__getitem__)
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
    losses, best = verdict["losses"], verdict["best_batch"]

    def standing(name: str) -> str:
        gap, real = verdict["gaps"][name].values()
        if losses[name] == losses[best]:
            return f"{name} is level with it"
        size = "" if gap is None else f"{gap + 1:.3g} times as high" if gap > 2 else f"{abs(gap):.1%} "
        direction = "" if size.endswith("high") else "worse" if losses[name] > losses[best] else "better"
        return f"{name} is {size}{direction} ({'more than noise' if real else 'within noise'})"

    standings = "; ".join(map(standing, sorted(online, key=losses.__getitem__)))
    return (
        f"The best batch model is {best}, with {'a' if verdict['measure'] == 'log_loss' else 'an'} "
        f"{NAMES[verdict['measure']]} of {losses[best]:.4g} on the held-out rows. Learning online, {standings}."
    )
