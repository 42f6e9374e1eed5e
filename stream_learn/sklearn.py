"""The default blend as scikit-learn estimators. Nothing else imports this, since scikit-learn is an extra."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from stream_learn.base.arrays import Floats
from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.data.frames import (
    array_names,
    category_names,
    collected,
    column_names,
    from_frame,
    has_names,
    is_frame,
)
from stream_learn.data.limits import HEAD
from stream_learn.data.prediction import Prediction
from stream_learn.data.values import level
from stream_learn.encoding.encoder import MAX_FEATURES
from stream_learn.estimators import order
from stream_learn.estimators.blend import Blend
from stream_learn.estimators.common import check_class_count
from stream_learn.pipeline.settings import ModelOptions, filled
from stream_learn.schema import booleans, names
from stream_learn.schema.column import kind_in
from stream_learn.schema.options import ColumnOptions, TaskName

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        'These estimators need the `sklearn` extra: pip install ".[sklearn]" in a clone.'
    ) from error

__all__ = ["OnlineClassifier", "OnlineRegressor"]

Columns = str | int | Sequence[str | int] | None


class _OnlineEstimator(BaseEstimator):
    _task: ClassVar[TaskName]

    def __init__(
        self,
        model: str | Sequence[str] | None = None,
        *,
        categorical: Columns = None,
        numeric: Columns = None,
        text: Columns = None,
        max_features: int = MAX_FEATURES,
        shuffle: bool | Literal["auto"] = "auto",
    ) -> None:
        self.model = model
        self.categorical = categorical
        self.numeric = numeric
        self.text = text
        self.max_features = max_features
        self.shuffle = shuffle

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget all, and learn each row once. By default they are shuffled only if sorted by label."""
        if self.shuffle not in ("auto", True, False):
            raise InputError(f'shuffle is "auto", True or False, not {self.shuffle!r}.')
        self.__dict__.pop("_blend", None)
        return self._learn(X, self._labels(y), sample_weight, shuffle=self.shuffle)

    @property
    def digest_(self) -> str:
        """A hash of the learnt state, which `learn` also reaches on the same rows."""
        check_is_fitted(self)
        return self._blend.digest()

    def _learn(self, X: Any, y: NDArray[Any], sample_weight: Any, shuffle: bool | str = False) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        X, weights = self._rows(X, reset=is_first), _weights(sample_weight, len(y), is_first)
        batch = from_frame(X, y, weights, self._names)
        if shuffle and (shuffle != "auto" or self._is_sorted(y)):
            batch = batch.take(np.random.RandomState(0).permutation(len(batch)))
        if is_first:
            asked = filled(ModelOptions, {"model": self.model, "max_features": self.max_features})
            self._blend = Blend.of(batch, self._columns(X, batch), asked.model, asked.max_features)
        else:
            self._blend.learn(batch)
        return self

    def _predict(self, X: Any) -> Prediction:
        check_is_fitted(self)
        batch = from_frame(self._rows(X, reset=False), names=self._names)
        return self._blend.predict(batch)

    def _rows(self, X: Any, *, reset: bool) -> Any:
        """A frame keeps its types. As throughout scikit-learn, columns go by their position."""
        X = collected(X)
        how = {"dtype": None, "accept_sparse": True, "ensure_all_finite": False}
        rows = validate_data(self, X, reset=reset, skip_check_array=is_frame(X), **how)
        if 0 in rows.shape:
            raise InputError(f"X has the shape {rows.shape}, and needs at least a row and a column.")
        if reset:
            self._names = column_names(rows) if has_names(rows) else array_names(rows.shape[1])
        return rows

    def _labels(self, y: Any) -> NDArray[Any]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return column_or_1d(self._checked(y), warn=True)

    def _checked(self, y: Any) -> NDArray[Any]:
        raise NotImplementedError

    def _is_sorted(self, y: NDArray[Any]) -> bool:
        raise NotImplementedError

    def _columns(self, X: Any, batch: Batch) -> ColumnOptions:
        numeric, text = self._named(self.numeric), self._named(self.text)
        declared = {names.find(it, self._names) for it in (*numeric, *text)}
        codes = [it for it in self._codes(X, batch) if it not in declared]
        categorical = tuple(dict.fromkeys([*self._named(self.categorical), *codes]))
        return ColumnOptions(task=self._task, categorical=categorical, numeric=numeric, text=text)

    def _codes(self, X: Any, batch: Batch) -> list[str]:
        """The columns that a frame has as categories, and whose cells would pass for amounts."""
        if not is_frame(X):
            return []
        own = dict(zip(column_names(X), self._names, strict=True))
        typed = [own[it] for it in category_names(X) if own[it] in batch.columns]
        return [it for it in typed if kind_in(batch.columns[it].unique()[:HEAD], ()) == "number"]

    def _named(self, columns: Columns) -> tuple[str, ...]:
        """A whole number is a position, from 0."""
        listed: list[Any] = [] if columns is None else np.array(columns, object, ndmin=1).tolist()
        for it in listed:
            is_position = isinstance(it, Integral) and not isinstance(it, bool)
            if not (isinstance(it, str) or (is_position and 0 <= it < len(self._names))):
                raise InputError(
                    f"{it!r} is no column's name, nor a position from 0 to {len(self._names) - 1}."
                )
        return tuple(it if isinstance(it, str) else self._names[it] for it in listed)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_blend")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, so that skops has to trust no class but this one."""
        state = dict(super().__getstate__())
        return state | {"_blend": self._blend.dump()} if "_blend" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        restored = {"_blend": Blend.restore(state["_blend"])} if "_blend" in state else {}
        super().__setstate__(state | restored)


