"""The short way for one plain row: from a dict to the kernels, with every array and kernel made ready."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_learn.base.arrays import RecArray
from stream_learn.base.kernel import bound
from stream_learn.base.lanes import packed
from stream_learn.data.prediction import Prediction
from stream_learn.encoding.plain import PlainRows
from stream_learn.encoding.scaling import scale_rows
from stream_learn.engine.models import Models
from stream_learn.mixing.bands import FEW_ERRORS
from stream_learn.mixing.mix import side_by_side
from stream_learn.mixing.mixer import BOTH


class ShortWay(NamedTuple):
    """Good until the models grow. Each answer is good until the next."""

    run: Callable[[Mapping[Any, Any], float, float], Any]
    """Takes a row, its label and its weight. It predicts, and then learns if there is a weight.

    It gives the prediction's numbers, or None if the row must go the long way. Only models that are not
    `storable` may learn like this, since it passes over their stale copies.
    """
    prediction: Prediction  # the same numbers, with the rest of the answer

    def answer(self, x: Mapping[Any, Any]) -> Prediction | None:
        """A clipped row goes the long way, which says so."""
        assert self.prediction.clipped is not None
        return None if not self.run(x, math.nan, 0.0) or self.prediction.clipped[0] else self.prediction


def short_way(models: Models, name: str, columns: Collection[str], *, fresh: bool) -> ShortWay | None:
    """To the answers that `Models.predict` and `Models.teach` give to rows with these `columns`."""
    bands, at, outputs = models.bands(fresh=fresh), models.names.index(name), models.task.outputs
    if any(model.learner.raw for model in models.members) or (bands and bands.learnt[at] < FEW_ERRORS):
        return None
    follows = models.follows(fresh=fresh)
    plain_rows = PlainRows(models.encoder, columns)
    lay_out, scale = plain_rows.lay_out, bound(scale_rows, *models.encoder.scaling)
    out = np.zeros((len(models.names), 1, outputs))
    numbers = out[at, 0].data
    blending = name not in models.by_name
    needed = slice(None) if blending else slice(at, at + 1)
    members: list[tuple[Any, ...]] = []
    afterwards: list[Callable[[RecArray, RecArray], None]] = []

    def bind_members() -> None:
        members.clear()
        for model, own in zip(models.members[needed], out[needed], strict=True):
            forecasts = packed(np.zeros((1, outputs, model.lanes)))
            members.append((model.forecast, forecasts, model.mix.answering(fresh=follows).mix, own))

    bind_members()
    if models.blend and blending:
        mix_blend = models.blend.answering(fresh=follows).mix
        answers, beside = np.moveaxis(out[models.blended], 0, -1), side_by_side(out[models.blended])
        packed_beside, blended = packed(beside), out[at]

        def blend(rows: RecArray, entries: RecArray) -> None:
            beside[...] = answers
            mix_blend(BOTH, rows, packed_beside, blended)

        afterwards.append(blend)
    quantiles = {}
    if bands:
        band, said = bands.answering(out[:, :, 0])
        afterwards.append(band)
        quantiles = dict(zip(bands.levels, said[:, at].T, strict=True))

    def run(x: Mapping[Any, Any], y: float, weight: float) -> Any:
        if not (encoded := lay_out(x, y, weight)):
            return None
        rows, entries = encoded
        restarts = scale(rows, entries)
        for forecast, forecasts, mix, own in members:
            forecast(rows, entries, forecasts)
            mix(BOTH, rows, forecasts, own)
        for step in afterwards:
            step(rows, entries)
        if restarts:
            rows["restarts"] = False
            models.restart()
            bind_members()
        return numbers

    return ShortWay(run, Prediction(out[at], models.task.named_outputs(), quantiles, plain_rows.clipped))
