"""Training the network of `predictors.network` by AdamW, in single precision.

Arrays are units × rows. Matrix products go to BLAS, and all that lies between them is one compiled pass.
"""

import math
from typing import Any

import numpy as np

from tenfold.arrays import Array, Indices, Matrix, Vector
from tenfold.predictors.network import MIXES, WAVES, part_shapes, parts_of
from tenfold.runtime.intrinsics import prefer_wide_vectors
from tenfold.runtime.jit import Compiler, kernel_with
from tenfold.runtime.loops import Unsigned, step
from tenfold.runtime.parallel import checkpoint
from tenfold.solvers.distributions import Distribution

Single: Any = np.float32
_pass: Compiler = kernel_with(
    _nrt=False, no_cfunc_wrapper=True, fastmath={"reassoc", "contract", "arcp", "nsz"}
)

CYCLES = 4
_MOMENTUM, _MEMORY = 0.9, 0.95  # Adam's β₁ and β₂
# Each part's rate, over that of the layers' weights.
_EMBEDDING_RATE, _SCALE_RATE, _BIAS_RATE = 0.1, 2.0, 0.1
_FREQUENCY_SPREAD, _DROPOUT = 0.1, 0.2
_SINE = tuple(Single((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1)) for k in range(6))
_COSINE = tuple(Single((-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k)) for k in range(6))
_POWER_OF_TWO = tuple(Single(math.log(2) ** k / math.factorial(k)) for k in range(6))


def position_of(cycles: float) -> float:
    """The share of the whole schedule at which so many cycles are done. Each is twice as long as the last."""
    return float((2**cycles - 1) / (2**CYCLES - 1))


def rate_at(position: float) -> float:
    """From 0 to 1 and back in each cycle, so that the end of any cycle is a good place to stop."""
    return (1 - math.cos(2 * math.pi * math.log2(1 + (2**CYCLES - 1) * position))) / 2


