"""The one adapter that gives every learner River's API."""

import math
import sys
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar

import msgspec
import numpy as np
from river import base

from stream_learn.base.arrays import Floats
from stream_learn.base.cores import prefetched
from stream_learn.base.spec import convert_options
from stream_learn.data.batch import Batch
from stream_learn.data.frames import dense, from_frame, from_records, width_of
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.encoder import MAX_FEATURES
from stream_learn.engine.engine import Engine
from stream_learn.engine.lineup import Lineup
from stream_learn.engine.plain import ShortWay
from stream_learn.engine.predictor import Predictor
from stream_learn.engine.recipe import Inputs, Recipe
from stream_learn.engine.scaled import Scaled
from stream_learn.estimators.common import check_class_count, predictor_of
from stream_learn.learners.parts.learner import Learner
from stream_learn.learners.registry import LEARNERS
from stream_learn.runs import upgrade
from stream_learn.schema import Schema, respelling
from stream_learn.schema.classes import POSITIVE
from stream_learn.schema.options import ColumnOptions, FileOptions, TaskName

_CHUNK = 16_384  # rows
_BOUND_TO_ARRAYS = ("_predictor", "_short_way")


class Online(base.Estimator):
    """Inputs need no scaling or encoding, and may be missing. A column's first value settles its kind.

    Any threads may share one: they take turns.
    """

    _kind: ClassVar[str]
    _task: ClassVar[TaskName]

    def __init__(
        self,
        categorical: Sequence[str] | None,
        max_features: int,
        text: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        names, words = ((it,) if isinstance(it, str) else tuple(it or ()) for it in (categorical, text))
        vars(self).update(
            options, categorical=categorical or None, text=text or None, max_features=max_features
        )
        self._learner: Learner = convert_options(_as_spec(options), LEARNERS[self._kind], type(self).__name__)
        columns = ColumnOptions(categorical=names, text=words)
        self._begin(Schema(options=columns, task=self._task, positives=POSITIVE, tentative={}), max_features)
        self._classes: list[Any] = []  # as the user wrote them

    def _begin(self, schema: Schema, max_features: int) -> None:
        self._schema, self._turn = schema, threading.RLock()
        inputs = Inputs(
            schema=schema, files=FileOptions(), expressions=[], hidden=[], max_keys=1, identified=False
        )
        recipe = Recipe(inputs=inputs, max_features=max_features, threshold=0.5)
        self._engine = Engine(recipe, {self._kind: self._learner}, storable=False)

    @property
    def digest(self) -> str:
        """A hash of the learnt state, which `learn` also reaches on the same rows."""
        with self._caught_up():
            return self._engine.digest()

    @property
    def weights(self) -> dict[str, Any] | None:
        """A linear model's `intercept` and `coefficients`, in the data's own units."""
        with self._caught_up():
            return self._engine.insight.weights().get(self._kind)

    @property
    def clipped(self) -> int:
        """How many rows held a value that was clipped."""
        with self._caught_up():
            return self._engine.clipped

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn one row. A label of None or NaN, or a weight of 0, teaches nothing."""
        with self._turn:
            label, way = self._known_label(y), self._short_way
            if way and label is not None and 0 < w < math.inf and way.learn(x, label, float(w)):
                return
        with self._caught_up():
            self._learn(from_records([{"x": x, "y": y, "weight": w}]), [y], width_of(x))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows of a data frame or a two-dimensional array, one after another."""
        batch = from_frame(X := dense(X), y, np.full(len(X), w) if np.isscalar(w) else w)
        with self._caught_up():
            self._learn(batch, y, width_of(X, 1))

    def explain_one(self, x: Mapping[Any, Any]) -> dict[str, Any]:
        """A `base` and each column's `effects`, which add up to the prediction.

        For classes they add up to the probability of the positive one of two, or else of the likeliest.
        """
        with self._caught_up():
            rows = self._read(from_records([{"x": x}]), width_of(x))
            return self._predictor.predict(rows, reasons=self._predictor.reasons()).reasons(0)

    def _known_label(self, y: Any) -> float | None:
        """The label as the kernels take it, if that needs no normaliser."""
        raise NotImplementedError

    @cached_property
    def _predictor(self) -> Predictor:
        return predictor_of(self._engine, self._kind, fresh=True)

    @cached_property
    def _short_way(self) -> ShortWay | None:
        return self._predictor.short_way

    @contextmanager
    def _caught_up(self) -> Iterator[None]:
        """A turn at the engine itself, which then has every row that went the short way."""
        with self._turn:
            if way := vars(self).get("_short_way"):
                way.catch_up()
            yield

    def _learn(self, batch: Batch, y: Any, width: int | None) -> None:
        respelling.check_width(self._schema, width)
        engine, trial = self._engine, self._schema.trial()
        rows = trial.read(batch)
        rows.insist("Nothing was learnt.")
        if isinstance(rows.y, Levels):
            check_class_count(len({*engine.classes, *rows.y.names.to_pylist()}))
        turned = self._schema.adopt(trial)
        self._schema.width = width or self._schema.width
        labels, scales = engine.task.labels(rows.y, rows.weight), engine.encoder.scales
        reshaped = turned or len(self._classes) < len(engine.classes)
        for index in range(len(self._classes), len(engine.classes)):
            first = np.asarray(y, object).reshape(-1)[np.argmax((labels == index) & (rows.weight > 0))]
            self._classes.append(first.item() if isinstance(first, np.generic) else first)
        for stretches in prefetched(self._scaled(rows, labels), lambda _: len(rows) > _CHUNK):
            engine.models.teach(stretches, np.empty((1, stretches[-1].part.stop, engine.task.outputs)))
            reshaped |= any(it.restarts for it in stretches)
        if reshaped or engine.encoder.scales is not scales:
            for name in _BOUND_TO_ARRAYS:
                vars(self).pop(name, None)

    def _scaled(self, rows: Rows, labels: Floats) -> Generator[list[Scaled]]:
        """The rows in chunks. Another thread may encode the next while one is learnt."""
        for start in range(0, len(rows) or 1, _CHUNK):
            part = rows[start : start + _CHUNK]
            encoded = self._engine.encoder.lay_out(part, labels[start : start + _CHUNK], part.weight > 0)
            yield list(self._engine.models.scale(encoded))

    def _predict_one(self, x: Mapping[Any, Any]) -> Any:
        """A number for each class, to be read within this turn."""
        way = self._short_way
        return (way and way.predict(x)) or self._predict(from_records([{"x": x}]), width_of(x))[0].data

    def _predict_many(self, X: Any) -> Floats:
        return self._predict(from_frame(X), width_of(X, 1))

    def _predict(self, batch: Batch, width: int | None) -> Floats:
        """`[row, class]`, with NaN before any label."""
        with self._caught_up():
            return self._predictor.predict(self._read(batch, width)).values

    def _read(self, batch: Batch, width: int | None) -> Rows:
        rows = self._predictor.read_given(batch)
        respelling.check_width(self._schema, width)
        return rows

    def __getstate__(self) -> dict[str, Any]:
        with self._caught_up():
            engine, own = self._engine, (*_BOUND_TO_ARRAYS, "_learner", "_engine", "_turn")
            state = {name: value for name, value in vars(self).items() if name not in own}
            names, arrays = engine.encoder.dump()
            model = (names | {"classes": engine.classes}, arrays), engine.models.dump()
            return deepcopy(state | {"_model": model, "_schema": msgspec.to_builtins(self._schema)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = deepcopy(state)
        upgrade.estimator(state, self._kind)
        Online.__init__(self, **{name: value for name, value in state.items() if not name.startswith("_")})
        self._begin(msgspec.convert(state["_schema"], Schema), state["max_features"])
        (names, arrays), learnt = state["_model"]
        self._engine.task.restore(names["classes"])
        self._engine.encoder.restore(names, arrays)
        self._engine.models.restore(Lineup([self._kind]), learnt)
        self._classes = state["_classes"]


class Network(Online):
    """The arguments of a neural network, for either task."""

    _kind = "mlp"

    def __init__(
        self,
        hidden: int | str | tuple[int, ...] = 32,
        *,
        rate: float | str = "auto",
        activation: str = "tanh",
        jump: bool = True,
        momentum: float = 0.0,
        l2: float = 0.0,
        raw: bool = False,
        seed: int | None = 0,
        categorical: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        max_features: int = MAX_FEATURES,
    ) -> None:
        super().__init__(
            categorical,
            max_features,
            text,
            hidden=hidden,
            rate=rate,
            activation=activation,
            jump=jump,
            momentum=momentum,
            l2=l2,
            raw=raw,
            seed=seed,
        )


class Boosted(Online):
    """The arguments of boosted trees, for either task."""

    _kind = "trees"

    def __init__(
        self,
        trees: int = 20,
        *,
        leaves: int = 128,
        depth: int = 8,
        seed: int | None = 0,
        categorical: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        max_features: int = MAX_FEATURES,
    ) -> None:
        super().__init__(categorical, max_features, text, trees=trees, leaves=leaves, depth=depth, seed=seed)

    @property
    def importance(self) -> dict[str, float]:
        """Each column's share of the effects, the largest first."""
        with self._caught_up():
            return self._engine.insight.importance().get(self._kind, {})


def _as_spec(options: dict[str, Any]) -> dict[str, Any]:
    """The options as a model spec writes them. None means the default."""
    given = {name: value for name, value in options.items() if value is not None}
    return given | ({"hidden": "x".join(map(str, np.ravel(given["hidden"])))} if "hidden" in given else {})


def like(X: Any, result: Any, columns: list[Any] | None = None) -> Any:
    """The result as pandas holds it, with X's index, if X is a pandas data frame."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(X, pandas.DataFrame)):
        return result
    return pandas.Series(result, X.index) if columns is None else pandas.DataFrame(result, X.index, columns)
