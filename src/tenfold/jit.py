"""Compiled loops.

Numba's cache does not notice a change to a function in another file, so kernels that call each
other must share a file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel`, with further options for `numba.njit` such as `inline` or `fastmath`."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def compile_lazily(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # no folder that the cache can be written to
            return cast(Function, numba.njit(**options)(function))

    return compile_lazily


def kernel(function: Function) -> Function:
    """Compile a scalar loop on first use, cache it on disk, and release the GIL while it runs."""
    return kernel_with()(function)


def on_compile(callback: Callable[[], None]) -> None:
    """Call back whenever a kernel starts to compile. Loading one from the cache does not count."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            callback()

        def on_end(self, _: object) -> None:
            """Numba requires both hooks."""

    event.register("numba:compile", Listener())
