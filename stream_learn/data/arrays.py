"""The array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Arrays: TypeAlias = dict[str, NDArray[Any]]


def nested(**sections: Arrays) -> Arrays:
    """Several sets of named arrays as one, under `section/name`."""
    return {
        f"{prefix}/{name}": array for prefix, arrays in sections.items() for name, array in arrays.items()
    }


def section(arrays: Arrays, prefix: str) -> Arrays:
    """The inverse of `nested`, for one section."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
