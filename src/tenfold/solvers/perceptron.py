"""The perceptron's rule: predict each row, and move θ only after a mistake.

θ is outputs × (columns + 1), with the intercept last. Two classes have one output, and more have one each.
"""

from typing import Any

import numpy as np
from scipy import sparse

from tenfold.arrays import Array, Indices, Matrix, Vector, row_blocks
from tenfold.errors import InputError
from tenfold.predictors.linear.streams import State
from tenfold.runtime.jit import kernel_with
from tenfold.runtime.parallel import checkpoint


def present(
    state: State, design: Any, y: Indices, weights: Vector, intercept: bool, order: Indices | None
) -> State:
    """The state after one pass over a dense or CSR design. A row of weight w is presented w times running."""
    theta, lagged, marks = state.theta.copy(), state.lagged.copy(), state.marks.copy()
    tally = (float(state.clock), int(state.mistakes), int(state.stride))
    is_sparse = sparse.issparse(design)
    width = design.nnz // len(y) if is_sparse else design.shape[1]
    # A block is large if it can be read in place, and stays in cache if it must be copied.
    in_place = order is None and not is_sparse and design.flags.c_contiguous
    for rows in row_blocks(len(y), width, cells=1 << (22 if in_place or is_sparse else 17)):
        checkpoint()
        chosen = rows if order is None else order[rows]
        block = design[chosen]
        cells = (block.data, block.indices, block.indptr) if is_sparse else (block.ravel(), (), ())
        dtypes = float, np.int64, np.int64, np.int64, float
        values, columns, starts, targets, repeats = map(_frozen, (*cells, y[chosen], weights[chosen]), dtypes)
        tally = _present(
            values, columns, starts, targets, repeats, float(intercept), theta, lagged, marks, *tally
        )
        if tally[1] < 0:
            raise InputError(
                "The perceptron's scores overflowed. Rescale the columns, or set standardize=True."
            )
    clock, mistakes, stride = tally
    return State(theta, lagged, clock, mistakes, marks, stride)


def _frozen(values: Any, dtype: type) -> Array:
    """A contiguous read-only view, so that writable and read-only input share one compiled loop."""
    view: Array = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


@kernel_with(fastmath={"reassoc"})
def _dot(theta: Matrix, output: int, values: Vector, first: int, count: int) -> float:
    """Only this sum may be reordered. Unsigned indices spare the test for negative ones, so it is vectorised."""
    total = 0.0
    for at in range(count):
        total += theta[output, at] * values[np.uint64(first + at)]
    return total


@kernel_with()
def _present(
    values: Vector,
    columns: Indices,
    starts: Indices,
    y: Indices,
    weights: Vector,
    one: float,
    theta: Matrix,
    lagged: Matrix,
    marks: Vector,
    clock: float,
    mistakes: int,
    stride: int,
) -> tuple[float, int, int]:
    """Rows are CSR or, if there are no `starts`, dense. The count of mistakes is −1 after an overflow."""
    n_outputs, width, dense = theta.shape[0], theta.shape[1] - 1, len(starts) == 0
    for row in range(len(y)):
        first, count = (row * width, width) if dense else (starts[row], starts[row + 1] - starts[row])
        left = weights[row]
        while left > 0:
            guess, top = 0, -np.inf
            for output in range(n_outputs):
                score = 0.0
                if dense:
                    score = _dot(theta, output, values, first, count)
                else:
                    for at in range(first, first + count):
                        score += theta[output, columns[at]] * values[at]
                score += theta[output, width]
                if not np.isfinite(score):
                    return clock, -1, stride
                if score >= top:
                    guess, top = output, score
            if n_outputs == 1:
                guess = int(top >= 0)
            if guess == y[row]:
                break

            step = min(left, 1.0)
            for side in range(min(n_outputs, 2)):
                if n_outputs == 1:
                    output, change = 0, step * (2 * y[row] - 1)
                else:
                    output, change = (guess, -step) if side else (y[row], step)
                if dense:
                    for at in range(count):
                        move = change * values[np.uint64(first + at)]
                        theta[output, at] += move
                        lagged[output, at] += clock * move
                else:
                    for at in range(first, first + count):
                        theta[output, columns[at]] += change * values[at]
                        lagged[output, columns[at]] += clock * (change * values[at])
                theta[output, width] += change * one
                lagged[output, width] += clock * (change * one)
            clock, left, mistakes = clock + step, left - step, mistakes + 1

            if mistakes & (stride - 1) == 0:
                marks[mistakes // stride - 1] = clock
                if mistakes == stride * len(marks):
                    stride *= 2
                    for at in range(len(marks) // 2):
                        marks[at] = marks[2 * at + 1]
        clock += left
    return clock, mistakes, stride
