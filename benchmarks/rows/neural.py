"""Training the network, beside the same network, optimiser and schedule in PyTorch on the processor."""

import math
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1

import tenfold
from benchmarks.contest import Contest, Entry, Row
from tenfold.predictors.network import MIXES, WAVES
from tenfold.solvers.network import rate_at

ROWS_TRAINED, COLUMNS, BATCH, STEPS = 12_800, 30, 128, 2000


@cache
def table() -> tuple[np.ndarray, np.ndarray]:
    return make_friedman1(2 * ROWS_TRAINED, COLUMNS, noise=1, random_state=0)


def _error(predictions: np.ndarray) -> float:
    return math.sqrt(np.mean((predictions - table()[1][ROWS_TRAINED:]) ** 2))


def _pytorch(threads: int) -> Entry:
    import torch
    from torch.nn import functional

    torch.set_num_threads(threads)
    X, y = table()
    lower, median, upper = np.quantile(X[:ROWS_TRAINED], [0.25, 0.5, 0.75], axis=0)
    scaled = (X - median) / (upper - lower)
    inputs = torch.tensor(scaled / np.sqrt(1 + (scaled / 3) ** 2), dtype=torch.float32)
    mean = y[:ROWS_TRAINED].mean()
    unit = np.abs(y[:ROWS_TRAINED] - mean).mean()
    target = torch.tensor((y - mean) / unit, dtype=torch.float32)

    def fit(steps: int) -> Any:
        torch.manual_seed(0)
        widths = [COLUMNS * (1 + MIXES), 128, 128, 128, 1]
        frequencies, phases = 0.1 * torch.randn(COLUMNS, 1, WAVES), torch.rand(COLUMNS, 1, WAVES)
        mixes, scales = (2 * torch.rand(COLUMNS, WAVES, MIXES) - 1) / WAVES**0.5, torch.ones(widths[0])
        weights = [torch.randn(after, before) * (after > 1) * 1.7 for before, after in pairwise(widths)]
        biases = [0.5 * torch.randn(width) * (width > 1) for width in widths[1:]]
        groups = [
            (weights, 1),
            ([*biases, frequencies, mixes], 0.1),
            ([phases], 0.1 / (2 * math.pi)),
            ([scales], 2),
        ]
        settings = [
            {"params": [each.requires_grad_() for each in own], "factor": factor} for own, factor in groups
        ]
        optimiser = torch.optim.AdamW(settings, betas=(0.9, 0.95), fused=True)

        def forward(x: Any, dropout: float) -> Any:
            mixed = torch.cos(2 * math.pi * (frequencies * x.T[:, :, None] + phases)) @ mixes
            units = torch.cat([x, mixed.transpose(0, 1).flatten(1)], 1) * scales
            for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
                units = functional.dropout(functional.silu(units), dropout) if layer else units
                units = torch.addmm(bias, units, weight.T, alpha=weight.shape[1] ** -0.5)
            return units[:, 0]

        batches = torch.cat(
            [torch.randperm(ROWS_TRAINED) for _ in range(STEPS * BATCH // ROWS_TRAINED)]
        ).split(BATCH)
        for step, rows in enumerate(batches[:steps]):
            position = (step + 0.5) / STEPS
            fading = (1 + math.cos(math.pi * max(2 * position - 1, 0))) / 2
            for group in optimiser.param_groups:
                group["lr"] = 0.08 * rate_at(position) * group["factor"]
                group["weight_decay"] = 0.08 * fading * (group["factor"] == 1)
            optimiser.zero_grad()
            functional.mse_loss(forward(inputs[rows], 0.2 * fading), target[rows]).backward()
            optimiser.step()
        return forward

    def score(forward: Any) -> float:
        return _error(mean + unit * forward(inputs[ROWS_TRAINED:], 0.0).detach().numpy())

    return Entry(partial(fit, STEPS), score, warm_up=partial(fit, 20))


def _judge(ours: float, peers: dict[str, float]) -> tuple[bool | None, str]:
    if not peers:
        return None, f"RMSE {ours:.4g}"
    return ours <= 1.02 * peers["PyTorch"], f"RMSE {ours / peers['PyTorch']:.3f}× PyTorch's (at most 1.02)"


def _contest(threads: int) -> Contest:
    X, y = table()
    model = tenfold.NeuralNetworkRegressor(
        max_iter=STEPS * BATCH // ROWS_TRAINED, batch_size=BATCH, n_jobs=threads
    )
    ours = Entry(
        partial(model.fit, X[:ROWS_TRAINED], y[:ROWS_TRAINED]),
        lambda fit: _error(fit.predict(X[ROWS_TRAINED:])),
    )
    return Contest(ours, {"PyTorch": partial(_pytorch, threads)}, _judge)


ROWS = [Row("N1", "the network, 2,000 batches of 128 × 30", _contest, {"PyTorch": 3})]
