"""The best subset of each size, on Gatu and Kontoghiorghes's tree of dropped columns.

A node is an ordered list of groups of columns, and its triangle gives the RSS of every leading part of
the list. A child drops one group and fixes those before it, so each subset occurs once.

Dropping group g alone takes a vector pᵍ from the fitted values, and costs ‖pᵍ‖² of RSS. Dropping a set
costs at least its dearest member and, for any number k, at least 2kΣ‖pᵍ‖² − k²‖Σpᵍ‖². A child is skipped
if by these bounds it can improve on no size. The second is what ends a search in which every column
matters about equally.
"""

from typing import NamedTuple

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.errors import InputError
from tenfold.runtime.jit import kernel, kernel_with
from tenfold.runtime.parallel import checkpoint

# The search gives up after this many nodes. It counts them, so that the clock decides nothing.
MOST_NODES = 5_000_000
_NODES_PER_CALL = 2_000
_UNVISITED = -2
# A node with fewer free groups has so small a subtree that bounding it costs more than searching it.
_WORTH_BOUNDING = 6


class _Tree(NamedTuple):
    """The nodes from the root to the current one. Arrays have an entry for each depth.

    A node has `groups`, one fewer at each depth, the `triangles` of their columns and y, and each group's
    first column in `starts`. Its first `fixed` groups are in all its descendants. `child` is the position
    to drop next. `floors[position, count]` is the least cost of dropping that group and `count` later ones.
    """

    triangles: Array
    groups: Array
    starts: Array
    fixed: Indices
    child: Indices
    floors: Array


