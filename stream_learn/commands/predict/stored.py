"""`load`: a run, a snapshot or a fitted model, ready to predict."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from stream_learn.base.errors import InputError
from stream_learn.commands.predict import predicting
from stream_learn.commands.predict.opening import AnswerOptions, opened
from stream_learn.commands.predict.remarks import Remarks
from stream_learn.data import limits
from stream_learn.data.batch import Batch
from stream_learn.data.cells import array_of
from stream_learn.data.concat import concat
from stream_learn.data.frames import from_frame, index_columns, judged, width_of
from stream_learn.data.prediction import Prediction
from stream_learn.data.records import Record, batch_of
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

MOST_UNKNOWN = 10  # fields that are named in an answer
_STEP_ROWS, _STEP_EXPLAINED = 1000, 2  # that take some milliseconds
_READ_ONLY = ("features/", "timeline/", "held/", "repeats/", "joins/")  # arrays, while a model answers


class TooLarge(InputError):
    """The rows make too large a table."""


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
        self.joins, options = self._predictor.past.joins, self.schema.options
        parts = (options.target, options.id, options.weight, options.variance, options.time, options.by)
        known = (*self.schema.columns, *self.schema.keyed, *self.lags, *options.ignore, *filter(None, parts))
        self._known = set(map(names.fold, (*known, *self.joins.keys)))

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
        """With those levels of a pandas index that the model has learnt as columns."""
        index = {name: cells for name, cells in index_columns(X).items() if names.fold(name) in self._known}
        batch = from_frame(X)
        return replace(batch, columns=batch.columns | index)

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
        if prediction.base is not None:
            for row, answer in enumerate(answers):
                answer |= prediction.reasons(row)
        return answers

    def batch_of(self, rows: Sequence[Mapping[str, Any] | Sequence[Any]], ids: Sequence[Any] = ()) -> Batch:
        """The rows, with only a few of their unknown fields, since each would be a whole column."""
        for width in set(map(width_of, rows)):
            respelling.check_width(self.schema, width)
        records = [judged({"x": x}) for x in rows]
        cells = [record.cells for record in records if isinstance(record, Record)]
        given = dict.fromkeys(name for own in cells for name in own)
        left_out = self._surplus(list(given))
        if left_out:
            for own in cells:
                for name in left_out.intersection(own):
                    del own[name]
        if len(rows) * (len(given) - len(left_out)) > limits.MESSAGE_CELLS:
            raise TooLarge(f"The rows make more than {limits.MESSAGE_CELLS:,} cells. Send fewer at once.")
        batch = batch_of(records)
        return replace(batch, envelope={"id": array_of(ids)}) if any(it is not None for it in ids) else batch

    def _surplus(self, fields: list[str]) -> set[str]:
        """The unknown ones beyond those that an answer names. Parts of known columns are named first."""
        if len(fields) <= MOST_UNKNOWN or len(self.schema.columns) >= limits.REMEMBERED_COLUMNS:
            return set()
        unknown = self._unknown(fields)
        unknown.sort(key=lambda name: name.partition(".")[0] not in self.schema.columns)
        return set(unknown[MOST_UNKNOWN:])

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
            _name_missing_keys(answers, {name: keys[part] for name, keys in lacked.items()})
            if explain and (derived_names := [*self._predictor.features.names, *sorted(past.joins.columns)]):
                for answer, features in zip(answers, listed(derived, derived_names, part), strict=True):
                    answer["features"] = features
            yield answers

    def answers_within(self, prepared: Prepared, rows: Sequence[int]) -> list[dict[str, Any]]:
        """The same for some rows that a run has read and given their features, if it `reads_alike`."""
        chosen = np.array(rows)
        records = prepared.kept[chosen]
        answers = self._annotated(self.answer(prepared.rows[chosen]), prepared.read[records], strict=True)
        _name_missing_keys(
            answers, {name: it.take(records) for name, it in lacked_in(prepared.batch).items()}
        )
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
        for row, column, level in unknown_levels:
            answers[row].setdefault("unknown_levels", {})[column] = level
        for row, column in self._predictor.missing_fields(rows):
            answers[row].setdefault("missing_fields", []).append(column)
        if prediction.clipped is not None:
            for row in np.flatnonzero(prediction.clipped).tolist():
                answers[row]["clipped"] = True
        if prediction.withheld:
            withheld, reason = prediction.withheld
            for row in np.flatnonzero(withheld).tolist():
                answers[row]["reason"] = f"This row has no prediction: {reason}."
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
        return self._unknown(batch.columns)

    def _unknown(self, given: Iterable[str]) -> list[str]:
        bags = self.schema.nests()
        new = (name for name in given if name not in self.schema.columns and not name.startswith(bags))
        unmet = [
            name for name in new if names.fold(self._predictor.brought.respaced(name)) not in self._known
        ]
        return [name for name in unmet if self.schema.is_feature(name)]

    def tables(
        self, address: str, options: Options, *, explain: bool = False
    ) -> Iterator[dict[str, pa.Array]]:
        """Columns of predictions, with a row for every record of a source."""
        predictor = self._predictor.in_turn()

        def answer(derived: Rows) -> Prediction:
            with self._turn:
                return predictor.answer(derived, self._reasons if explain else None)

        return predicting.tables(predictor, self._remarks, self._source, address, options, answer)


def _name_missing_keys(answers: list[dict[str, Any]], lacked: dict[str, pa.StringArray]) -> None:
    for name, keys in lacked.items():
        for answer, key in zip(answers, keys.to_pylist(), strict=True):
            if key is not None:
                answer.setdefault("missing_keys", {})[name] = key
