"""The gap between two models' losses: whether it is more than noise, and how it is told."""

import numpy as np
from scipy.special import stdtrit

from stream_learn.base.arrays import Floats

BLOCKS = 20  # neighbouring rows of a stream are alike, so the test compares stretches of rows
CONFIDENCE = 0.95
FEWEST_ROWS, FEWEST_RARE = 50, 10  # for a verdict: in all, and outside the commonest class
FAR = 3  # one loss in times another, from which a gap is no longer told in percent

TOO_LITTLE = "too little evidence"


def differs(differences: Floats) -> bool:
    """A paired t-test on the means of consecutive blocks."""
    known = differences[~np.isnan(differences)]
    if len(known) < 2:
        return False
    means = np.array([block.mean() for block in np.array_split(known, min(BLOCKS, len(known)))])
    error = means.std(ddof=1) / np.sqrt(len(means))
    return bool(abs(means.mean()) > stdtrit(len(means) - 1, (1 + CONFIDENCE) / 2) * error)


def worth(loss: float, other: float, *, beyond_noise: bool) -> str:
    """A wide gap that fails the test comes from a few rows, not from noise."""
    if beyond_noise:
        return "more than noise"
    return TOO_LITTLE if max(loss, other) > FAR * min(loss, other) else "within noise"


def standing(loss: float, best: float) -> str:
    """
    >>> standing(0.9, 1), standing(1.0001, 1), standing(5, 1), standing(1, 1e-16)
    ('is 10.0% better', 'is level', 'errs 5 times as much', 'is far worse')
    """
    way = "worse" if loss > best else "better"
    if abs(loss - best) <= 0.0005 * best:
        return "is level"
    if max(loss, best) > 1000 * min(loss, best):
        return f"is far {way}"
    if loss > FAR * best:
        return f"errs {loss / best:.3g} times as much"
    return f"is {abs(loss / best - 1):.1%} {way}"
