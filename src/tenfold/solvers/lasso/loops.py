"""Compiled loops that minimise ½βᵀGβ − cᵀβ + Σ l1ⱼ|βⱼ| + ½ Σ l2ⱼβⱼ².

`pull` is c − Gβ, the downhill gradient of the first two terms. `factor` holds the upper Cholesky factor R
of G + diag(l2) on the first `size` coordinates of `active`. It and `gram` may be larger than their contents.
"""

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.runtime.jit import kernel_with

# Nothing here allocates, so the slices of the inner loops need no reference counts.
_kernel = kernel_with(_nrt=False, fastmath={"reassoc", "contract"})
_helper = kernel_with(_nrt=False, fastmath={"reassoc", "contract"}, no_cpython_wrapper=True)

# A column with less than this share of its square outside the active columns' span depends on them.
DEPENDENT = 1e-9
_LEAST_PIVOT = 1e-14


@_helper
def _add(out: Vector, multiple: float, values: Vector) -> None:
    for i in range(len(out)):
        out[i] += multiple * values[i]


@_helper
def _forward(factor: Matrix, size: int, x: Vector) -> None:
    """x ← R⁻ᵀx."""
    for i in range(size):
        x[i] /= factor[i, i]
        _add(x[i + 1 : size], -x[i], factor[i, i + 1 : size])


@_helper
def _backward(factor: Matrix, size: int, x: Vector) -> None:
    """x ← R⁻¹x."""
    for i in range(size - 1, -1, -1):
        row, known, total = factor[i, i + 1 : size], x[i + 1 : size], 0.0
        for k in range(len(row)):
            total += row[k] * known[k]
        x[i] = (x[i] - total) / factor[i, i]


@_helper
def _append(
    gram: Matrix, l2: Vector, factor: Matrix, active: Indices, size: int, j: int, spare: Vector
) -> bool:
    """Write coordinate j after the first `size`, and say whether it is independent of them.

    A dependent column gets a tiny pivot. The next step then runs far along the flat direction, until
    another coefficient reaches 0 and gives up its place.
    """
    for i in range(size):
        spare[i] = gram[j, active[i]]
    _forward(factor, size, spare)
    whole = pivot = gram[j, j] + l2[j]
    for i in range(size):
        factor[i, size] = spare[i]
        pivot -= spare[i] * spare[i]
    factor[size, size] = np.sqrt(pivot if pivot > _LEAST_PIVOT * whole else _LEAST_PIVOT * whole)
    active[size] = j
    return bool(pivot > DEPENDENT * whole)


@_helper
def _remove(factor: Matrix, active: Indices, size: int, place: int) -> None:
    """Delete a column of R, and make it triangular again by Givens rotations."""
    for i in range(size):
        row = factor[i, (place if i <= place else i - 1) : size]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for i in range(place, size - 1):
        active[i] = active[i + 1]
        upper, lower = factor[i, i : size - 1], factor[i + 1, i : size - 1]
        length = np.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / length, lower[0] / length
        for k in range(len(upper)):
            upper[k], lower[k] = cosine * upper[k] + sine * lower[k], cosine * lower[k] - sine * upper[k]


@_helper
def _violation(beta: float, pull: float, l1: float, l2: float) -> float:
    """How far one coordinate is from its KKT condition: pull = l1 sign(β) + l2 β, or |pull| ≤ l1 at 0."""
    if beta == 0:
        return abs(pull) - l1
    return abs(pull - l2 * beta - (l1 if beta > 0 else -l1))


@_kernel
def worst_violation(beta: Vector, pull: Vector, l1: Vector, l2: Vector, units: Vector) -> float:
    """The largest violation of the KKT conditions, each in its own units."""
    worst = 0.0
    for j in range(len(beta)):
        violation = _violation(beta[j], pull[j], l1[j], l2[j])
        if violation != violation:
            return np.inf
        if violation > worst * units[j]:
            worst = violation / units[j]
    return worst


@_helper
def _step_within_signs(
    factor: Matrix, active: Indices, size: int, beta: Vector, l1: Vector, scratch: Matrix
) -> int:
    """Move to the minimum on the active set, dropping each coefficient that reaches 0 on the way."""
    signs, slope, step = scratch[0], scratch[1], scratch[2]
    while size:
        for i in range(size):
            step[i] = slope[active[i]]
        _forward(factor, size, step)
        _backward(factor, size, step)
        length, blocker = 1.0, -1
        for i in range(size):
            j = active[i]
            if l1[j] > 0 and signs[j] * step[i] < 0 and abs(beta[j]) <= length * abs(step[i]):
                length, blocker = abs(beta[j] / step[i]), i
        for i in range(size):
            beta[active[i]] += length * step[i]
            slope[active[i]] *= 1 - length
        if blocker < 0:
            break
        beta[active[blocker]] = signs[active[blocker]] = 0.0
        _remove(factor, active, size, blocker)
        size -= 1
    return size


