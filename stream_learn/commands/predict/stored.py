"""`load`: a run, a snapshot or a fitted model, ready to predict."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from stream_learn.base.errors import InputError
from stream_learn.commands.predict import notes, predicting
from stream_learn.commands.predict.fields import Fields
from stream_learn.commands.predict.opening import AnswerOptions, opened
from stream_learn.commands.predict.remarks import Remarks
from stream_learn.data.batch import Batch
from stream_learn.data.concat import concat
from stream_learn.data.frames import judged, width_of
from stream_learn.data.prediction import Prediction
from stream_learn.data.records import batch_of
from stream_learn.data.rows import Rows
from stream_learn.engine.answers import listed, native
from stream_learn.engine.brought import brought_by
from stream_learn.engine.past import Past
from stream_learn.engine.reasons import Reasons
from stream_learn.engine.step import Prepared
from stream_learn.features.joins.joins import lacked_in
from stream_learn.pipeline.settings import Options
from stream_learn.runs import find
from stream_learn.runs.find import Found
from stream_learn.runs.format import Snapshot
from stream_learn.runs.places import Place, place
from stream_learn.schema import Schema, names, respelling

_STEP_ROWS, _STEP_EXPLAINED = 1000, 2  # that take some milliseconds
_READ_ONLY = ("features/", "timeline/", "held/", "repeats/", "joins/")  # arrays, while a model answers


def load(
    path: str | os.PathLike[str] | Place,
    model: str | None = None,
    *,
    threshold: float | None = None,
    allow_pickle: bool = False,
    fresh: bool = False,
) -> "StoredModel":
    """Open a run's newest snapshot, a given snapshot, or a fitted model.

    `model` is a name, by default `blend` where there is one. A snapshot that holds a River model needs
    `allow_pickle`, because loading it can run any code. With `fresh`, a run answers as for the very next row,
    with what its last few labels suggest.
    """
    return StoredModel(find.newest(place(path)), AnswerOptions(model, threshold, allow_pickle, fresh))


class StoredModel:
    """A model that no longer learns. For lags and windows, rows follow on from the model's last.

    Threads may share one, and it can be pickled.
    """

    def __init__(self, found: Sequence[Found], choice: AnswerOptions) -> None:
        self._found, self.choice = found, choice
        model = opened(found, choice)
        self._predictor, self.name, self.classes, self.threshold, self._source, self.runs, self.fitted = model
        self._turn, self._remarks = threading.Lock(), Remarks(self._predictor)
        self.snapshot = ",".join(str(path) for path, _ in found)
        self.schema, self.lags = self._predictor.schema, self._predictor.features.bringable
        self.joins, self._fields = self._predictor.past.joins, Fields(self._predictor)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredModel, (self._found, self.choice)

    @cached_property
    def twin(self) -> "StoredModel":
        """The same model, for a thread that is not to take turns with this one's."""
        found = []
        for path, (manifest, arrays) in self._found:
            own = {name: it if name.startswith(_READ_ONLY) else it.copy() for name, it in arrays.items()}
            found.append((path, Snapshot(manifest, own)))
        return StoredModel(found, self.choice)

    def warm_up(self) -> None:
        """Load the kernels, so that no caller waits for them."""
        with self._turn:
            self._predictor.predict(self._predictor.read(batch_of([judged({"x": {}})])))
            self._predictor.predict_plain({})

    def predict_one(self, x: Mapping[str, Any] | Sequence[Any]) -> Any:
        """A number or a class, or None if the model has nothing to say."""
        return self._answer(x)["prediction"]

    def predict_proba_one(self, x: Mapping[str, Any] | Sequence[Any]) -> dict[Any, float]:
        """Each class's probability."""
        if self.schema.task != "classification":
            raise InputError(f"A model for {self.schema.task} has no probabilities. Use predict_one.")
        found = self._answer(x)["probabilities"]
        return {native(name): probability for name, probability in found.items()}

    def explain_one(self, x: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
        """The whole answer, with a `base` and `effects` that add up to its `prediction` or `probability`."""
        return self._answer(x, explain=True)

    def _answer(self, x: Mapping[str, Any] | Sequence[Any], *, explain: bool = False) -> dict[str, Any]:
        return self.plain_answer(x, explain=explain) or self.answers(self.batch_of([x]), explain=explain)[0]

    def predict_many(self, X: Any) -> Any:
        """An array of predictions for the rows of a data frame or a two-dimensional array."""
        respelling.check_width(self.schema, width_of(X, 1))
        return np.array([answer["prediction"] for answer in self.answers(self.batch_of_frame(X))])

    def batch_of_frame(self, X: Any) -> Batch:
        return self._fields.batch_of_frame(X)

    def plain_answer(self, x: Any, *, explain: bool = False) -> dict[str, Any] | None:
        """The same as `answers` gives, and far sooner. None unless the model knows every value."""
        with self._turn:
            prediction = self._predictor.predict_plain(x, self._reasons if explain else None)
            return None if prediction is None else self.worded(prediction)[0]

    @cached_property
    def _reasons(self) -> Reasons:
        return self._predictor.reasons()

    def worded(self, prediction: Prediction) -> list[dict[str, Any]]:
        answers = self._predictor.answers.worded(prediction)
        notes.add_reasons(answers, prediction)
        return answers

    def batch_of(self, rows: Sequence[Mapping[str, Any] | Sequence[Any]], ids: Sequence[Any] = ()) -> Batch:
        return self._fields.batch_of(rows, ids)

    def answers(
        self, batch: Batch, *, strict: bool = False, explain: bool = False, past: Past | None = None
    ) -> list[dict[str, Any]]:
        """For each record its `prediction`, and its `probabilities` or `lower` and `upper` if there are any.

        A value that is not of its column's kind counts as missing, or under `strict` is an error.
        A `past` takes the place of the snapshot's.
        """
        steps = self.answering(batch, strict=strict, explain=explain, past=past)
        return [answer for step in steps for answer in step]

    def answering(
        self, batch: Batch, *, strict: bool = False, explain: bool = False, past: Past | None = None
    ) -> Iterator[list[dict[str, Any]]]:
        """The same, a few at a time."""
        past = past or self._predictor.past
        if self.joins and not strict and not any(names.find(key, batch.columns) for key in self.joins.keys):
            self._remarks.warn(f"--join goes by {names.listed(self.joins.keys)}, which the rows lack.")
        batch = past.joined(batch)
        rows, lacked = self.read(batch, strict=strict), lacked_in(batch)
        self._check_past(rows, past, strict=strict)
        derived, step = past.derive(rows), _STEP_EXPLAINED if explain else _STEP_ROWS
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            own, with_features = (rows, derived) if len(rows) <= step else (rows[part], derived[part])
            prediction = self.answer(with_features, explain=explain)
            self._remarks.on_answered(rows, prediction)
            answers = self._annotated(prediction, own, strict=strict)
            notes.add_missing_keys(answers, {name: keys[part] for name, keys in lacked.items()})
            if explain and (derived_names := [*self._predictor.features.names, *sorted(past.joins.columns)]):
                for answer, features in zip(answers, listed(derived, derived_names, part), strict=True):
                    answer["features"] = features
            yield answers

    def answers_within(self, prepared: Prepared, rows: Sequence[int]) -> list[dict[str, Any]]:
        """The same for some rows that a run has read and given their features, if it `reads_alike`."""
        chosen = np.array(rows)
        records = prepared.kept[chosen]
        answers = self._annotated(self.answer(prepared.rows[chosen]), prepared.read[records], strict=True)
        lacked = {name: keys.take(records) for name, keys in lacked_in(prepared.batch).items()}
        notes.add_missing_keys(answers, lacked)
        return answers

    def reads_alike(self, schema: Schema, batch: Batch) -> bool:
        """Whether a later schema of its run makes the same rows of this batch."""
        is_same = schema.columns == self.schema.columns and schema.spellings == self.schema.spellings
        return is_same and not self.unknown(batch)

    def read(self, batch: Batch, *, strict: bool = False) -> Rows:
        """The rows, all of which must be usable."""
        rows = self._predictor.read_given(batch)
        self._check_fields(batch, rows, strict=strict)
        if strict and self._needs_past(rows) and (fault := self.schema.other_unit(rows.time)):
            raise InputError(fault)
        return rows

    def read_source(self, address: str, options: Options) -> Rows:
        """All its rows, which must be usable."""
        with predicting.opened_as_learnt(self._predictor, address, options) as (_, _, batches):
            return self.read(concat(list(filter(len, batches))))

    @property
    def past(self) -> Past:
        """The snapshot's."""
        return self._predictor.past

    def columns(self, prediction: Prediction) -> dict[str, pa.Array]:
        """As `predict` prints them."""
        return self._predictor.answers.columns(prediction)

    def answer(self, derived: Rows, *, explain: bool = False) -> Prediction:
        """For rows that have their features."""
        with self._turn:
            return self._predictor.answer(derived, self._reasons if explain else None)

    def _annotated(self, prediction: Prediction, rows: Rows, *, strict: bool) -> list[dict[str, Any]]:
        answers, unknown_levels = self.worded(prediction), self._predictor.unknown_levels(rows)
        if not strict:
            self._remarks.on_levels(unknown_levels)
        notes.add_unknown_levels(answers, unknown_levels)
        notes.add_missing_fields(answers, self._predictor.missing_fields(rows))
        notes.add_doubts(answers, prediction)
        return answers

    def _check_fields(self, batch: Batch, rows: Rows, *, strict: bool) -> None:
        unknown = self.unknown(batch)
        if strict:
            wholes = map(self._predictor.brought.respaced, names.wholes(unknown))
            flattened = [it for it in wholes if it in self.schema.columns or it in self.lags]
            for name in (*rows.strays, *flattened):
                raise InputError(f"The field {name!r} must be a {self._predictor.kind_of(name)}, or null.")
        self._remarks.on_strays(rows)
        if not strict and batch.columns and len(unknown) == len(batch.columns):
            self._remarks.warn(f"The model knows none of {names.listed(unknown)}. Check the names.")

    def _needs_past(self, rows: Rows) -> bool:
        return brought_by(rows, self._predictor.features) != self.lags

    def _check_past(self, rows: Rows, past: Past, *, strict: bool) -> None:
        """Whether the lags and windows that the rows do not bring can be worked out."""
        if not self._needs_past(rows):
            return
        if lacking := self._predictor.lacking(rows):
            self._remarks.warn(f"Lags or windows go by {names.listed(lacking)}, which some rows lack.")
        if len(rows) > 1 and not (strict or past.in_turn(rows)):
            self._remarks.warn(
                "These rows begin before the model's last, so each is taken by itself, and lags and windows "
                "do not see the other rows. The predict command reads them in turn."
            )

    def unknown(self, batch: Batch) -> list[str]:
        """The columns that the model has never met, which may be misspelt."""
        return self._fields.unknown(batch.columns)

    def tables(
        self, address: str, options: Options, *, explain: bool = False
    ) -> Iterator[dict[str, pa.Array]]:
        """Columns of predictions, with a row for every record of a source."""
        predictor = self._predictor.in_turn()

        def answer(derived: Rows) -> Prediction:
            with self._turn:
                return predictor.answer(derived, self._reasons if explain else None)

        return predicting.tables(predictor, self._remarks, self._source, address, options, answer)
