"""Lanes: copies of one learner that differ in rate and advance together, in SIMD registers.

The lanes are the last axis of an array, and kernels treat them as numpy would: `weights[slot] * x`
is a vector, `weights[slot] += step` writes one, and `np.maximum` or `.sum()` work on it. That code
runs unchanged with the JIT off. For the JIT, `packed` presents the last axis as one record, and the
overloads below turn arithmetic on such records into LLVM vector instructions with no allocation.
There is no fast-math: each lane gets the result that IEEE arithmetic gives a scalar.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    bound_function,
    infer_getattr,
    infer_global,
)
from numba.extending import lower_builtin, lower_cast, models, overload, register_model, type_callable

from stream_learn.base.arrays import Floats

Lanes: TypeAlias = Any  # one number for each lane, or one for them all
Packed: TypeAlias = Any  # an array of `Lanes`

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_INLINE: Any = {"forceinline": True, "_nrt": False}
_LN2 = math.log(2)


def packed(array: Floats) -> Packed:
    """A view of the array that kernels see as an array of lanes."""
    if (
        array.dtype != np.float64
        or not array.ndim
        or (array.size and array.strides[-1] != 8 and array.shape[-1] > 1)
    ):
        raise TypeError(f"Lanes are a contiguous last axis of float64, not {array.dtype}{array.shape}.")
    config: Any = numba.config
    return array if config.DISABLE_JIT else array.view(_record(array.shape[-1]))[..., 0]


def room_for(shape: tuple[int, ...]) -> Floats:
    """An empty array that starts on a cache line, so that no vector of lanes straddles two."""
    size = math.prod(shape)
    spare = np.empty(size + 7)
    start = -spare.__array_interface__["data"][0] % 64 // 8
    return spare[start : start + size].reshape(shape)


def aligned(array: Floats) -> Floats:
    """A copy in such an array."""
    copy = room_for(array.shape)
    copy[...] = array
    return copy


@functools.cache
def _record(width: int) -> np.dtype[np.void]:
    return np.dtype([("lanes", np.float64, (width,))], align=True)


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"lanes{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_DOUBLE, vector.width))


def _width(kind: Any) -> int:
    """The number of lanes in a numba type, or 0."""
    if isinstance(kind, types.Record) and "lanes" in kind.fields:
        return kind.size // 8
    return kind.width if isinstance(kind, _Vector) else 0


def _lower(context: Any, builder: Any, kind: Any, value: Any, width: int) -> Any:
    """Load a record, or repeat a scalar, into a vector."""
    vector = ir.VectorType(_DOUBLE, width)
    if isinstance(kind, types.Record):
        return builder.load(builder.bitcast(value, vector.as_pointer()), align=8)
    if isinstance(kind, _Vector):
        return value
    first = builder.insert_element(vector(None), context.cast(builder, value, kind, types.float64), _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, width)(None))


def _operation(emit: Callable[..., Any], arity: int, *functions: Any) -> None:
    """Have these functions emit an instruction in place. An `overload` would compile each use apart."""

    def width_of(*kinds: Any) -> _Vector | None:
        widths = set(map(_width, kinds)) - {0}
        return _Vector(*widths) if len(widths) == 1 else None  # unequal ones would read past the shorter

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        width = signature.return_type.width
        return emit(builder, *(_lower(context, builder, kind, value, width) for kind, value in pairs))

    typer = (lambda lanes: width_of(lanes)) if arity == 1 else (lambda left, right: width_of(left, right))
    for function in functions:
        type_callable(function)(lambda _: typer)
        for kinds in itertools.product((_Vector, types.Record, types.Number, types.Boolean), repeat=arity):
            if _Vector in kinds or types.Record in kinds:
                lower_builtin(function, *kinds)(generate)


def _builtin(name: str, builder: Any, value: Any) -> Any:
    shape = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{value.type.count}f64")
    return builder.call(function, [value])


def _power_of_two(builder: Any, whole: Any) -> Any:
    """Add a constant that leaves the biased exponent in the lowest bits, and shift them into place."""
    bits = ir.VectorType(ir.IntType(64), whole.type.count)
    biased = builder.fadd(whole, whole.type([2.0**52 + 1023] * bits.count))
    return builder.bitcast(builder.shl(builder.bitcast(biased, bits), bits([52] * bits.count)), whole.type)


def _exceeds(builder: Any, left: Any, right: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered(">", left, right), left.type)


_operation(lambda b, x, y: b.fadd(x, y), 2, operator.add, operator.iadd)
_operation(lambda b, x, y: b.fsub(x, y), 2, operator.sub, operator.isub)
_operation(lambda b, x, y: b.fmul(x, y), 2, operator.mul, operator.imul)
_operation(lambda b, x, y: b.fdiv(x, y), 2, operator.truediv, operator.itruediv)
_operation(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y), 2, np.maximum, np.fmax)
_operation(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y), 2, np.minimum, np.fmin)
_operation(_exceeds, 2, operator.gt)  # 1.0 or 0.0, ready to multiply by
_operation(functools.partial(_builtin, "fabs"), 1, np.abs)
_operation(functools.partial(_builtin, "sqrt"), 1, np.sqrt)
_operation(functools.partial(_builtin, "rint"), 1, np.rint)
_operation(_power_of_two, 1, np.exp2)  # of whole numbers only


@overload(np.exp, jit_options=_INLINE)
def _overload_exp(lanes):  # type: ignore[no-untyped-def]
    """The C library takes one lane at a time. This is 2**n times a Taylor series, good to 1e-14."""
    c = tuple(1 / math.factorial(n) for n in range(12))

    def exp(lanes):  # type: ignore[no-untyped-def]
        x = np.minimum(700.0, np.maximum(-700.0, lanes))
        n = np.rint(x * (1 / _LN2))
        r = x - n * _LN2
        r2 = r * r
        r4 = r2 * r2
        low = (c[0] + c[1] * r) + r2 * (c[2] + c[3] * r)
        middle = (c[4] + c[5] * r) + r2 * (c[6] + c[7] * r)
        high = (c[8] + c[9] * r) + r2 * (c[10] + c[11] * r)
        return (low + r4 * (middle + r4 * high)) * np.exp2(n)

    return exp if _width(lanes) else None


@infer_getattr
class _Methods(AttributeTemplate):
    key = _Vector

    @bound_function("lanes.sum")
    def resolve_sum(self, *_: Any) -> Any:
        return types.float64()


@lower_builtin("lanes.sum", _Vector)
def _sum(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Add the upper half to the lower, until one lane is left. An odd one out gets -0, and so is kept."""
    lanes = values[0]
    while (width := lanes.type.count) > 1:
        half, odd = divmod(width, 2)
        lower = _picked(builder, lanes, [*range(half), *range(2 * half, width)])
        upper = _picked(builder, lanes, [*range(half, 2 * half), *[width] * odd])
        lanes = builder.fadd(lower, upper)
    return builder.extract_element(lanes, _INDEX(0))


