"""The Page-Hinkley test (Page 1954) for a lasting rise in a model's error."""

from stream_learn.base.arrays import Rec, rec_dtype
from stream_learn.base.kernel import inlined

WARM_UP = 100  # rows after a start or an alarm, in which the level is only measured
_MEMORY = 10_000.0  # rows. Longer notices a slower rise, and forgets a past level later
_ALLOWANCE = 0.5  # the rise that is let pass. Lower notices smaller ones, and more chance
_LARGEST_STEP = 3.0  # so that no handful of outliers is a drift
_THRESHOLD = 50.0  # higher raises fewer false alarms, and true ones later

DETECTOR = rec_dtype(count="f8", level="f8", spread="f8", excess="f8", risen_rows="f8", risen_total="f8")


@inlined
def rise_to(detector: Rec, error: float, negligible: float) -> float:
    """Take in one row's error. Return its mean during a rise that has now lasted, and else 0.

    It is measured in units of its own long-run size, so scale does not matter.
    """
    rise = error - detector.level
    if detector.count >= WARM_UP:
        unit = max(detector.level, detector.spread) + negligible
        detector.excess = max(detector.excess + min(rise / unit, _LARGEST_STEP) - _ALLOWANCE, 0.0)
        rise = min(rise, 100 * unit)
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
