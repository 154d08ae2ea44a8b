"""A working set: the few coordinates that may be non-zero, and a quadratic model of the loss on them."""

from typing import Any

import numpy as np
from scipy import sparse

from tenfold.arrays import Indices, Matrix, Vector, row_blocks
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers.lasso import loops as kernels
from tenfold.solvers.lasso.gram import MOST_IN_GRAM, Quadratic, Thresholds
from tenfold.solvers.newton import weighted_gram


class WorkingSet:
    """Coordinate i is the coefficient of the design's column `terms[i]` in the score `outputs[i]`.

    `columns` (terms × rows) is dense or CSR, and the set keeps its own part of it in the same form. The
    model takes each row's curvature to be diag(d) − aaᵀ, with d and a as scores × rows. It is kept while
    the set grows and alpha falls, because a stale curvature costs only further cheap steps.
    """

    def __init__(self, columns: Any, n_outputs: int) -> None:
        self._all, self._n_outputs, self._sparse = columns, n_outputs, sparse.issparse(columns)
        self.terms = self.outputs = self._slots = np.empty(0, dtype=np.int64)
        self._slot_of = np.full(columns.shape[0], -1)
        self._room = self._columns = columns[:0]
        self._quadratic: Quadratic | None = None
        self._d = self._a = np.empty((0, 0))

    def __len__(self) -> int:
        return len(self.terms)

    def add(self, terms: Indices, outputs: Indices) -> None:
        new, held = terms[self._slot_of[terms] < 0], self._columns.shape[0]
        new = np.unique(new) if self._n_outputs > 1 else new
        count = held + len(new)
        self._slot_of[new] = np.arange(held, count)
        if self._sparse:
            self._columns = sparse.vstack([self._columns, self._all[new]], format="csr")
        else:
            if count > len(self._room):
                self._room = np.empty((min(2 * count + 16, len(self._all)), self._all.shape[1]))
                self._room[:held] = self._columns
            np.take(self._all, new, axis=0, out=self._room[held:count], mode="clip")  # with no buffer
            self._columns = self._room[:count]
        self.terms = np.concatenate([self.terms, terms])
        self.outputs = np.concatenate([self.outputs, outputs])
        self._slots = self._slot_of[self.terms]

    def keep(self, coordinates: Indices) -> None:
        terms, outputs = self.terms[coordinates], self.outputs[coordinates]
        self._slot_of[self.terms] = -1
        self.terms = self.outputs = terms[:0]
        self._columns, self._quadratic = self._columns[:0], None
        self.add(terms, outputs)

    def scores(self, beta: Vector) -> Matrix:
        """Rows × scores."""
        if self._n_outputs == 1:
            return np.asarray(beta @ self._columns)[:, None]
        table = np.zeros((self._columns.shape[0], self._n_outputs))
        table[self._slots, self.outputs] = beta
        return np.asarray(self._columns.T @ table)

    def products(self, values: Matrix, first: int = 0) -> Vector:
        """For each coordinate from `first` on, its column times its score's `values` (rows × scores)."""
        if self._n_outputs == 1:
            return np.asarray((self._columns[first:] if first else self._columns) @ values[:, 0])
        return np.asarray((self._columns @ values)[self._slots[first:], self.outputs[first:]])

    def set_curvature(self, d: Matrix, a: Matrix) -> None:
        self._d, self._a, self._quadratic = d, a, None

    def minimise(self, beta: Vector, pull: Vector, limits: Thresholds, max_iter: int) -> Vector:
        """The minimum of the penalised model that has the downhill gradient `pull` at `beta`."""
        if len(self) > MOST_IN_GRAM:
            self._quadratic = None
            return self._descend(beta.copy(), pull, limits, max_iter)
        if self._quadratic is None:
            self._quadratic = Quadratic(self._hessian(0))
        elif self._quadratic.width < len(self):
            self._quadratic.extend(self._hessian(self._quadratic.width))
        return self._quadratic.solve(beta, pull, limits, max_iter)

    def _hessian(self, first: int) -> Matrix:
        """The model's second derivatives, in the rows from `first` on."""
        if self._n_outputs == 1:
            return _weighted_products(self._columns, first, self._d[0])
        hessian = np.zeros((len(self) - first, len(self)))
        members = [np.flatnonzero(self.outputs == output) for output in range(self._n_outputs)]
        for output, own in enumerate(members):
            later = own[own >= first]
            columns = self._columns[self._slots[own]]
            block = _weighted_products(columns, len(own) - len(later), self._d[output])
            hessian[np.ix_(later - first, own)] = block
        if self._sparse:
            parts = [self._columns[self._slots[own]] * a for own, a in zip(members, self._a, strict=True)]
            coupled = sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(members))]
            return np.asarray(hessian - (coupled[first:] @ coupled.T).toarray())
        for start in range(0, self._all.shape[1], 1024):
            coupled = self._columns[self._slots, start : start + 1024]
            coupled *= self._a[self.outputs, start : start + 1024]
            hessian -= coupled[first:] @ coupled.T
        return hessian

    def _descend(self, beta: Vector, pull: Vector, limits: Thresholds, max_iter: int) -> Vector:
        """Coordinate descent on the rows, for a set whose Gram matrix would be too large."""
        columns = sparse.csr_array(self._columns)
        cells = columns.indptr.astype(np.int64), columns.indices.astype(np.int32, copy=False), columns.data
        diagonal = (columns.power(2) @ (self._d - self._a**2).T)[self._slots, self.outputs]
        moved = np.zeros((self._n_outputs + 1, columns.shape[1]))
        model = cells, self._slots, self.outputs, (self._d, self._a, diagonal), moved
        for _ in range(max_iter):
            checkpoint()
            if kernels.sweep_rows(*model, beta, pull, (limits.l1, limits.l2, limits.tolerance)) <= 1:
                break
        return beta


