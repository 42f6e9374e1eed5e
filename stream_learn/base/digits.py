"""Rounds numbers that are read together, such as a prediction and its interval, to one decimal place."""

import math
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

_OF_THE_LARGEST, _OF_THE_WIDTH = 4, 2  # significant digits
_NOISE = 1e-12  # as a share of the terms that a number was summed from
_WRITTEN_OUT = (1e-6, 1e15)


class Digits(NamedTuple):
    place: int  # the exponent of the last digit

    @classmethod
    def of(cls, values: Iterable[float | None], width: float = 0.0, terms: Iterable[float] = ()) -> "Digits":
        """Four digits of the largest value, or as many more as show a `width` between them.

        What is only the rounding error of a sum of `terms` gets none.

        >>> Digits.of([1013.04], 0.18).rounded(1013.0412), Digits.of([1013.04], 250).rounded(1013.04)
        (Decimal('1013.04'), Decimal('1013'))
        >>> Digits.of([2.8e-14], 1e-13, terms=[150, -150]).rounded(2.8e-14)
        Decimal('0.0')
        """
        largest = _largest(values)
        scale = max(largest, _largest(terms))
        if largest <= _NOISE * scale:
            largest = scale or 1.0
        place = min(_exponent(largest) + 1 - _OF_THE_LARGEST, 0 if largest < _WRITTEN_OUT[1] else math.inf)
        if _NOISE * scale < width < math.inf:
            place = min(place, _exponent(width) + 1 - _OF_THE_WIDTH)
        return cls(int(place))

    def rounded(self, value: float) -> Decimal:
        if not math.isfinite(value):
            return Decimal(value)
        return Decimal(f"{round(Decimal(value).scaleb(-self.place))}e{self.place}")


def four_digits(value: float) -> str:
    """Or all those before the point.

    >>> four_digits(4.56789), four_digits(123456.7)
    ('4.568', '123,457')
    """
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:z.4g}"


def spelt(number: Decimal) -> str:
    """
    >>> spelt(Decimal("1013.40")), spelt(Decimal("1.5e-9")), spelt(Decimal("0e-12"))
    ('1,013.40', '1.5e-9', '0')
    """
    if not number:
        return "0"
    return f"{number:,f}" if _WRITTEN_OUT[0] <= abs(float(number)) < _WRITTEN_OUT[1] else f"{number:e}"


def _largest(values: Iterable[float | None]) -> float:
    return max((abs(it) for it in values if it is not None and math.isfinite(it)), default=0.0)


def _exponent(value: float) -> int:
    return math.floor(math.log10(value))
