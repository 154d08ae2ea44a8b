"""Kernels: measures of likeness between rows that are inner products in some space of features.

`k(X, Z)` is the Gram matrix. `k1 + k2`, `k1 * k2` and `c * k` are kernels too.
"""

from tenfold.kernels._algebra import Kernel
from tenfold.kernels._given import Function, Precomputed, check_kernel
from tenfold.kernels._standard import Gaussian, Laplacian, Linear, Matern, Periodic, Polynomial

__all__ = [
    "Function",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Periodic",
    "Polynomial",
    "Precomputed",
    "check_kernel",
]
