"""The one way from a record to its answer, for `predict`, `serve`, `load` and the estimators."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.data.values import Kind
from stream_learn.encoding import plain
from stream_learn.encoding.typical import Typical
from stream_learn.engine.answers import Answers
from stream_learn.engine.brought import BroughtFields
from stream_learn.engine.intake import Intake
from stream_learn.engine.past import Past
from stream_learn.engine.plain import ShortWay
from stream_learn.engine.reasons import Reasons
from stream_learn.engine.stand_ins import is_new
from stream_learn.schema import names, respelling


class Answering(Protocol):
    """One model, online or fitted, for rows that have their features."""

    def predict(self, rows: Rows, *, bare: bool = False) -> Prediction:
        """A `bare` prediction has no quantiles, and may be negative though no label was."""

    def typical(self) -> Typical | None:
        """Rows like those that were learnt."""

    def knows(self, column: str, level: str) -> bool:
        """Whether a learnt row may have had this level, or this `--by` key."""

    def always_had(self) -> Sequence[str]:
        """The columns that the learnt rows have all filled."""

    def short_way(self) -> ShortWay | None: ...


@runtime_checkable
class Sequential(Protocol):
    """A model that itself keeps something of the latest rows."""

    def in_turn(self) -> Answering:
        """One for rows that follow each other."""


class Predictor:
    """Predicting changes nothing, but the kernels have scratch space: threads must take turns.

    Make another once the model has gained a class or a slot.
    """

    def __init__(self, intakes: Sequence[Intake], model: Answering, answers: Answers) -> None:
        """There is an intake for each partition of a group."""
        self.past, self.model, self.answers = Past(intakes), model, answers
        self.schema, self.features = intakes[0].inputs.schema, intakes[0].features
        self.brought, options = BroughtFields(self.features), self.schema.options
        has_times = any(self.schema.columns[name].parts for name in self.schema.kinds())
        derives = self.features.expressions or self.features.forecasts
        needs_reading = derives or options.by or options.missing or has_times or self.past.joins
        self.short_way = None if needs_reading else model.short_way()

    def in_turn(self) -> "Predictor":
        """One for the rows of a source, which follow each other."""
        own = copy(self)
        if isinstance(self.model, Sequential):
            own.model = self.model.in_turn()
        return own

    def read(self, batch: Batch) -> Rows:
        """Away from Kafka, a row gives its key in a column `@key`."""
        if names.KAFKA_KEY in batch.columns:
            batch = replace(batch, envelope=batch.envelope | {"key": batch.columns[names.KAFKA_KEY]})
        return self.brought.read(self.schema, batch)

    def kind_of(self, field: str) -> Kind:
        return (self.brought.columns.get(field) or self.schema.columns[field]).kind

    def read_given(self, batch: Batch) -> Rows:
        """Rows that a caller has given, all of which must be usable."""
        respelling.check_naming(self.schema, batch)
        rows = self.read(batch)
        rows.insist()
        return rows

    def predict(self, rows: Rows, reasons: Reasons | None = None) -> Prediction:
        """Each row is taken as the very next."""
        return self.answer(self.past.ask(rows), reasons)

    def answer(self, rows: Rows, reasons: Reasons | None = None) -> Prediction:
        """For rows that a `Past` has given their features."""
        prediction = self.model.predict(rows)
        if reasons:
            prediction = self._explained(prediction, rows, reasons)
        unreached = self.features.unreached(rows)
        return prediction.without(*unreached) if unreached and unreached[0].any() else prediction

    def predict_plain(self, x: Mapping[Any, Any], reasons: Reasons | None = None) -> Prediction | None:
        """The same by the short way, if there is one for this row. It is good until the next."""
        prediction = self.short_way.answer(x) if self.short_way else None
        if prediction and reasons:
            return self._explained(prediction, plain.as_rows(x, self.schema), reasons)
        return prediction

    def reasons(self) -> Reasons:
        """What `predict` needs to explain. It is good until the model learns."""
        if self.features.forecasts:
            raise InputError("A run with --horizon cannot explain its forecasts.")
        if (typical := self.model.typical()) is None:
            raise InputError("This model cannot explain: it has kept no typical rows. Fit it again.")
        return self.past.intakes[0].task.reasons(self.features, typical)

    def _explained(self, prediction: Prediction, rows: Rows, reasons: Reasons) -> Prediction:
        return reasons.added(
            prediction, rows, self.answers.shown(prediction), partial(self.model.predict, bare=True)
        )

    def lacking(self, rows: Rows) -> list[str]:
        """The columns that lags or windows go by, and that none of these rows has."""
        needed = {name: rows.groups.get(name, rows.categories.get(name)) for name in self.schema.keyed}
        found = [name for name, keys in needed.items() if keys is None or (keys.codes < 0).all()]
        if self.features.timed and rows.time is not None and np.isnan(rows.time).all():
            found.append(str(self.schema.options.time))
        return found

    def missing_fields(self, rows: Rows) -> list[tuple[int, str]]:
        """Each row and column where a value is missing that the model has always had."""
        found, joined = [], self.past.joins.columns  # a request is not asked for those
        for name in (it for it in self.model.always_had() if it not in joined):
            parts = self.schema.columns[name].parts
            lacks = rows.lack(name if name in rows.numbers or not parts else f"{name}.{parts[0]}")
            found += [(row, name) for row in lacks.nonzero()[0].tolist()]
        return found

    def unknown_levels(self, rows: Rows) -> list[tuple[int, str, str]]:
        """Each row, column and level that the model has never met, which may be misspelt."""
        brought = self.brought.columns
        columns = {
            name: it for name, it in rows.categories.items() if name in self.schema.columns or name in brought
        }
        if (by := self.schema.options.by) and rows.keys:
            columns[by] = rows.keys
        found = []
        for name, levels in columns.items():
            knows = (self.brought if name in brought else self.model).knows
            for row in np.flatnonzero(is_new(name, levels, knows)).tolist():
                found.append((row, name, levels.names[levels.codes[row]].as_py()))
        return found
