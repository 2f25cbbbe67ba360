"""Fit the weights of networks and formulae, with scipy."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares, minimize
from scipy.special import log_softmax

from linepredict.core import names
from linepredict.models.network import Features, Formula, Network

#: Both papers have a hidden layer of this size.
NEURONS = 10
#: L-BFGS stops after so many steps, or so many without a gain on the rows that it is checked on.
_MOST_STEPS, _PATIENCE = 400, 15


class Weights:
    """Between a network for the inputs ``x`` and the flat vector that an optimiser moves."""

    def __init__(self, inputs: tuple[str, ...], x: np.ndarray, outputs: int) -> None:
        # Lines relative to Hbeta stay familiar when a galaxy is brighter than any in ``x``.
        mix = np.eye(len(inputs))
        for base, family in ("hbeta", names.LINES), ("ew_hbeta", names.WIDTHS):
            for i, name in enumerate(inputs):
                if base in inputs and name in family and name != base:
                    mix[i, inputs.index(base)] = -1
        spread = (mix @ x).std(axis=1)
        mix /= np.where(spread > 0, spread, 1)[:, None]
        centre = (mix @ x).mean(axis=1)
        low, high, bright = np.quantile(mix @ x, [0.0002, 0.9998, 0.997], axis=1) - centre
        # The few brightest must not speak for all that are brighter.
        high = np.where(np.equal(inputs, "hbeta"), bright, high)
        self.features = Features(inputs, mix, centre, low, high, fades=False)
        self.shapes = [(NEURONS, len(inputs)), (NEURONS,), (outputs, NEURONS), (outputs,)]
        self.sizes = [int(np.prod(shape)) for shape in self.shapes]

    def start(self, rng: np.random.Generator) -> np.ndarray:
        first = 0.8 / np.sqrt(len(self.features.inputs) + 1)
        return rng.normal(0, np.repeat([first, first, 0.1, 0.1], self.sizes))

    def network(self, vector: np.ndarray) -> Network:
        parts = np.split(vector, np.cumsum(self.sizes)[:-1])
        return Network(self.features, *map(np.reshape, parts, self.shapes))


def descend(
    weights: Weights, x: np.ndarray, truth: np.ndarray, learning: int, rng: np.random.Generator
) -> Network:
    """One start of a classifier. It learns from the first rows, and stops early by the others."""
    z, _ = weights.features(x)
    penalty = np.repeat([0.1, 0.01, 0.1, 0.01], weights.sizes)

    def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        network = weights.network(vector)
        hidden, odds = network.layers(z[:, :learning])
        logs = log_softmax(odds, axis=0)
        back = np.exp(logs) - truth[:, :learning]
        inner = network.readout.T @ back * (1 - hidden**2)
        parts = (inner @ z[:, :learning].T, inner.sum(axis=1), back @ hidden.T, back.sum(axis=1))
        gradient = np.concatenate(parts, axis=None) + penalty * vector
        return 0.5 * penalty @ vector**2 - np.sum(logs * truth[:, :learning]), gradient

    networks, likelihoods = [], []

    def watch(vector: np.ndarray) -> None:
        networks.append(weights.network(vector.copy()))
        _, odds = networks[-1].layers(z[:, learning:])
        likelihoods.append(np.sum(log_softmax(odds, axis=0) * truth[:, learning:]))
        if np.argmax(likelihoods) < len(likelihoods) - _PATIENCE:
            raise StopIteration

    start, options = weights.start(rng), {"maxiter": _MOST_STEPS, "maxcor": 20}
    minimize(objective, start, jac=True, method="L-BFGS-B", options=options, callback=watch)
    return networks[np.argmax(likelihoods)]


def levenberg_marquardt(
    weights: Weights, x: np.ndarray, target: np.ndarray, rng: np.random.Generator
) -> tuple[float, Network]:
    """One start for a network with one output, and the squared error that it reached."""
    z, _ = weights.features(x)
    # A little weight decay keeps the problem determined when galaxies are few.
    decay = 0.5 * np.eye(sum(weights.sizes))

    def errors(vector: np.ndarray) -> np.ndarray:
        return np.append(weights.network(vector).layers(z)[1] - target, decay @ vector)

    def jacobian(vector: np.ndarray) -> np.ndarray:
        hidden, _ = (network := weights.network(vector)).layers(z)
        inner = network.readout.T * (1 - hidden**2)
        by_weight = (inner[:, None] * z).reshape(-1, len(target))
        return np.vstack([np.vstack([by_weight, inner, hidden, np.ones(len(target))]).T, decay])

    fit = least_squares(errors, weights.start(rng), jacobian, method="lm", x_scale=1, max_nfev=40)
    return fit.cost, weights.network(fit.x)


def average(networks: Sequence[Network], mixing: np.ndarray) -> Network:
    """The mean of networks as one wider one, with ``mixing`` applied to its outputs."""
    return Network(
        networks[0].features,
        np.vstack([network.weights for network in networks]),
        np.concatenate([network.biases for network in networks]),
        mixing @ np.hstack([network.readout for network in networks]) / len(networks),
        mixing @ np.mean([network.offsets for network in networks], axis=0),
    )


def fit_formula(
    inputs: tuple[str, ...], x: np.ndarray, target: np.ndarray, curved: bool = True
) -> Formula:
    """TE14's equation 6 by least squares, or only its linear part."""
    # Logarithms near 40 and their squares are all but collinear unless they are centred.
    centre = x.mean(axis=1)
    d = x - centre[:, None]
    i, j = np.triu_indices(len(x) if curved else 0)
    design = np.vstack([d[i] * d[j], d, np.ones(len(target))])
    solution = np.linalg.lstsq(design.T, target)[0]
    matrix = np.zeros((len(x), len(x)))
    matrix[i, j] = solution[: len(i)] / 2
    matrix += matrix.T
    linear = solution[len(i) : -1]
    constant = solution[-1] - linear @ centre + centre @ matrix @ centre
    scatter = float(np.std(solution @ design - target))
    return Formula(inputs, matrix, linear - 2 * matrix @ centre, float(constant), scatter)
