"""What a model, online or batch, says about some rows."""

from dataclasses import dataclass

import numpy as np

from stream_learn.base.arrays import Bools, Floats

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

    @classmethod
    def around(
        cls, values: Floats, margin: Floats | None, classes: tuple[str, ...] | None, clipped: Bools
    ) -> "Prediction":
        """With an interval of this half-width. A clipped row gets none: it would be that of another row."""
        if margin is None:
            return cls(values, classes, clipped=clipped)
        margin = np.where(clipped, np.nan, margin)
        return cls(values, classes, values[:, 0] - margin, values[:, 0] + margin, clipped)

    def aligned(self, classes: tuple[str, ...]) -> Floats:
        """The values, with a column for each of these classes, which include its own."""
        if self.classes is None:
            return self.values
        aligned = np.zeros((len(self.values), max(len(classes), 2)))
        aligned[:, [classes.index(name) for name in self.classes]] = self.values[:, : len(self.classes)]
        aligned[np.isnan(self.values[:, 0])] = np.nan
        return aligned
