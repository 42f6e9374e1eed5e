"""The vector instructions, against numpy running the same function."""

import numba
import numpy as np
import pytest

from stream_learn.base.lanes import aligned, packed

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 1e-300, 1e300, -1e300, np.inf]


def exact(a, b, out):
    for i in range(len(a)):
        x, y = a[i], b[i]
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = x + y, x - 2, True * x * y, 1.5 / x / y
        out[i, 4], out[i, 5], out[i, 6] = np.maximum(x, y), np.minimum(x, 0.25), (x > y) * 1.0
        out[i, 7], out[i, 8], out[i, 9] = np.sqrt(np.abs(x)), np.rint(x), 3.0
        out[i, 9] += y


def rounded(a, b, out):
    for i in range(len(a)):
        out[i, 0], out[i, 1] = np.exp(a[i]), (np.abs(a[i]) + np.abs(b[i])).sum()


def both(function, a, b):
    ours, theirs = np.zeros((2, len(a), 10, a.shape[1]))
    numba.njit(function)(packed(a), packed(b), packed(ours))
    with np.errstate(all="ignore"):
        function(a, b, theirs)
    return ours, theirs


@pytest.mark.parametrize("width", [1, 3, 4, 8, 17])
def test_each_lane_gets_what_numpy_gives(width):
    random = np.random.default_rng(width)
    a, b = random.uniform(-700, 700, (2, 200, width))
    np.testing.assert_allclose(*both(rounded, a, b), rtol=1e-13)
    a[:100], b[:100] = random.choice(SPECIAL, (2, 100, width))
    np.testing.assert_array_equal(*both(exact, a, b))


def test_exp_stays_finite_and_above_zero():
    found = both(rounded, np.array([[-1e9, 1e9]]), np.zeros((1, 2)))[0][0, 0]
    assert found == pytest.approx(np.exp([-700, 700]), rel=1e-13, abs=0)


@pytest.mark.parametrize("widths", [(4, 8, 8), (4, 4, 8), (8, 8, 4)])
def test_unequal_widths_do_not_compile(widths):
    def add(a, b, out):
        out[0] = a[0] + b[0]

    with pytest.raises(numba.TypingError):
        numba.njit(add)(*(packed(np.zeros((1, width))) for width in widths))


@pytest.mark.parametrize(
    "array", [np.zeros((2, 8), np.float32), np.zeros((2, 8), int), np.zeros((4, 8)).T, np.array(1.0)]
)
def test_only_a_contiguous_axis_of_doubles_is_packed(array):
    with pytest.raises(TypeError, match="contiguous last axis"):
        packed(array)


def test_an_aligned_copy_starts_on_a_cache_line():
    for size in range(1, 20):
        copy = aligned(np.arange(size, dtype=float))
        assert (copy.ctypes.data % 64, copy.tolist()) == (0, list(range(size)))
