"""One `.npz` file: named arrays, a JSON manifest, and a checksum of it all. No pickle is ever loaded."""

import io
import json
import zipfile
from typing import Any, NamedTuple

import crc32c
import msgspec
import numpy as np

from stream_learn.base.arrays import Arrays
from stream_learn.base.errors import InputError

VERSION = 1

_CHECKSUM_BYTES = 8  # the zip file's comment: the CRC-32C of everything before it, in hex


class Snapshot(NamedTuple):
    manifest: dict[str, Any]
    arrays: Arrays


class Damaged(InputError):
    """The file is cut short, altered, or no snapshot at all."""


def encode(snapshot: Snapshot) -> memoryview:
    manifest = msgspec.json.encode({"format_version": VERSION, **snapshot.manifest}).decode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = bytes(_CHECKSUM_BYTES)
        for name, array in {"manifest": np.array(manifest), **snapshot.arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 1 << 30) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    content = buffer.getbuffer()
    content[-_CHECKSUM_BYTES:] = _checksum(content)
    return content


def decode(content: bytes, path: object) -> Snapshot:
    """`path` is where the content came from, for a message."""
    try:
        archive = np.load(io.BytesIO(content), allow_pickle=False)
        manifest = json.loads(archive["manifest"].item())
        version = int(manifest["format_version"])
    except Exception:  # damage can trip any part of the zip, npy and JSON readers
        raise Damaged(f"{path} is damaged, or is no snapshot or fitted model.") from None
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this stream-learn reads up to {VERSION}. "
            "It was left untouched: upgrade stream-learn to use it."
        )
    if content[-_CHECKSUM_BYTES:] != _checksum(memoryview(content)):
        raise Damaged(f"{path} is damaged: its checksum is wrong.")
    return Snapshot(manifest, {name: archive[name] for name in archive.files if name != "manifest"})


def _checksum(content: memoryview) -> bytes:
    return b"%08x" % crc32c.crc32c(content[:-_CHECKSUM_BYTES])
