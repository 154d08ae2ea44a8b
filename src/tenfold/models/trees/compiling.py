"""How the trees' loops are compiled. Numba's cache does not notice a change to this file.

None of them allocates, and counting references to arrays would cost more than a small node's search.
Wrappers that nothing calls would lengthen the first run by seconds.
"""

from typing import Any

import numpy as np

from tenfold.jit import kernel_with

# Called from Python; called from other loops only; and written out within each loop that calls it.
entry = kernel_with(_nrt=False, no_cfunc_wrapper=True)
routine = kernel_with(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
step = kernel_with(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)

# An unsigned index spares Numba's test for negative ones. A constant made `Signed` is no literal, for which
# Numba would compile a function once more.
Unsigned: Any = np.uint64
Signed: Any = np.int64
