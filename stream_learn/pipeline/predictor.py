"""`load`: a run, a snapshot or a fitted model, ready to predict."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from stream_learn.base.errors import InputError
from stream_learn.data import values
from stream_learn.data.batch import Batch
from stream_learn.data.frames import from_frame, from_records
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.data.schema import names, respelling
from stream_learn.encoding.encoder import positive_of
from stream_learn.encoding.features import Features
from stream_learn.engine.ensemble import Ensemble
from stream_learn.pipeline import tables
from stream_learn.pipeline.reading import open_as_asked, with_head
from stream_learn.pipeline.settings import Options
from stream_learn.runs import find
from stream_learn.runs.format import Snapshot
from stream_learn.runs.run import Run
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)

_MOST_WARNINGS = 10


def load(
    path: str | os.PathLike[str],
    model: str | None = None,
    *,
    threshold: float | None = None,
    allow_pickle: bool = False,
    fresh: bool = False,
) -> "Predictor":
    """Open a run's newest snapshot, a given snapshot, or a fitted model.

    `model` is a name, by default `blend` where there is one. A snapshot that holds a River model needs
    `allow_pickle`, because loading it can run any code. With `fresh`, a run answers as for the very next row,
    with what its last few labels suggest.
    """
    return Predictor(find.newest(Path(path)), model, threshold, allow_pickle, fresh)


class Predictor:
    """A model that no longer learns. With lags, each row is taken as the next after the model's last."""

    _threshold: float
    _features: list[Features]  # of each partition

    def __init__(
        self,
        found: Sequence[tuple[Path, Snapshot]],
        name: str | None,
        threshold: float | None,
        allow_pickle: bool,
        fresh: bool = False,
    ) -> None:
        if threshold is not None and not 0 < threshold < 1:
            raise InputError("--threshold is a probability between 0 and 1.")
        self.snapshot = ",".join(str(path) for path, _ in found)
        self.runs: list[Run] = []
        self._fresh = fresh
        if found[0][1].manifest["kind"] == "fitted":
            model_names = self._from_fitted(found[0][1])
        else:
            model_names = self._from_runs(
                [Run.restore(*find.of_run(*it), allow_pickle=allow_pickle).settled() for it in found]
            )
        self.name = name or model_names[-1]
        if self.name not in model_names:
            batch = " The batch models of compare are files in the run's folder, under batch." * bool(
                self.runs
            )
            raise InputError(f"There is no model {name!r} here. Choose from {', '.join(model_names)}.{batch}")
        if threshold and self.inputs.schema.task == "regression":
            raise InputError("--threshold chooses between two classes, and this model is a regression.")
        for warning in {run.engine.shortfall(self.name, fresh=fresh) for run in self.runs} - {None}:
            log.warning(warning)
        self.schema, self._threshold = self.inputs.schema, threshold or self._threshold
        self._warned: set[str] = set()
        options, lags = self.schema.options, self._features[0].lags
        self.lags = [str(lag) for lag in lags.lags] if lags else []  # a row may bring these itself
        self._unspaced_lags = {lag.replace(" ", ""): lag for lag in self.lags}
        if options.columns:
            self.schema.options = structs.replace(options, columns=(*options.columns, *self.lags))
        parts = (options.target, options.id, options.weight, options.variance, options.time, options.by)
        known = (*self.schema.columns, *self.lags, *options.ignore, *filter(None, parts))
        self._known = set(map(names.fold, known))

    @property
    def label(self) -> str:
        """The same as `name`: that of the model which answers."""
        return self.name

    def _from_fitted(self, snapshot: Snapshot) -> list[str]:
        from stream_learn.pipeline.fitting import BatchModel, with_keys

        model = BatchModel.restore(snapshot)
        self.inputs, self._source, self._threshold = model.inputs, model.source, model.threshold
        self._features = [model.features]
        self._predict = lambda rows: model.fitted.predict(with_keys(rows, model.inputs))
        self.classes = model.fitted.classes or ()
        return [model.fitted.report["model"]]

    def _from_runs(self, runs: list[Run]) -> list[str]:
        self.runs, ensemble, recipe = runs, Ensemble([run.engine for run in runs]), runs[0].engine.recipe
        self.inputs, self._source, self._threshold = recipe.inputs, runs[0].cursor.source, recipe.threshold
        self._features = [run.engine.features for run in runs]
        for run in runs[1:]:
            self.inputs.schema.columns = run.engine.schema.columns | self.inputs.schema.columns
        fresh = self._fresh or runs[0].version == 1  # which had no other mix
        self._predict = lambda rows: ensemble.predict(rows, fresh=fresh)[self.name]
        self.classes = ensemble.classes
        return ensemble.names

    def predict_one(self, x: Mapping[str, Any] | Sequence[Any]) -> Any:
        """A number or a class, or None if the model has nothing to say."""
        return self.answers(from_records([{"x": x}]))[0]["prediction"]

    def predict_proba_one(self, x: Mapping[str, Any] | Sequence[Any]) -> dict[Any, float]:
        """Each class's probability."""
        if self.schema.task != "classification":
            raise InputError("A regression has no probabilities. Use predict_one.")
        found = self.answers(from_records([{"x": x}]))[0]["probabilities"]
        return {tables.native(name): probability for name, probability in found.items()}

    def predict_many(self, X: Any) -> Any:
        """An array of predictions for the rows of a data frame or a two-dimensional array."""
        return np.array([answer["prediction"] for answer in self.answers(from_frame(X))])

    def answers(self, batch: Batch, *, strict: bool = False) -> list[dict[str, Any]]:
        """For each record its `prediction`, and its `probabilities` or `lower` and `upper` if there are any.

        A value that is not of its column's kind counts as missing, or under `strict` is an error.
        """
        if self.lags:
            batch = replace(
                batch, columns={self._respaced(name): cells for name, cells in batch.columns.items()}
            )
        respelling.check_naming(self.schema, batch)
        rows = self._read(batch)
        rows.insist()
        if strict:
            flattened = (name.partition(".")[0] for name in self.unknown(batch))
            for name in (*rows.strays, *filter(self.schema.columns.__contains__, flattened)):
                raise InputError(f"The field {name!r} must be a {self.schema.columns[name].kind}, or null.")
        elif batch.columns and len(unknown := self.unknown(batch)) == len(batch.columns):
            self._warn(f"The model knows none of {names.listed(unknown)}. Check the names.")
        prediction = self._predict(self._derive(rows))
        answers = self._worded(prediction)
        for row in self._clipped(prediction):
            answers[row]["clipped"] = True
        return answers

    def _worded(self, prediction: Prediction) -> list[dict[str, Any]]:
        cells = {name: column.to_pylist() for name, column in self._columns(prediction).items()}
        if prediction.classes is None:
            return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
        return [
            {
                "prediction": tables.native(name),
                "probabilities": dict(zip(self.classes, row, strict=False)) if name else {},
            }
            for name, row in zip(cells["prediction"], prediction.values.tolist(), strict=True)
        ]

    def _clipped(self, prediction: Prediction) -> list[int]:
        rows = [] if prediction.clipped is None else np.flatnonzero(prediction.clipped).tolist()
        if rows:
            self._warn("Some numbers lie far outside all that was learnt, and are taken as nearer ones.")
        return rows

    def unknown(self, batch: Batch) -> list[str]:
        """The columns that the model has never met, which may be misspelt."""
        unmet = [name for name in batch.columns if names.fold(self._respaced(name)) not in self._known]
        return [name for name in unmet if self.schema.is_feature(name)]

    def tables(self, address: str, options: Options) -> Iterator[dict[str, pa.Array]]:
        """Columns of predictions, with a row for every record of a source. Lags are read from it too."""
        keys = self.schema.options.by == names.KAFKA_KEY
        with open_as_asked(address, options, until_end=True, keys=keys) as source:
            head, batches = with_head(source.batches({}))
            self.schema.options = respelling.options_for(self.schema, head, options.given)
            if not len(head):
                yield self._table(head, identified=False)
                return
            rows, lags = self._read(respelling.as_told(head, options.columns)), self._features[0].lags
            self._check_columns(rows, source)
            if lags and (source.address == self._source or lags.overlaps(rows)):
                lags.clear()
            for batch in filter(len, batches):
                yield self._table(respelling.as_told(batch, options.columns), identified=rows.ids is not None)

    def _table(self, batch: Batch, *, identified: bool) -> dict[str, pa.Array]:
        rows = self._read(batch)
        for row, reject in rows.rejects.items():
            self._warn(f"No prediction for the record at offset {batch.places.offset[row]}: {reject.reason}.")
        for name in rows.strays:
            self._warn(
                f"Some cells of {name!r} hold no {self.schema.columns[name].kind}, and count as missing."
            )
        usable = rows[rows.usable()] if rows.rejects else rows
        self._clipped(prediction := self._predict(self._features[0].derive(usable)))
        columns = self._columns(prediction)
        if rows.rejects:
            places = np.full(len(rows), -1)
            places[rows.usable()] = np.arange(len(usable))
            columns = {name: cells.take(pa.array(places, mask=places < 0)) for name, cells in columns.items()}
        ids = pa.nulls(len(rows), pa.string()) if rows.ids is None else rows.ids
        return {"id": ids} | columns if identified else columns

    def _warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(text)
            log.warning(text + " Further warnings are left out." * (len(self._warned) == _MOST_WARNINGS))

    def _respaced(self, name: str) -> str:
        """A lag that a row brings may be written with any spaces."""
        return self._unspaced_lags.get(name.replace(" ", ""), name)

    def _read(self, batch: Batch) -> Rows:
        """Away from Kafka, a row gives its key in a column `@key`."""
        if names.KAFKA_KEY in batch.columns:
            batch = replace(batch, envelope=batch.envelope | {"key": batch.columns[names.KAFKA_KEY]})
        return self.schema.read(batch, grow=False)

    def _derive(self, rows: Rows) -> Rows:
        """Under `--group`, a key's lags are with the partition that has seen the key."""
        if len(self._features) == 1 or rows.keys is None:
            return self._features[0].derive(rows, advance=False)
        derived = [features.derive(rows, advance=False) for features in self._features]
        owner = np.argmax([part.seats.codes >= 0 for part in derived if part.seats], axis=0)
        picked = owner, np.arange(len(rows))
        numbers = {
            name: np.array([part.numbers[name] for part in derived])[picked] for name in derived[0].numbers
        }
        return replace(derived[0], numbers=numbers)

    def _columns(self, prediction: Prediction) -> dict[str, pa.Array]:
        if prediction.classes is None:
            columns = {
                "prediction": prediction.values[:, 0],
                "lower": prediction.lower,
                "upper": prediction.upper,
            }
            return {name: tables.numbers(column) for name, column in columns.items() if column is not None}
        positive = positive_of(self.classes, values.level(self.schema.options.positive))
        two = len(self.classes) == 2
        chosen, probability = tables.decisions(
            prediction.values, two, positive if two else 0, self._threshold
        )
        each = {
            f"probability_{name}": tables.numbers(prediction.values[:, k])
            for k, name in enumerate(self.classes)
        }
        return {
            "prediction": tables.named(chosen, self.classes),
            "probability": tables.numbers(probability),
        } | each

    def _check_columns(self, rows: Rows, source: Source) -> None:
        wanted, present = self.schema.kinds(), {*rows.numbers, *rows.categories}
        parts = {name: [f"{name}.{part}" for part in self.schema.columns[name].parts] for name in wanted}
        absent = [name for name in wanted if present.isdisjoint([name, *parts[name]])]
        if absent and len(absent) == len(wanted) and not self.lags:
            raise InputError(f"{source.address} has none of the model's columns: {names.listed(absent)}.")
        if absent:
            log.warning(f"The first rows lack {names.listed(absent)}, which count as missing.")
