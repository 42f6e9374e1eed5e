"""What a model, online or batch, says about some rows."""

from dataclasses import dataclass

from stream_learn.data.arrays import Bools, Floats

INTERVAL_COVERAGE = 0.9


@dataclass(frozen=True)
class Prediction:
    """`values` is [row, 1] for regression, and [row, class] probabilities in the order of `classes`.

    A row of NaN is no prediction. `lower` and `upper` bound the label with `INTERVAL_COVERAGE`.
    """

    values: Floats
    classes: tuple[str, ...] | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    clipped: Bools | None = None  # the rows with a number that was too far out, and was brought nearer
