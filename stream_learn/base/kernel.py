"""The one way to compile a function.

numba's own cache misses a change to a called kernel in another file, and cannot write beside a
read-only install. So compiled code is kept in the user's cache folder, under a hash of the
kernel's file and of all that it imports from this package, however indirectly.
"""

import functools
import hashlib
import inspect
import logging
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger(__name__)

_choosing_folder = threading.Lock()  # numba has one setting for all threads


def kernel(function: F) -> F:
    """Compile without fast-math, so that results are exact and repeatable, and release the GIL.

    A kernel allocates no array. So it needs no reference counts, which would cost more than its arithmetic.
    """
    compiled: Any = _compile(function)
    config: Any = numba.config
    if not config.DISABLE_JIT and (source := Path(inspect.getfile(function))).is_file():
        with _choosing_folder:
            usual, config.CACHE_DIR = config.CACHE_DIR, _cache_folder(source)
            try:
                compiled._cache = _Cache(function)
            except RuntimeError:
                _CompileNotice.outlook = "No folder can be written to keep them in: set XDG_CACHE_HOME."
            finally:
                config.CACHE_DIR = usual
    return cast(F, compiled)


def inlined(function: F) -> F:
    """Compile a helper of kernels into its callers, which spares a call for every row."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def bound(function: Callable[..., Any], *state: Any) -> Callable[..., Any]:
    """A kernel with its first arguments filled in. The rest must have the same types at every call.

    numba would work out every argument's type each time, which takes far longer than a row does.
    """
    compiled = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            types = tuple(map(numba.typeof, (*state, *arguments))) if hasattr(function, "compile") else ()
            compiled = functools.partial(cast(Any, function).compile(types) if types else function, *state)
        return compiled(*arguments)

    return call


def _compile(function: F, **more: Any) -> F:
    options: Any = {"nopython": True, "nogil": True, "_nrt": False, "no_cfunc_wrapper": True, **more}
    return cast(F, numba.jit(error_model="numpy", **options)(function))


class _Cache(caching.FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole library and SciPy's BLAS, which only compiling needs."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None


@functools.cache
def _cache_folder(source: Path) -> str:
    files, key = [source], hashlib.sha256()
    for file in files:
        text, imported = _source(file)
        key.update(text.encode())
        files += [path for path in imported if path not in files]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return str(home / "stream-learn" / "kernels" / key.hexdigest()[:16])


@functools.cache
def _source(file: Path) -> tuple[str, list[Path]]:
    """A file's text, and the files of this package that it imports."""
    text, root = file.read_text("utf-8"), Path(__file__).parents[2]
    imports = re.findall(r"\nfrom (stream_learn[\w.]*) import (\([^)]*|.*)", text)
    modules = [
        it
        for package, names in imports
        for name in re.findall(r"\w+", names)
        for it in (package, f"{package}.{name}")
    ]
    paths = (root / f"{module.replace('.', '/')}.py" for module in dict.fromkeys(modules))
    return text, [path for path in paths if path.exists()]


class _CompileNotice(event.Listener):
    """Explains the pause of a first run, once."""

    told = False
    outlook = "This happens once; later runs take them from the cache."

    def on_start(self, started: event.Event) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("stream_learn."):
            self.told = True
            log.info(f"Compiling kernels. {self.outlook}")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
