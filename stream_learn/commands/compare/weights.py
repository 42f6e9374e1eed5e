"""The linear models' weights at the split, with what it takes to read them side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_learn.engine.engine import Engine
from stream_learn.engine.ensemble import Ensemble
from stream_learn.offline.ols import keyed
from stream_learn.pipeline.summary import levels_of
from stream_learn.pipeline.weights import weights_of

_KEYED_TABLES = 12  # keys times classes


def of(engines: Sequence[Engine], ols: Mapping[str, Any], losses: Mapping[str, float]) -> dict[str, Any]:
    """Part of the result. The best model comes first."""

    def beside(closed_form: Mapping[str, Any], key: str | None = None) -> dict[str, Any]:
        found = weights_of(engines, key) | {"ols": closed_form}
        return {name: found[name] for name in sorted(found, key=lambda name: losses.get(name, np.inf))}

    fit = {name: ols[name] for name in ("intercept", "coefficients", "per_class") if name in ols}
    found = {"weights": beside(fit), **Ensemble(engines).sizes()}
    found["references"] = _references(levels_of(engines), fit)
    if by := engines[0].schema.options.by:
        keys = dict.fromkeys(key for engine in engines for key in reversed(engine.features.keys.names))
        latest = list(keys)[: max(_KEYED_TABLES // len(fit.get("per_class", [fit])), 1)]
        found["by"] = {
            "column": by,
            "keys": len(keys),
            "shared": beside(keyed.weights_of(fit, by, None)),
            "weights": {key: beside(keyed.weights_of(fit, by, key), key) for key in latest},
        }
    return found


def _references(levels: Mapping[str, Mapping[str, float]], fit: Mapping[str, Any]) -> dict[str, str]:
    """For each category, the commonest level that `ols` tells apart as the learners do."""
    fitted = next(iter(fit.get("per_class", {"": fit}).values()))["coefficients"]
    shared = {column: [it for it in met if f"{column}={it}" in fitted] for column, met in levels.items()}
    return {column: max(met, key=levels[column].__getitem__) for column, met in shared.items() if met}
