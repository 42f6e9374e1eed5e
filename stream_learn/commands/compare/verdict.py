"""How far each online learner is from the best batch model, and whether that is more than noise."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.base.digits import four_digits
from stream_learn.base.grammar import counted
from stream_learn.commands.compare.holdout import Holdout
from stream_learn.engine.answers import decisions
from stream_learn.engine.measure import LOG_LOSS, RMSE, Measure
from stream_learn.engine.scoring.gaps import FEWEST_RARE, FEWEST_ROWS, TOO_LITTLE, differs, standing, worth


def row_losses(measure: Measure, held: Holdout, name: str, positive: int, threshold: float) -> Floats:
    """A model's loss on each row, times the row's weight over the mean. NaN where it has no prediction."""
    y, predicted = held.y, held.predictions[name]
    if measure.name == RMSE:
        losses = np.minimum(np.abs(y - predicted[:, 0]), 1e140) ** 2
    elif measure.name == LOG_LOSS:
        losses = -np.log(np.maximum(predicted[np.arange(len(y)), y.astype(int)], 1e-15))
    else:
        chosen, _ = decisions(predicted, predicted.shape[1] == 2, positive, threshold)
        losses = np.where(chosen < 0, np.nan, chosen != y)
    answered = ~np.isnan(losses)
    return losses * (held.weight / held.weight[answered].mean()) if answered.any() else losses


def shortage(y: Floats, classes: Sequence[str], rows: int) -> str | None:
    """Why these held-out labels, of so many `rows` in all, cannot bear a verdict, and what would help.

    >>> shortage(np.zeros(60), ["fine", "fraud"], 300)
    "no held-out row is of the class 'fraud', and a verdict takes 10. Let the run learn more"
    """
    if not (lack := _lack(y, classes)):
        return None
    half_would_do = not _lack(np.resize(y, rows // 2), classes)
    return f"{lack}. Let the run learn more" + ", or raise --holdout to 0.5" * half_would_do


def _lack(y: Floats, classes: Sequence[str]) -> str | None:
    if len(y) < FEWEST_ROWS:
        return f"there {_only(len(y))}, and a verdict takes {FEWEST_ROWS}"
    counts = np.bincount(y.astype(int), minlength=len(classes)) if classes else None
    if counts is None or (rare := len(y) - int(counts.max())) >= FEWEST_RARE:
        return None
    common = int(counts.argmax())
    which = (
        f"the class {classes[1 - common]!r}"
        if len(classes) == 2
        else f"another class than {classes[common]!r}"
    )
    found = f"there {_only(rare)}" if rare else "no held-out row is"
    return f"{found} of {which}, and a verdict takes {FEWEST_RARE}"


def _only(rows: int) -> str:
    return f"{'is' if rows == 1 else 'are'} only {counted(rows, 'held-out row')}"


def judge(
    measure: Measure,
    losses: Mapping[str, Floats],
    online: Sequence[str],
    batch: Sequence[str],
    short: str | None = None,
    hopeless: Sequence[str] = (),
) -> dict[str, Any]:
    """A `gap` is the share by which a loss exceeds the best batch model's, which cannot win by abstaining.

    `hopeless` are the models that a constant beats. To lead one of those is no news, so if the best batch
    model is among them, the text sets the learners against the constant.
    """
    means = {
        name: float(np.nanmean(rows)) ** measure.power
        for name, rows in losses.items()
        if not np.isnan(rows).all()
    }
    unanswered = {name: int(np.isnan(losses[name]).sum()) for name in batch if name in means}
    best = min(unanswered, key=lambda name: (unanswered[name], means[name]))

    def against(rival: str) -> dict[str, Any]:
        gaps = {
            name: {
                "gap": means[name] / means[rival] - 1 if means[rival] else None,
                "beyond_noise": not short and differs(losses[name] - losses[rival]),
            }
            for name in means
            if name != rival
        }
        return {"losses": means, "best_batch": rival, "gaps": gaps}

    verdict = (
        measure.described() | against(best) | {"enough": not short, "hopeless": [] if short else hopeless}
    )
    scored, loss = (
        [name for name in online if name in means],
        f"{measure.a_loss} of {four_digits(means[best])}",
    )
    if short:
        text = f"Too little evidence: {short}."
    elif best in hopeless:
        constant = next(name for name in means if name.startswith("baseline_"))
        text = (
            f"No batch model beats {constant}: the best is {best}, with {loss} on the held-out rows against "
            f"{four_digits(means[constant])}. Learning online, and set against {constant}, "
            f"{_clauses(against(constant), scored)}."
        )
    else:
        text = (
            f"The best batch model is {best}, with {loss} on the held-out rows. "
            f"Learning online, {_clauses(verdict, scored)}."
        )
    return verdict | {"text": text}


def evidence(verdict: Mapping[str, Any], name: str) -> str:
    """What a model's gap is worth."""
    losses = (verdict["losses"][it] for it in (name, verdict["best_batch"]))
    return worth(*losses, beyond_noise=verdict["gaps"][name]["beyond_noise"])


def _clauses(verdict: Mapping[str, Any], online: Sequence[str]) -> str:
    losses, best = verdict["losses"], verdict["best_batch"]
    ranked, clauses = sorted(online, key=losses.__getitem__), []
    for evident, names in groupby(ranked, lambda name: evidence(verdict, name)):
        unsure = evident == TOO_LITTLE
        *others, last = (
            name if unsure else f"{name} {standing(losses[name], losses[best])}" for name in names
        )
        listed = f"{', '.join(others)} and {last}" if others else last
        each = ("", "both ", "all ")[min(len(others), 2)]
        clauses.append(
            f"there is {evident} on {listed}, whose gap rests on a few rows"
            if unsure
            else f"{listed} ({each}{evident})"
        )
    return "; ".join(clauses)
