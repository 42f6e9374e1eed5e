"""The weights of a run's linear models. Those of a group's partitions are averaged."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Protocol

from stream_learn.engine.engine import Engine
from stream_learn.engine.ensemble import Ensemble

_WORDS = 10


class Partition(Protocol):
    """An engine, or what has been kept of one."""

    @property
    def rows(self) -> int: ...

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def positive(self) -> int: ...


def weights_of(engines: Sequence[Engine], key: str | None = None) -> dict[str, Any]:
    """Each linear model's weights: those that all `--by` keys share, or those that one key's rows get."""
    ensemble, each = Ensemble(engines), []
    for engine in ensemble.engines:
        if key is None:
            each.append((engine, engine.insight.weights(None)))
        elif key in engine.features.keys:
            each.append((engine, engine.insight.weights(key, engine.features.keys)))
    return mean_weights(each, ensemble.classes, engines[0].schema.positive_of(ensemble.classes))


def mean_weights(
    each: Sequence[tuple[Partition, dict[str, Any]]], classes: Sequence[str], positive: int
) -> dict[str, Any]:
    """Each linear model's mean over the partitions, from their weights by model."""
    positive_class = classes[positive] if len(classes) == 2 else None
    found = defaultdict(list)
    for part, models in each:
        sign = -1 if disagrees(part, positive_class) else 1
        for name, weights in models.items():
            found[name].append((weights, part.rows, sign))
    return {name: _mean(own) if len(own) > 1 else own[0][0] for name, own in found.items()}


def _mean(parts: Sequence[tuple[dict[str, Any], int, int]]) -> dict[str, Any]:
    """The mean of (weights, rows, sign) by rows. Where a partition has not met a feature, its weight is 0."""
    units = defaultdict(list)
    for weights, rows, _ in parts:
        for name, unit in weights.get("per_class", {}).items():
            units[name].append((unit, rows, 1))
    if units:
        return {"per_class": {name: _mean(each) for name, each in units.items()}}
    total, intercept, coefficients = sum(rows for _, rows, _ in parts), 0.0, defaultdict[str, float](float)
    for weights, rows, sign in parts:
        intercept += sign * rows / total * weights["intercept"]
        for name, weight in weights["coefficients"].items():
            coefficients[name] += sign * rows / total * weight
    return {"intercept": intercept, "coefficients": coefficients}


def disagrees(part: Partition, positive: str | None) -> bool:
    """A partition that met two classes in the other order may take the other for the positive one."""
    classes = part.classes
    return positive is not None and bool(classes) and (classes[0] == positive) != (part.positive == 0)


def strongest_words(engine: Engine, weights: Any) -> dict[str, dict[str, float]]:
    """For each text, the words that the first linear model weighs most, either way."""
    linear = [weights[name] for name in ("logistic", "lms", *weights) if name in weights][:1]
    units = [unit for it in linear for unit in it.get("per_class", {"": it}).values()]
    if not units:
        return {}
    found = {}
    for column in engine.schema.bags():
        own = [it for unit in units for it in unit["coefficients"].items() if it[0].startswith(f"{column}=")]
        own = sorted(own, key=lambda it: -it[1])
        ends = own[:_WORDS] + own[_WORDS:][-_WORDS:] * (len(units) == 1)
        found[column] = {name[len(column) + 1 :]: weight for name, weight in ends}
    return found
