"""The partitions of a Dask frame as the solvers' `Rows`, and as folds that each learn their own design."""

import operator
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from tenfold.arrays import EPSILON, Mask, Matrix, Vector
from tenfold.data.blueprint import Blueprint
from tenfold.data.census import Census
from tenfold.data.partitions import Partitioned
from tenfold.data.sample import Sample
from tenfold.data.scaling import Scaling
from tenfold.errors import InputError
from tenfold.findings import collecting
from tenfold.numerics.spectrum import Spectrum, decompose, decompose_gram
from tenfold.resampling.partition_folds import training_censuses, with_folds
from tenfold.solvers.lasso.moments import Moments, complements, moments_of
from tenfold.solvers.least_squares.fit import stacked_triangles, triangle_of
from tenfold.solvers.rows import Block, Rows, Term

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class View:
    """The design of all the rows or, given a `fold`, of those that train it or that it holds out.

    Training rows count their classes among those `present`.
    """

    blueprint: Blueprint
    fold: int | None = None
    held_out: bool = False
    present: Mask | None = None

    def block(self, rows: Sample) -> Block:
        if self.fold is not None:
            rows = rows.take(np.flatnonzero((rows.groups == self.fold) == self.held_out))
        y = rows.y if self.present is None or self.held_out else (np.cumsum(self.present) - 1)[rows.y]
        return Block(self.blueprint.apply(rows.table), y, rows.weights)


@dataclass(frozen=True, eq=False)
class Request:
    """One call of `Rows.total`."""

    view: View
    term: Callable[[Block], Any]
    combine: Callable[[Any, Any], Any] = operator.add


def answer(sample: Partitioned, requests: Sequence[Request]) -> Sequence[Any]:
    """The total of each request, all in one pass. Neighbours with one view share its design."""
    return sample.totals(partial(_terms, requests), [request.combine for request in requests])


def _terms(requests: Sequence[Request], rows: Sample) -> list[Any]:
    terms, view, block = [], None, None
    for request in requests:
        if block is None or request.view is not view:
            view, block = request.view, request.view.block(rows)
        with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the total, and names the cause
            terms.append(block.total(request.term, request.combine) if len(block) else None)
    return terms


@dataclass(frozen=True, eq=False)
class PartitionRows:
    """`Rows` whose every total is a pass over the partitions, unless `ask` finds it another way."""

    sample: Partitioned
    view: View
    ask: Callable[[Request], Any] | None = None

    def __len__(self) -> int:
        return len(self.sample)

    def total(
        self, term: Callable[[Block], Term], combine: Callable[[Term, Term], Term] = operator.add
    ) -> Term:
        request = Request(self.view, term, combine)
        total: Term = answer(self.sample, [request])[0] if self.ask is None else self.ask(request)
        return total

    def thinned(self, count: int) -> Block:
        return self.view.block(self.sample.thinned(count))

    def __reduce__(self) -> tuple[Any, ...]:
        """A term may belong to an object that holds these rows. A worker must not be sent their whole graph."""
        return type(None), ()


def unpenalised_rows(sample: Partitioned, blueprint: Blueprint, intercept: bool) -> Rows:
    if len(blueprint) + intercept > len(sample):
        raise InputError(
            f"The Dask frame has fewer rows ({len(sample):,}) than the model has parameters. Compute the "
            "frame, and fit it in memory."
        )
    return PartitionRows(sample, View(blueprint))


def in_step(sample: Partitioned, jobs: Sequence[tuple[View, Callable[[Rows], Result]]]) -> list[Result]:
    """Run solvers side by side, so that one pass over the partitions serves a step of each.

    Each runs in a thread that waits in `Rows.total`. The pass is made once all that remain are waiting.
    """
    inbox: SimpleQueue[tuple[int, Request, Future[Any]] | None] = SimpleQueue()
    given_up = threading.Event()

    def ask(job: int, request: Request) -> Any:
        reply: Future[Any] = Future()
        inbox.put((job, request, reply))
        while not wait([reply], timeout=1).done:
            if given_up.is_set():
                raise CancelledError
        return reply.result()

    with ThreadPoolExecutor(len(jobs), thread_name_prefix="tenfold") as pool:
        try:
            results = [
                pool.submit(solve, PartitionRows(sample, view, partial(ask, job)))
                for job, (view, solve) in enumerate(jobs)
            ]
            for result in results:
                result.add_done_callback(lambda _: inbox.put(None))
            running = len(jobs)
            while asked := sorted(filter(None, [inbox.get() for _ in range(running)])):
                totals, running = answer(sample, [request for _, request, _ in asked]), len(asked)
                for (_, _, reply), total in zip(asked, totals, strict=True):
                    reply.set_result(total)
        finally:
            given_up.set()
    return [result.result() for result in results]


