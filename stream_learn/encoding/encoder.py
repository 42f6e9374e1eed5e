"""Turns normalised rows into the sparse, standardised rows that learners take."""

from typing import Any

import numpy as np

from stream_learn.base.arrays import Arrays, Bools, Floats, RecArray, grown, nested, section
from stream_learn.data.rows import Rows
from stream_learn.data.times import DAY
from stream_learn.encoding.encoded import INTERCEPT, Encoded
from stream_learn.encoding.scaling import SCALE, TOTALS, scale_rows
from stream_learn.encoding.slots import Slots
from stream_learn.encoding.units import Units
from stream_learn.schema import Schema

MAX_CLASSES = 256
MAX_FEATURES = 32_768  # by default


class Encoder:
    """The slots, and each slot's scale. All learners of a run share one."""

    def __init__(self, schema: Schema, max_features: int) -> None:
        self.schema = schema
        self.slots = Slots(max_features, schema.options.by)
        self.scales = np.zeros(1, SCALE)
        self.uses = np.zeros(1)  # how many learnt rows have had each slot
        self.totals = np.zeros(1, TOTALS)
        self.units = Units() if schema.options.by and schema.task == "regression" else None
        self._class_counts = np.zeros(MAX_CLASSES if schema.task == "classification" else 0)

    @property
    def dated(self) -> str | None:
        """The `--time` column, if a trend over it may be learnt."""
        time = self.schema.options.time or ""
        column = self.schema.columns.get(time)
        return (
            time
            if column and column.kind == "time" and column.dated and self.schema.is_feature(time)
            else None
        )

    @property
    def rows(self) -> int:
        """How many rows have been learnt."""
        return int(self.totals["rows"][0])

    def rows_of(self, index: int) -> float:
        """The weight of a class so far."""
        return float(self._class_counts[index])

    @property
    def deviation(self) -> float:
        """Of labels that are numbers."""
        return float(np.sqrt(self.scales["variance"][INTERCEPT])) * self.unit()[1]

    @property
    def clipped(self) -> int:
        """How many rows held a value that was clipped."""
        return int(self.totals["clipped"][0])

    def unit(self, key_index: int = -1) -> tuple[float, float]:
        """The centre and the spread by which a key's labels are converted. Without a key, their means."""
        return self.units.of(key_index + 1) if self.units else (0.0, 1.0)

    def lay_out(self, rows: Rows, labels: Floats, grows: Bools) -> Encoded:
        """Give the rows their slots. Those marked in `grows` may add some."""
        encoded = self.slots.assign(rows, labels, grows)
        if self.dated and rows.time is not None:
            encoded.rows["day"] = np.nan_to_num(rows.time / DAY)
        self.scales, self.uses = grown(self.scales, len(self.slots)), grown(self.uses, len(self.slots))
        return encoded

    def scale(self, encoded: Encoded) -> int:
        """Standardise and clip the rows in place. If one `restarts`, stop and return how many are done."""
        return scale_rows(*self.scaling, encoded.rows, encoded.entries)

    @property
    def scaling(self) -> tuple[RecArray, Floats, RecArray, Floats, bool]:
        """The first arguments of `scale_rows`."""
        return self.scales, self.uses, self.totals, self._class_counts, len(self._class_counts) > 0

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {
            "hashes": self.slots.hashes,
            "taken": self.slots.taken,
            "scales": self.scales[: len(self.slots)],
            "uses": self.uses[: len(self.slots)],
            "totals": self.totals,
            "class_counts": self._class_counts,
        }
        return {"slots": self.slots.names}, arrays | nested(units=self.units.dump() if self.units else {})

    def restore(self, names: dict[str, Any], arrays: Arrays) -> None:
        self.slots.restore(names["slots"], arrays["hashes"], arrays["taken"])
        self.scales, self.totals = arrays["scales"].view(SCALE), arrays["totals"].view(TOTALS)
        self.uses, self._class_counts = arrays["uses"], arrays["class_counts"]
        if self.units and (units := section(arrays, "units")):
            self.units.restore(units)
