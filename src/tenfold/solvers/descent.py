"""Mini-batch stochastic gradient descent on loss(Zθ) + ½ Σ pⱼθⱼ², for rows that are seen and then gone.

Each coordinate has its own step size, which falls with the root of its summed squared gradients
(AdaGrad). The iterates keep wandering around the minimum, so the answer is an average of them.
"""

from collections.abc import Callable

import numpy as np

from tenfold.arrays import Indices, Matrix, Vector
from tenfold.predictors.linear.streams import Descent
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers.newton import Loss

# The first step's length, for columns of about unit variance.
_RATE = 0.7
# The t-th iterate counts in proportion to about t to this power, so that the early ones are forgotten.
_RECENCY = 3


def take_steps(
    state: Descent,
    design: Matrix,
    weights: Vector,
    loss_of: Callable[[Indices], Loss],
    penalty: Vector,
    batches: list[Indices],
) -> Descent:
    """One step for each batch of rows. `penalty` is each column's, for one unit of the rows' weight."""
    theta, average, squares, steps = state.theta, state.average, state.squares, state.steps
    for rows in batches:
        checkpoint()
        block = design[rows]
        gradient = block.T @ loss_of(rows).derivatives(block @ theta)[0]
        squares = squares + gradient**2
        length = _RATE / np.sqrt(squares)
        # The penalty is applied at the step's end, which is stable however large it is.
        theta = (theta - length * gradient) / (1 + length * weights[rows].sum() * penalty[:, None])
        steps += 1
        average = average + (theta - average) * ((_RECENCY + 1) / (steps + _RECENCY))
    return Descent(theta, average, squares, steps)
