"""The one way to compile a function. `compiling` has how that is made quick, and where the code is kept."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from stream_learn.base.compiling.dispatchers import Entry, Helper, skipped

F = TypeVar("F", bound=Callable[..., Any])

_config: Any = numba.config
_array_types: dict[tuple[Any, ...], Any] = {}


def kernel(function: F) -> F:
    """Compile without fast-math, so that results are exact and repeatable, and release the GIL.

    A kernel allocates no array. So it needs no reference counts, which would cost more than its arithmetic.
    """
    return function if _config.DISABLE_JIT else cast(F, Entry(function))


def inlined(function: F) -> F:
    """Compile a helper of kernels into its callers, which spares a call for every row."""
    return function if _config.DISABLE_JIT else cast(F, Helper(function, forceinline=True))


def bound(function: Callable[..., Any], *state: Any) -> Callable[..., Any]:
    """A kernel with its first arguments filled in. The rest must have the same types at every call.

    numba would work out every argument's type each time, which takes far longer than a row does.
    """
    if not isinstance(function, Entry):
        return functools.partial(function, *state)

    def first_call(*arguments: Any) -> Any:
        code = function.compile(tuple(map(_type_of, arguments)))
        if code is not skipped:
            call.__setstate__((code, state, {}, None))  # later calls pass through no Python at all
        return code(*arguments)

    call: Any = functools.partial(first_call, *state)
    return call


def _type_of(value: Any) -> Any:
    """That of an array of records takes long to work out, and every model that is loaded asks again."""
    if not isinstance(value, np.ndarray):
        return numba.typeof(value)
    form = type(value), value.dtype, value.ndim, value.flags.num
    if form not in _array_types:
        _array_types[form] = numba.typeof(value)
    return _array_types[form]