class Lookout:
    """Upper bounds on the size of every column's gradient, to find those that a working set lacks.

    The product is limited by memory, so one that serves many fits is taken in single precision, with the
    most that rounding could have cost added on. A false alarm only enlarges a working set.
    """

    def __init__(self, columns: Any, *, single: bool) -> None:
        self._columns, self._norms = columns, None
        if single:
            self._norms = np.sqrt(np.einsum("ji,ji->j", columns, columns))
            self._columns = np.empty(columns.shape[::-1], dtype=np.float32)  # rows × terms
            for terms in row_blocks(len(columns), columns.shape[1], cells=1 << 15):
                norms = self._norms[terms]
                self._columns[:, terms] = columns[terms].T / np.where(norms, norms, 1.0)

    def bounds(self, residuals: Matrix) -> Matrix:
        """Scores × terms, from residuals as scores × rows."""
        if self._norms is None:
            return np.asarray(np.abs(self._columns @ residuals.T).T)
        lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
        # BLAS works on four rows at a time, and takes nearly twice as long over a remainder.
        directions = np.zeros((len(residuals) + -len(residuals) % 4, residuals.shape[1]), dtype=np.float32)
        directions[: len(residuals)] = residuals / np.where(lengths, lengths, 1.0)
        cosines = np.abs((directions @ self._columns)[: len(residuals)])
        cosines += (residuals.shape[1] + 4) * np.finfo(np.float32).epsneg
        bounds = cosines * self._norms
        bounds *= lengths
        return np.asarray(bounds)


def _weighted_products(columns: Any, first: int, weights: Vector) -> Matrix:
    """Σᵢ wᵢ zᵢⱼ zᵢₖ for each column j from `first` on, and every column k."""
    if sparse.issparse(columns):
        return np.asarray(((columns[first:] * weights) @ columns.T).toarray())
    if first:
        return np.asarray((columns[first:] * weights) @ columns.T)
    return weighted_gram(columns.T, weights)