@dataclass(frozen=True, eq=False)
class Fold:
    """A fold's own design, and the moments under it of the rows that train it and that it holds out."""

    view: View
    census: Census
    train: Moments
    test: Moments


def measure_folds(
    sample: Partitioned, count: int, seed: int, learn: Callable[[Sample], Blueprint]
) -> tuple[Partitioned, list[Fold]]:
    """The sample with a fold for each row, and those folds. It takes two passes, whatever their number."""
    sample = with_folds(sample, count, seed)
    censuses = training_censuses(sample, count)
    with collecting():  # the final fit says what it fills and pools
        blueprints = [learn(replace(sample, census=census)) for census in censuses]
    views = [
        View(blueprint, fold, present=_classes_in(census, sample))
        for fold, (blueprint, census) in enumerate(zip(blueprints, censuses, strict=True))
    ]
    requests = [Request(replace(view, held_out=True), block_moments) for view in views]
    one_design = all(each.terms == blueprints[0].terms for each in blueprints)
    if one_design and all(_has_own_rows_coded(census, sample) for census in censuses):
        tests = answer(sample, requests)
        trains: Sequence[Moments] = list(complements(tests))
    else:
        both = answer(sample, requests + [Request(view, block_moments) for view in views])
        tests, trains = both[:count], both[count:]
    return sample, list(map(Fold, views, censuses, trains, tests))


def _classes_in(census: Census, sample: Sample) -> Mask | None:
    return None if sample.classes is None else census.class_weights(sample.classes) > 0


def _has_own_rows_coded(census: Census, sample: Partitioned) -> bool:
    """Whether no row would get a fold's own average, for a gap in a number or for a level that it lacks."""
    whole, schema = sample.census, sample.table.schema
    levels = all(len(tally) == len(whole.tallies[column]) for column, tally in census.tallies.items())
    gaps = all(
        column in schema.categories and census.has_gaps[column] for column in np.flatnonzero(whole.empty)
    )
    return levels and gaps


def block_moments(block: Block) -> Moments:
    return moments_of(block.design, block.y, block.weights)


@dataclass(frozen=True, eq=False)
class Reduced:
    """Scaled, centred and weighted rows of [Z, y], reduced to as few as have the same cross-products.

    `level` is the centre of y, and `drift` what is left of the means of [Z, y] after their rounded centres.
    """

    scaling: Scaling
    spectrum: Spectrum
    y: Vector
    level: float
    drift: Vector

    @classmethod
    def of_rows(cls, rows: Rows, moments: Moments, scaled: Mask, center: bool) -> "Reduced":
        """By the QR factors of the blocks, which keep the digits that moments would lose."""
        scaling, level = moments.standardised(scaled, center=center)[0], float(moments.mean[-1]) * center
        found = rows.total(partial(_scaled_triangle, scaling, level, center), stacked_triangles)
        triangle = np.zeros((found.shape[1], found.shape[1]))
        triangle[: len(found)] = found
        drift = triangle[0, 1:] / triangle[0, 0] if center else np.zeros(len(triangle))
        triangle = triangle[int(center) :, int(center) :]
        whole = decompose(triangle[:, :-1].copy())
        # Rounding grows with the rows behind the triangle, of which `decompose` knows nothing.
        kept = whole.values > (10 * EPSILON) ** 2 * len(rows) * whole.values.max(initial=0.0)
        axes = whole.rotate(np.eye(len(kept))[:, kept])
        spectrum = Spectrum(whole.values[kept], whole.vectors[:, kept], whole.rounding, axes)
        return cls(scaling, spectrum, triangle[:, -1], level, drift)

    @classmethod
    def of_moments(cls, moments: Moments, scaled: Mask, center: bool) -> "Reduced":
        """With no pass, for a fit that is only scored. Of y, it keeps only what the columns can explain."""
        scaling, products, _ = moments.standardised(scaled, center=center)
        gram, level = products[:-1, :-1] * moments.weight, float(moments.mean[-1]) * center
        square = decompose_gram(gram, 10 * EPSILON * np.trace(gram))
        y = moments.weight * products[-1, :-1] @ square.vectors / np.sqrt(square.values)
        spectrum = Spectrum(square.values, np.eye(len(y)), square.rounding, square.vectors)
        return cls(scaling, spectrum, y, level, np.zeros(len(scaled) + 1))


def _scaled_triangle(scaling: Scaling, level: float, center: bool, block: Block) -> Matrix:
    ones = np.ones((len(block), int(center)))
    columns = np.column_stack([ones, scaling.apply(block.design), block.y - level])
    return triangle_of(columns * np.sqrt(block.weights)[:, None])
