import numpy as np

from tenfold.solvers.shifted import solve_shifted


def test_one_run_solves_every_penalty_and_every_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 60))
    gram, alphas = X.T @ X, np.array([30, 0.3, 3, 1000])
    b = np.column_stack([X.T @ rng.normal(size=40), np.zeros(60), np.linalg.eigh(gram)[1][:, -1]])
    found = solve_shifted(gram.__matmul__, b, alphas, 1e-12, 500)
    for alpha, solution in zip(alphas, found, strict=True):
        np.testing.assert_allclose(solution, np.linalg.solve(gram + alpha * np.eye(60), b), atol=1e-9)
