"""What the models have learnt, in the data's own names and units."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.data.rows import Levels
from stream_learn.encoding.encoded import INTERCEPT
from stream_learn.encoding.slots import column_code
from stream_learn.encoding.typical import Spread, Typical
from stream_learn.engine.model import Model
from stream_learn.engine.models import Models
from stream_learn.features.expression import MISSING
from stream_learn.features.features import Features
from stream_learn.features.keys import Keys
from stream_learn.learners.registry import BLEND


class Insight:
    """Reads the state, and changes nothing."""

    def __init__(self, models: Models, dropped: Collection[str] = ()) -> None:
        self._models, self._encoder, self._dropped = models, models.encoder, set(dropped)

    def _counts(self, name: str) -> bool:
        """A dropped feature keeps its slot, but is in no row."""
        return name not in self._dropped and name[: name.find("=") + 1] not in self._dropped

    def weights(self, key: str | None = None, keys: Keys | None = None) -> dict[str, dict[str, Any]]:
        """Those of each linear model. `key` is one of these `--by` keys."""
        in_slots, index = None, -1
        if keys is not None and key is not None:
            in_slots, index = keys.name_in_slots(key), int(keys.find(Levels.of([key])).indexes[0])
        found = {
            name: _weights(model, self._models, in_slots, index, self._counts)
            for name, model in self._models.by_name.items()
        }
        return {name: weights for name, weights in found.items() if weights}

    def importance(self) -> dict[str, dict[str, float]]:
        """For each model that tells it, each column's share of its score's variance, the largest first."""
        names, columns, deviations = dict[float, str](), [0.0], [0.0]
        if self._encoder.dated:
            names[0.0] = self._encoder.dated
        for slot, (name, scale) in enumerate(self.features().items(), 1):
            code = -slot if scale else self._code_of_level(name)
            if code and self._counts(name):
                names[float(code)] = name if scale else name.partition("=")[0]
            columns.append(code)
            deviations.append(scale[1] if scale else 1.0)
        found = {}
        for name, model in self._models.by_name.items():
            total: dict[str, float] = defaultdict(float)
            lanes = model.learner.variances(model.state, model.dims, np.array(columns), np.array(deviations))
            for share, effects in zip(model.mix.shares(fresh=self._models.follows()), lanes, strict=False):
                whole = sum(effects.values())
                if not whole:
                    continue
                for column in effects.keys() & names.keys():
                    total[names[column]] += float(share * effects[column] / whole)
            if total:
                found[name] = dict(sorted(total.items(), key=lambda item: (-item[1], item[0])))
        return found

    def curves(self) -> dict[str, dict[str, dict[str, Any]]]:
        """For each additive model and strong column, its `effects` on the score `at` some of its values.

        Those of two classes are log odds of the positive one. For more, they are under `per_class`.
        """
        task, found = self._models.task, defaultdict[str, dict[str, dict[str, Any]]](dict)
        sign = -1.0 if task.probabilities and task.positive else 1.0
        for name, model in self._models.by_name.items():
            for column, at, effects in model.learner.curves(model.state, model.dims):
                if not self._counts(f"{column}=" if isinstance(at[0], str) else column):
                    continue
                if column == self._encoder.slots.names[INTERCEPT]:
                    column, at = f"{self._encoder.dated}, in days", (np.array(at) - at[0]).tolist()
                effects = effects * self._encoder.unit()[1]
                if effects.shape[1] > 1:
                    per_class = dict(zip(task.classes, effects.T.tolist(), strict=True))
                    found[name][column] = {"at": at, "per_class": per_class}
                else:
                    found[name][column] = {"at": at, "effects": (sign * effects[:, 0]).tolist()}
        return dict(found)

    def _code_of_level(self, name: str) -> int:
        """Its column's. A key's own intercept has the intercept's code, and its other slots have 0."""
        by = self._encoder.slots.by
        if by and name.startswith(f"{by}="):
            return 0 if "*" in name else 1
        return column_code(name.partition("=")[0])

    def leads(self) -> dict[str, dict[str, Any]]:
        """Which lane leads each learner, and which model the blend."""
        models = self._models.by_name
        mixes = {
            name: (it.learner.describe_lanes(it.dims), it.mix.shares(fresh=self._models.follows()))
            for name, it in models.items()
        }
        if self._models.blend:
            mixes[BLEND] = (
                [*self._models.lineup.mixed, "the baselines"],
                self._models.blend.shares(fresh=self._models.follows()),
            )
        return {
            name: {"leader": members[shares.argmax()], "share": float(shares.max())}
            for name, (members, shares) in mixes.items()
            if len(shares) > 1
        }

    def features(self) -> dict[str, tuple[float, float] | None]:
        """Each feature with a slot of its own, in order, and a number's mean and deviation."""
        names = self._encoder.slots.names
        scales = self._encoder.scales[: len(names)][["count", "average", "variance"]].tolist()
        named = zip(names[1:], scales[1:], strict=False)
        return {name: (mean, variance**0.5) if count else None for name, (count, mean, variance) in named}

    def levels(self, features: Features) -> dict[str, dict[str, float]]:
        """For each category, the share of the rows that each level with a slot of its own has had."""
        schema, found = self._encoder.schema, defaultdict[str, dict[str, float]](dict)
        columns = {*schema.columns, *features.names, schema.options.by or ""}
        awkward = sorted((name for name in columns if "=" in name), key=len, reverse=True)
        apart = {schema.options.by, *schema.bags()}
        for name, share in zip(self._encoder.slots.names[1:], self._shares()[1:], strict=False):
            column = next((it for it in awkward if name.startswith(f"{it}=")), name.partition("=")[0])
            if name not in columns and name != column and column not in apart and self._counts(name):
                found[column][name[len(column) + 1 :]] = share
        return dict(found)

    def indicators(self, features: Features) -> dict[str, float]:
        """The share of the rows that each level and word has been in, and each column missing from."""
        by, found = self._encoder.slots.by, dict[str, float]()
        for (name, scale), share in zip(self.features().items(), self._shares()[1:], strict=False):
            if not (by and name.startswith(f"{by}=")):
                found |= {f"{name}={MISSING}": 1 - share} if scale else {name: share}
        gaps = {f"{column}={MISSING}": 1 - sum(met.values()) for column, met in self.levels(features).items()}
        return {name: share for name, share in (gaps | found).items() if share > 1e-9}

    def _shares(self) -> list[float]:
        return (self._encoder.uses / max(self._encoder.uses[0], 1)).tolist()

    def typical(self, features: Features, size: int = 0) -> Typical:
        """Rows like those that were learnt. Levels that share hashed slots count as missing."""
        slots, scales = self._encoder.slots, self._encoder.scales[: len(self._encoder.slots.names)]
        numbers, levels, shares = {}, self.levels(features), self._shares()
        statistics = scales[["count", "average", "variance", "least", "most"]].tolist()
        for name, (count, *spread), share in zip(slots.names[1:], statistics[1:], shares[1:], strict=False):
            if count and self._counts(name) and not (slots.by and name.startswith(f"{slots.by}=")):
                numbers[name] = Spread._make([*spread, share])
        for key in features.keys.names:
            if slot := slots.find(f"{slots.by}={features.keys.name_in_slots(key)}"):
                levels.setdefault(str(slots.by), {})[key] = shares[slot]
        return Typical.drawn(numbers, levels, size)

    def occupancy(self) -> dict[str, int]:
        """How many features have a slot of their own, and how full the slots are that hashed ones share."""
        slots = self._encoder.slots
        named = {"features": len(slots.names), "max_features": slots.cap}
        return named | {"hashed_slots": len(slots.taken), "hashed_used": int(slots.taken.sum())}

    def costs(self) -> dict[str, tuple[float, int]]:
        """The seconds that each model has taken in this process, and the bytes of its state."""
        return {
            name: (model.seconds, sum(array.nbytes for array in model.dump().values()))
            for name, model in self._models.by_name.items()
        }


