"""The blend of a trial: a mix of our own answer, the incumbent's, and the incumbent's as corrected.

It follows the run's models stretch by stretch, and changes nothing in them. So a row without an incumbent
gets the very answer, and the very band, of a run that never had one.

An incumbent may change when the labels do not, so the stored mix has a doubt of its own: see `staleness.py`.
While that lasts the band is as wide as ours. If it lasts until a copy, the stored mix and band start again.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, Ints, RecArray, nested, picked, section
from stream_learn.data.prediction import Prediction
from stream_learn.encoding.encoded import Encoded
from stream_learn.encoding.scaling import TOLERANCE
from stream_learn.engine.judge import Judged
from stream_learn.engine.models import Models
from stream_learn.engine.scaled import Scaled
from stream_learn.engine.trial import cells
from stream_learn.engine.trial.corrector import Corrector, teaching_only
from stream_learn.learners.registry import BLEND
from stream_learn.mixing.bands import FEW_ERRORS, Bands, BothBands
from stream_learn.mixing.mix import Mix, Recall, blinded, side_by_side
from stream_learn.mixing.staleness import Staleness

DOUBT = 1e-3  # our share in the incumbent's probabilities, so that its 0 or 1 never makes the blend certain


class _Apart(NamedTuple):
    """A `Recall` whose names cannot be those of the run's models."""

    recall: Recall

    def exchange(self, name: str, forecasts: Floats, part: slice) -> None:
        self.recall.exchange(f"trial:{name}", forecasts, part)

    def origins(self, part: slice) -> Ints:
        return self.recall.origins(part)

    def forget(self) -> None:
        self.recall.forget()


class Taught(NamedTuple):
    """The blend's answers for a stretch, which hold only in the rows that were `mixed`."""

    blend: Floats  # [row, class]
    quantiles: Floats  # [row, 1, quantile]
    incumbent: Floats  # [row, class], in the data's units
    mixed: Bools  # as they arrived


class _Members(NamedTuple):
    forecasts: Floats  # [row, class, member]
    mixed: Bools

    @classmethod
    def of(cls, rows: RecArray, ours: Floats, corrected: Floats, said: Floats) -> "_Members":
        """Ours stands in for one that is silent, and for a number that would be far for a label."""
        believed, helps = ~np.isnan(said[:, 0]), ~np.isnan(corrected[:, 0])
        if said.shape[1] == 1:
            bounds = np.where(rows["radius"] > 0, TOLERANCE * rows["radius"], np.inf)
            believed &= np.abs(said[:, 0] - rows["centre"]) <= bounds
        else:
            said = said + DOUBT * (ours - said)
        each = [ours, np.where(helps[:, None], corrected, ours), np.where(believed[:, None], said, ours)]
        return cls(side_by_side(np.array(each)), believed | helps)


def _on_arrival(mixed: Bools, recall: Recall | None, part: slice) -> Bools:
    """Whether each row was mixed when it was answered."""
    kept = mixed[:, None].astype(np.float64)
    if recall:
        recall.exchange("mixed", kept, part)
    return kept[:, 0] == 1


def _moved(ours: Prediction, by: Floats, scaled: Scaled) -> Floats:
    """Our `[row, quantile]` around another prediction, in the units that the models learn in."""
    band = ours.at(ours.quantiles)
    moved = by + (scaled.conversion.applied(band) if scaled.conversion else band)
    return np.where(scaled.encoded.rows["nonnegative"][:, None], np.maximum(moved, 0.0), moved)


