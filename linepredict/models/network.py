"""What a predictor is made of: TE14's quadratic formulae, and networks with one hidden layer."""

from dataclasses import dataclass

import numpy as np

from linepredict.core.arrays import product

#: Outside the box of its training data, a fading network's output falls as a Gaussian of this
#: width, in standard deviations of the features.
FADE = 0.5


@dataclass(frozen=True, eq=False)
class Formula:
    """``x.quadratic.x + x.linear + constant``, with the scatter found when it was fitted."""

    inputs: tuple[str, ...]
    quadratic: np.ndarray
    linear: np.ndarray
    constant: float
    scatter: float = 0.0

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and slopes for ``x``, which has a row for each input. The matrix is symmetric."""
        half = product(self.quadratic, x)
        factors = half + self.linear[:, None]
        return np.einsum("in,in->n", factors, x) + self.constant, factors + half


@dataclass(frozen=True, eq=False)
class Features:
    """Standardised combinations of the inputs, and the box that the training data filled."""

    inputs: tuple[str, ...]
    mix: np.ndarray
    centre: np.ndarray
    low: np.ndarray
    high: np.ndarray
    #: Outside the box, fall silent (true) or keep the answer of its nearest face (false).
    fades: bool

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features held inside the box, and the weight of the answer for each galaxy."""
        free = product(self.mix, x) - self.centre[:, None]
        held = free.clip(self.low[:, None], self.high[:, None])
        return held, np.exp(-0.5 * self.fades * np.sum((free - held) ** 2, axis=0) / FADE**2)


@dataclass(frozen=True, eq=False)
class Network:
    """``readout . tanh(weights . features + biases) + offsets``.

    The mean of several networks is one wider network, so an ensemble needs no class of its own.
    """

    features: Features
    weights: np.ndarray
    biases: np.ndarray
    readout: np.ndarray
    offsets: np.ndarray

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.features.inputs

    def layers(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hidden neurons and the outputs."""
        hidden = np.tanh(product(self.weights, features) + self.biases[:, None])
        return hidden, product(self.readout, hidden) + self.offsets[:, None]

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every output, and the slopes of the first two with respect to each input."""
        features, weight = self.features(x)
        hidden, outputs = self.layers(features)
        paths = self.readout[:2, None, :] * (self.weights @ self.features.mix).T
        slopes = product(paths.reshape(-1, len(hidden)), 1 - hidden**2)
        return outputs * weight, slopes.reshape(2, *x.shape) * weight
