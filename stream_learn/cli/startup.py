"""Spares a command the part of its start that does nothing for it."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def collect_seldom() -> None:
    """A poll makes and frees thousands of objects, and collecting in between would halve its speed."""
    gc.set_threshold(100_000)


@contextmanager
def importing_quickly() -> Iterator[None]:
    """What is imported lasts as long as the process, so the garbage collector need never walk it."""
    gc.disable()
    try:
        _keep_arrow_from_pandas()
        yield
    finally:
        gc.freeze()
        gc.enable()


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _keep_arrow_from_pandas() -> None:
    """pyarrow looks for pandas once, at its first array, and imports it if it can. No command has a frame."""
    import pyarrow

    sys.meta_path.insert(0, finder := _NoPandas())
    pyarrow.array([])
    sys.meta_path.remove(finder)
