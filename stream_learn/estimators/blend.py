"""The models of a run, in memory: they learn batches, and answer as a stored run does."""

import io
import logging
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stream_learn.base.errors import InputError
from stream_learn.base.grammar import counted
from stream_learn.data.batch import Batch
from stream_learn.data.concat import concat
from stream_learn.data.limits import HEAD
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.engine.engine import Engine
from stream_learn.engine.predictor import Predictor
from stream_learn.engine.recipe import Inputs, Recipe
from stream_learn.estimators.common import predictor_of
from stream_learn.formats.arrow import decode_arrow, encode_arrow, table_batches
from stream_learn.learners import registry
from stream_learn.learners.parts.learner import Learner
from stream_learn.runs import files, format
from stream_learn.runs.run import Cursor, Run
from stream_learn.schema import infer
from stream_learn.schema.options import ColumnOptions, FileOptions

log = logging.getLogger(__name__)

_STEP_ROWS = 4096  # which bounds the memory of a step


class Blend:
    """The first `HEAD` rows settle the columns' kinds, as a file's do. Until there are so many, they are
    held, and learnt anew with each batch. So it never matters how the rows are cut into batches.

    Threads may share one: they take turns.
    """

    def __init__(self, engine: Engine, held: Sequence[Batch]) -> None:
        self._engine, self._held, self._turn = engine, held, threading.Lock()

    @classmethod
    def of(cls, batch: Batch, columns: ColumnOptions, specs: Sequence[str], max_features: int) -> "Blend":
        """One that has learnt these rows. Without `specs`, it has the default models."""
        learners = registry.build(specs) or registry.defaults(columns.task or "regression", raw=False)
        if any(learner.pickled for learner in learners.values()):
            raise InputError("model takes stream-learn's own learners here, and none of River's.")
        return cls(*_begun(batch, columns, learners, max_features))

    def learn(self, batch: Batch) -> None:
        """All of the rows, or none if one cannot be used."""
        with self._turn:
            engine = self._engine
            _check(engine, batch)
            if self._held:
                settings = engine.schema.options, engine.learners, engine.recipe.max_features
                self._engine, self._held = _begun(concat([*self._held, batch]), *settings)
            else:
                _teach(engine, batch)
            vars(self).pop("_predictor", None)

    def predict(self, batch: Batch) -> Prediction:
        with self._turn:
            rows = self._predictor.read_given(batch)
            _warn_of_strays(rows)
            starts = range(0, len(rows), _STEP_ROWS)
            parts = [self._predictor.predict(rows[start : start + _STEP_ROWS]) for start in starts]
        return Prediction(np.concatenate([part.values for part in parts]), parts[0].classes)

    @cached_property
    def _predictor(self) -> Predictor:
        return predictor_of(self._engine, self._engine.names[-1], fresh=False)

    def digest(self) -> str:
        with self._turn:
            return self._engine.digest()

    def dump(self) -> dict[str, Any]:
        """Bytes alone. The state is a run's snapshot, so later releases open it as they do those."""
        cursor = Cursor(source="", identity={}, repeatable=False, start={}, position={})
        with self._turn:
            snapshot = files.packed(Run(self._engine, cursor, {}).apart())
            return {"snapshot": snapshot, "held": [it for part in self._held for it in encode_arrow(part)]}

    @classmethod
    def restore(cls, dumped: dict[str, Any]) -> "Blend":
        snapshot = format.load(io.BytesIO(dumped["snapshot"]), Path("The estimator"))
        held = [batch for message in dumped["held"] for batch in table_batches(decode_arrow(message))]
        return cls(Run.restore(None, snapshot, allow_pickle=False).engine, held)


def _begun(
    batch: Batch, columns: ColumnOptions, learners: dict[str, Learner], max_features: int
) -> tuple[Engine, list[Batch]]:
    """An engine that has learnt these rows, and the rows themselves if they are too few to settle it."""
    schema = infer(batch, columns)
    inputs = Inputs(
        schema=schema, files=FileOptions(), expressions=[], hidden=[], max_keys=1, identified=False
    )
    engine = Engine(Recipe(inputs=inputs, max_features=max_features, threshold=0.5), learners)
    _check(engine, batch)
    engine.warm_up()
    _teach(engine, batch)
    # `take` copies, as the caller may fill the same array again.
    return engine, [batch.take(np.arange(len(batch)))] if len(batch) < HEAD else []


def _check(engine: Engine, batch: Batch) -> None:
    rows = engine.schema.trial().read(batch)
    rows.insist("Nothing was learnt.")
    _warn_of_strays(rows)


def _warn_of_strays(rows: Rows) -> None:
    for name, count in rows.strays.items():
        log.warning(f"{name!r} has {counted(count, 'cell')} unlike its first rows. Those count as missing.")


def _teach(engine: Engine, batch: Batch) -> None:
    for start in range(0, len(batch), _STEP_ROWS):
        engine.step(batch.slice(start, start + _STEP_ROWS))
