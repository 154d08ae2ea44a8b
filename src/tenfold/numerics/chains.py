"""Whether Markov chains have mixed (Vehtari et al. 2021)."""

import numpy as np
from scipy import fft, special

from tenfold.arrays import Array, Vector


def split_r_hat(draws: Array) -> Vector:
    """√(total variance / variance within half chains), for chains × draws × parameters.

    It is taken on normal scores of the draws and of their distances from the median, and is the larger
    of the two, so it also sees chains that differ only in spread (Vehtari et al. 2021).
    """
    folded = np.abs(draws - np.median(draws, axis=(0, 1)))
    ratios = [np.divide(*_variances(_split_scores(each))) for each in (draws, folded)]
    return np.asarray(np.sqrt(np.maximum(*ratios)))


def effective_sample_size(draws: Array) -> Vector:
    """The number of draws over 1 + 2 Σ autocorrelations, on normal scores of half chains.

    The sum takes lags in pairs, for as long as the pairs are positive and falling (Geyer 1992).
    """
    scores = _split_scores(draws)
    n_halves, length = scores.shape[:2]
    total, within = _variances(scores)
    power = np.abs(fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * length, axis=1)) ** 2
    covariance = fft.irfft(power.mean(axis=0), axis=0)[: length // 2 * 2] / (length - 1)
    correlation = 1 - (within - covariance) / total
    pairs = np.maximum(np.minimum.accumulate(correlation[::2] + correlation[1::2], axis=0), 0)
    count = n_halves * length
    return np.asarray(count / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(count)))


def _split_scores(draws: Array) -> Array:
    from scipy import stats  # slow to import, and predicting does without it

    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    ranks = stats.rankdata(halves.reshape(-1, draws.shape[2]), axis=0)
    return np.asarray(special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(halves.shape))


def _variances(chains: Array) -> tuple[Vector, Vector]:
    """The variance of all the draws, and that within a chain."""
    within = np.maximum(chains.var(axis=1, ddof=1).mean(axis=0), 1e-300)  # chains may never have moved
    return within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(axis=0, ddof=1), within