class OnlineRegressor(RegressorMixin, _OnlineEstimator):
    """The blend that `learn` makes for numbers. Columns may hold numbers, categories, text, times and gaps.

    `model` is a spec or a list of them, in place of the default learners. `categorical`, `numeric` and
    `text` declare columns, by name or position.
    """

    _task = "regression"

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn these rows too, in their order."""
        return self._learn(X, self._labels(y), sample_weight)

    def predict(self, X: Any) -> Floats:
        return self._predict(X).values[:, 0]

    def _checked(self, y: Any) -> NDArray[Any]:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=self)

    def _is_sorted(self, y: NDArray[Any]) -> bool:
        return order.numbers_are_sorted(y)


class OnlineClassifier(ClassifierMixin, _OnlineEstimator):
    """The blend that `learn` makes for classes. It takes the same columns and arguments as the regressor."""

    _task = "classification"
    classes_: NDArray[Any]
    _has_all_classes: bool

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these rows too, in their order. Unless `classes` lists them all, new classes may come."""
        return self._learn(X, self._labels(y), sample_weight, classes=classes)

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`. One that no row has had yet gets 0."""
        said = self._predict(X)
        places = {_in_digits(_name_of(label)): at for at, label in enumerate(self.classes_.tolist())}
        learnt = [places[_in_digits(name)] for name in said.classes or ()]
        chances = np.zeros((len(said.values), len(places)))
        chances[:, learnt] = said.values[:, : len(learnt)]
        return chances

    def _learn(
        self, X: Any, y: NDArray[Any], sample_weight: Any, shuffle: bool | str = False, classes: Any = None
    ) -> Self:
        check_classification_targets(y)
        labels, codes = np.unique(y, return_inverse=True)
        known, are_all = self._classes_with(labels, classes)
        spelt = np.array([_name_of(label) for label in labels.tolist()])
        super()._learn(X, spelt[codes], sample_weight, shuffle)
        self.classes_, self._has_all_classes = known, are_all
        return self

    def _classes_with(self, labels: NDArray[Any], declared: Any) -> tuple[NDArray[Any], bool]:
        """The classes once these labels are learnt, and whether no others may come."""
        is_fitted = self.__sklearn_is_fitted__()
        earlier = [self.classes_] if is_fitted else []
        known = unique_labels(*earlier, labels, *([] if declared is None else [declared]))
        allowed = [] if declared is None else [np.asarray(declared)]
        allowed += earlier if is_fitted and self._has_all_classes else []
        for listed in allowed:
            if others := np.setdiff1d(known, listed).tolist():
                raise InputError(f"{others[0]!r} is not among the classes that partial_fit was given.")
        check_class_count(len(known))
        return known.astype(object) if labels.dtype == object else known, bool(allowed)

    def _checked(self, y: Any) -> NDArray[Any]:
        labels = np.asarray(y)  # scikit-learn would turn pandas' nullable integers and booleans to floats
        if labels.dtype == object and (others := [it for it in labels.flat if not isinstance(it, str)]):
            raise InputError(
                f"Unknown label type: y holds {others[0]!r}. Every row needs a class, and y one type."
            )
        return check_array(labels, ensure_2d=False, dtype=None, input_name="y", estimator=self)

    def _is_sorted(self, y: NDArray[Any]) -> bool:
        return order.classes_are_sorted(y)


def _name_of(label: Any) -> str:
    """A class as a file spells it, unless a file would take it for no label or for another.

    >>> [_name_of(label) for label in (2.0, True, "spam", "NA", "+2")]
    ['2', 'true', 'spam', "class 'NA'", "class '+2'"]
    """
    name = level(label)
    if name is None or (isinstance(label, str) and _in_digits(name) != label):
        return f"class {label!a}"
    return name


def _in_digits(name: str) -> str:
    return booleans.spelt(name, "digits")


def _weights(sample_weight: Any, rows: int, is_first: bool) -> Floats | None:
    if sample_weight is None:
        return None
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,) or (weights < 0).any():
        raise InputError(f"sample_weight needs a number of 0 or more for each of the {rows:,} rows.")
    if is_first and not weights.any():
        raise InputError("Every weight is zero, so there is nothing to learn from.")
    return weights