class Trainer:
    """`values` are the scaled inputs, and scores are `offset` plus the outputs. The schedule has `total` steps."""

    def __init__(
        self, values: Array, y: Array, weights: Vector, distribution: Distribution, offset: Vector, n_embedded: int,
        hidden: tuple[int, ...], *, rate: float, decay: float, batch: int, total: int, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self._values, self._y, self._weights = values, y, weights / (weights.mean() * batch)
        self._distribution, self._offset, self._rng = distribution, offset, rng
        self._rate, self._decay, self._batch, self._total, self.steps = rate, decay, batch, total, 0
        self._layout = n_embedded, (values.shape[1], *hidden, len(offset))
        size = sum(math.prod(shape) for shape in part_shapes(*self._layout))
        self.parameters, self.gradient, self._mean, self._square, self._rates, self._decays = np.zeros(
            (6, size), Single
        )
        self._parts, self._slopes = (
            parts_of(each, *self._layout) for each in (self.parameters, self.gradient)
        )
        widths = [weights.shape[1] for weights in self._parts.weights]
        # What enters each layer, the gradient there, and the derivative of the hidden units.
        self._units, self._errors, self._bends = (
            [np.empty((width, batch), Single) for width in widths] for _ in range(3)
        )
        self._cosines, self._sines = np.empty((2, n_embedded, WAVES, batch), Single)
        self._uniform = rng.random(2 * max(widths[1:], default=0) * batch + 1, Single)
        self._order = np.empty(0, dtype=np.int64)
        self._initialise()

    def _initialise(self) -> None:
        """Each hidden unit starts with a variance of 1 on the data, and bends among the rows. The scores start at 0."""
        parts, rng = self._parts, self._rng
        rates, decays = (parts_of(each, *self._layout) for each in (self._rates, self._decays))
        parts.frequencies[:] = rng.normal(0, _FREQUENCY_SPREAD, parts.frequencies.shape)
        parts.phases[:] = rng.random(parts.phases.shape)
        parts.mixes[:] = rng.uniform(-1, 1, parts.mixes.shape) / math.sqrt(WAVES)
        parts.scales[:], rates.scales[:] = 1, _SCALE_RATE
        rates.frequencies[:] = rates.mixes[:] = _EMBEDDING_RATE
        rates.phases[:] = _EMBEDDING_RATE / (2 * math.pi)
        rows = self._next_rows()
        for layer, (weights, biases) in enumerate(zip(parts.weights, parts.biases, strict=True)):
            rates.weights[layer][:], rates.biases[layer][:], decays.weights[layer][:] = 1, _BIAS_RATE, 1
            if layer < len(parts.weights) - 1:
                self._forward(rows, 0.0)
                weights[:] = rng.normal(size=weights.shape)
                sums = weights @ self._units[layer] / math.sqrt(weights.shape[1])
                spreads = np.maximum(sums.std(axis=1), 0.1)
                weights /= spreads[:, None]
                biases[:] = rng.normal(0, 0.5, len(biases)) - sums.mean(axis=1) / spreads

    def train(self, until: int) -> None:
        while self.steps < until:
            checkpoint()
            position = (self.steps + 0.5) / self._total
            fading = min(1.0, (1 + math.cos(math.pi * (2 * position - 1))) / 2 if position > 0.5 else 1.0)
            self.find_gradient(self._next_rows(), _DROPOUT * fading)
            self.steps += 1
            rate = self._rate * rate_at(position)
            unbiased = rate * math.sqrt(1 - _MEMORY**self.steps) / (1 - _MOMENTUM**self.steps)
            moments = self._mean, self._square, self._rates, self._decays
            _adam(self.parameters, self.gradient, *moments, unbiased, rate * self._decay * fading)

    def _next_rows(self) -> Indices:
        while len(self._order) < self._batch:
            self._order = np.append(self._order, self._rng.permutation(len(self._y)))
        rows, self._order = self._order[: self._batch], self._order[self._batch :]
        return rows

    def _forward(self, rows: Indices, dropout: float) -> Matrix:
        parts, units = self._parts, self._units
        _embed(self._values, rows, *parts[:4], self._cosines, self._sines, self._bends[0], units[0])
        for layer, (weights, biases) in enumerate(zip(parts.weights[:-1], parts.biases, strict=False)):
            np.dot(weights, units[layer], out=units[layer + 1])
            uniform = self._uniform[int(self._rng.random() * len(self._uniform) / 2) :]
            _activate(
                units[layer + 1], biases, weights.shape[1] ** -0.5, uniform, dropout, self._bends[layer + 1]
            )
        return np.asarray(
            np.dot(parts.weights[-1], units[-1]).T * len(units[-1]) ** -0.5
            + (parts.biases[-1] + self._offset)
        )

    def find_gradient(self, rows: Indices, dropout: float) -> None:
        """Of one batch's weighted mean loss, into `gradient`."""
        parts, slopes, scores = self._parts, self._slopes, self._forward(rows, dropout)
        pulls = self._distribution.derivatives(self._y[rows], self._weights[rows], scores)[0]
        slopes.biases[-1][:] = pulls.sum(axis=0)
        errors = (pulls.T * len(self._units[-1]) ** -0.5).astype(Single, order="C")
        for layer in range(len(parts.weights) - 1, -1, -1):
            np.dot(errors, self._units[layer].T, out=slopes.weights[layer])
            errors = np.dot(parts.weights[layer].T, errors, out=self._errors[layer])
            if layer:
                _bend_back(
                    errors, self._bends[layer], len(self._units[layer - 1]) ** -0.5, slopes.biases[layer - 1]
                )
        _embed_back(
            errors, self._bends[0], parts.mixes, parts.scales, self._cosines, self._sines, *slopes[:4]
        )


@step
def _polynomial(c: Any, x: Any) -> Any:
    return ((((c[5] * x + c[4]) * x + c[3]) * x + c[2]) * x + c[1]) * x + c[0]


@_pass
def _embed(
    values: Array, rows: Indices, frequencies: Array, phases: Array, mixes: Array, scales: Array, cosines: Array,
    sines: Array, inputs: Array, scaled: Array,
) -> None:  # fmt: skip
    """Fill the first layer's `inputs`, before and after they are `scaled`."""
    prefer_wide_vectors()
    width, batch = values.shape[1], len(rows)
    for i in range(batch):
        for j in range(width):
            inputs[j, i] = values[Unsigned(rows[i]), j]
    for j in range(len(phases)):
        x = inputs[j]
        for wave in range(WAVES):
            frequency, phase, cosine, sine = (
                frequencies[j, wave],
                phases[j, wave],
                cosines[j, wave],
                sines[j, wave],
            )
            for i in range(batch):
                turns = frequency * x[i] + phase
                turns -= np.rint(turns)
                half_sine, half_cosine = (
                    turns * _polynomial(_SINE, turns * turns),
                    _polynomial(_COSINE, turns * turns),
                )
                cosine[i], sine[i] = (
                    Single(1) - Single(2) * half_sine * half_sine,
                    Single(2) * half_sine * half_cosine,
                )
        for mix in range(MIXES):
            out, own = inputs[Unsigned(width + MIXES * j + mix)], mixes[j, mix]
            for i in range(batch):
                total = Single(0)
                for wave in range(WAVES):
                    total += own[wave] * cosines[j, wave, i]
                out[i] = total
    for j in range(len(scales)):
        for i in range(batch):
            scaled[j, i] = scales[j] * inputs[j, i]


@_pass
def _embed_back(
    errors: Array, inputs: Array, mixes: Array, scales: Array, cosines: Array, sines: Array, by_frequency: Array,
    by_phase: Array, by_mix: Array, by_scale: Array,
) -> None:  # fmt: skip
    prefer_wide_vectors()
    batch, width = errors.shape[1], len(scales) - MIXES * len(mixes)
    for j in range(len(scales)):
        total = Single(0)
        for i in range(batch):
            total += errors[j, i] * inputs[j, i]
        by_scale[j] = total
    for j in range(len(mixes)):
        first, x = Unsigned(width + MIXES * j), inputs[j]
        a, b, c = errors[first], errors[first + Unsigned(1)], errors[first + Unsigned(2)]
        scale_a, scale_b, scale_c = scales[first], scales[first + Unsigned(1)], scales[first + Unsigned(2)]
        for wave in range(WAVES):
            cosine, sine = cosines[j, wave], sines[j, wave]
            mix_a, mix_b, mix_c = (
                scale_a * mixes[j, 0, wave],
                scale_b * mixes[j, 1, wave],
                scale_c * mixes[j, 2, wave],
            )
            on_a = on_b = on_c = phase = frequency = Single(0)
            for i in range(batch):
                on_a += a[i] * cosine[i]
                on_b += b[i] * cosine[i]
                on_c += c[i] * cosine[i]
                turn = (mix_a * a[i] + mix_b * b[i] + mix_c * c[i]) * sine[i]
                phase += turn
                frequency += turn * x[i]
            by_mix[j, 0, wave], by_mix[j, 1, wave], by_mix[j, 2, wave] = (
                scale_a * on_a,
                scale_b * on_b,
                scale_c * on_c,
            )
            by_phase[j, wave], by_frequency[j, wave] = -2 * math.pi * phase, -2 * math.pi * frequency


@_pass
def _activate(
    units: Array, biases: Array, factor: float, uniform: Array, dropout: float, bends: Array
) -> None:
    """Turn a layer's products into SiLU units with dropout, and write their derivatives to `bends`."""
    prefer_wide_vectors()
    batch, chance, kept, scale = units.shape[1], Single(dropout), Single(1 / (1 - dropout)), Single(factor)
    for unit in range(len(units)):
        own, bend, draws, bias = units[unit], bends[unit], uniform[unit * batch :], biases[unit]
        for i in range(batch):
            z = own[i] * scale + bias
            # exp(−z), as a whole power of two times a fractional one. The limit keeps clear of slow subnormals.
            power = Single(-1 / math.log(2)) * z
            power = Single(-40) if power < Single(-40) else Single(40) if power > Single(40) else power
            whole = np.rint(power)
            of_whole: Any = np.int32((np.int32(whole) + 127) << 23)
            sigmoid = Single(1) / (
                Single(1) + of_whole.view(np.float32) * _polynomial(_POWER_OF_TWO, power - whole)
            )
            gate = sigmoid * kept if draws[i] >= chance else Single(0)
            own[i], bend[i] = z * gate, gate * (Single(1) + z * (Single(1) - sigmoid))


@_pass
def _bend_back(errors: Array, bends: Array, factor: float, by_bias: Array) -> None:
    prefer_wide_vectors()
    for unit in range(len(errors)):
        own, bend, total = errors[unit], bends[unit], Single(0)
        for i in range(len(own)):
            error = own[i] * bend[i]
            total += error
            own[i] = error * Single(factor)
        by_bias[unit] = total


@_pass
def _adam(
    parameters: Array, gradient: Array, mean: Array, square: Array, rates: Array, decays: Array, rate: float,
    decay: float,
) -> None:  # fmt: skip
    prefer_wide_vectors()
    # The tiny terms keep the moments of an idle parameter from fading into slow subnormal numbers.
    for i in range(len(parameters)):
        slope = gradient[i] + Single(1e-15)
        first = Single(_MOMENTUM) * mean[i] + Single(1 - _MOMENTUM) * slope
        second = Single(_MEMORY) * square[i] + Single(1 - _MEMORY) * slope * slope + Single(1e-18)
        move = Single(rate) * rates[i] * first / np.sqrt(second)
        parameters[i] -= move + Single(decay) * decays[i] * parameters[i]
        mean[i], square[i] = first, second
