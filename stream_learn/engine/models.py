"""Runs the models that share an encoder, and mixes their answers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, RecArray, capacity, nested, section
from stream_learn.base.cores import do_all
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.encoding.encoded import Encoded
from stream_learn.encoding.encoder import Encoder
from stream_learn.engine import lineup
from stream_learn.engine.judge import Judge
from stream_learn.engine.lineup import Lineup
from stream_learn.engine.model import Model
from stream_learn.engine.scaled import Scaled, check_not_diverged
from stream_learn.engine.tasks import Task
from stream_learn.learners.parts.learner import Dimensions, Learner
from stream_learn.learners.registry import BLEND
from stream_learn.mixing.bands import FEW_ERRORS, Bands, BothBands
from stream_learn.mixing.baseline import Baseline
from stream_learn.mixing.mix import Mix, Recall, side_by_side

_BASELINE = "baseline_"  # no model may have this name


class Models:
    """Its `members` are the learners' models and, under a blend, a baseline for that to fall back on.

    Predictions are `[name, row, class]`. The baseline's lie where the blend's will, until those replace them.
    """

    members: list[Model]
    blend: Mix | None
    dims: Dimensions

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        learners: Mapping[str, Learner],
        quantiles: Sequence[float] = (),
        *,
        storable: bool = True,
    ) -> None:
        """Unless `storable`, no stored mix and no band is kept, and every answer is fresh."""
        self.task, self.encoder, self.learners = task, encoder, lineup.checked(learners, task)
        self._quantiles, self._storable = quantiles, storable
        self.lineup = Lineup.of(self.learners)
        self.names = self.lineup.names
        self.blended = slice(len(self.lineup.shadows), None)  # of the members
        self._any_raw = any(learner.raw for learner in learners.values())
        self.restore(Lineup([]), {})

    def scale(self, encoded: Encoded) -> Iterator[Scaled]:
        """The batch in stretches that end where a copy is due. Each is scaled only when it is asked for.

        Unless the models are `storable`, another thread may do this for the next rows during `teach`.
        """
        conversion = self.encoder.units.convert(encoded) if self.encoder.units else None
        start = 0
        while True:
            rest = encoded.rows[start:]
            stop = start + (self.judge.staleness.until_copy(rest) if self._storable else len(rest))
            scaled = Scaled.by(self.encoder, encoded, slice(start, stop), conversion, raw_too=self._any_raw)
            yield scaled
            start = scaled.part.stop
            if start == len(encoded.rows):
                return

    def teach(
        self,
        stretches: Iterable[Scaled],
        out: Floats,
        recall: Recall | None = None,
        follow: Callable[[Scaled], None] | None = None,
    ) -> Floats:
        """Predict each row into `out`, then learn it if it has a weight. Return `[row, name, quantile]`.

        `follow` is called after each stretch, before the models start again or are copied.
        """
        self.make_room()
        said, parts = out[: len(self.names)], []
        for scaled in stretches:
            self._teach_stretch(scaled, out[:, scaled.part], recall)
            if self._bands:
                parts.append(self._bands.fresh.run(scaled.batch, said[:, :, 0], recall, scaled.part))
            if follow:
                follow(scaled)
            if scaled.restarts:
                self.restart(recall)
            elif self.judge.staleness.copy_is_due:
                self.judge.copy(self.encoder.scales)
        rows = scaled.batch.rows
        for model, predictions in zip(self.by_name.values(), out, strict=False):
            check_not_diverged(model, rows, predictions)
        quantiles = np.concatenate(parts) if parts else np.zeros((len(rows), 0, 0))
        if scaled.conversion:
            scaled.conversion.restore(rows)
            scaled.conversion.undo(said.swapaxes(0, 1))
            scaled.conversion.undo(quantiles)
        return quantiles

    def _teach_stretch(self, scaled: Scaled, out: Floats, recall: Recall | None) -> None:
        """No two jobs share an array that they use, so threads change no bit."""
        rows, part = scaled.encoded.rows, scaled.part
        slowest_first = sorted(zip(self.members, out, strict=False), key=lambda it: it[0].haste)
        jobs: list[Callable[[], None]] = [
            partial(model.run, scaled.taken_by(model), own, recall, part) for model, own in slowest_first
        ]
        if self._storable:
            jobs.append(partial(self.judge.run, scaled, self.task.outputs))
        do_all(jobs, len(rows))
        if self.blend:
            forecasts = side_by_side(out[: len(self.members)][self.blended])
            self.blend.run(rows, forecasts, out[len(self.by_name)], recall, part)

    def follows(self, *, fresh: bool = False) -> bool:
        """Whether the fresh mix answers, as it also does for a stored one that is in doubt."""
        return fresh or not self._storable or self.judge.staleness.in_doubt

    def predict(self, rows: Rows, *, fresh: bool, bare: bool = False) -> dict[str, Prediction]:
        """Each model's answer for rows whose labels go unseen. A `bare` one has no quantiles or floor."""
        return self.answer(self.blind(rows, bare=bare), fresh=fresh, bare=bare)

    def blind(self, rows: Rows, *, bare: bool) -> Scaled:
        blind = replace(rows, weight=np.zeros(len(rows)))
        no_labels, never = np.full(len(rows), np.nan), np.zeros(len(rows), np.bool_)
        [scaled] = self.scale(self.encoder.lay_out(blind, no_labels, grows=never))
        scaled.encoded.rows["nonnegative"] &= not bare
        return scaled

    def answer(self, scaled: Scaled, *, fresh: bool, bare: bool) -> dict[str, Prediction]:
        self.make_room()
        encoded = scaled.encoded
        out = np.empty((len(self.names), len(encoded.rows), self.task.outputs))
        follows = self.follows(fresh=fresh)
        for model, predictions in zip(self.members, out, strict=True):
            model.answer(scaled.taken_by(model), predictions, fresh=follows)
        if self.blend:
            self.blend.answer(encoded.rows, side_by_side(out[self.blended]), out[-1], fresh=follows)
        clipped = encoded.rows["clipped"] & (not all(learner.raw for learner in self.learners.values()))
        bands = None if bare else self.bands(fresh=fresh)
        each = self._around(bands, scaled, out[:, :, 0], clipped) if bands else [{}] * len(out)
        if scaled.conversion:
            scaled.conversion.undo(out.swapaxes(0, 1), floored=not bare)
        return {
            name: Prediction(values, self.task.named_outputs(), quantiles, clipped)
            for name, values, quantiles in zip(self.names, out, each, strict=True)
        }

    def bands(self, *, fresh: bool) -> Bands | None:
        if not self._bands:
            return None
        return self._bands.fresh if fresh else self._bands.stored

    def _around(
        self, bands: Bands, scaled: Scaled, centres: Floats, clipped: Bools
    ) -> list[dict[float, Floats]]:
        """Each model's quantiles. A clipped row gets none: they would be those of another row."""
        said = bands.answer(scaled.encoded, centres)
        for at, model in enumerate(self.by_name.values()):
            if bands.learnt[at] >= FEW_ERRORS:
                continue
            exact = model.quantiles(scaled.taken_by(model), centres[at], bands.levels)
            if exact is not None:
                said[:, at] = exact
        said[clipped] = np.nan
        if scaled.conversion:
            scaled.conversion.undo(said)
        return [dict(zip(bands.levels, own.T, strict=True)) for own in said.swapaxes(0, 1)]

    def warm_up(self, no_rows: RecArray) -> None:
        """Call the kernels that `teach` does not, for no rows."""
        self.judge.warm_up(no_rows, self.task.outputs)

    def worse_than_constant(self) -> list[str]:
        """The models whose stale copies have lastingly lost to the mean or the majority."""
        named = zip(self.names, self.judge.staleness.worse_than_constant(), strict=True)
        return [name for name, worse in named if worse]

    def make_room(self) -> None:
        """Grow the learners to the slots and classes that are now known."""
        dims = self._dimensions()
        if dims[:3] == self.dims[:3]:
            return
        self.dims = dims
        for model in self.members:
            model.grow(dims)
        if self._bands:
            self._bands.grow(dims.slots)

    def _dimensions(self) -> Dimensions:
        slots = self.encoder.slots
        return Dimensions(capacity(len(slots)), self.task.probabilities, self.task.positive, slots.names)

    def expect_features(self) -> None:
        for model in self.members:
            model.expect_features(len(self.encoder.slots))

    def restart(self, recall: Recall | None = None) -> None:
        """The labels have changed for good."""
        for model in self.members:
            if not model.learner.raw:
                model.reset()
        self._start_mixing({})
        if recall:
            recall.forget()

    def _start_mixing(self, stored_blend: Arrays) -> None:
        classes = self.task.probabilities > 0
        size = len(self.members[self.blended])
        self.blend = Mix(BLEND, size, classes, False, stored_blend) if self.lineup.has_blend else None
        self._bands: BothBands | None = None
        if self._storable and self.task.has_bands:
            self._bands = BothBands(len(self.names), self._quantiles, self.dims.slots)
        self.judge = Judge(self.members, self.blend, self.bands(fresh=False), self.blended)

    def dump(self) -> Arrays:
        self.make_room()
        parts = {f"learner{i}": model.dump() for i, model in enumerate(self.members)}
        parts |= {"blend": self.blend.dump() if self.blend else {}, "staleness": self.judge.dump()}
        return nested(**parts) | (self._bands.dump() if self._bands else {})

    def restore(self, before: Lineup, stored: Arrays) -> None:
        """After the encoder and the task, take up the `dump` of those models. Others start cold."""
        self.dims = self._dimensions()
        learners = self.learners | ({_BASELINE: Baseline()} if self.lineup.has_blend else {})
        own = {name: section(stored, f"learner{i}") for i, name in enumerate([*before.learners, _BASELINE])}
        self.members = [Model(name, learner, self.dims, own.get(name)) for name, learner in learners.items()]
        self.by_name = dict(zip(self.learners, self.members, strict=False))
        self._start_mixing(section(stored, BLEND) if before.mixed == self.lineup.mixed else {})
        places = [before.names.index(name) if name in before.names else None for name in self.names]
        if self._bands:
            self._bands.restore(stored, places)
        if schedule := section(stored, "staleness"):
            self.judge.restore(schedule, same_models=before.names == self.names)
            for model in self.members:
                if not own.get(model.name):
                    model.freeze()
            if self.blend and before.mixed != self.lineup.mixed:
                self.blend.freeze()
