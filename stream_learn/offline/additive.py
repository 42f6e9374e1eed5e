"""An additive model: Σ gᵢ(xᵢ), with one natural cubic spline for each input."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta

from stream_learn.offline.growth import Growing, Stage, Training
from stream_learn.offline.layers import Splines, knots_for

KNOTS = (3, 4, 6, 9, 14, 20, 30, 50)
MAX_COLUMNS = 2000


class Additive(Growing, frozen=True, kw_only=True):
    knots: Annotated[int, Meta(ge=3, le=KNOTS[-1])] = 30  # the most for one input

    def grow(self, rows: Training, random: np.random.Generator) -> Iterator[Stage]:
        for size in sorted({min(count, self.knots) for count in KNOTS}):
            knots = [knots_for(column, size) for column in rows.z.T]
            curved = [j for j, each in enumerate(knots) if len(each) > 2]
            if not curved or size * len(curved) > MAX_COLUMNS:
                return
            layer = Splines(np.eye(len(knots))[curved], tuple(knots[j] for j in curved))
            yield Stage(size, layer, rows.output(layer)[0])
