"""How the trees' loops are compiled.

None of them allocates, and counting references to arrays would cost more than a small node's search.
Wrappers that nothing calls would lengthen the first run by seconds.
"""

from typing import Any

import numpy as np

from tenfold.runtime.jit import Compiler, kernel_with

# A loop that Python calls.
entry: Compiler = kernel_with(_nrt=False, no_cfunc_wrapper=True)
# A loop that only other loops call.
routine: Compiler = kernel_with(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
# A small function that is inlined into each loop that calls it.
step: Compiler = kernel_with(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)

# An unsigned index spares Numba's test for negative ones. A constant made `Signed` is no literal, for which
# Numba would compile a function once more.
Unsigned: Any = np.uint64
Signed: Any = np.int64

# A loop of sums that may be taken in any order, so that it can use vector instructions.
summing: Compiler = kernel_with(
    _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, fastmath={"reassoc", "contract"}
)
