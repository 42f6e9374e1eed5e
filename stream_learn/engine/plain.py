"""The short way for one plain row: from a dict to the kernels, with every array and kernel made ready."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.base.kernel import bound
from stream_learn.base.lanes import packed
from stream_learn.data.prediction import Prediction
from stream_learn.encoding.encoded import ENTRY, ROW, Encoded
from stream_learn.encoding.plain import PlainRows
from stream_learn.encoding.scaling import scale_rows
from stream_learn.engine.models import Models
from stream_learn.mixing.bands import FEW_ERRORS
from stream_learn.mixing.mix import side_by_side
from stream_learn.mixing.mixer import BOTH


def short_way(models: Models, name: str, columns: Collection[str], *, fresh: bool) -> "ShortWay | None":
    bands, at = models.bands(fresh=fresh), models.names.index(name)
    if any(model.learner.raw for model in models.members) or (bands and bands.learnt[at] < FEW_ERRORS):
        return None
    return ShortWay(models, name, columns, fresh=fresh)


class ShortWay:
    """To the answers that `Models.predict` and `Models.teach` give to rows with these `columns`.

    It is good until the models grow, and each answer is good until the next. To call a kernel takes longer
    than a row does, so a row to learn waits, and goes through the kernels together with the next to predict.
    """

    def __init__(self, models: Models, name: str, columns: Collection[str], *, fresh: bool) -> None:
        self._models, self._name, self._fresh = models, name, fresh
        self._lay_out = PlainRows(models.encoder, columns).lay_out
        self._width = len(models.encoder.scales)  # each entry has a slot of its own
        rows, entries = self._both = Encoded(np.zeros(2, ROW), np.zeros(2 * self._width, ENTRY))
        rows["start"][1], rows["y"][1] = self._width, np.nan
        self._taught, self._asked = (half.view(np.uint8).data for half in np.split(entries, 2))
        self._labels, self._weights, self._stops = (rows[name].data for name in ("y", "given", "stop"))
        self._waits = False
        self._bind()

    def learn(self, x: Mapping[Any, Any], y: float, weight: float) -> bool:
        """Return whether the row is plain. The models have it by the next `predict` or `catch_up`.

        Only models that are not `storable` may learn like this, since it passes over their stale copies.
        """
        if self._waits:
            self.catch_up()
        if not (entries := self._lay_out(x, to_learn=True)):
            return False
        self._taught[: len(entries)] = entries
        self._stops[0] = len(x) + 1
        self._labels[0], self._weights[0] = y, weight
        self._waits = True
        return True

    def catch_up(self) -> None:
        """Learn the row that waits, if one does."""
        if self._waits:
            self._waits = False
            if self._teach():
                self._restart()

    def predict(self, x: Mapping[Any, Any]) -> Any:
        """The prediction's numbers, or None if the row must go the long way."""
        if not (entries := self._lay_out(x)):
            return None
        self._asked[: len(entries)] = entries
        self._stops[1] = self._width + len(x) + 1
        if self._waits:
            self._waits = False
            if not self._teach_and_ask():
                return self._numbers_after
            self._restart()
        self._ask()
        return self._numbers

    def answer(self, x: Mapping[Any, Any]) -> Prediction | None:
        """The same numbers, with the rest of the answer. A clipped row goes the long way, which says so."""
        self.catch_up()
        if not self.predict(x) or self._clipped[0]:
            return None
        if self._band:
            self._band(*self._question)
        return self._prediction

    def _restart(self) -> None:
        self._both.rows["restarts"] = False
        self._models.restart()
        self._bind()

    def _bind(self) -> None:
        models, (rows, entries), at = self._models, self._both, self._models.names.index(self._name)
        self._question, self._clipped = Encoded(rows[1:], entries), rows["clipped"][1:]
        self._teach, _ = self._pass_over(Encoded(rows[:1], entries))
        self._ask, said = self._pass_over(self._question)
        self._teach_and_ask, said_after = self._pass_over(self._both)
        self._numbers, self._numbers_after = said[at, 0].data, said_after[at, 1].data
        self._band, quantiles = None, {}
        if bands := models.bands(fresh=self._fresh):
            self._band, around = bands.answering(said[:, :, 0])
            quantiles = dict(zip(bands.levels, around[:, at].T, strict=True))
        self._prediction = Prediction(said[at], models.task.named_outputs(), quantiles, self._clipped)

    def _pass_over(self, encoded: Encoded) -> tuple[Callable[[], int], Floats]:
        """A function that runs these rows and says if the models restart, and its `[name, row, class]`."""
        models, (rows, entries), at = self._models, encoded, self._models.names.index(self._name)
        follows, scale = models.follows(fresh=self._fresh), bound(scale_rows, *models.encoder.scaling)
        out = np.zeros((len(models.names), len(rows), models.task.outputs))
        blending = self._name not in models.by_name
        blend = models.blend.answering(fresh=follows).mix if models.blend and blending else None
        needed = slice(None) if blend else slice(at, at + 1)
        members = []
        for model, own in zip(models.members[needed], out[needed], strict=True):
            forecasts = packed(np.zeros((*own.shape, model.lanes)))
            members.append((model.forecast, forecasts, model.mix.answering(fresh=follows).mix, own))
        answers, beside = np.moveaxis(out[models.blended], 0, -1), side_by_side(out[models.blended])
        packed_beside, blended = packed(beside), out[at]

        def run() -> int:
            restarts: int = scale(rows, entries)
            for forecast, forecasts, mix, own in members:
                forecast(rows, entries, forecasts)
                mix(BOTH, rows, forecasts, own)
            if blend:
                beside[...] = answers
                blend(BOTH, rows, packed_beside, blended)
            return restarts

        return run, out
