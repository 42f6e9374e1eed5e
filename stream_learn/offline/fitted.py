"""A finished batch model: its predictions, its summary and its stored form."""

import logging
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from stream_learn.base.arrays import Arrays, Floats
from stream_learn.base.errors import InputError
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.encoding.typical import Typical
from stream_learn.offline.models import Formula, Function, WeightedSum
from stream_learn.offline.probabilities import probabilities

FORMAT = 1
CHUNK = 8192  # rows predicted at once, which bounds the memory of wide models

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    model: Function
    report: dict[str, Any]
    classes: tuple[str, ...] | None = None
    sharpness: tuple[float, float] | None = None  # turns the classes' scores into probabilities
    levels: dict[str, list[str]] = field(default_factory=dict)  # that were met, where they are few
    typical: Typical | None = None
    filled: list[str] = field(default_factory=list)  # the columns that no row lacked

    @property
    def storable(self) -> bool:
        return isinstance(self.model, WeightedSum | Formula)

    def predict(self, rows: Rows, *, quiet: bool = False) -> Prediction:
        """A row where the model is undefined gets NaN, and unless `quiet` a warning says so."""
        starts = range(0, max(len(rows), 1), CHUNK)  # no rows still give a result of the right shape
        with np.errstate(all="ignore"):
            parts = [self.model.predict(rows[i : i + CHUNK]) for i in starts]
        values = np.vstack([part.values for part in parts])
        undefined = ~np.isfinite(values).all(axis=1)
        values[undefined] = np.nan
        if undefined.any() and not quiet:
            log.warning(
                "%d row(s) have no prediction: the formula is undefined there, or an input is missing.",
                undefined.sum(),
            )
        if self.sharpness:
            return Prediction(probabilities(values, self.sharpness), self.classes)
        bounds = {level: np.hstack([part.quantiles[level] for part in parts]) for level in parts[0].quantiles}
        return Prediction(values, self.classes, bounds)

    def summary(self) -> dict[str, Any]:
        """Strict JSON: a figure that does not exist is null."""
        return msgspec.json.decode(msgspec.json.encode(self.report, enc_hook=lambda value: value.tolist()))

    def terms(self) -> list[str]:
        """The terms that GMDH added to the inputs, as expressions."""
        return list(self.report.get("terms", []))

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        """Plain JSON, and the numeric arrays that it names."""
        if not self.storable:
            raise InputError(f"The model {self.report['model']} cannot be saved. It is there for compare.")
        arrays: Arrays = {}

        def set_aside(array: Floats) -> str:
            name = f"array{len(arrays)}"
            arrays[name] = array
            return name

        model = msgspec.to_builtins(self.model, enc_hook=set_aside)
        stored = {
            "model": model,
            "summary": self.summary(),
            "classes": self.classes,
            "sharpness": self.sharpness,
            "levels": self.levels,
            "typical": msgspec.to_builtins(self.typical),
            "filled": self.filled,
        }
        return {"format": FORMAT} | stored, arrays


class _Stored(msgspec.Struct):
    model: WeightedSum | Formula
    summary: dict[str, Any]
    classes: tuple[str, ...] | None
    sharpness: tuple[float, float] | None
    levels: dict[str, list[str]] = {}
    typical: Typical | None = None
    filled: list[str] = []


def restore(meta: dict[str, Any], arrays: Arrays) -> Fitted:
    """The model that `Fitted.dump` described."""
    if meta.get("format") != FORMAT:
        raise InputError(
            f"This fitted model has format {meta.get('format')}, not {FORMAT}. Upgrade stream-learn."
        )
    try:
        stored = msgspec.convert(meta, _Stored, dec_hook=lambda _, name: arrays[name])
    except (msgspec.ValidationError, KeyError) as error:
        raise InputError(f"This fitted model is damaged ({error}). Fit it again.") from None
    return Fitted(
        stored.model,
        stored.summary,
        stored.classes,
        stored.sharpness,
        stored.levels,
        stored.typical,
        stored.filled,
    )
