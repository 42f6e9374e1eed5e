"""The Page-Hinkley test (Page 1954) for a lasting rise in a model's error.

The test takes errors to be independent. Those that come in spells, as with weather or late labels, are less
evidence each: by (1 + ρ) / (1 − ρ), where ρ is the correlation of neighbours.
"""

from stream_learn.base.arrays import Rec, rec_dtype
from stream_learn.base.kernel import inlined

WARM_UP = 100  # rows after a start or an alarm, in which the level is only measured
_MEMORY = 10_000.0  # rows. Longer notices a slower rise, and forgets a past level later
_ALLOWANCE = 0.5  # the rise that is let pass. Lower notices smaller ones, and more chance
_LARGEST_STEP = 2.5  # so that no handful of outliers is a drift
_THRESHOLD = 50.0  # higher raises fewer false alarms, and true ones later
_MOST_CORRELATION = 0.8  # higher lets longer spells pass, and a small drift among them too
_BY_CHANCE = 0.3  # what the covariance of independent rises is, over their mean square
_SETTLED = 10  # rows, after which the level is good enough to measure the correlation by

DETECTOR = rec_dtype(
    count="f8",
    level="f8",
    spread="f8",
    excess="f8",
    risen_rows="f8",
    risen_total="f8",
    pairs="f8",  # of neighbouring errors, over all starts
    latest="f8",
    variance="f8",
    covariance="f8",
    correlation="f8",  # as it was when the present rise began
)


@inlined
def rise_to(detector: Rec, error: float, negligible: float) -> float:
    """Take in one row's error. Return its mean during a rise that has now lasted, and else 0.

    It is measured in units of its own long-run size, so scale does not matter.
    """
    rise = error - detector.level
    unit = max(detector.level, detector.spread) + negligible
    if detector.count >= WARM_UP:
        worth = (1 - detector.correlation) / (1 + detector.correlation)
        detector.excess = max(detector.excess + min((rise / unit - _ALLOWANCE) * worth, _LARGEST_STEP), 0.0)
        rise = min(rise, 100 * unit)
    if detector.count >= _SETTLED:
        _correlate(detector, min(max(rise / unit, 0.0), _LARGEST_STEP))
    detector.count = min(detector.count + 1, _MEMORY)
    share = 1.0 / detector.count
    detector.level += share * rise
    detector.spread += share * (abs(rise) - detector.spread)
    detector.risen_rows = detector.risen_rows + 1 if detector.excess else 0.0
    detector.risen_total = detector.risen_total + error if detector.excess else 0.0
    if detector.excess < _THRESHOLD:
        return 0.0
    detector.count = detector.level = detector.spread = detector.excess = 0.0
    return detector.risen_total / detector.risen_rows


@inlined
def _correlate(detector: Rec, rise: float) -> None:
    """Of errors above the level alone. Those of a model that is still improving all lie below it."""
    detector.pairs = min(detector.pairs + 1, _MEMORY)
    detector.variance += (rise * rise - detector.variance) / detector.pairs
    detector.covariance += (rise * detector.latest - detector.covariance) / detector.pairs
    detector.latest = rise
    together = detector.covariance / (detector.variance + 1e-9)
    correlation = min(max(together - _BY_CHANCE, 0.0) / (1 - _BY_CHANCE), _MOST_CORRELATION)
    detector.correlation = detector.correlation if detector.excess else correlation
