"""Where in the day and the week a row lies, by the clocks of `--timezone`."""

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.base.kernel import inlined
from stream_learn.data import times
from stream_learn.data.rows import Rows
from stream_learn.schema import Schema

DAY, WEEK = 24.0, 168.0  # hours
SATURDAY = 5 * DAY
_FIRST_MONDAY = -3 * DAY  # 1970 began on a Thursday


def hours_of(rows: Rows, schema: Schema) -> Floats:
    """Hours since some Monday began. They are NaN unless `--time` tells the time of day."""
    column = schema.columns.get(schema.options.time or "")
    if rows.time is None or column is None or not column.parts:
        return np.full(len(rows), np.nan)
    seconds = np.where(np.abs(rows.time) < times.FAR, rows.time, np.nan)
    local = seconds + times.offsets(seconds, schema.options.timezone if column.dated else None)
    return local / 3600 - _FIRST_MONDAY


@inlined
def is_weekend(hours: float) -> bool:
    return hours % WEEK >= SATURDAY