def best_subsets(triangle: Matrix, starts: Indices, largest: int) -> list[Indices]:
    """For sizes 0 to `largest`, from the full-rank triangle of [X, y] and each group's first column."""
    count = len(starts) - 1
    lists = np.zeros((2, count + 1, count + 1), dtype=np.int64)
    positions = np.zeros(count + 1, dtype=np.int64)
    triangles, floors = np.zeros((count + 1, *triangle.shape)), np.zeros((count + 1, count, count))
    tree = _Tree(triangles, lists[0], lists[1], positions, positions.copy(), floors)
    tree.triangles[0], tree.groups[0], tree.starts[0] = triangle, np.arange(count + 1), starts
    tree.child[0] = _UNVISITED
    least = np.where(np.arange(count + 1) <= largest, np.inf, -np.inf)
    members, depth = np.zeros((count + 1, count), dtype=np.int64), 0
    for _ in range(MOST_NODES // _NODES_PER_CALL):
        checkpoint()
        depth = _search(*tree, depth, _NODES_PER_CALL, least, members)
        if depth < 0:
            return [members[size, :size] for size in range(largest + 1)]
    raise InputError(
        f"The search for the best subsets of {count} columns did not end within {MOST_NODES:,} steps, since "
        'too many subsets fit about equally well. Lower max_size, or use method="forward".'
    )


@kernel
def _search(
    triangles: Array,
    groups: Array,
    starts: Array,
    fixed: Indices,
    child: Indices,
    floors: Array,
    depth: int,
    nodes: int,
    least: Vector,
    members: Array,
) -> int:
    """Visit up to `nodes` nodes, depth first. The result is the depth to go on from, or −1 at the end."""
    while depth >= 0 and nodes > 0:
        count = len(least) - 1 - depth
        rss = triangles[depth, starts[depth, count], starts[depth, count]] ** 2
        if child[depth] == _UNVISITED:
            if count - fixed[depth] >= _WORTH_BOUNDING and rss < least[fixed[depth] + 1]:
                _sort(triangles[depth], groups[depth], starts[depth], floors[depth], fixed[depth], count)
            else:
                for position in range(fixed[depth], count):
                    for later in range(count - position):
                        floors[depth, position, later] = 0.0
            _record(triangles, groups, starts, depth, fixed[depth], least, members)
            child[depth], nodes = count - 2, nodes - 1
        position = child[depth]
        while position >= fixed[depth] and not _can_improve(rss, floors, depth, position, count, least):
            position -= 1
        if position < fixed[depth]:
            depth -= 1
            continue
        child[depth] = position - 1
        _drop(triangles, groups, starts, depth, position)
        depth += 1
        fixed[depth], child[depth] = position, _UNVISITED
    return depth


@kernel
def _can_improve(rss: float, floors: Array, depth: int, position: int, count: int, least: Vector) -> bool:
    """Whether the child at `position` or its descendants might beat the best known subset of any size."""
    for later in range(count - 1 - position):
        if rss + floors[depth, position, later] * (1 - 1e-6) < least[count - 1 - later]:
            return True
    return False


@kernel
def _record(
    triangles: Array, groups: Array, starts: Array, depth: int, fixed: int, least: Vector, members: Array
) -> None:
    """Keep each leading part of a node's list that is the best of its size so far."""
    count = len(least) - 1 - depth
    last = starts[depth, count]
    rss = triangles[depth, last, last] ** 2
    for size in range(count, fixed, -1):
        if rss < least[size]:
            least[size] = rss * (1 - 1e-12)  # so that rounding does not decide between equals
            for at in range(size):
                members[size, at] = groups[depth, at]
        for row in range(starts[depth, size - 1], starts[depth, size]):
            rss += triangles[depth, row, last] ** 2


@kernel
def _drop(triangles: Array, groups: Array, starts: Array, depth: int, position: int) -> None:
    """Write the child without the group at `position`. The fixed groups' rows and columns are never read."""
    count = len(groups) - 1 - depth
    first, last = starts[depth, position], starts[depth, count]
    gap = starts[depth, position + 1] - first
    for at in range(count):
        after = at >= position
        groups[depth + 1, at] = groups[depth, at + after]
        starts[depth + 1, at] = starts[depth, at + after] - gap * after
    for row in range(first, last + 1):
        for column in range(max(first, row - gap), last - gap + 1):
            triangles[depth + 1, row, column] = triangles[depth, row, column + gap]
    _triangulate(triangles[depth + 1], first, last - gap, gap)


@kernel
def _triangulate(matrix: Matrix, first: int, last: int, band: int) -> None:
    """Givens rotations that clear the `band` rows under the diagonal, in columns `first` to `last`."""
    for column in range(first, last + 1):
        for row in range(column + 1, min(column + band + 1, len(matrix))):
            if matrix[row, column] == 0:
                continue
            length = np.sqrt(matrix[column, column] ** 2 + matrix[row, column] ** 2)
            cosine, sine = matrix[column, column] / length, matrix[row, column] / length
            for at in range(column, last + 1):
                upper, lower = matrix[column, at], matrix[row, at]
                matrix[column, at] = cosine * upper + sine * lower
                matrix[row, at] = cosine * lower - sine * upper


@kernel
def _sort(triangle: Matrix, groups: Indices, starts: Indices, floors: Matrix, fixed: int, count: int) -> None:
    """Order the free groups by falling cost, and set their floors. The largest subtrees then lack the best groups."""
    first, free = starts[fixed], count - fixed
    width = starts[count] - first
    # Dropping a column loses y's share along that row of R⁻¹, which is orthogonal to all other columns.
    duals, units, y = np.zeros((width, width)), np.zeros((width, width)), np.zeros(width)
    for row in range(width - 1, -1, -1):
        y[row], duals[row, row] = triangle[first + row, first + width], 1.0
        for later in range(row + 1, width):
            entry = triangle[first + row, first + later]
            for at in range(later, width):
                duals[row, at] -= entry * duals[later, at]
        entry = 1 / triangle[first + row, first + row]
        for at in range(row, width):
            duals[row, at] *= entry
    edges, names, unsorted = np.arange(free + 1), np.arange(free), np.zeros(free)
    for at in range(free + 1):
        edges[at] = starts[fixed + at] - first
    projected_squares(duals, y, edges, names, np.zeros(width), units, unsorted)

    for at in range(free):
        names[at] = groups[fixed + at]
    moved, losses, filled = np.zeros((width + 1, width + 1)), np.zeros((free, width)), 0
    for position in range(fixed, count):
        pick = 0
        for at in range(free):
            if unsorted[at] > unsorted[pick] * (1 + 1e-10):
                pick = at
        unsorted[pick], groups[position], starts[position] = -1.0, names[pick], first + filled
        for column in range(edges[pick], edges[pick + 1]):
            for row in range(column + 1):
                moved[row, filled] = triangle[first + row, first + column]
            filled += 1
            along = 0.0
            for at in range(width):
                along += units[column, at] * y[at]
            for at in range(width):
                losses[position - fixed, at] += along * units[column, at]
    for row in range(width + 1):
        moved[row, width] = triangle[first + row, first + width]
    _triangulate(moved, 0, width, width)
    for row in range(width + 1):
        for column in range(row, width + 1):
            triangle[first + row, first + column] = moved[row, column]
    _set_floors(losses, floors, fixed)


@kernel_with(fastmath={"reassoc", "contract"})
def _set_floors(losses: Matrix, floors: Matrix, fixed: int) -> None:
    """Bound the cost of each drop, from the vectors pᵍ in order of falling length.

    In a set with n others, g's part of ‖Σp‖² is at most its `reach`: ‖pᵍ‖² and its n largest products with
    other groups. That makes the bound a sum over the set's members, whose least value needs only a sort.
    """
    free = len(losses)
    costs, reach, parts, opposed = np.zeros(free), np.zeros(free), np.zeros(free), np.zeros((free, free))
    for group in range(free):
        for other in range(group + 1):
            product = 0.0
            for at in range(losses.shape[1]):
                product += losses[group, at] * losses[other, at]
            if other == group:
                costs[group] = reach[group] = product
            else:
                _insert(opposed[group], other, -product)
                _insert(opposed[other], group - 1, -product)
    for later in range(free - 1):
        cheapest = their_reach = 0.0
        for group in range(free - 1 - later, free):
            cheapest, their_reach = cheapest + costs[group], their_reach + reach[group]
        # The best k for the cheapest set.
        k = cheapest / their_reach if their_reach > 1e-6 * cheapest else 1.0
        for group in range(free - 1, -1, -1):
            part = total = k * (2 * costs[group] - k * reach[group])
            if group + later < free:
                for at in range(later):
                    total += parts[at]
                floors[fixed + group, later] = max(total, costs[group])
            _insert(parts, free - 1 - group, part)
            reach[group] -= opposed[group, later]


@kernel_with(inline="always")
def _insert(ascending: Vector, count: int, value: float) -> None:
    """Put a value among the first `count`, keeping their order."""
    while count > 0 and ascending[count - 1] > value:
        ascending[count] = ascending[count - 1]
        count -= 1
    ascending[count] = value


@kernel_with(fastmath={"reassoc", "contract"})
def projected_squares(
    vectors: Matrix, y: Vector, starts: Indices, groups: Indices, noise: Vector, units: Matrix, out: Vector
) -> None:
    """The squared length of y's projection on each of `groups`. `units` gets their orthonormal bases."""
    for group in groups:
        out[group] = 0.0
        for row in range(starts[group], starts[group + 1]):
            for at in range(len(y)):
                units[row, at] = vectors[row, at]
            for earlier in range(starts[group], row):
                overlap = 0.0
                for at in range(len(y)):
                    overlap += units[row, at] * units[earlier, at]
                for at in range(len(y)):
                    units[row, at] -= overlap * units[earlier, at]
            square = along = 0.0
            for at in range(len(y)):
                square += units[row, at] * units[row, at]
                along += units[row, at] * y[at]
            factor = 1 / np.sqrt(square) if square > noise[row] * noise[row] else 0.0
            for at in range(len(y)):
                units[row, at] *= factor
            out[group] += (along * factor) ** 2
