"""Whether rows are sorted by their label, as many stored data sets are.

An online model takes such rows for a stream that drifts, and ends up predicting the last label for all.
"""

import numpy as np
from numpy.typing import NDArray

from stream_learn.base.arrays import Floats

_SHARE = 0.1  # of a random order's breaks, that a sorted one may have. More would shuffle real streams
_EVIDENCE = 3  # breaks that a random order must be expected to have


def numbers_are_sorted(y: Floats) -> bool:
    """Whether nearly all steps go one way, or a few values stand in blocks as sorted classes do.

    >>> numbers_are_sorted(np.arange(10.0)[::-1]), numbers_are_sorted(np.sin(np.arange(100) / 10))
    (True, False)
    """
    steps = np.diff(y)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return _are_few(int(min(rises, falls)), (rises + falls) / 2) or classes_are_sorted(y)


def classes_are_sorted(y: NDArray[np.generic]) -> bool:
    """Whether a class hardly ever returns, once another has followed it.

    >>> classes_are_sorted(np.repeat([2, 0, 1], 5)), classes_are_sorted(np.tile([2, 0, 1], 5))
    (True, False)
    """
    counts = np.unique(y, return_counts=True)[1]
    changes, least = np.count_nonzero(y[1:] != y[:-1]), len(counts) - 1
    by_chance = len(y) - (counts**2).sum() / len(y)
    return _are_few(int(changes - least), by_chance - least)


def _are_few(breaks: float, by_chance: float) -> bool:
    return bool(by_chance >= _EVIDENCE and breaks < _SHARE * by_chance)
