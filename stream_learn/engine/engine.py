"""The engine's public face: a batch of records in, predictions out, and the state moved on.

Everything here obeys the one rule: the state depends on the settings and the sequence of records, and
not on how they are cut into batches.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import convert

from stream_learn.alarms.watch import Shift, Watch
from stream_learn.alarms.week import hours_of
from stream_learn.base.arrays import Arrays, Floats, nested, section
from stream_learn.base.compiling.together import compiling_together
from stream_learn.base.cores import do_all
from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.data.prediction import Prediction, with_bounds
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoded import Encoded
from stream_learn.encoding.encoder import Encoder
from stream_learn.engine import advice, effects
from stream_learn.engine.admission import Counts, admit
from stream_learn.engine.answers import column_of, numbers
from stream_learn.engine.digest import digest
from stream_learn.engine.hidden_ids import HiddenIds
from stream_learn.engine.insight import Insight
from stream_learn.engine.intake import Intake
from stream_learn.engine.lineup import Lineup
from stream_learn.engine.models import Models
from stream_learn.engine.recipe import Recipe
from stream_learn.engine.scoring import verdicts
from stream_learn.engine.scoring.baselines import Baselines
from stream_learn.engine.scoring.board import Drift, Scoreboard
from stream_learn.engine.step import Predicted, Prepared, Step
from stream_learn.engine.thresholds import Alert, Alerts, Thresholds
from stream_learn.engine.waiting.held import Held
from stream_learn.learners.parts.learner import Learner
from stream_learn.mixing.mix import Recall
from stream_learn.schema.classes import NEGATIVE
from stream_learn.timeline.events import Events
from stream_learn.timeline.repeats import Repeats
from stream_learn.timeline.timeline import Timeline

_LATE_CLASS = 1000  # rows


class Engine:
    beside: Scoreboard | None = None  # under `--incumbent`: it and ours, on the rows that have both

    def __init__(self, recipe: Recipe, learners: Mapping[str, Learner], *, storable: bool = True) -> None:
        """Unless it is `storable`, it answers only for the very next row, and without bands."""
        self.recipe, self.schema, self.storable = recipe, recipe.inputs.schema, storable
        self.intake = Intake(recipe.inputs)
        self.task, self.features = self.intake.task, self.intake.features
        self.encoder = Encoder(self.schema, recipe.max_features)
        self.models = Models(self.task, self.encoder, learners, recipe.quantiles, storable=storable)
        self.learners, self.names = self.models.learners, self.models.names
        self.shadows = self.models.lineup.shadows
        self.insight = Insight(self.models, recipe.inputs.dropped)
        self.board = Scoreboard(
            [*self.names, *self.task.baselines], self.task, recipe.threshold, recipe.quantiles
        )
        self.thresholds = Thresholds(self.names, recipe.alert_rate, recipe.threshold)
        self.watch, self.counts = Watch(self.schema, recipe.max_features), Counts()
        self._hours = np.full(1, np.nan)  # of the latest row, by which late labels are dated
        self.repeats = Repeats(by_id_alone=self.schema.changes, with_labels=not self.timeline.labels_apart)
        self._held, self._baselines, self._hidden_ids = Held(), Baselines(), HiddenIds()

    def step(self, batch: Batch) -> Step:
        """Predict each row as it arrives, and learn and score each as it leaves the timeline."""
        prepared = self.prepare(batch)
        hours = hours_of(prepared.rows, self.schema)
        first = self.timeline.arrived - len(prepared.kept)
        learn = partial(self._learn, prepared, hours)
        watch = partial(self.watch.add, prepared.read, prepared.kept, first, hours)
        (arrivals, taught, drifts), shifts = do_all([learn, watch], len(batch))  # neither changes the rows
        return Step(prepared, arrivals, taught, drifts, shifts)

    def _learn(self, prepared: Prepared, hours: Floats) -> tuple[Predicted, Predicted, list[Drift]]:
        """The rows that have arrived, those that were taught, and the drift in their errors."""
        rows, events = prepared.rows, prepared.events
        if not self.late:
            encoded = self.encoder.lay_out(rows, events.y, grows=rows.weight > 0)
            out, quantiles = self._play(encoded, None)
            thresholds = self.thresholds.of(out[:, :, self.task.watched_output])
            played = Predicted(events.seqs, encoded.rows, out, quantiles, thresholds)
            return played, played, self._score(played, hours)
        encoded = self.encoder.lay_out(rows, events.y[events.arrives], grows=np.ones(len(rows), np.bool_))
        if self.timeline.labels_apart:
            offered = prepared.read.offered
            encoded.rows["given"] = 1.0 if offered is None else offered[prepared.kept]
        self._held.add(encoded, prepared.seqs)
        events = events.only(events.arrives | events.leaves)
        played = self._play_held(events)
        hours = np.concatenate([self._hours, hours])
        self._hours = hours[-1:].copy()
        return played.only(events.arrives), played, self._score(played, hours[np.cumsum(events.arrives)])

    def prepare(self, batch: Batch) -> Prepared:
        """The part of a step that comes before the encoder. It moves the timeline and the features on."""
        return admit(batch, self.intake, self.repeats, self.counts)

    def flush(self) -> Predicted | None:
        """Learn the labels that are here but held back, because the source has ended."""
        if not self.timeline.holds_labels:
            return None
        events = self.intake.flush()
        taught = self._play_held(events.only(events.leaves))
        self._score(taught)
        return taught

    def _play_held(self, events: Events) -> Predicted:
        played = self._held.play(events, self._play)
        scores = played.predictions[:, :, self.task.watched_output]
        return played._replace(thresholds=self.thresholds.of_late(scores, events))

    def _play(self, encoded: Encoded, recall: Recall | None) -> tuple[Floats, Floats]:
        out = np.empty((len(self.board.series), len(encoded.rows), self.task.outputs))
        quantiles = self.models.teach(self.models.scale(encoded), out, recall)
        self._baselines.run(encoded.rows, *out[-2:])
        return out, quantiles

    def _score(self, taught: Predicted, hours: Floats | None = None) -> list[Drift]:
        return self.board.add(
            taught.rows, taught.predictions, self.positive, taught.quantiles, taught.thresholds, hours
        )

    def predict(self, rows: Rows, *, fresh: bool = False, bare: bool = False) -> dict[str, Prediction]:
        """Each model's answer for rows that have their derived features. Nothing is learnt.

        A `fresh` answer is for the very next row. Any other is that of the stored mix.
        A `bare` one has no quantiles, and may be negative though no label was.
        """
        return self.models.predict(self.features.keyed(rows), fresh=fresh, bare=bare)

    def threshold(self, name: str, *, fresh: bool = False) -> float:
        """Of this model, for the very next row or else for as long as it is stored."""
        return self.thresholds.now(name, fresh=fresh)

    @property
    def alert_count(self) -> int | None:
        """Of the model that answers, if the run raises any."""
        budget = self.thresholds.budgets.get(self.names[-1])
        return budget.alerts if budget else None

    def alerts(self) -> Alerts | None:
        count = self.alert_count
        return None if count is None else Alerts(count=count, threshold=self.threshold(self.names[-1]))

    def alerts_in(self, step: Step) -> list[Alert]:
        """The anomalies among its rows."""
        return []

    def written(self, step: Step) -> dict[str, pa.Array]:
        """The columns of each row's label, and of what every model said before it learnt the row."""
        y, said, asked = step.prepared.rows.y, step.arrivals, self.recipe.quantiles
        columns = {"y": y.text() if isinstance(y, Levels) else numbers(y)}
        for at, name in enumerate(self.names):
            threshold: Any = said.thresholds[at] if len(said.thresholds) else self.recipe.threshold
            answers = self.task.answers(self.classes, asked, threshold, self.singles_out)
            columns |= answers.columns_beside(name, said.predictions[at], said.rows["classes"])
        for level in asked:
            columns[column_of(level)] = numbers(said.quantiles[:, -1, with_bounds(asked).index(level)])
        return columns

    def warm_up(self) -> None:
        """Load the kernels, or compile them all at once."""
        no_rows = Rows(np.zeros(0), np.zeros(0))
        with compiling_together():
            nothing = self.encoder.lay_out(no_rows, np.zeros(0), np.zeros(0, np.bool_))
            self._score(Predicted(np.zeros(0, np.int64), nothing.rows, *self._play(nothing, None)))
            self.models.warm_up(nothing.rows)
            self.watch.warm_up()

    def with_effects(self, shifts: Sequence[Shift]) -> list[Shift]:
        """Each with how far it moves the answers of the model as it is now."""
        if not shifts:
            return []
        rows = effects.made_up(self.insight.features(), self.insight.levels(self.features))
        return [shift | {"effect": effects.effect(shift, rows, self._answer_to)} for shift in shifts]

    def _answer_to(self, made_up: Rows) -> Floats:
        rows = replace(made_up, numbers=dict(made_up.numbers), categories=dict(made_up.categories))
        self.features.restate(rows)
        return self.predict(rows, bare=True)[self.names[-1]].values

    def warnings(self, step: Step) -> Iterator[str]:
        """What seems to be going wrong, after this step."""
        yield from advice.after(step, self.intake, self.encoder, self.singles_out)
        yield from advice.on_ids(self._hidden_ids, step.prepared.rows, self.schema)
        yield from self.timeline.warnings()
        for name in self.counts.missing_keys:
            yield (
                f"The table of --join lacks some rows' {name!r}, or had it only after their time. Its "
                "columns are missing in those rows, which `missing_keys` counts."
            )
        if step.prepared.repeated:
            yield "Some rows came again, with the same id. Each counts once."

    def check_labels(self, *, ended: bool = False) -> None:
        """Raise if they seem to be positives alone, from which a model would learn to flag every row."""
        only = self.timeline.only_label(ended=ended)
        if only is not None and self.classes and (name := self.classes[int(only)]).lower() not in NEGATIVE:
            raise InputError(
                f"Every label so far is {name!r}, and many rows get none. If no label means the other class, "
                "start a run with --default-label, which names that class, and --label-wait."
            )

    def verdicts(self) -> Iterator[str]:
        """What the scores so far would hide."""
        yield from verdicts.on_scores(self.board, self.rows if self.late else 0)
        if warning := self.shortfall(self.names[-1]) or self.shortfall(self.names[-1], fresh=True):
            yield warning

    def shortfall(self, name: str, *, fresh: bool = False) -> str | None:
        """A warning, if this model's answers have lastingly been worse than a constant."""
        worse = verdicts.trails(self.board, name) if fresh else name in self.models.worse_than_constant()
        return verdicts.worse_than_constant(name, self.task) if worse else None

    @property
    def timeline(self) -> Timeline:
        return self.intake.timeline

    @property
    def late(self) -> bool:
        return self.timeline.late

    @property
    def rows(self) -> int:
        """How many rows have been learnt."""
        return self.encoder.rows

    @property
    def clipped(self) -> int:
        return self.encoder.clipped

    @property
    def unlabelled(self) -> int:
        return self.timeline.arrived - self.rows - len(self._held)

    @property
    def waiting(self) -> dict[str, int]:
        """How many rows and labels wait, and what became of the others."""
        return self.timeline.counts()

    @property
    def progress(self) -> int:
        """The rows learnt or, where labels come late, the rows arrived."""
        return self.timeline.arrived if self.late else self.rows

    @property
    def decided(self) -> int:
        """The `progress` up to which no row can still get the default label."""
        return self.timeline.first_undecided() if self.late else self.rows

    @property
    def classes(self) -> list[str]:
        return self.task.classes

    @property
    def positive(self) -> int:
        return self.task.positive

    @property
    def singles_out(self) -> bool:
        """Whether probabilities and rankings concern the positive class, against all others.

        They do for two classes, if a flag says so, and if the third came so late that it may be a slip.
        """
        asked = (
            self.schema.positive is not None or self.recipe.threshold != 0.5 or bool(self.recipe.alert_rate)
        )
        return asked or len(self.classes) <= 2 or (self.counts.third_class or 0) >= _LATE_CLASS

    def knows(self, column: str, level: str) -> bool:
        """Whether a learnt row may have had this level, or this `--by` key."""
        slots = self.encoder.slots
        if column == slots.by:
            return level in self.features.keys
        return len(slots.names) == slots.cap or slots.find(f"{column}={level}") is not None

    def digest(self) -> str:
        return digest(self.models, self.features.dump()[1])

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        names, arrays = self.intake.dump()
        names["encoder"], encoder = self.encoder.dump()
        names["scores"], scores = self.board.dump()
        names["watch"], watch = self.watch.dump()
        names["thresholds"], thresholds = self.thresholds.dump()
        names |= {
            "counts": self.counts,
            "learners": list(self.learners),
            "shadows": self.shadows,
            "quantiles": list(self.recipe.quantiles),
        }
        held = self._held.dump() if self.late else {}
        arrays |= nested(
            encoder=encoder, model=self.models.dump(), held=held, scores=scores, repeats=self.repeats.dump()
        )
        arrays |= nested(watch=watch, thresholds=thresholds)
        return names, arrays | {"baselines": self._baselines.state, "hours": self._hours}

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        """Take up a `dump`. Learners, scores, waiting rows or a watch that are not in it start cold."""
        before = Lineup(names["learners"], names["shadows"])
        self.intake.restore(names, arrays)
        self.encoder.restore(names["encoder"], section(arrays, "encoder"))
        self.models.restore(before, section(arrays, "model"))
        if held := section(arrays, "held"):
            same_answers = before == self.models.lineup and names["quantiles"] == list(self.recipe.quantiles)
            same_answers &= names.get("incumbent") == self.schema.incumbent
            self._held.restore(held, with_answers=same_answers)
        if scores := section(arrays, "scores"):
            self.board.restore(names["scores"], scores)
        if watch := section(arrays, "watch"):
            self.watch.restore(names["watch"], watch)
        if thresholds := section(arrays, "thresholds"):
            self.thresholds.restore(names["thresholds"], thresholds, with_waiting=bool(held))
        self._hours = arrays["hours"]
        self.repeats.restore(section(arrays, "repeats"))
        self._baselines.state, self.counts = arrays["baselines"], convert(names["counts"], Counts)
