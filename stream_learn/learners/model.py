"""An encoder, the learners that share it, and their blend: all that the digest covers."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_learn.data.arrays import Arrays, Floats, nested, section
from stream_learn.data.errors import InputError, StreamLearnError
from stream_learn.data.rows import Rows
from stream_learn.learners import mixer
from stream_learn.learners.encoded import Encoded, Records
from stream_learn.learners.encoder import Encoder
from stream_learn.learners.growing import capacity
from stream_learn.learners.lanes import packed
from stream_learn.learners.learner import Learner, Shape
from stream_learn.learners.member import Member, Recall
from stream_learn.learners.registry import BLEND

_DIVERGED = 1e12  # times the labels' own size


class Scaled(NamedTuple):
    encoded: Encoded
    given: Records | None  # the entries before scaling, for raw learners
    restarts: list[int]  # the rows before which the learners start again


class Model:
    def __init__(self, encoder: Encoder, learners: Mapping[str, Learner]) -> None:
        task = "classification" if encoder.classify else "regression"
        for label, learner in learners.items():
            if task not in learner.tasks:
                other = learner.tasks[0]
                raise InputError(
                    f"{label} is for {other}, not {task}. Choose another model, or --task {other}."
                )
        self.encoder, self._shape = encoder, _shape_of(encoder)
        self.members = {label: Member(label, learner, self._shape) for label, learner in learners.items()}
        self._take_blend(mixer.init(len(learners)))
        self.labels = [*learners, BLEND] if len(learners) > 1 else [*learners]

    @property
    def outputs(self) -> int:
        """The width of a prediction: 1 for regression, else one for each class and at least 2."""
        return max(len(self.encoder.classes), 2) if self.encoder.classify else 1

    def make_room(self) -> None:
        """Grow the learners to what the encoder now knows."""
        if (shape := _shape_of(self.encoder))[:3] != self._shape[:3]:
            self._shape = shape
            for member in self.members.values():
                member.grow(shape)

    def run(self, encoded: Encoded, out: Floats, recall: Recall | None = None) -> None:
        """Predict each row into `out[label, row, class]`, then learn it if it has a weight."""
        self.teach(self.scale(encoded), out, recall)

    def scale(self, encoded: Encoded) -> Scaled:
        """The encoder's half of `run`. Another thread may do this for the next rows during `teach`."""
        raw = any(member.learner.raw for member in self.members.values())
        given = encoded.entries.copy() if raw else None
        restarts = (np.flatnonzero(encoded.rows["fresh"]) + 1).tolist() if self.encoder.scale(encoded) else []
        return Scaled(encoded, given, restarts)

    def teach(self, scaled: Scaled, out: Floats, recall: Recall | None = None) -> None:
        self.make_room()
        encoded, given, restarts = scaled
        rows, members = encoded.rows, list(self.members.values())
        for member, predictions in zip(members, out, strict=False):
            if given is not None and member.learner.raw:
                member.run(_unscaled(rows, given), slice(None), predictions, recall)
                _check_sanity(member, rows, predictions)
                continue
            for start, stop in pairwise([0, *restarts, len(rows)]):
                if start:
                    member.reset()
                member.run(encoded, slice(start, stop), predictions, recall)
        if len(members) > 1:
            forecasts = np.ascontiguousarray(np.moveaxis(out[: len(members)], 0, -1))
            if recall:
                recall(BLEND, forecasts, slice(None))
            self._combine(rows, packed(forecasts), out[len(members)])

    def predict(self, rows: Rows) -> tuple[Floats, Encoded]:
        """`[label, row, class]` for rows whose labels go unseen, and the rows as encoded."""
        blind = replace(rows, weight=np.zeros(len(rows)))
        encoded = self.encoder.lay_out(blind, np.full(len(rows), np.nan), np.zeros(len(rows), np.bool_))
        out = np.empty((len(self.labels), len(rows), self.outputs))
        self.run(encoded, out)
        return out, encoded

    def leads(self) -> dict[str, dict[str, Any]]:
        """Which lane leads each learner, and which learner the blend."""
        leads = {label: member.lead() for label, member in self.members.items() if len(member.shares) > 1}
        if len(self.members) > 1:
            shares = self.blend["shares"][0] / self.blend["shares"][0].sum()
            leads[BLEND] = {"leader": self.labels[shares.argmax()], "share": float(shares.max())}
        return leads

    def dump(self) -> Arrays:
        self.make_room()
        learners = {f"learner{i}": member.dump() for i, member in enumerate(self.members.values())}
        return nested(**learners, **{BLEND: self.blend})

    def restore(self, labels: list[str], stored: Arrays) -> None:
        """Once the encoder is restored, take up the `dump` of these labels' learners. Others start cold."""
        self._shape = _shape_of(self.encoder)
        for label, member in self.members.items():
            own = section(stored, f"learner{labels.index(label)}") if label in labels else None
            self.members[label] = Member(label, member.learner, self._shape, own)
        if labels == list(self.members):
            self._take_blend(section(stored, BLEND))

    def _take_blend(self, state: Arrays) -> None:
        self.blend, self._combine = state, mixer.bind(state, self.encoder.classify, raw=False)

    def digest(self, more: Arrays | None = None) -> str:
        """A hash of the learnt state and `more`. It leaves out a pickled model, and then the blend too."""
        self.make_room()
        names, arrays = self.encoder.dump()
        parts = [
            arrays | (more or {}),
            *(member.dump() for member in self.members.values() if not member.learner.pickled),
        ]
        if len(parts) > len(self.members):
            parts.append(self.blend)
        digest = hashlib.sha256(json.dumps(names).encode())
        for part in parts:
            for _, array in sorted(part.items()):
                digest.update(np.ascontiguousarray(array).view(np.uint8).reshape(-1).data)
        return digest.hexdigest()[:32]


def _shape_of(encoder: Encoder) -> Shape:
    classes = max(len(encoder.classes), 2) if encoder.classify else 0
    return Shape(capacity(len(encoder.slots)), classes, encoder.positive, encoder.slots.names)


def _unscaled(scaled_rows: Any, entries: Any) -> Encoded:
    """The rows as a textbook rule takes them."""
    rows = scaled_rows.copy()
    rows["weight"], rows["centre"], rows["scale"], rows["wild"] = rows["given"], 0.0, 1.0, False
    entries["value"] = entries["raw"]
    return Encoded(rows, entries)


def _check_sanity(member: Member, rows: Any, predictions: Floats) -> None:
    learnt = rows["given"] > 0
    if member.learner.pickled or not learnt.any():
        return
    if member.shape.classes:
        sane = np.isfinite(predictions[learnt & (rows["classes"] > 0)]).all()
    else:
        size = np.abs(rows["y"]) + np.abs(rows["centre"]) + rows["scale"] + 1
        sane = (np.abs(predictions[:, 0]) < np.minimum(_DIVERGED * size, mixer.HUGE / 2))[learnt].all()
    if not sane:
        raise StreamLearnError(
            f"{member.label} diverged: its rate is too high for these unscaled values. "
            "Lower the rate, or leave out --raw and the rate; any earlier snapshot is still good."
        )
