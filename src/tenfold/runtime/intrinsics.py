"""Processor instructions that Numba has no name for. Only compiled loops can call them, and none checks an index."""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD, _INT = ir.IntType(64), ir.IntType(32)
_PAIR = ir.VectorType(_WORD, 2)
PAIRS_AT_ONCE = 4
_instruction: Callable[[Any], Any] = intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the element `arguments[1]` of the contiguous array `arguments[0]`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


@_instruction
def add_pair(_context: Any, array: Any, _at: Any, _first: Any, _second: Any) -> Any:
    """Add to two neighbouring int64 with one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = builder.bitcast(_address(context, builder, signature, arguments), _PAIR.as_pointer())
        pair = builder.insert_element(ir.Constant(_PAIR, ir.Undefined), arguments[2], _INT(0))
        pair = builder.insert_element(pair, arguments[3], _INT(1))
        builder.store(builder.add(builder.load(place, align=8), pair), place, align=8)

    return types.void(array, types.int64, types.int64, types.int64), generate


@_instruction
def move_running_pairs(_context: Any, source: Any, target: Any, _count: Any) -> Any:
    """Write the running sums of `count` pairs of int64 to `target`, and leave zeros in `source`.

    It takes `PAIRS_AT_ONCE` at a time, so both arrays must have room for a multiple of that.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        wide = ir.VectorType(_WORD, 2 * PAIRS_AT_ONCE)
        first, second = (
            builder.bitcast(context.make_array(kind)(context, builder, array).data, wide.as_pointer())
            for kind, array in zip(signature.args[:2], arguments, strict=False)
        )

        def picked(vector: Any, lanes: list[int]) -> Any:
            """The lane 8 is a zero."""
            return builder.shuffle_vector(vector, wide(None), ir.VectorType(_INT, len(lanes))(lanes))

        before = cgutils.alloca_once_value(builder, wide(None))
        steps = builder.udiv(builder.add(arguments[2], _WORD(PAIRS_AT_ONCE - 1)), _WORD(PAIRS_AT_ONCE))
        with cgutils.for_range(builder, steps) as loop:
            place = builder.gep(first, [loop.index])
            sums = builder.load(place, align=8)
            sums = builder.add(sums, picked(sums, [8, 8, 0, 1, 2, 3, 4, 5]))
            sums = builder.add(sums, picked(sums, [8, 8, 8, 8, 0, 1, 2, 3]))
            builder.store(wide(None), place, align=8)
            builder.store(builder.add(sums, builder.load(before)), builder.gep(second, [loop.index]), align=8)
            builder.store(builder.add(builder.load(before), picked(sums, [6, 7] * PAIRS_AT_ONCE)), before)

    return types.void(source, target, types.int64), generate


@_instruction
def prefer_wide_vectors(_context: Any) -> Any:
    """Let the calling function use the processor's widest vectors, where LLVM would use half of them."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        set.add(
            builder.function.attributes, '"prefer-vector-width"="512"'
        )  # llvmlite's own `add` knows few names

    return types.void(), generate


@_instruction
def prefetch(_context: Any, array: Any, _at: Any) -> Any:
    """Start to fetch an element that will be read soon."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [place, _INT(0), _INT(3), _INT(1)])  # to read, into every cache, as data

    return types.void(array, types.int64), generate


@_instruction
def atomic_increment(_context: Any, array: Any, _at: Any) -> Any:
    """Add 1 to an int64, after all of this thread's earlier writes. It returns the value before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw(
            "add", _address(context, builder, signature, arguments), _WORD(1), "acq_rel"
        )

    return types.int64(array, types.int64), generate


@_instruction
def atomic_load(_context: Any, array: Any, _at: Any) -> Any:
    """Read an int64 that other threads write, before any of this thread's later reads."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, types.int64), generate


@_instruction
def yield_core(_context: Any) -> Any:
    """Let another thread have this core."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(_INT, []), name), [])

    return types.void(), generate
