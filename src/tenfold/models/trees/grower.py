"""The compiled loops that grow a tree. They call each other, and so share a file.

A split minimises the weighted sum of squares of the target or of the class indicators, which is the
Gini impurity. Parting weight W into L and R lowers it by W·d²/(L·R), where d is the left side's sum
of deviations from the node's mean. "Gain" here is d²/(L·R): the fall in impurity for each unit of
the node's weight. Under entropy it is the information gain, in bits.

A node tallies each candidate column by code, lists the codes that are present, and scans the cuts
of that list in one or more orders. Where the codes far outnumber its rows, it tallies by their ranks
within the node, so that its cost does not depend on the size of the table.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tenfold.arrays import EPSILON, Array, Indices, Matrix, Vector
from tenfold.models.trees.coding import PAST_MIDPOINT, Coded
from tenfold.predictors.trees.layout import CHILD, COLUMN, MASK_BITS, SIDES
from tenfold.runtime.jit import kernel_with
from tenfold.runtime.loops import Signed, Unsigned, entry, routine, step

# Columns of `Source.cases` and of `Grown.statistics`.
TARGET, WEIGHT, SIZE, IMPURITY, MARGIN = 0, 1, 2, 3, 4
# A later split must win by this share of the node's impurity, so that rounding decides no tie.
TIE = 1e-11
# With many classes, a category's levels are ordered by the share of each of at most this many.
MOST_ORDERS = 8
# Sums scattered over more codes than this no longer stay in the nearest cache.
MOST_UNRANKED = 1024
# Levels are ordered by means in [0, 2], counted in these steps. That takes 31 bits, and leaves 32 for the level.
STEPS_PER_UNIT = 1e9
# Means are cut down to a whole step after this shift. Simple means, such as 1/2, lie exactly on a step or
# half-way, where rounding error could part two equal ones. The shift, about 1/π, is far from both.
ROUNDING_SHIFT = 0.318

# One column's codes: the table's bytes, its start among them, log2 of a code's bytes, and a code's mask.
Codes = tuple[Array, Any, Any, Any]


class Rules(NamedTuple):
    """How a tree grows. `n_classes` is 0 if the target is a number, or the indicator of one of two."""

    n_classes: int
    max_features: int
    max_depth: int
    min_split: float
    min_leaf: float
    size_unit: float  # the size of a unit of weight, or 0 if sizes need a tally of their own
    target_unit: float  # what a leaf's mean is multiplied by
    entropy: bool
    min_decrease: float  # of impurity, for each unit of the root's weight
    max_leaves: int  # 0 for no limit
    shuffles: bool  # if not, columns are tried in order, and the first wins a tie
    most_enumerated: int  # with many classes, every split of a category with so few levels is tried


# A grower's memory is in several parts, because Numba compiles each call for longer the more arrays it passes.
class Work(NamedTuple):
    """The rows of the growing tree, and the search for a split. `goes_right` is all zero between uses."""

    random: Array  # the generator's state
    rows: Array  # the rows in the bag; each node has a stretch, in ascending order
    pending: Array  # nodes yet to grow: number, start, end and depth
    columns: Indices
    constant: Array  # by column: a stretch of `rows` in which it is known not to vary
    label_of: Array
    class_of: Array
    class_left: Vector
    keys: Indices
    best_order: Array
    goes_right: Array


class Sums(NamedTuple):
    """One node's rows, and their sums by code. The tallies and `touched` are all zero between uses."""

    terms: Vector  # two for each row of the node: weight, and weighted deviation
    labels: Array  # by row of the node: its class, numbered among the node's own from 1
    spare: Array
    totals: Vector  # the node's sums, laid out as those of a code in `tally`
    tally: Vector  # by code: the weight, then the sum of deviations or the weight of each class
    size_tally: Vector
    touched: Array  # a bit for each code
    order: Array


class Ranks(NamedTuple):
    """What ranks a node's codes. The two bitmaps are all zero between uses."""

    touched_words: Array  # a bit for each word of `touched`
    touched_groups: Array  # a bit for each word of `touched_words`
    before: Array  # by word of `touched`: the number of codes in the words before it
    code_of: Array  # by rank


class Source(NamedTuple):
    """Where a node's rows are read: the whole table, or a copy of one subtree's rows that fits in cache."""

    cases: Matrix  # by row: target, weight and size
    codes: Array
    starts: Indices


class Grown(NamedTuple):
    links: Array
    values: Vector
    statistics: Matrix  # by node: mean target, weight, size, impurity, and the room around its threshold


