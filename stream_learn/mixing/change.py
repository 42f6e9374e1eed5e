"""Tells a lasting change from a bad patch, by a run of large errors that is longer than any of late.

It is a cumulative sum (Page 1954) of whether each error is large, so that no single label can set it off.
Where errors come in waves, each wave raises the bar for the next.
"""

from stream_learn.base.arrays import Rec
from stream_learn.base.kernel import inlined

LARGE = 4.0  # times the typical squared error. Lower notices a smaller change, and takes longer over any
MISTAKE = 0.1  # the least such error of a probability. Lower takes a rare class's swings for changes
RELIEF = 0.25  # what any other error takes off the sum
SHORTEST = 6.0  # large errors in a row that are a change. Fewer answer sooner, and more often to chance
MARGIN = 1.5  # on the longest run so far
FADING = 1 - 1 / 20_000  # what a row leaves of that
MEMORY, SETTLING = 2000.0, 50.0  # rows, of the typical error, and before it is relied on

COUNTERS = (
    "watched",  # rows
    "typical",  # squared error
    "excess",  # the cumulative sum
    "peak",  # its highest since it was last 0
    "bar",  # that it must reach
)


@inlined
def has_come(counters: Rec, squared_error: float, of_classes: bool) -> bool:
    """Take in one more error, and return whether the run has reached the bar. If so, it is not typical."""
    settled = counters.watched >= SETTLING
    large = settled and squared_error > max(LARGE * counters.typical, MISTAKE * of_classes)
    counters.excess += 1.0 if large else -RELIEF
    counters.peak = max(counters.peak, counters.excess)
    if counters.excess <= 0:
        end_run(counters)
    if counters.peak >= max(counters.bar, SHORTEST):
        return True
    if settled and counters.typical > 0:
        squared_error = min(squared_error, LARGE**3 * counters.typical)
    counters.watched += 1
    counters.typical += (squared_error - counters.typical) / min(counters.watched, MEMORY)
    return False


@inlined
def end_run(counters: Rec) -> None:
    counters.bar = max(counters.bar * FADING, MARGIN * counters.peak)
    counters.excess = counters.peak = 0.0
