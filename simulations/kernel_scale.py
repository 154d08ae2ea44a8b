"""KernelRidge() on 200,000 × 20 rows of Friedman 1: it must stay under 2 GB, and beat Ridge."""

import resource
import sys
import time

import numpy as np
from sklearn.datasets import make_friedman1

import tenfold

MOST_BYTES = 2e9


def main() -> int:
    X, y = make_friedman1(200_000, 20, noise=1.0, random_state=0)
    new, truth = make_friedman1(20_000, 20, noise=1.0, random_state=1)
    print("| model | test RMSE | CPU seconds | peak memory of the process, GB |\n|---|---|---|---|")
    errors = []
    for model in (tenfold.Ridge(), tenfold.KernelRidge()):
        start = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - start
        errors.append(np.sqrt(np.mean((model.predict(new) - truth) ** 2)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"| {type(model).__name__} | {errors[-1]:.3f} | {seconds:.1f} | {peak / 1e9:.2f} |")
    return int(peak >= MOST_BYTES or errors[1] >= errors[0])


if __name__ == "__main__":
    sys.exit(main())
