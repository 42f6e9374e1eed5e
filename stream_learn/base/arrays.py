"""The array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Arrays: TypeAlias = dict[str, NDArray[Any]]
RecArray: TypeAlias = Any  # a structured array
Rec: TypeAlias = Any  # one of its elements, with the fields as attributes

LARGEST = 1e100  # sums of the squares of anything larger could overflow


def rec_dtype(**fields: Any) -> np.dtype[Any]:
    """A structured type whose fields are attributes, so none may share a numpy method's name."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def picked(records: RecArray, which: Ints | Bools) -> RecArray:
    """`records[which]`. NumPy would copy them field by field, which takes several times as long."""
    return _as_bytes(records)[which].view(records.dtype)


def copied(records: RecArray) -> RecArray:
    """Likewise, all of them."""
    return _as_bytes(records).copy().view(records.dtype)


def joined(*parts: RecArray) -> RecArray:
    """Likewise, end to end."""
    return np.concatenate([_as_bytes(part) for part in parts]).view(parts[0].dtype)


def _as_bytes(records: RecArray) -> RecArray:
    return records.view(f"V{records.itemsize}")


def nested(**sections: Arrays) -> Arrays:
    """Several sets of named arrays as one, under `section/name`."""
    return {
        f"{prefix}/{name}": array for prefix, arrays in sections.items() for name, array in arrays.items()
    }


def section(arrays: Arrays, prefix: str) -> Arrays:
    """The inverse of `nested`, for one section."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def capacity(length: int) -> int:
    """The next power of two, so that growing is rare and an array's size depends on nothing but its use."""
    return 1 << int(length - 1).bit_length()


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """The array, padded with zeros to its `capacity` if it is shorter than `length`."""
    if length <= len(array):
        return array
    larger = np.zeros((capacity(length), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def copy_into(larger: Arrays, smaller: Arrays) -> Arrays:
    """Write each of the smaller arrays into the first corner of its namesake. Return `larger`."""
    for name, array in smaller.items():
        larger[name][tuple(map(slice, array.shape))] = array
    return larger
