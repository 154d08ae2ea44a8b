"""Before a tree, each row's derivatives as cells. After it, the values of its leaves."""

import math
from typing import Any

import numpy as np

from tenfold.arrays import Matrix, Vector
from tenfold.runtime.intrinsics import prefer_wide_vectors
from tenfold.runtime.loops import Signed, Unsigned, routine, step, summing
from tenfold.solvers.boosting.state import GIVEN, LOGISTIC, SQUARED, Rows, Rules, Units

# The sums of all cells stay under 2 ** this, which leaves room for their rounding in an int64.
SUM_BITS = 61
_LOG_2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(10, -1, -1))


@step
def random_bits(seed: int, index: int) -> Any:
    """The 64 bits at one place of a random stream (SplitMix64), so that any thread can draw any of them."""
    bits = Unsigned(seed) + (Unsigned(index) + Unsigned(1)) * Unsigned(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> Unsigned(30))) * Unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> Unsigned(27))) * Unsigned(0x94D049BB133111EB)
    return Signed(bits ^ (bits >> Unsigned(31)))


@step
def _exp(x: float) -> Any:
    """exp(x) for x ≤ 0, to 12 digits. Unlike the library's, it can be vectorised."""
    x = x if x > -700.0 else -700.0
    power = np.floor(x * (1 / _LOG_2) + 0.5)
    rest, c = x - power * _LOG_2, _TAYLOR
    head = ((((c[0] * rest + c[1]) * rest + c[2]) * rest + c[3]) * rest + c[4]) * rest + c[5]
    whole = ((((head * rest + c[6]) * rest + c[7]) * rest + c[8]) * rest + c[9]) * rest + c[10]
    return whole * Signed((Signed(power) + 1023) << 52).view(np.float64)


@summing
def _logistic(y: Vector, weights: Vector, scores: Vector, gradient: Vector, curvature: Vector) -> None:
    prefer_wide_vectors()
    for i in range(len(y)):
        sign = 1 - 2 * y[i]
        odds = _exp(-abs(scores[i]))
        larger = 1 / (1 + odds)
        gradient[i] = weights[i] * sign * larger * (1.0 if sign * scores[i] > 0 else odds)
        curvature[i] = weights[i] * odds * larger * larger


@summing
def _softmax(rows: Rows, start: int, stop: int) -> None:
    prefer_wide_vectors()
    y, weights, n_classes = rows.y[start:stop], rows.weights[start:stop], len(rows.scores)
    # The last two classes' curvatures are written last, so until then they hold each row's top and total.
    top, total = rows.curvature[n_classes - 2][start:stop], rows.curvature[n_classes - 1][start:stop]
    for i in range(len(y)):
        top[i], total[i] = -np.inf, 0.0
    for k in range(n_classes):
        scores = rows.scores[k][start:stop]
        for i in range(len(y)):
            top[i] = scores[i] if scores[i] > top[i] else top[i]
    for k in range(n_classes):
        scores, gradient = rows.scores[k][start:stop], rows.gradient[k][start:stop]
        for i in range(len(y)):
            gradient[i] = _exp(scores[i] - top[i])
            total[i] += gradient[i]
    for k in range(n_classes):
        gradient = rows.gradient[k][start:stop]
        for i in range(len(y)):
            gradient[i] /= total[i]
    for k in range(n_classes):
        gradient, curvature = rows.gradient[k][start:stop], rows.curvature[k][start:stop]
        for i in range(len(y)):
            chance = gradient[i]
            gradient[i], curvature[i] = (
                weights[i] * (chance - (y[i] == k)),
                weights[i] * chance * (1 - chance),
            )


@summing
def _add_multiple(sums: Vector, values: Vector, factor: float, restart: bool) -> None:
    for i in range(len(sums)):
        sums[i] = (0.0 if restart else sums[i]) + factor * values[i]


@summing
def find_derivatives(rows: Rows, rules: Rules, block: int, tree_seed: int) -> None:
    """Of one block's rows, on every output and plane, with their sums of |g|, of h and of g² / weight."""
    prefer_wide_vectors()
    start, stop = rows.blocks[block], rows.blocks[block + 1]
    y, weights, scores = rows.y[start:stop], rows.weights[start:stop], rows.scores[0][start:stop]
    gradient, curvature = rows.gradient[0][start:stop], rows.curvature[0][start:stop]
    if rules.loss == SQUARED:
        for i in range(len(y)):
            gradient[i] = weights[i] * (scores[i] - y[i])
    elif rules.loss == LOGISTIC:
        _logistic(y, weights, scores, gradient, curvature)
    elif rules.loss != GIVEN:
        _softmax(rows, start, stop)
    n_planes, n_outputs = rows.sketch.shape
    for plane in range(n_planes):
        turned = Unsigned(random_bits(tree_seed, -2 - plane))
        for k in range(n_outputs):
            # Random signs, new for each tree, keep all classes' gains on average
            # (Iosipoi and Vakhrushev 2022).
            factor = rows.sketch[plane, k] * (1.0 if random_bits(Signed(turned), Signed(k)) < 0 else -1.0)
            _add_multiple(
                rows.plane_gradient[plane][start:stop], rows.gradient[k][start:stop], factor, k == 0
            )
            _add_multiple(
                rows.plane_curvature[plane][start:stop],
                rows.curvature[k][start:stop],
                factor * factor,
                k == 0,
            )
    sizes = curvatures = squares = 0.0
    for plane in range(len(rows.plane_gradient)):
        gradient, curvature = rows.plane_gradient[plane][start:stop], rows.plane_curvature[plane][start:stop]
        for i in range(len(y)):
            sizes += abs(gradient[i])
            curvatures += curvature[i]
        if rules.noise > 0:
            for i in range(len(y)):
                squares += gradient[i] * gradient[i] / weights[i]
    rows.block_sums[block, 0], rows.block_sums[block, 1], rows.block_sums[block, 2] = (
        sizes,
        curvatures,
        squares,
    )


