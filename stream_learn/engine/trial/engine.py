"""The engine of a run with `--incumbent`. Its own models never see that column."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, nested, section
from stream_learn.data import values
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.encoding.encoded import Encoded
from stream_learn.engine.digest import digest
from stream_learn.engine.engine import Engine
from stream_learn.engine.insight import Insight
from stream_learn.engine.lineup import INCUMBENT, WITHOUT_INCUMBENT
from stream_learn.engine.recipe import Recipe
from stream_learn.engine.scaled import Scaled
from stream_learn.engine.scoring.board import Drift, Scoreboard
from stream_learn.engine.step import Predicted, Prepared, Step
from stream_learn.engine.thresholds import Thresholds
from stream_learn.engine.trial.blend import Taught, TrialBlend
from stream_learn.engine.trial.cells import Cells
from stream_learn.engine.waiting.log import Log
from stream_learn.learners.parts.learner import Learner
from stream_learn.learners.registry import BLEND, name_taken
from stream_learn.mixing.mix import Recall
from stream_learn.timeline.events import Events

_HIGHEST_THRESHOLD = 1.0  # of the incumbent. What it is sure of stays flagged, whatever the `--alert-rate`


class TrialEngine(Engine):
    """Its last series before the baselines are ours without the incumbent, the blend, and the incumbent."""

    beside: Scoreboard

    def __init__(self, recipe: Recipe, learners: Mapping[str, Learner]) -> None:
        super().__init__(recipe, learners)
        if taken := learners.keys() & {INCUMBENT, WITHOUT_INCUMBENT}:
            raise name_taken(taken.pop())
        self._column = str(self.schema.incumbent)
        self.names = [*map(_renamed, self.models.names), BLEND]
        scored = [*self.names, INCUMBENT]
        self._trio = slice(len(scored) - 3, len(scored))
        self.board = Scoreboard(
            [*scored, *self.task.baselines], self.task, recipe.threshold, recipe.quantiles
        )
        self.beside = Scoreboard(scored[self._trio], self.task, recipe.threshold)
        self.thresholds = Thresholds(scored, recipe.alert_rate, recipe.threshold)
        self._blend = TrialBlend(self.models, recipe.quantiles)
        self.insight = _TrialInsight(self, self._blend)
        self._cells = Cells(self._column, of_classes=self.task.probabilities > 0)
        self._waiting = Log()  # the cells of the rows that wait for a label
        self._playing = np.zeros((0, 2))  # those of the rows that `_play` is given

    def _learn(self, prepared: Prepared, hours: Floats) -> tuple[Predicted, Predicted, list[Drift]]:
        read = self._playing = self._cells.read(prepared.rows, in_turn=True)
        if self.late:
            if self._waiting.mostly_dead:
                self._waiting.compact()
            self._waiting.append(prepared.seqs, cells=read)
        own = prepared._replace(rows=prepared.rows.without(self._column))
        arrivals, taught, drifts = super()._learn(own, hours)
        ours, _, theirs = np.isnan(arrivals.predictions[self._trio, :, 0])
        if unusable := int(np.count_nonzero(theirs & ~ours & ~np.isnan(read).all(axis=1))):
            strays = self.counts.strays
            self.counts.strays = strays | {self._column: strays.get(self._column, 0) + unusable}
        return arrivals, taught, drifts

    def _play_held(self, events: Events) -> Predicted:
        """A row that has waited since before the trial has no cell."""
        lines = self._waiting.find(events)
        self._playing = np.full((len(events.seqs), 2), np.nan)
        if lines.here.any():
            self._playing[lines.here] = self._waiting["cells"][lines.at[lines.here]]
        self._waiting.remove(lines, events.leaves)
        return super()._play_held(events)

    def _play(self, encoded: Encoded, recall: Recall | None) -> tuple[Floats, Floats]:
        out = np.empty((len(self.board.series), len(encoded.rows), self.task.outputs))
        ours, blend, incumbent = out[self._trio]
        stretches, parts = list[Scaled](), list[Taught]()

        def follow(scaled: Scaled) -> None:
            stretches.append(scaled)
            parts.append(self._blend.teach(scaled, self._playing[scaled.part], ours[scaled.part], recall))

        self._blend.make_room()
        quantiles = self.models.teach(self.models.scale(encoded), out, recall, follow)
        whole = Taught(*map(np.concatenate, zip(*parts, strict=True)))
        if conversion := stretches[-1].conversion:
            conversion.undo(whole.blend)
            conversion.undo(whole.quantiles)
        blend[:], incumbent[:] = np.where(whole.mixed[:, None], whole.blend, ours), whole.incumbent
        if self.task.has_bands:
            band = np.where(whole.mixed[:, None, None], whole.quantiles, quantiles[:, -1:])
            quantiles = np.hstack([quantiles, band])
        self._baselines.run(encoded.rows, *out[-2:])
        return out, quantiles

    def _score(self, taught: Predicted, hours: Floats | None = None) -> list[Drift]:
        trio = self._trio
        taught.thresholds[-1:] = np.minimum(taught.thresholds[-1:], _HIGHEST_THRESHOLD)
        own = Predicted(
            *taught[:2], taught.predictions[trio], taught.quantiles[:, :0], taught.thresholds[trio]
        )
        shared = own.only(~np.isnan(own.predictions[:, :, 0].sum(axis=0)))
        self.beside.add(shared.rows, shared.predictions, self.positive, shared.quantiles, shared.thresholds)
        return super()._score(taught, hours)

    def predict(self, rows: Rows, *, fresh: bool = False, bare: bool = False) -> dict[str, Prediction]:
        scaled = self.models.blind(self.features.keyed(rows.without(self._column)), bare=bare)
        said = {_renamed(name): it for name, it in self.models.answer(scaled, fresh=fresh, bare=bare).items()}
        ours, read = said[self.names[-2]], self._cells.read(rows)
        return said | {BLEND: self._blend.answer(scaled, read, ours, fresh=fresh, bare=bare)}

    def threshold(self, name: str, *, fresh: bool = False) -> float:
        own = super().threshold(name, fresh=fresh)
        return min(own, _HIGHEST_THRESHOLD) if name == INCUMBENT else own

    def warnings(self, step: Step) -> Iterator[str]:
        yield from super().warnings(step)
        if self.task.probabilities and self._column in self.counts.strays:
            yield (
                f"Some cells of {self._column!r} are neither a probability from 0 to 1 nor a known class. "
                "They are counted, and their rows are answered without the incumbent."
            )

    def shortfall(self, name: str, *, fresh: bool = False) -> str | None:
        """Only our own models' stale copies are set against the constant."""
        if fresh or name in self.learners:
            return super().shortfall(name, fresh=fresh)
        warning = super().shortfall(BLEND) if name == WITHOUT_INCUMBENT else None
        return warning and warning.replace(BLEND, name, 1)

    def knows(self, column: str, level: str) -> bool:
        if column != self._column:
            return super().knows(column, level)
        return self.schema.class_named(level) in self.classes or not math.isnan(values.number(level))

    def digest(self) -> str:
        own = {} if any(it.pickled for it in self.learners.values()) else self._blend.learnt()
        return digest(self.models, self.features.dump()[1] | nested(trial=own))

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        names, arrays = super().dump()
        beside, scores = self.beside.dump()
        names["incumbent"] = self._column
        names["trial"] = {"has_fractions": self._cells.has_fractions, "beside": beside}
        waiting = self._waiting.dump() if self.late and len(self._waiting) else {}
        own = {"trial": self._blend.dump(), "scores/beside": scores, "held/trial": waiting}
        return names, arrays | nested(**own)

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """The trial starts cold unless the dump is of one with the same column."""
        if names.get("incumbent") != self._column:
            super().restore(_without_former(names), arrays)
            return self._blend.restore({})
        super().restore(names, arrays)
        self._blend.restore(section(arrays, "trial"))
        self._cells.has_fractions = names["trial"]["has_fractions"]
        self._waiting = Log(section(arrays, "held/trial"))
        if scores := section(arrays, "scores/beside"):
            self.beside.restore(names["trial"]["beside"], scores)
        return None


class _TrialInsight(Insight):
    def __init__(self, engine: Engine, blend: TrialBlend) -> None:
        super().__init__(engine.models, engine.recipe.inputs.dropped)
        self._blend, self._members = blend, [engine.names[-2], f"{INCUMBENT}, corrected", INCUMBENT]

    def leads(self) -> dict[str, dict[str, Any]]:
        shares = self._blend.mix.shares(fresh=self._blend.follows())
        own = {"leader": self._members[shares.argmax()], "share": float(shares.max())}
        return {_renamed(name): it for name, it in super().leads().items()} | {BLEND: own}


def _without_former(names: dict[str, Any]) -> dict[str, Any]:
    """A dump's names, such that the scores and the threshold of another incumbent are not taken up."""

    def hidden(part: dict[str, Any], key: str) -> dict[str, Any]:
        return part | {key: ["" if name == INCUMBENT else name for name in part[key]]}

    if "incumbent" not in names:
        return names
    return names | {
        "scores": hidden(names["scores"], "series"),
        "thresholds": hidden(names["thresholds"], "names"),
    }


def _renamed(name: str) -> str:
    return WITHOUT_INCUMBENT if name == BLEND else name
