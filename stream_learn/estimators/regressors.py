"""The learners for numeric labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from river import base

from stream_learn.encoding.encoder import MAX_FEATURES
from stream_learn.estimators.online import Boosted, Network, Online, like


class _Regressor(Online, base.MiniBatchRegressor):
    _task = "regression"

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """The prediction, which is 0 before any label, as River's own are."""
        with self._turn:
            prediction = self._predict_one(x)[0]
        return prediction if prediction == prediction else 0.0

    def predict_many(self, X: Any) -> Any:
        return like(X, np.nan_to_num(self._predict_many(X)[:, 0]))

    def _known_label(self, y: Any) -> float | None:
        return float(y) if isinstance(y, (float, int)) and abs(y) < 1e300 else None


class LMS(_Regressor):
    """Least mean squares: a linear model that needs no scaler and no learning rate.

    >>> model = LMS()
    >>> for i in range(1000):
    ...     model.learn_one({"a": i % 10, "city": "Oslo"}, 2 * (i % 10) + 1)
    >>> round(model.predict_one({"a": 4, "city": "Oslo"}), 1)
    9.0
    """

    _kind = "lms"

    def __init__(
        self,
        rate: float | str = "auto",
        *,
        l2: float = 0.0,
        raw: bool = False,
        categorical: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        max_features: int = MAX_FEATURES,
    ) -> None:
        super().__init__(categorical, max_features, text, rate=rate, l2=l2, raw=raw)


class RLS(_Regressor):
    """Recursive least squares: the exact fit to all rows, with older ones discounted by `forgetting`."""

    _kind = "rls"

    def __init__(
        self,
        forgetting: float = 1.0,
        *,
        l2: float = 0.0,
        raw: bool = False,
        categorical: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        max_features: int = MAX_FEATURES,
    ) -> None:
        super().__init__(categorical, max_features, text, forgetting=forgetting, l2=l2, raw=raw)


class MLPRegressor(Network, _Regressor):
    """A neural network. `hidden` gives its layers' sizes: `32`, `(64, 32)` or `"64x32"`."""


class TreesRegressor(Boosted, _Regressor):
    """Gradient-boosted trees that grow as rows come, and keep none."""