class TrialBlend:
    """Predictions are in the units that the models learn in, unless a method says otherwise."""

    def __init__(self, models: Models, quantiles: Sequence[float]) -> None:
        self._models, self._task, self._quantiles = models, models.task, quantiles
        self.restore({})

    def restore(self, stored: Arrays) -> None:
        """After the run's models."""
        self._dims = self._models.dims
        self.corrector = Corrector(self._dims, section(stored, "corrector"))
        self._staleness = Staleness(1, self._task.probabilities > 0)
        if schedule := section(stored, "staleness"):
            self._staleness.restore(schedule, same_models=True)
        self.mix = self._mix_of(section(stored, BLEND))
        self._bands = BothBands(1, self._quantiles, self._dims.slots) if self._task.has_bands else None
        if self._bands:
            self._bands.restore(stored, [0])

    def _mix_of(self, stored: Arrays) -> Mix:
        return Mix(BLEND, 3, self._task.probabilities > 0, False, stored)

    def follows(self, *, fresh: bool = False) -> bool:
        """Whether the fresh mix answers."""
        return self._models.follows(fresh=fresh) or self._staleness.in_doubt

    def make_room(self) -> None:
        self._models.make_room()
        if self._models.dims[:3] != self._dims[:3]:
            self._dims = self._models.dims
            self.corrector.grow(self._dims)
            if self._bands:
                self._bands.grow(self._dims.slots)

    def incumbent(self, read: Floats, rows: RecArray, ours: Floats) -> Floats:
        """Its `[row, class]` in the data's units, from its cells. It has none where we have none."""
        task, known = self._task, rows["classes"]
        if task.probabilities:
            said = cells.as_probabilities(read, task.classes, known, task.positive, ours)
        else:
            said = cells.as_numbers(read)
        lacking = np.isnan(said[:, 0]) | (known == 0)
        said[lacking, :2], said[lacking, 2:] = np.nan, 0.0  # the same, however many classes come later
        return said

    def teach(self, scaled: Scaled, read: Floats, ours: Floats, recall: Recall | None) -> Taught:
        """Predict, then learn, a stretch that the run's models have just been through."""
        recall, rows, part = recall and _Apart(recall), scaled.encoded.rows, scaled.part
        given = self.incumbent(read, rows, ours)
        said = scaled.conversion.applied(given, part) if scaled.conversion else given
        members = _Members.of(rows, ours, self.corrector.run(scaled.encoded, said, recall, part), said)
        mixed = _on_arrival(members.mixed, recall, part)
        out, quantiles = np.empty_like(ours), np.zeros((len(rows), 0, 0))
        self.mix.run(teaching_only(rows, mixed), members.forecasts, out, recall, part)
        if self._bands:
            centres = np.empty((1, len(scaled.batch.rows)))
            centres[0, part] = np.where(mixed, out[:, 0], np.nan)
            quantiles = self._bands.fresh.run(scaled.batch, centres, recall, part)
        if (judged := self._models.judge.latest) and self.corrector.has_copy:
            self._judge(judged, said[judged.chosen])
        if scaled.restarts:
            self.restore({})
        elif self._models.judge.staleness.copy_is_due:
            self._freeze()
        return Taught(out, quantiles, given, mixed)

    def _freeze(self) -> None:
        if self._staleness.in_doubt:
            self.mix = self._mix_of(self.mix.fresh.state)
            if self._bands:
                self._bands.start_stored(self._dims.slots)
        self._staleness.copied()
        self.corrector.freeze()
        if self.corrector.has_copy:
            self.mix.freeze()

    def _judge(self, judged: Judged, said: Floats) -> None:
        rows, entries = judged.encoded
        members = _Members.of(rows, judged.answers, self.corrector.judge(judged.encoded, said), said)
        out = np.empty_like(said)
        self.mix.judge(teaching_only(rows, members.mixed), blinded(rows), members.forecasts, out)
        chosen = members.mixed.copy()
        chosen[members.mixed] = self._staleness.score(picked(rows, members.mixed), out[None, members.mixed])
        chosen &= judged.trusted
        if self._bands:
            self._bands.stored.run(Encoded(picked(rows, chosen), entries), out[chosen].T)

    def answer(
        self, scaled: Scaled, read: Floats, ours: Prediction, *, fresh: bool, bare: bool
    ) -> Prediction:
        """For rows without labels. Both predictions are in the data's units."""
        self.make_room()
        blind, conversion, follows = scaled.encoded, scaled.conversion, self.follows(fresh=fresh)
        own, said = ours.values, self.incumbent(read, blind.rows, ours.values)
        if conversion:
            own, said = conversion.applied(own), conversion.applied(said)
        members = _Members.of(blind.rows, own, self.corrector.answer(blind, said, fresh=follows), said)
        out, mixed, quantiles = np.empty_like(own), members.mixed, {}
        self.mix.answer(blind.rows, members.forecasts, out, fresh=follows)
        if ours.quantiles:
            if self._staleness.in_doubt and not fresh:
                around = _moved(ours, out - own, scaled)
            else:
                around = self._band(fresh=fresh).answer(blind, np.where(mixed, out.T, np.nan))[:, 0]
            around[ours.clipped] = np.nan
            if conversion:
                conversion.undo(around)
            each = zip(ours.quantiles.items(), around.T, strict=True)
            quantiles = {level: np.where(mixed, new, old) for (level, old), new in each}
        if conversion:
            conversion.undo(out, floored=not bare)
        return replace(ours, values=np.where(mixed[:, None], out, ours.values), quantiles=quantiles)

    def _band(self, *, fresh: bool) -> Bands:
        assert self._bands
        is_young = self._bands.stored.learnt[0] < FEW_ERRORS
        return self._bands.fresh if fresh or is_young else self._bands.stored

    def learnt(self) -> Arrays:
        """What the digest covers."""
        self.make_room()
        return nested(corrector=self.corrector.learnt(), blend=self.mix.fresh.state)

    def dump(self) -> Arrays:
        self.make_room()
        own = nested(corrector=self.corrector.dump(), blend=self.mix.dump(), staleness=self._staleness.dump())
        return own | (self._bands.dump() if self._bands else {})