@routine
def choose_units(rows: Rows, rules: Rules) -> Units:
    """The largest powers of two at which no sum of cells can overflow."""
    sizes = curvatures = squares = 0.0
    for block in range(len(rows.block_sums)):
        sizes += rows.block_sums[block, 0]
        curvatures += rows.block_sums[block, 1]
        squares += rows.block_sums[block, 2]
    curvatures = max(curvatures, 1e-200)
    return Units(
        math.ldexp(1.0, SUM_BITS - math.frexp(max(sizes, 1e-200))[1]),
        math.ldexp(1.0, SUM_BITS - rules.count_bits - math.frexp(curvatures)[1]),
        squares / curvatures * math.sqrt(len(rows.plane_gradient)),
    )


@routine
def fill_cells(rows: Rows, rules: Rules, units: Units, start: int, stop: int, tree_seed: int) -> None:
    """A row that is not drawn for this tree gets an empty cell. A row counts as its weight, but at least as one."""
    prefer_wide_vectors()
    limit, weights = Signed(rules.subsample * 2.0**53), rows.weights[start:stop]
    for plane in range(len(rows.cells)):
        gradient, curvature = rows.plane_gradient[plane][start:stop], rows.plane_curvature[plane][start:stop]
        cells = rows.cells[plane][2 * start : 2 * stop]
        for i in range(len(weights)):
            drawn = -Signed((random_bits(tree_seed, start + i) & (2**53 - 1)) < limit)
            count = Signed(weights[i] if weights[i] < rules.min_leaf else float(rules.min_leaf))
            rounded_up = Signed(curvature[i] * units.curvature) + 1
            cells[2 * i] = drawn & Signed(gradient[i] * units.gradient)
            cells[2 * i + 1] = drawn & ((rounded_up << rules.count_bits) | (count + (count == 0)))


@routine
def sum_leaves(rows: Rows, rules: Rules, block: int, n_leaves: int) -> None:
    """For each leaf: the weight of its rows, the count of those drawn, and their unrounded derivatives."""
    start, stop = rows.blocks[block], rows.blocks[block + 1]
    sums, leaves, weights = rows.leaf_sums[block], rows.leaf[start:stop], rows.weights[start:stop]
    cells, count_mask = rows.cells[0][2 * start : 2 * stop], (1 << rules.count_bits) - 1
    for leaf in range(n_leaves):
        for field in range(sums.shape[1]):
            sums[leaf, field] = 0.0
    for k in range(len(rows.gradient)):
        gradient, curvature = rows.gradient[k][start:stop], rows.curvature[k][start:stop]
        for i in range(len(leaves)):
            own, count = sums[leaves[i]], cells[2 * i + 1] & count_mask
            if k == 0:
                own[0] += weights[i]
                own[1] += count
            drawn = np.float64(count > 0)
            own[2 * k + 2] += drawn * gradient[i]
            own[2 * k + 3] += drawn * curvature[i]


@routine
def newton_steps(rows: Rows, rules: Rules, n_leaves: int, values: Matrix) -> None:
    """Each leaf's −rate · G / (H + λ) on each output, and last its weight. Leaves are saved in single precision."""
    n_outputs = len(rows.gradient)
    for leaf in range(n_leaves):
        weight = count = 0.0
        for block in range(len(rows.leaf_sums)):
            weight += rows.leaf_sums[block, leaf, 0]
            count += rows.leaf_sums[block, leaf, 1]
        values[n_outputs, leaf] = weight
        for k in range(n_outputs):
            gradient, curvature = 0.0, rules.l2 + 1e-200
            for block in range(len(rows.leaf_sums)):
                gradient += rows.leaf_sums[block, leaf, 2 * k + 2]
                curvature += rows.leaf_sums[block, leaf, 2 * k + 3]
            move = min(max(-gradient / curvature, -rules.max_step), rules.max_step)
            values[k, leaf] = np.float32(rules.rate * move) if count >= rules.min_leaf else 0.0


@routine
def move_scores(rows: Rows, values: Matrix, start: int, stop: int) -> None:
    prefer_wide_vectors()
    leaves = rows.leaf[start:stop]
    for k in range(len(rows.scores)):
        scores, own = rows.scores[k][start:stop], values[k]
        for i in range(len(leaves)):
            scores[i] += own[leaves[i]]