@_helper
def _worst_outsider(pull: Vector, l1: Vector, tolerance: Vector, taken: Vector) -> int:
    """The coordinate at 0 that most wants to move, or −1. Of duplicates it is the first, despite rounding."""
    worst, found = 1.0, -1
    for j in range(len(pull)):
        if abs(pull[j]) - l1[j] > worst * tolerance[j] and taken[j] == 0:
            worst, found = (1 + 1e-6) * (abs(pull[j]) - l1[j]) / tolerance[j], j
    return found


@_kernel
def active_set(
    gram: Matrix,
    factor: Matrix,
    active: Indices,
    size: int,
    beta: Vector,
    pull: Vector,
    l1: Vector,
    l2: Vector,
    tolerance: Vector,
    scratch: Matrix,
    rounds: int,
) -> tuple[int, int]:
    """Solve exactly from any start. It returns the new size of the active set, and its rounds (0 if unfinished).

    With the signs fixed the problem is a linear system. Each round admits the worst violators and solves it.
    """
    signs, slope, spare, before = scratch[0], scratch[1], scratch[2], scratch[3]
    for j in range(len(beta)):
        signs[j] = 0.0
    for place in range(size - 1, -1, -1):
        signs[active[place]] = np.sign(beta[active[place]])
        if beta[active[place]] == 0:
            _remove(factor, active, size, place)
            size -= 1
    for j in range(len(beta)):
        if beta[j] != 0 and signs[j] == 0:
            _append(gram, l2, factor, active, size, j, spare)
            signs[j], size = np.sign(beta[j]), size + 1

    for turn in range(rounds):
        for j in range(len(beta)):
            before[j] = beta[j]
        # Most violations at a new alpha vanish once the active coefficients have moved, so they go first.
        for count in range(4 + size // 8 if turn or not size else 0):
            j = _worst_outsider(pull, l1, tolerance, signs)
            if j < 0:
                break
            # A dependent column waits for the others to settle, which is all that a duplicate needs.
            if not _append(gram, l2, factor, active, size, j, spare) and count:
                break
            signs[j], size = np.sign(pull[j]), size + 1
        for j in active[:size]:
            slope[j] = pull[j] - l2[j] * beta[j] - l1[j] * signs[j]
        size = _step_within_signs(factor, active, size, beta, l1, scratch)
        for j in range(len(beta)):
            if beta[j] != before[j]:
                _add(pull, before[j] - beta[j], gram[j])
                signs[j] = np.sign(beta[j])
        if worst_violation(beta, pull, l1, l2, tolerance) <= 1:
            return size, turn + 1
    return size, 0


@_helper
def _coordinate_minimum(beta: float, pull: float, curvature: float, l1: float, l2: float) -> float:
    """The soft threshold."""
    target = pull + curvature * beta
    return 0.0 if abs(target) <= l1 else (target - (l1 if target > 0 else -l1)) / (curvature + l2)


@_kernel
def sweep_gram(gram: Matrix, beta: Vector, pull: Vector, l1: Vector, l2: Vector) -> None:
    """One sweep of coordinate descent."""
    for j in range(len(beta)):
        new = _coordinate_minimum(beta[j], pull[j], gram[j, j], l1[j], l2[j])
        if new != beta[j]:
            _add(pull, beta[j] - new, gram[j])
            beta[j] = new


@_kernel
def sweep_rows(
    columns: tuple[Indices, Array, Vector],
    slots: Indices,
    outputs: Indices,
    curvature: tuple[Matrix, Matrix, Vector],
    moved: Matrix,
    beta: Vector,
    pull: Vector,
    penalty: tuple[Vector, Vector, Vector],
) -> float:
    """One sweep with no Gram matrix. It returns the worst violation that it met, in tolerances.

    Coordinate j is the compressed column `slots[j]` in the score `outputs[j]`. A row's curvature is
    diag(d) − aaᵀ, and G's diagonal comes with them. `pull` stays that of the start; `moved` holds each
    score's change since then and, in its last row, aᵀ times those changes.
    """
    (starts, rows, values), (d, a, diagonal), (l1, l2, tolerance) = columns, curvature, penalty
    worst, last = 0.0, len(moved) - 1
    for j in range(len(beta)):
        k, now = outputs[j], pull[j]
        where, column = rows[starts[slots[j]] : starts[slots[j] + 1]], values[starts[slots[j]] :]
        for cell in range(len(where)):
            i = np.uint64(where[cell])
            change = d[k, i] * moved[k, i]
            now -= column[cell] * (change - a[k, i] * moved[last, i] if last > 1 else change)
        violation = _violation(beta[j], now, l1[j], l2[j]) / tolerance[j]
        worst = violation if violation > worst else worst
        step = _coordinate_minimum(beta[j], now, diagonal[j], l1[j], l2[j]) - beta[j]
        if step != 0:
            beta[j] += step
            for cell in range(len(where)):
                i = np.uint64(where[cell])
                moved[k, i] += step * column[cell]
                if last > 1:
                    moved[last, i] += step * column[cell] * a[k, i]
    return worst
