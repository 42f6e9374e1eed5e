"""Online learning on Kafka streams and files: no tuning, no blow-ups, every row exactly once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_learn.base.errors import InputError, StreamLearnError
    from stream_learn.commands.explain.explain import explain
    from stream_learn.commands.fit import fit
    from stream_learn.commands.forecast import forecast
    from stream_learn.commands.learn.daemon import learn
    from stream_learn.commands.predict.stored import load
    from stream_learn.estimators.classifiers import (
        SVM,
        LogisticRegression,
        MLPClassifier,
        Perceptron,
        TreesClassifier,
    )
    from stream_learn.estimators.regressors import LMS, RLS, MLPRegressor, TreesRegressor
    from stream_learn.streams.producer import Producer
    from stream_learn.web.report import compare
    from stream_learn.web.service import serve

__all__ = [
    "LMS",
    "RLS",
    "SVM",
    "InputError",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "Perceptron",
    "Producer",
    "StreamLearnError",
    "TreesClassifier",
    "TreesRegressor",
    "compare",
    "explain",
    "fit",
    "forecast",
    "learn",
    "load",
    "serve",
]

_HOMES = {
    "base.errors": ("InputError", "StreamLearnError"),
    "estimators.classifiers": ("SVM", "LogisticRegression", "MLPClassifier", "Perceptron", "TreesClassifier"),
    "estimators.regressors": ("LMS", "RLS", "MLPRegressor", "TreesRegressor"),
    "commands.learn.daemon": ("learn",),
    "commands.explain.explain": ("explain",),
    "commands.fit": ("fit",),
    "commands.forecast": ("forecast",),
    "commands.predict.stored": ("load",),
    "streams.producer": ("Producer",),
    "web.report": ("compare",),
    "web.service": ("serve",),
}


def __getattr__(name: str) -> Any:
    """Import each name when it is first used, so that `--help` needs no numba and a producer no learner."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
