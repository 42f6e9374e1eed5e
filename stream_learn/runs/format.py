"""One `.npz` file: named arrays, a JSON manifest, and a checksum of it all. No pickle is ever loaded."""

import io
import json
import zipfile
from typing import Any, BinaryIO, NamedTuple

import crc32c
import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_learn.base.arrays import Arrays
from stream_learn.base.errors import InputError, StreamLearnError
from stream_learn.base.parsing import PARSER_LOCK
from stream_learn.runs.places import Place

VERSION = 3  # `tests/released` has files of each. After a release, any change to the state needs the next

_DEFLATED_BYTES = 1 << 18  # from which an array may be compressed
_CHECKSUM_BYTES = 8  # the zip file's comment: the CRC-32C of everything before it, in hex


class Snapshot(NamedTuple):
    manifest: dict[str, Any]
    arrays: Arrays


class Damaged(InputError):
    """The file is cut short, altered, or no snapshot at all."""


def dump(snapshot: Snapshot, file: BinaryIO) -> None:
    """Write to an empty file that can also be read, without holding a copy in memory."""
    manifest = msgspec.json.encode({"format_version": VERSION, **snapshot.manifest}).decode()
    with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        archive.comment = bytes(_CHECKSUM_BYTES)
        for name, array in {"manifest": np.array(manifest), **snapshot.arrays}.items():
            deflated = _shrinks(array) and not name.endswith(".arrow")  # that is compressed already
            archive.compression = zipfile.ZIP_DEFLATED if deflated else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 1 << 30) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    file.write(_checksum(file))


def _shrinks(array: NDArray[Any]) -> bool:
    """Floats hardly do, but for zeros, and for the room that is left at a table's end."""
    if array.nbytes <= _DEFLATED_BYTES or array.dtype.kind != "f":
        return array.nbytes > _DEFLATED_BYTES
    end = array[len(array) * 7 // 8 :]
    return bool(2 * np.count_nonzero(array) < array.size or (len(end) > 1 and (end == end[-1]).all()))


def load(file: BinaryIO, path: Place) -> Snapshot:
    """In the current format, whichever the file at this path has."""
    archive, manifest = opened(file, path)
    version = manifest["format_version"]
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this stream-learn reads up to {VERSION}. "
            "It was left untouched: upgrade stream-learn to use it."
        )
    if _checksum(file) != file.read():
        raise Damaged(f"{path} is damaged: its checksum is wrong.")
    with PARSER_LOCK:
        arrays = {name: archive[name] for name in archive.files if name != "manifest"}
    if version < VERSION:
        from stream_learn.runs import upgrade

        upgrade.snapshot(manifest, arrays, str(path.resolve()))
    return Snapshot(manifest | {"format_version": VERSION}, arrays)


def opened(file: BinaryIO, path: object) -> tuple[Any, dict[str, Any]]:
    """The archive and its manifest. The arrays are not read, and so nothing is checked."""
    try:
        archive = np.load(file, allow_pickle=False)
        with PARSER_LOCK:
            manifest = json.loads(archive["manifest"].item())
        return archive, manifest | {"format_version": int(manifest["format_version"])}
    except StreamLearnError:
        raise
    except Exception:  # damage can trip any part of the zip, npy and JSON readers
        raise Damaged(f"{path} is damaged, or is no snapshot or fitted model.") from None


def _checksum(file: BinaryIO) -> bytes:
    """Of all that lies before the place of the checksum, where it leaves the file."""
    size, checksum = file.seek(-_CHECKSUM_BYTES, io.SEEK_END), file.seek(0)
    while piece := file.read(min(1 << 20, size - file.tell())):
        checksum = crc32c.crc32c(piece, checksum)
    return b"%08x" % checksum
