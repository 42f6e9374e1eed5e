"""An encoder, the learners that share it, and their blend: all that the digest covers."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, RecArray, capacity, nested, section
from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.base.lanes import packed
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.encoding.encoded import Encoded
from stream_learn.encoding.encoder import Encoder
from stream_learn.engine.model import Model, Recall
from stream_learn.learners.parts import mixer
from stream_learn.learners.parts.learner import Dimensions, Learner
from stream_learn.learners.registry import BLEND

_DIVERGED = 1e12  # times the labels' own size


class Scaled(NamedTuple):
    encoded: Encoded
    given: RecArray | None  # the entries before scaling, for raw learners
    restarts: list[int]  # the rows before which the learners start again


class Models:
    def __init__(self, encoder: Encoder, learners: Mapping[str, Learner]) -> None:
        task = "classification" if encoder.classify else "regression"
        for name, learner in learners.items():
            if task not in learner.tasks:
                other = learner.tasks[0]
                raise InputError(
                    f"{name} is for {other}, not {task}. Choose another model, or --task {other}."
                )
        self.encoder, self._dims = encoder, _dimensions_of(encoder)
        self.by_name = {name: Model(name, learner, self._dims) for name, learner in learners.items()}
        self._take_blend(mixer.init(len(learners)))
        self.names = [*learners, BLEND] if len(learners) > 1 else [*learners]

    @property
    def outputs(self) -> int:
        """The width of a prediction: 1 for regression, else one for each class and at least 2."""
        return max(len(self.encoder.classes), 2) if self.encoder.classify else 1

    def make_room(self) -> None:
        """Grow the learners to what the encoder now knows."""
        if (dims := _dimensions_of(self.encoder))[:3] != self._dims[:3]:
            self._dims = dims
            for model in self.by_name.values():
                model.grow(dims)

    def run(self, encoded: Encoded, out: Floats, recall: Recall | None = None) -> None:
        """Predict each row into `out[name, row, class]`, then learn it if it has a weight."""
        self.teach(self.scale(encoded), out, recall)

    def scale(self, encoded: Encoded) -> Scaled:
        """The encoder's half of `run`. Another thread may do this for the next rows during `teach`."""
        raw = any(model.learner.raw for model in self.by_name.values())
        given = encoded.entries.copy() if raw else None
        restarts = (np.flatnonzero(encoded.rows["fresh"]) + 1).tolist() if self.encoder.scale(encoded) else []
        return Scaled(encoded, given, restarts)

    def teach(self, scaled: Scaled, out: Floats, recall: Recall | None = None) -> None:
        self.make_room()
        encoded, given, restarts = scaled
        rows, models = encoded.rows, list(self.by_name.values())
        for model, predictions in zip(models, out, strict=False):
            if given is not None and model.learner.raw:
                model.run(_unscaled(rows, given), slice(None), predictions, recall)
                _check_sanity(model, rows, predictions)
                continue
            for start, stop in pairwise([0, *restarts, len(rows)]):
                if start:
                    model.reset()
                model.run(encoded, slice(start, stop), predictions, recall)
        if len(models) > 1:
            forecasts = np.ascontiguousarray(np.moveaxis(out[: len(models)], 0, -1))
            if recall:
                recall(BLEND, forecasts, slice(None))
            self._combine(rows, packed(forecasts), out[len(models)])

    def predict(self, rows: Rows) -> dict[str, Prediction]:
        """Each model's answer for rows whose labels go unseen."""
        blind = replace(rows, weight=np.zeros(len(rows)))
        encoded = self.encoder.lay_out(blind, np.full(len(rows), np.nan), np.zeros(len(rows), np.bool_))
        out = np.empty((len(self.names), len(rows), self.outputs))
        self.run(encoded, out)
        classes = tuple(self.encoder.classes) if self.encoder.classify else None
        clipped = encoded.rows["wild"] & (not all(model.learner.raw for model in self.by_name.values()))
        margins = {name: it.learner.margins(it.state, encoded) for name, it in self.by_name.items()}
        return {
            name: Prediction.around(values, margins.get(name), classes, clipped)
            for name, values in zip(self.names, out, strict=True)
        }

    def dump(self) -> Arrays:
        self.make_room()
        learners = {f"learner{i}": model.dump() for i, model in enumerate(self.by_name.values())}
        return nested(**learners, **{BLEND: self.blend})

    def restore(self, names: list[str], stored: Arrays) -> None:
        """Once the encoder is restored, take up the `dump` of these models' learners. Others start cold."""
        self._dims = _dimensions_of(self.encoder)
        for name, model in self.by_name.items():
            own = section(stored, f"learner{names.index(name)}") if name in names else None
            self.by_name[name] = Model(name, model.learner, self._dims, own)
        if names == list(self.by_name):
            self._take_blend(section(stored, BLEND))

    def _take_blend(self, state: Arrays) -> None:
        self.blend, self._combine = state, mixer.bind(state, self.encoder.classify, raw=False)

    def digest(self, more: Arrays | None = None) -> str:
        """A hash of the learnt state and `more`. It leaves out a pickled model, and then the blend too."""
        self.make_room()
        names, arrays = self.encoder.dump()
        parts = [
            arrays | (more or {}),
            *(model.dump() for model in self.by_name.values() if not model.learner.pickled),
        ]
        if len(parts) > len(self.by_name):
            parts.append(self.blend)
        digest = hashlib.sha256(json.dumps(names).encode())
        for part in parts:
            for _, array in sorted(part.items()):
                digest.update(np.ascontiguousarray(array).view(np.uint8).reshape(-1).data)
        return digest.hexdigest()[:32]


def _dimensions_of(encoder: Encoder) -> Dimensions:
    classes = max(len(encoder.classes), 2) if encoder.classify else 0
    return Dimensions(capacity(len(encoder.slots)), classes, encoder.positive, encoder.slots.names)


def _unscaled(scaled_rows: Any, entries: Any) -> Encoded:
    """The rows as a textbook rule takes them."""
    rows = scaled_rows.copy()
    rows["weight"], rows["centre"], rows["scale"], rows["wild"] = rows["given"], 0.0, 1.0, False
    entries["value"] = entries["raw"]
    return Encoded(rows, entries)


def _check_sanity(model: Model, rows: Any, predictions: Floats) -> None:
    learnt = rows["given"] > 0
    if model.learner.pickled or not learnt.any():
        return
    if model.dims.classes:
        sane = np.isfinite(predictions[learnt & (rows["classes"] > 0)]).all()
    else:
        size = np.abs(rows["y"]) + np.abs(rows["centre"]) + rows["scale"] + 1
        sane = (np.abs(predictions[:, 0]) < np.minimum(_DIVERGED * size, mixer.HUGE / 2))[learnt].all()
    if not sane:
        raise StreamLearnError(
            f"{model.name} diverged: its rate is too high for these unscaled values. "
            "Lower the rate, or leave out --raw and the rate; any earlier snapshot is still good."
        )
