"""Arrays that grow with the number of slots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def capacity(length: int) -> int:
    """The next power of two, so that growing is rare and an array's size depends on nothing but its use."""
    return 1 << (length - 1).bit_length()


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """The array, padded with zeros to its `capacity` if it is shorter than `length`."""
    if length <= len(array):
        return array
    larger = np.zeros((capacity(length), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
