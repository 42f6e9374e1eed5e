"""What every step uses to change a stored state."""

from typing import Any, TypeAlias

import numpy as np

from stream_learn.base.arrays import Arrays, RecArray, section

Json: TypeAlias = dict[str, Any]


def taken_out(arrays: Arrays, prefix: str) -> Arrays:
    part = section(arrays, prefix)
    for name in part:
        del arrays[f"{prefix}/{name}"]
    return part


def recast(array: RecArray, dtype: np.dtype[Any]) -> RecArray:
    """Fields are matched by name, and new ones are 0."""
    found = np.zeros(len(array), dtype)
    for name in set(dtype.names or ()) & set(array.dtype.names):
        found[name] = array[name]
    return found
