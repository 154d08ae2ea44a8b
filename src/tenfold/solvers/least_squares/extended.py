"""Sums and matrix products with more digits than a double has, on any processor.

`np.longdouble` is only a double on Windows and on Apple's processors, so a number is kept here as
the unevaluated sum of two doubles.
"""

from dataclasses import dataclass

import numpy as np

from tenfold.arrays import Array


@dataclass(frozen=True, eq=False)
class Extended:
    """`high + low`, where `high` is that sum rounded to a double."""

    high: Array
    low: Array

    @classmethod
    def of(cls, values: Array) -> "Extended":
        return cls(values, np.zeros_like(values))

    @classmethod
    def sum(cls, first: Array, second: Array) -> "Extended":
        """An exact sum (Knuth's two-sum)."""
        high = first + second
        part = high - first
        return cls(high, (first - (high - part)) + (second - part))

    def __add__(self, other: "Extended") -> "Extended":
        leading = Extended.sum(self.high, other.high)
        return Extended.sum(leading.high, leading.low + self.low + other.low)

    def __mul__(self, factor: Array) -> "Extended":
        """Exact for powers of two. Otherwise it is as if the factor had been off in its last digit."""
        return Extended(self.high * factor, self.low * factor)

    def __matmul__(self, other: "Extended") -> "Extended":
        """A product with about six more digits, at the cost of three ordinary ones.

        The leading bits of each side lie on a grid so coarse that BLAS multiplies and adds them with
        no rounding (Ozaki's splitting). Only the far smaller remainder is rounded.
        """
        bits = (53 - self.high.shape[-1].bit_length()) // 2
        left, right = _leading(self.high, bits, axis=-1), _leading(other.high, bits, axis=0)
        rest = (self.high - left + self.low) @ other.high + left @ (other.high - right + other.low)
        return Extended.sum(left @ right, rest)

    def transposed(self) -> "Extended":
        return Extended(self.high.T, self.low.T)


def _leading(values: Array, bits: int, axis: int) -> Array:
    """Values rounded to `bits` binary places below the largest along the axis."""
    exponent = np.frexp(np.abs(values).max(axis=axis, keepdims=True, initial=0.0))[1]
    shift = np.ldexp(0.75, exponent + 53 - bits)
    return np.asarray((values + shift) - shift)
