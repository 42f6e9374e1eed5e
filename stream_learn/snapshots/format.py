"""One `.npz` file: named arrays, a JSON manifest, and a checksum of it all. No pickle is ever loaded."""

import io
import json
import os
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import crc32c
import msgspec
import numpy as np

from stream_learn.data.arrays import Arrays
from stream_learn.data.errors import InputError, StreamLearnError

VERSION = 1

_CHECKSUM_BYTES = 8  # the zip file's comment: the CRC-32C of everything before it, in hex


class Snapshot(NamedTuple):
    manifest: dict[str, Any]
    arrays: Arrays


class Damaged(InputError):
    """The file is cut short, altered, or no snapshot at all."""


def write(path: Path, snapshot: Snapshot, *, overwrite: bool = True) -> None:
    manifest = msgspec.json.encode({"format_version": VERSION, **snapshot.manifest}).decode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = bytes(_CHECKSUM_BYTES)
        for name, array in {"manifest": np.array(manifest), **snapshot.arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 1 << 30) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    content = buffer.getbuffer()
    content[-_CHECKSUM_BYTES:] = _checksum(content)
    write_atomically(path, content, overwrite=overwrite)


def read(path: Path) -> Snapshot:
    content = path.read_bytes()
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


def read_named(path: Path) -> Snapshot:
    """Read a file that a user has named."""
    try:
        return read(path)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Name a run, a snapshot or a fitted model."
        ) from None


def _checksum(content: memoryview) -> bytes:
    return b"%08x" % crc32c.crc32c(content[:-_CHECKSUM_BYTES])


def write_atomically(path: Path, content: bytes | memoryview, *, overwrite: bool = True) -> None:
    """After a crash at any moment, the path holds all of the content or whatever it held before.

    Without `overwrite`, the first of several writers wins.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if overwrite else os.link)(partial, path)
        if os.name == "posix":
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        if overwrite or not path.exists():
            raise StreamLearnError(
                f"Cannot write {path}: {error.strerror}. What was saved before is whole; "
                "put this right and run the same command again."
            ) from None
    finally:
        with suppress(OSError):
            partial.unlink()
