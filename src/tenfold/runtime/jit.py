"""Compiled loops, and their cache on disk."""

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, Protocol, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from tenfold import __version__

Function = TypeVar("Function", bound=Callable[..., Any])


class Compiler(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


def kernel_with(**options: Any) -> Compiler:
    """`kernel`, with further options for `numba.njit` such as `inline` or `fastmath`."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def compile_lazily(function: Function) -> Function:
        dispatcher: Any = numba.njit(**options)(function)
        with suppress(RuntimeError, OSError):  # no folder that the cache can be written to, or no source
            dispatcher._cache = _Cache(
                function, options.get("_nrt", True)
            )  # what `cache=True` does, with Numba's own class
        return cast(Function, dispatcher)

    return compile_lazily


def kernel(function: Function) -> Function:
    """Compile a scalar loop on first use, cache it on disk, and release the GIL while it runs."""
    return kernel_with()(function)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, except that it notices changes in other files, and a failure costs only a compilation."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        super().__init__(function)
        self._allocates = allocates
        self._cache_file._source_stamp = _fingerprint(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first import its whole compiler, a third of a second, to set up a runtime that allocates.
            return (super().load_overload if self._allocates else self._load_overload)(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            self._forget()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            # Numba writes the index before the code, so the index may now point at an older version's code.
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            os.remove(self._cache_file._index_path)


@cache
def _fingerprint(module: str) -> str:
    """A hash of the version, this file, a kernel's module, and the modules of its package that it imports from.

    Their options, constants and kernels all end up in the compiled code. Numba watches only the kernel's file.
    """
    imports = re.compile(rf"^from ({module.partition('.')[0]}\.[\w.]+) import", re.MULTILINE)
    sources = {name: inspect.getsource(sys.modules[name]) for name in (__name__, module)}
    pending = imports.findall(sources[module])
    while pending:
        if (name := pending.pop()) in sys.modules and name not in sources:
            sources[name] = inspect.getsource(sys.modules[name])
            if "runtime.loops import" in sources[name]:  # its own loops may call those of further modules
                pending += imports.findall(sources[name])
    return hashlib.sha256("\0".join([__version__, *sources.values()]).encode()).hexdigest()


def on_compile(callback: Callable[[], None]) -> None:
    """Call back whenever a kernel starts to compile. Loading one from the cache does not count."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            callback()

        def on_end(self, _: object) -> None:
            """Numba requires both hooks."""

    event.register("numba:compile", Listener())