def _weights(
    model: Model, models: Models, key: str | None, key_index: int, counts: Callable[[str], bool]
) -> dict[str, Any] | None:
    """`intercept` and `coefficients`: of the positive class for two, and under `per_class` for more.

    With a `key`, its own weights are added to the shared ones. Hashed slots have no name to show.
    """
    encoder, task = models.encoder, models.task
    lanes = model.learner.weights(model.state)
    if lanes is None:
        return None
    shares = model.mix.shares(fresh=models.follows())
    weights = np.nan_to_num(lanes[: len(encoder.slots.names)], posinf=0, neginf=0) @ shares
    slots = {name: slot for slot, name in enumerate(encoder.slots.names[: len(weights)]) if slot}
    by = encoder.slots.by
    names = [name for name in slots if counts(name) and (by is None or not name.startswith(f"{by}="))]
    shared = [0, *(slots[name] for name in names)]
    key_slots = [f"{by}={key}", *(f"{by}={key}*{name}" for name in names)] if key is not None else []
    total = weights[shared]
    own = {at: slots[name] for at, name in enumerate(key_slots) if name in slots}
    generations = encoder.scales["generation"]
    for at, slot in own.items():
        if generations[slot] == generations[own[0]]:  # or it is an earlier key's
            total[at] += weights[slot]
    if by and (absences := model.learner.absences(model.state)) is not None:  # a row lacks other keys' slots
        others = {slot for name, slot in slots.items() if name.startswith(f"{by}=")} - set(own.values())
        total[0] += absences[sorted(others)].sum()

    if model.learner.standardised:
        scales = encoder.scales[shared]
        total[1:] *= np.where(scales["count"] > 0, scales["inverse"], 1.0)[1:, None]
        total[0] += scales["average"][0] - scales["average"][1:] @ total[1:]
    centre, spread = encoder.unit(key_index)
    total *= spread
    total[0] += centre

    def named(unit: Floats) -> dict[str, Any]:
        return {"intercept": float(unit[0]), "coefficients": dict(zip(names, unit[1:].tolist(), strict=True))}

    if total.shape[1] > 1:
        return {"per_class": {name: named(unit) for name, unit in zip(task.classes, total.T, strict=True)}}
    return named(0.0 - total[:, 0] if task.probabilities and task.positive else total[:, 0])