def _picked(builder: Any, lanes: Any, places: list[int]) -> Any:
    """The lanes at these places. One beyond the last is -0."""
    zeros = lanes.type([-0.0] * lanes.type.count)
    return builder.shuffle_vector(lanes, zeros, ir.VectorType(_INDEX, len(places))(places))


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    """A number becomes a vector first, by the cast below."""

    def generic(self, arguments: Any, _: Any) -> Any:
        array, index, lanes = arguments
        width = _width(array.dtype) if isinstance(array, types.Array) else 0
        if width and (isinstance(lanes, types.Number) or lanes == _Vector(width)):
            found = self.context.resolve_function_type(operator.getitem, (array, index), {})
            if found and found.return_type == array.dtype:
                return types.none(*found.args, _Vector(width))
        return None


@lower_cast(types.Number, _Vector)
def _repeat(context: Any, builder: Any, kind: Any, vector: _Vector, value: Any) -> Any:
    return _lower(context, builder, kind, value, vector.width)


@lower_builtin(operator.setitem, types.Array, types.Any, _Vector)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    array, index, _ = signature.args
    record = context.get_function(operator.getitem, array.dtype(array, index))(builder, values[:2])
    builder.store(values[2], builder.bitcast(record, values[2].type.as_pointer()), align=8)