@intrinsic  # type: ignore[untyped-decorator]
def _trailing_zeros(_context: Any, _word: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.uint64(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _count_ones(_context: Any, _word: Any) -> Any:
    return types.int64(types.uint64), lambda _context, builder, _signature, words: builder.ctpop(words[0])


@intrinsic  # type: ignore[untyped-decorator]
def _add_pair(_context: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """target[at : at + 2] += source[start : start + 2], as one instruction on contiguous floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        places = []
        for k in (0, 2):
            data = context.make_array(signature.args[k])(context, builder, arguments[k]).data
            places.append(builder.bitcast(builder.gep(data, [arguments[k + 1]]), pair.as_pointer()))
        builder.store(builder.fadd(*(builder.load(place, align=8) for place in places)), places[0], align=8)

    return types.void(target, types.uint64, source, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _code(_context: Any, codes: Any, _row: Any) -> Any:
    """A row's code: four bytes, masked to its width. So one compiled grower serves every width."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, start, shift, mask = (builder.extract_value(arguments[0], k) for k in range(4))
        data = context.make_array(signature.args[0][0])(context, builder, array).data
        place = builder.gep(builder.gep(data, [start]), [builder.shl(arguments[1], shift)])
        word = builder.load(builder.bitcast(place, ir.IntType(32).as_pointer()), align=1)
        return builder.and_(builder.zext(word, ir.IntType(64)), mask)

    return types.uint64(codes, types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _put_code(_context: Any, codes: Any, _at: Any, _code: Any) -> Any:
    """Write four bytes. Those past a code's width are for the next code to overwrite."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(32).as_pointer())
        builder.store(builder.trunc(arguments[2], ir.IntType(32)), place, align=1)

    return types.void(codes, types.int64, types.uint64), generate


@step
def _codes_of(source: Source, shifts: Indices, column: int) -> Codes:
    shift = Unsigned(shifts[column])
    return source.codes, source.starts[column], shift, (Unsigned(1) << (Unsigned(8) << shift)) - Unsigned(1)


@step
def _random_below(state: Array, bound: int) -> int:
    """A draw from the SplitMix64 generator (Steele, Lea and Flood 2014)."""
    state[0] += Unsigned(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> Unsigned(30))) * Unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> Unsigned(27))) * Unsigned(0x94D049BB133111EB)
    return int(Signed(((bits >> Unsigned(32)) * Unsigned(bound)) >> Unsigned(32)))


@entry
def draw_bootstrap(state: Array, draws: Array) -> None:
    """Count how often each of n rows comes up in n draws."""
    for row in range(len(draws)):
        draws[row] = 0
    for _ in range(len(draws)):
        draws[Unsigned(_random_below(state, len(draws)))] += 1


@entry
def fill_bag(cases: Matrix, draws: Array, bagged: Matrix, rows: Array) -> int:
    """List the rows that were drawn, with their weights and sizes multiplied, and count them."""
    count = 0
    for row in range(len(draws)):
        bagged[row, TARGET] = cases[row, TARGET]
        bagged[row, WEIGHT] = cases[row, WEIGHT] * draws[row]
        bagged[row, SIZE] = cases[row, SIZE] * draws[row]
        rows[Unsigned(count)] = row
        count += draws[row] > 0
    return count


@routine
def _copy_rows(whole: Source, copy: Source, shifts: Indices, rows: Array) -> None:
    """Copy a node's rows side by side, and renumber them from 0."""
    for column in range(len(shifts)):
        codes, at = _codes_of(whole, shifts, column), copy.starts[column]
        for i in range(len(rows)):
            _put_code(copy.codes, at + (i << shifts[column]), _code(codes, rows[i]))
    for i in range(len(rows)):
        for k in range(3):
            copy.cases[i, k] = whole.cases[rows[i], k]
        rows[i] = i


@step
def _gather_numbers(
    cases: Matrix, terms: Vector, totals: Vector, rows: Array
) -> tuple[float, float, float, float, float]:
    """The node's weight, size, impurity, mean deviation and largest deviation.

    Deviations are from the first row's target, so an offset in the target costs no digits.
    """
    origin = cases[rows[0], TARGET]
    weight = size = total = squares = reach = 0.0
    for i in range(len(rows)):
        w, deviation = cases[rows[i], WEIGHT], cases[rows[i], TARGET] - origin
        terms[2 * i], terms[2 * i + 1] = w, w * deviation
        weight += w
        size += cases[rows[i], SIZE]
        total += w * deviation
        squares += w * deviation * deviation
        reach = max(reach, abs(deviation))
    totals[0], totals[1] = weight, total
    return weight, size, max(squares - total * total / weight, 0.0), total / weight, reach


@step
def _gather_classes(
    cases: Matrix, label_of: Array, class_of: Array, sums: Sums, rows: Array
) -> tuple[float, float, float, int]:
    """The node's weight, size, impurity and number of classes. Deep nodes have few, and scan only those."""
    weight = size = squares = 0.0
    count = 0
    for i in range(len(rows)):
        w, target = cases[rows[i], WEIGHT], Unsigned(Signed(cases[rows[i], TARGET]))
        if label_of[target] == 0:
            count += 1
            label_of[target], class_of[count], sums.totals[count] = count, target, 0.0
        sums.terms[2 * i], sums.labels[i] = w, label_of[target]
        sums.totals[sums.labels[i]] += w
        weight += w
        size += cases[rows[i], SIZE]
    for label in range(1, count + 1):
        label_of[class_of[label]] = 0
        squares += sums.totals[label] * sums.totals[label]
    sums.totals[0] = weight
    return weight, size, max(weight - squares / weight, 0.0), count


@routine
def _bits(part: float, whole: float) -> float:
    """One class's term of a node's weight times its entropy."""
    return part * math.log2(whole / part) if 0 < part < whole else 0.0


@routine
def _sort_keys(keys: Indices, count: int, order: Array) -> None:
    """Sort distinct keys, and put their low 32 bits in `order`: by rank if few, else by Shell's method."""
    if count <= 32:
        for i in range(count):
            rank = 0
            for j in range(count):
                rank += keys[j] < keys[i]
            order[Unsigned(rank)] = keys[i] & 0xFFFFFFFF
        return
    gap = count
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, count):
            key, j = keys[i], i
            while j >= gap and keys[j - gap] > key:
                keys[j] = keys[j - gap]
                j -= gap
            keys[j] = key
    for i in range(count):
        order[i] = keys[i] & 0xFFFFFFFF


@step
def _add_row(sums: Sums, i: int, code: Any, classes: int) -> None:
    if classes == 0:
        _add_pair(sums.tally, Unsigned(2) * code, sums.terms, 2 * i)
    else:
        w, at = sums.terms[Unsigned(2 * i)], Unsigned(classes + 1) * code
        sums.tally[at] += w
        sums.tally[at + sums.labels[Unsigned(i)]] += w


@step
def _touch(touched: Array, code: Any) -> None:
    touched[code >> Unsigned(6)] |= Unsigned(1) << (code & Unsigned(63))


@step
def _tally_many(sums: Sums, codes: Codes, n_codes: int, rows: Array, classes: int) -> int:
    """Sum the node's rows by code, list the codes present in `order`, ascending, and count them."""
    for four in range(len(rows) >> 2):  # fetching four codes before adding any hides the wait for them
        i = 4 * four
        a, b = _code(codes, rows[i]), _code(codes, rows[i + 1])
        c, d = _code(codes, rows[i + 2]), _code(codes, rows[i + 3])
        _add_row(sums, i, a, classes)
        _add_row(sums, i + 1, b, classes)
        _add_row(sums, i + 2, c, classes)
        _add_row(sums, i + 3, d, classes)
    for i in range(len(rows) & ~3, len(rows)):
        _add_row(sums, i, _code(codes, rows[Unsigned(i)]), classes)
    count, stride = 0, max(classes, 1) + 1
    for code in range(n_codes):
        sums.order[Unsigned(count)] = code
        count += sums.tally[Unsigned(code * stride)] > 0
    return count


@step
def _tally_few(sums: Sums, codes: Codes, n_codes: int, rows: Array, classes: int) -> None:
    """Sum the node's rows by code, and mark the codes present in `touched`."""
    if n_codes <= 64:  # the whole bitmap can stay in a register
        word = Unsigned(0)
        for i in range(len(rows)):
            code = _code(codes, rows[i])
            _add_row(sums, i, code, classes)
            word |= Unsigned(1) << code
        sums.touched[0] = word
        return
    for i in range(len(rows)):
        code = _code(codes, rows[i])
        _add_row(sums, i, code, classes)
        _touch(sums.touched, code)


@step
def _tally_unusual(sums: Sums, codes: Codes, usual: int, rows: Array, classes: int) -> None:
    """`_tally_few` for a column that is mostly one code, whose sums are what the others leave over.

    Adding to the same sum row after row would make each addition wait for the last.
    """
    count = Unsigned(0)
    if codes[2] == 0:  # this loop does so little else that reading plain bytes repays a copy of it
        for i in range(len(rows)):
            sums.spare[count] = i
            count += Unsigned(codes[0][Unsigned(codes[1]) + rows[i]] != usual)
    else:
        for i in range(len(rows)):
            sums.spare[count] = i
            count += Unsigned(_code(codes, rows[i]) != Unsigned(usual))
    weight, rest = sums.totals[0], sums.totals[1]
    at = Unsigned(usual * (max(classes, 1) + 1))
    if 0 < Signed(count) < len(rows):
        for k in range(classes):
            sums.tally[at + Unsigned(k + 1)] = sums.totals[k + 1]
    for j in range(Signed(count)):
        i = Signed(sums.spare[j])
        code = _code(codes, rows[i])
        _add_row(sums, i, code, classes)
        _touch(sums.touched, code)
        weight -= sums.terms[2 * i]
        if classes == 0:
            rest -= sums.terms[2 * i + 1]
        elif Signed(count) < len(rows):
            sums.tally[at + sums.labels[i]] -= sums.terms[2 * i]
    if Signed(count) < len(rows):
        _touch(sums.touched, Unsigned(usual))
        sums.tally[at] = max(weight, EPSILON * sums.totals[0])
        if classes == 0:
            sums.tally[at + Unsigned(1)] = rest


@step
def _list_bits(word: Any, at: Any, found: Array, count: int) -> int:
    """Append the places of the bits that are set in word `at` of a bitmap, and return the new count."""
    place = count
    count += _count_ones(word)
    while True:  # four at a time, needed or not, so that small nodes do not mispredict the loop's end
        for k in range(4):
            found[Unsigned(place + k)] = (at << Unsigned(6)) + _trailing_zeros(word)
            word &= word - Unsigned(1)
        place += 4
        if word == 0:
            return count


@step
def _tally(sums: Sums, codes: Codes, n_codes: int, usual: int, rows: Array, classes: int) -> int:
    """Sum the node's rows by code, list the codes present in `order`, ascending, and count them."""
    if usual >= 0 and len(rows) >= 12:
        _tally_unusual(sums, codes, usual, rows, classes)
    elif len(rows) >= max(n_codes * 3 // 4, 16):
        return _tally_many(sums, codes, n_codes, rows, classes)
    else:
        _tally_few(sums, codes, n_codes, rows, classes)
    count = Signed(0)
    for i in range((n_codes + 63) >> 6):
        word, sums.touched[i] = sums.touched[i], 0
        count = _list_bits(word, Unsigned(i), sums.order, count)
    return int(count)


@step
def _tally_ranks(
    cases: Matrix, sums: Sums, ranks: Ranks, codes: Codes, rows: Array, classes: int, sized: bool
) -> int:
    """`_tally` by rank among the codes present, which `code_of` turns back into codes.

    A code's rank is the number of bits set before its own. Two levels of summary lead to the words that have any.
    """
    touched, touched_words, six = sums.touched, ranks.touched_words, Unsigned(6)
    for i in range(len(rows)):  # on their own, many of these fetches can be under way at once
        sums.spare[i] = _code(codes, rows[i])
    n_upper = n_words = count = Signed(0)
    if 4 * len(rows) > len(touched):  # looking at every word costs less than keeping the summaries
        for i in range(len(rows)):
            _touch(touched, Unsigned(sums.spare[i]))
        for i in range(len(touched)):
            sums.order[Unsigned(n_words)] = i
            n_words += touched[i] != 0
    else:
        for i in range(len(rows)):
            code = Unsigned(sums.spare[i])
            _touch(touched, code)
            _touch(touched_words, code >> six)
            _touch(ranks.touched_groups, code >> (six + six))
        for i in range(len(ranks.touched_groups)):
            word, ranks.touched_groups[i] = ranks.touched_groups[i], 0
            n_upper = _list_bits(word, Unsigned(i), ranks.code_of, n_upper)
        for i in range(n_upper):
            at = Unsigned(ranks.code_of[i])
            word, touched_words[at] = touched_words[at], 0
            n_words = _list_bits(word, at, sums.order, n_words)
    for i in range(n_words):
        ranks.before[sums.order[i]] = count
        count += _count_ones(touched[sums.order[i]])
    for i in range(len(rows)):
        code = Unsigned(sums.spare[i])
        lower = touched[code >> six] & ((Unsigned(1) << (code & Unsigned(63))) - Unsigned(1))
        rank = ranks.before[code >> six] + Unsigned(_count_ones(lower))
        sums.spare[i] = rank
        ranks.code_of[rank] = code
    for i in range(len(rows)):
        rank = Unsigned(sums.spare[i])
        _add_row(sums, i, rank, classes)
        if sized:
            sums.size_tally[rank] += cases[rows[i], SIZE]
    for i in range(n_words):
        touched[sums.order[i]] = 0
    for i in range(count):
        sums.order[i] = i
    return int(count)


@step
def _order_levels(
    tally: Vector, order: Array, keys: Indices, count: int, stride: int, term: int, reach: float
) -> None:
    """Order levels by their mean of one term. Means are rounded, so that equal ones stay equal."""
    for i in range(count):
        at = Unsigned(order[i] * stride)
        mean = tally[at + Unsigned(term)] / (tally[at] * reach)
        keys[i] = (Signed(min(max(mean + 1, 0.0), 2.0) * STEPS_PER_UNIT + ROUNDING_SHIFT) << 32) | order[i]
    _sort_keys(keys, count, order)


@routine
def _order_subset(order: Array, levels: Indices, count: int, subset: int) -> None:
    """Put first the levels whose bits are set in `subset`. Subset 1 comes first, and notes the `levels`."""
    front, back = 0, count - 1
    for i in range(count if subset == 1 else 0):
        levels[i] = order[i]
    for i in range(count):
        if (subset >> i) & 1:
            order[front], front = levels[i], front + 1
        else:
            order[back], back = levels[i], back - 1


@step
def _sizeable_cuts(sizes: Vector, stride: int, order: Array, count: int, least: float) -> tuple[int, int]:
    """The range of cuts that leave a size of `least` on each side. Cut i falls after `order[i]`."""
    first, last = 0, count - 1
    size = sizes[stride * order[first]]
    while size < least and first < last:
        first += 1
        size += sizes[stride * order[first]]
    size = sizes[stride * order[last]]
    while size < least and first < last:
        last -= 1
        size += sizes[stride * order[last]]
    return first, last


@step
def _scan_numbers(
    tally: Vector, order: Array, first: int, last: int, weight: float, mean: float, bar: float, tie: float
) -> tuple[int, float, float]:
    """The best cut whose gain is above `bar`, or -1; the weight on its left; and the new bar."""
    cut, cut_left, left, total = -1, 0.0, 0.0, 0.0
    for i in range(last):
        at = Unsigned(2) * order[i]
        left += tally[at]
        total += tally[at + Unsigned(1)]
        deviation = total - left * mean
        squares, product = deviation * deviation, left * (weight - left)
        if squares > bar * product and i >= first and product > 0:
            cut, cut_left, bar = i, left, squares / product + tie
    return cut, cut_left, bar


@step
def _scan_classes(
    tally: Vector,
    order: Array,
    totals: Vector,
    class_left: Vector,
    first: int,
    last: int,
    classes: int,
    bar: float,
    tie: float,
) -> tuple[int, float, float]:
    """`_scan_numbers`, summed over the indicators of the classes."""
    cut, cut_left, left, weight = -1, 0.0, 0.0, totals[0]
    for k in range(classes):
        class_left[k] = 0.0
    for i in range(last):
        at = Unsigned(classes + 1) * order[i]
        left += tally[at]
        share, squares, product = left / weight, 0.0, left * (weight - left)
        for k in range(classes):
            class_left[k] += tally[at + Unsigned(k + 1)]
            deviation = class_left[k] - share * totals[Unsigned(k + 1)]
            squares += deviation * deviation
        if squares > bar * product and i >= first and product > 0:
            cut, cut_left, bar = i, left, squares / product + tie
    return cut, cut_left, bar


@routine
def _scan_entropy(
    tally: Vector, order: Array, totals: Vector, class_left: Vector, first: int, last: int, classes: int,
    bar: float, tie: float,
) -> tuple[int, float, float]:  # fmt: skip
    """`_scan_classes` for the information gain."""
    cut, cut_left, left, weight, before = -1, 0.0, 0.0, totals[0], 0.0
    for k in range(classes):
        class_left[k] = 0.0
        before += _bits(totals[k + 1], weight)
    for i in range(last):
        at, after = (classes + 1) * order[i], 0.0
        left += tally[at]
        for k in range(classes):
            class_left[k] += tally[at + k + 1]
            after += _bits(class_left[k], left) + _bits(totals[k + 1] - class_left[k], weight - left)
        gain = max(before - after, 0.0) / weight
        if gain > bar and i >= first:
            cut, cut_left, bar = i, left, gain + tie
    return cut, cut_left, bar


@kernel_with(inline="always")  # so that it is not also compiled on its own
def _search(
    coded: Coded, source: Source, rules: Rules, work: Work, sums: Sums, ranks: Ranks, grown: Grown, start: int,
    end: int, node: int, classes: int, mean: float, reach: float,
) -> tuple[int, int, int, bool, float]:  # fmt: skip
    """The best split's column (or -1), cut, codes in `best_order`, if its right is larger, and its gain.

    If none of `max_features` random columns can split the node, more are drawn until one can.
    """
    rows, order, columns = work.rows[start:end], sums.order, work.columns
    weight = grown.statistics[node, WEIGHT]
    tie = TIE * grown.statistics[node, IMPURITY] / weight
    stride, sized = max(classes, 1) + 1, rules.min_leaf > 1 and not rules.size_unit
    best_column, best_cut, best_count, best_left, bar = Signed(-1), Signed(0), Signed(0), 0.0, -1.0
    for drawn in range(len(columns)):
        if drawn >= rules.max_features and best_column >= 0:
            break
        pick = Unsigned(drawn + (_random_below(work.random, len(columns) - drawn) if rules.shuffles else 0))
        column = Unsigned(columns[pick])
        columns[pick], columns[drawn] = columns[drawn], column
        if work.constant[column, 0] <= start and end <= work.constant[column, 1]:
            continue
        n_codes, usual, is_category = coded.n_codes[column], coded.usual[column], coded.is_category[column]
        codes, gap = _codes_of(source, coded.shifts, Signed(column)), n_codes - 1
        ranked = n_codes > max(MOST_UNRANKED, 2 * len(rows))
        if ranked:
            count = _tally_ranks(source.cases, sums, ranks, codes, rows, classes, sized)
            gap = count - 1 if ranks.code_of[count - 1] == gap else -1
        elif classes or codes[2]:
            count = _tally(sums, codes, n_codes, usual, rows, classes)
        else:  # with the constants spelled out, the compiler makes a copy of the loops for the commonest case
            count = _tally(
                sums, (codes[0], codes[1], Unsigned(0), Unsigned(255)), n_codes, usual, rows, Signed(0)
            )
        if sized and not ranked:
            for i in range(len(rows)):
                sums.size_tally[_code(codes, rows[i])] += source.cases[rows[i], SIZE]
        term, enumerates = 1, False
        if count == 1:
            work.constant[column, 0], work.constant[column, 1] = start, end
            n_orders = 0
        elif count == 2:
            n_orders = 1
        elif is_category and classes > 2 and count <= rules.most_enumerated:
            n_orders, enumerates = (1 << (count - 1)) - 1, True
        elif is_category:  # one order holds the best split for a number or two classes (Fisher 1958)
            n_orders = min(classes, MOST_ORDERS) if classes > 2 else 1
            if classes > MOST_ORDERS:
                term += _random_below(work.random, classes - MOST_ORDERS + 1)
        else:
            n_orders = 2 if order[Unsigned(count - 1)] == gap else 1
        for attempt in range(n_orders):
            gap_first = attempt == 1 and not is_category
            if gap_first:
                for i in range(count - 1, 0, -1):
                    order[i] = order[i - 1]
                order[0] = gap
            elif enumerates:
                _order_subset(order, work.keys, count, attempt + 1)
            elif is_category and count > 2:
                _order_levels(sums.tally, sums.order, work.keys, count, stride, term + attempt, reach)
            first, last = 0, count - 1
            if rules.min_leaf > 1:
                sizes, apart = (sums.size_tally, 1) if sized else (sums.tally, stride)
                unit = 1.0 if sized else rules.size_unit
                first, last = _sizeable_cuts(sizes, apart, order, count, rules.min_leaf / unit)
            first = max(first, int(gap_first))  # the first order has tried gaps against the rest
            if classes == 0:
                cut, left, bar = _scan_numbers(sums.tally, sums.order, first, last, weight, mean, bar, tie)
            elif rules.entropy:
                cut, left, bar = _scan_entropy(
                    sums.tally, order, sums.totals, work.class_left, first, last, classes, bar, tie
                )
            else:
                cut, left, bar = _scan_classes(
                    sums.tally, sums.order, sums.totals, work.class_left, first, last, classes, bar, tie
                )
            if cut >= 0:
                best_column, best_cut, best_count, best_left = Signed(column), cut, count, left
                for i in range(count):
                    work.best_order[i] = ranks.code_of[order[i]] if ranked else order[i]
        _clear(sums, count, stride, sized)
    return best_column, best_cut, best_count, 2 * best_left < weight * (1 - TIE), max(bar - tie, 0.0)


@step
def _clear(sums: Sums, count: int, stride: int, sized: bool) -> None:
    if stride == 2:
        for i in range(count):
            at = Unsigned(2) * sums.order[i]
            sums.tally[at] = sums.tally[at + Unsigned(1)] = 0.0
    else:
        for i in range(count):
            for k in range(stride):
                sums.tally[Unsigned(sums.order[i] * stride + k)] = 0.0
    if sized:
        for i in range(count):
            sums.size_tally[sums.order[i]] = 0.0


@step
def _write_threshold(
    coded: Coded, best_order: Array, grown: Grown, node: int, column: int, cut: int, gap_right: bool
) -> None:
    below, above = best_order[cut], best_order[cut + 1]
    grown.links[node, SIDES] = 2 * gap_right
    if above == coded.n_codes[column] - 1:
        grown.values[node] = np.inf
        return
    low, high = coded.highest[coded.first[column] + below], coded.lowest[coded.first[column] + above]
    grown.statistics[node, MARGIN] = margin = high / 2 - low / 2
    middle = low + margin * PAST_MIDPOINT
    grown.values[node] = middle if middle < high else low


@step
def _write_levels(
    keys: Indices,
    order: Array,
    grown: Grown,
    node: int,
    levels: Array,
    listed: bool,
    lists: Vector,
    used: int,
) -> int:
    """Record the levels that go right, and return the new length of `lists`."""
    grown.values[node] = np.inf
    if not listed:
        mask = 0
        for i in range(len(levels)):
            mask |= 1 << levels[i]
        grown.links[node, SIDES] = mask
        return used
    for i in range(len(levels)):
        keys[i] = levels[i]
    _sort_keys(keys, len(levels), order)
    grown.links[node, SIDES], lists[used] = used, len(levels)
    for i in range(len(levels)):
        lists[used + 1 + i] = order[i]
    return used + 1 + len(levels)


@step
def _write_leaf(
    class_of: Array,
    totals: Vector,
    grown: Grown,
    node: int,
    classes: int,
    rules: Rules,
    lists: Vector,
    used: int,
) -> int:
    grown.links[node, CHILD], grown.links[node, COLUMN], grown.links[node, SIDES] = node, 0, 0
    grown.values[node] = class_of[1] if classes else rules.target_unit * grown.statistics[node, TARGET]
    if classes < 2:
        return used
    if rules.n_classes == 2:
        grown.values[node] = totals[2 - class_of[1]] / grown.statistics[node, WEIGHT]
        return used
    grown.links[node, SIDES], lists[used], most = used, 2 * classes, 0.0
    for label in range(1, classes + 1):
        total = totals[label]
        if total > most or (total == most and class_of[label] < grown.values[node]):
            grown.values[node], most = class_of[label], total
        lists[used + 2 * label - 1] = class_of[label]
        lists[used + 2 * label] = total / grown.statistics[node, WEIGHT]
    return used + 1 + 2 * classes


@step
def _partition(goes_right: Array, spare: Array, codes: Codes, rows: Array, right_codes: Array) -> int:
    """Move the rows with `right_codes` to the end, in order and without branches; count the others."""
    for i in range(len(right_codes)):
        goes_right[right_codes[i]] = 1
    n_right = Unsigned(0)
    for i in range(len(rows)):
        row = rows[i]
        rows[Unsigned(i) - n_right] = spare[n_right] = row
        n_right += goes_right[_code(codes, row)]
    n_left = len(rows) - Signed(n_right)
    for i in range(Signed(n_right)):
        rows[Unsigned(n_left + i)] = spare[i]
    for i in range(len(right_codes)):
        goes_right[right_codes[i]] = 0
    return int(n_left)


@step
def _push(pending: Array, top: int, node: int, start: int, end: int, depth: int) -> None:
    pending[top, 0], pending[top, 1], pending[top, 2], pending[top, 3] = node, start, end, depth


@routine
def _take_best(waiting: Array, falls: Vector, ordered: int, count: int) -> None:
    """Move the waiting split that lowers the impurity most to the end. The first `ordered` are a binary heap."""
    for at in range(ordered, count):
        while at and falls[at] > falls[(at - 1) >> 1] * (1 + TIE):
            at = _swap(waiting, falls, at, (at - 1) >> 1)
    at = _swap(waiting, falls, count - 1, Signed(0))
    while 2 * at + 2 < count:
        child = 2 * at + 1
        child += child + 2 < count and falls[child + 1] > falls[child] * (1 + TIE)
        if falls[child] <= falls[at] * (1 + TIE):
            break
        at = _swap(waiting, falls, at, child)


@step
def _swap(waiting: Array, falls: Vector, a: int, b: int) -> int:
    falls[a], falls[b] = falls[b], falls[a]
    for k in range(waiting.shape[1]):
        waiting[a, k], waiting[b, k] = waiting[b, k], waiting[a, k]
    return b


@entry
def grow(
    coded: Coded, whole: Source, copy: Source, rules: Rules, work: Work, sums: Sums, ranks: Ranks, grown: Grown,
    n_rows: int, lists: Vector, waiting: Array, falls: Vector, decreases: Vector,
) -> tuple[int, int]:  # fmt: skip
    """Grow a tree on the first `n_rows` of `work.rows`: depth first or, with `max_leaves`, best first.

    A split is `waiting` (node, start, middle, end, depth), with its fall in impurity, until it gets its
    children. `decreases` sums those falls by column.
    Returns the number of nodes and the length of `lists` used, or no nodes if `lists` is too short.
    """
    pending, statistics = work.pending, grown.statistics
    for i in range(len(work.columns)):
        work.columns[i], work.constant[i, 1], decreases[i] = coded.by_name[i], 0, 0.0
    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = 0, 0, n_rows, 0
    lists[0] = 0
    n_pending = n_nodes = used = len(lists[:1])  # 1, but not a constant that Numba would compile for
    n_waiting = ordered = copied = n_pending - 1
    while n_pending or n_waiting:
        if n_waiting and not (rules.max_leaves and n_pending):
            if n_waiting > 1 and n_nodes < 2 * rules.max_leaves - 1:
                _take_best(waiting, falls, ordered, n_waiting)
            at = ordered = n_waiting = n_waiting - 1
            node, start, middle, end = waiting[at, 0], waiting[at, 1], waiting[at, 2], waiting[at, 3]
            if n_nodes == 2 * rules.max_leaves - 1:  # visit it again, as if too deep to split
                _push(pending, n_pending, node, start, end, rules.max_depth)
                n_pending += 1
            else:
                grown.links[node, CHILD] = n_nodes
                decreases[grown.links[node, COLUMN] - 1] += falls[at]
                _push(pending, n_pending, n_nodes + 1, middle, end, waiting[at, 4] + 1)
                _push(pending, n_pending + 1, n_nodes, start, middle, waiting[at, 4] + 1)
                n_pending, n_nodes = n_pending + 2, n_nodes + 2
        top = n_pending = n_pending - 1
        node, start, end, depth = pending[top, 0], pending[top, 1], pending[top, 2], pending[top, 3]
        rows = work.rows[start:end]
        if used + 2 * len(rows) + 1 > len(lists):
            return 0, 0
        if start >= copied and len(rows) <= len(copy.cases):
            _copy_rows(whole, copy, coded.shifts, rows)
            copied = end  # depth first, the nodes that start before this are its subtree
        source = copy if start < copied else whole
        if rules.n_classes:
            weight, size, impurity, classes = _gather_classes(
                source.cases, work.label_of, work.class_of, sums, rows
            )
            mean, reach, varies = 0.0, 1.0, classes > 1
            if rules.entropy:
                impurity = 0.0
                for label in range(1, classes + 1):
                    impurity += _bits(sums.totals[label], weight)
        else:
            weight, size, impurity, mean, reach = _gather_numbers(source.cases, sums.terms, sums.totals, rows)
            classes, varies = 0, reach > 0
        statistics[node, TARGET], statistics[node, WEIGHT] = source.cases[rows[0], TARGET] + mean, weight
        statistics[node, SIZE], statistics[node, IMPURITY], statistics[node, MARGIN] = size, impurity, 0.0
        column = Signed(-1)
        if varies and depth < rules.max_depth and size >= max(rules.min_split, 2 * rules.min_leaf):
            column, cut, count, right_larger, gain = _search(
                coded, source, rules, work, sums, ranks, grown, start, end, node, classes, mean, reach
            )
            if gain * weight < rules.min_decrease * statistics[0, WEIGHT] * (1 - TIE):
                column = Signed(-1)
        if column < 0:
            used = _write_leaf(work.class_of, sums.totals, grown, node, classes, rules, lists, used)
            continue
        right, gap = work.best_order[cut + 1 : count], coded.n_codes[column] - 1
        if coded.is_category[column]:
            if right_larger:
                right = work.best_order[: cut + 1]
            used = _write_levels(work.keys, sums.order, grown, node, right, gap + 2 > MASK_BITS, lists, used)
        else:
            gap_right = right[-1] == gap or (right_larger and work.best_order[0] != gap)
            _write_threshold(coded, work.best_order, grown, node, column, cut, gap_right)
        codes = _codes_of(source, coded.shifts, column)
        middle = start + _partition(work.goes_right, sums.spare, codes, rows, right)
        grown.links[node, COLUMN], falls[n_waiting], waiting[n_waiting, 4] = column + 1, gain * weight, depth
        _push(waiting, n_waiting, node, start, middle, end)
        n_waiting += 1
    return n_nodes, used
