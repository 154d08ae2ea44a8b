"""Newton's method for many ridge fits at once, when a pass over the rows costs more than the algebra.

Each fit is a generator. It yields the θ that it wants measured, and is sent the `Derivatives` there. One
pass measures every fit that is still running, so the passes are as many as the slowest fit's trials.
"""

from collections.abc import Callable, Generator, Sequence

import numpy as np

from tenfold.arrays import EPSILON, Matrix, Vector
from tenfold.solvers import newton

# The limits of `newton.descend`: on steps, and on halvings of one step.
_MOST_STEPS, _MOST_HALVINGS = 100, 60
# Armijo's rule accepts a step that gains this share of what the gradient promises.
_SUFFICIENT_GAIN = 1e-4
# The relative error of an objective that is summed over many rows.
_ROUNDING = 1e3 * EPSILON

# A loss, its gradient and its Hessian.
Derivatives = tuple[float, Matrix, Matrix]
# A solution, which has no scores since those stay with the rows, and the objective's Hessian there.
Minimum = tuple[newton.Solution, Matrix]
Steps = Generator[Matrix, Derivatives, Minimum]


def newton_steps(theta: Matrix, penalty: Vector, tolerance: float) -> Steps:
    """Minimise loss + ½ Σ pⱼθⱼ² from `theta`, until the decrement is below `tolerance` times the objective."""
    curvature = np.diag(np.tile(penalty, theta.shape[1]))

    def measured(at: Matrix) -> Generator[Matrix, Derivatives, Derivatives]:
        loss, gradient, hessian = yield at
        pull = penalty[:, None] * at
        return loss + float(np.vdot(at, pull)) / 2, gradient + pull, hessian + curvature

    objective, gradient, hessian = yield from measured(theta)
    gap, iteration = np.inf, 0
    while iteration < _MOST_STEPS and gap > tolerance:
        iteration += 1
        step = newton.solve_factored(newton.cholesky(hessian), gradient)
        decrement, unit = float(np.vdot(gradient, step)), objective or 1.0
        gap = decrement / unit
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            trial = yield from measured(theta - length * step)
            if trial[0] <= objective - _SUFFICIENT_GAIN * length * decrement + _ROUNDING * unit:
                break
        else:
            break
        theta = theta - length * step
        objective, gradient, hessian = trial
    converged = gap <= max(tolerance, _ROUNDING)
    return newton.Solution(theta, theta[:0], objective, gap, iteration, converged), hessian


def run_together(
    fits: Sequence[Steps], measure: Callable[[dict[int, Matrix]], list[Derivatives]]
) -> list[Minimum]:
    """Where each fit ends. `measure` is given the θ of each running fit, under its position in `fits`."""
    trials, ends = dict(enumerate(map(next, fits))), {}
    while trials:
        for position, derivatives in zip(list(trials), measure(trials), strict=True):
            try:
                trials[position] = fits[position].send(derivatives)
            except StopIteration as finished:
                ends[position] = finished.value
                del trials[position]
    return [ends[position] for position in range(len(fits))]
