"""A batch as the learners take it: standardised, or as it was given for those that are `raw`."""

from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Floats, RecArray, copied
from stream_learn.base.errors import StreamLearnError
from stream_learn.encoding.encoded import Encoded
from stream_learn.encoding.encoder import Encoder
from stream_learn.encoding.units import Conversion
from stream_learn.engine.model import Model
from stream_learn.mixing.tracking import HUGE

_DIVERGED = 1e12  # times the labels' own size


class Scaled(NamedTuple):
    """A stretch of a batch, within which the learners do not start again."""

    batch: Encoded
    part: slice
    unscaled: Encoded | None  # the part alone
    conversion: Conversion | None  # of the whole batch

    @classmethod
    def by(
        cls, encoder: Encoder, batch: Encoded, most: slice, conversion: Conversion | None, *, raw_too: bool
    ) -> "Scaled":
        """Standardise these rows in place, or those of them up to the first that `restarts`."""
        rows = batch.rows[most]
        first = rows["start"][0] if len(rows) else 0
        given = batch.entries[first : rows["stop"].max(initial=0)].copy() if raw_too else None
        count = encoder.scale(Encoded(rows, batch.entries)) or len(rows)
        unscaled = None if given is None else _unscaled(rows[:count], given, first)
        return cls(batch, slice(most.start, most.start + count), unscaled, conversion)

    @property
    def encoded(self) -> Encoded:
        return Encoded(self.batch.rows[self.part], self.batch.entries)

    @property
    def restarts(self) -> bool:
        """Whether the learners start again after it."""
        return bool(self.batch.rows["restarts"][self.part][-1:].any())

    def taken_by(self, model: Model) -> Encoded:
        return self.unscaled if self.unscaled and model.learner.raw else self.encoded


def _unscaled(scaled_rows: RecArray, entries: RecArray, first: int) -> Encoded:
    """The rows as a textbook rule takes them. The entries are those from the `first` on."""
    rows = copied(scaled_rows)
    rows["start"] -= first
    rows["stop"] -= first
    rows["weight"] = rows["counted"] = rows["given"]
    rows["target"] = rows["y"]
    rows["centre"], rows["scale"], rows["renews"] = 0.0, 1.0, False
    entries["value"] = np.where(entries["level"], 1.0, entries["raw"])
    return Encoded(rows, entries)


def check_not_diverged(model: Model, rows: RecArray, predictions: Floats) -> None:
    """Only a raw learner can."""
    if not model.learner.raw or model.learner.pickled:
        return
    learnt = rows["given"] > 0
    if model.dims.classes:
        sane = np.isfinite(predictions[learnt & (rows["classes"] > 0)]).all()
    else:
        size = np.abs(rows["y"]) + np.abs(rows["centre"]) + rows["scale"] + 1
        sane = (np.abs(predictions[:, 0]) < np.minimum(_DIVERGED * size, HUGE / 2))[learnt].all()
    if not sane:
        raise StreamLearnError(
            f"{model.name} diverged: its rate is too high for these unscaled values. "
            "Lower the rate, or leave out --raw and the rate; any earlier snapshot is still good."
        )
