"""What the joint network is fitted to, written for JAX.

A galaxy seldom has every label, so the loss is the mixture's likelihood for each of several sums
of the quantities, taken one at a time. Between them they fix the covariances.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from linepredict.core.estimates import QUANTITIES
from linepredict.models.evidence import BLUE
from linepredict.models.features import SIZES, features
from linepredict.models.joint import CHOLESKY, OUTPUTS, diagonal
from linepredict.models.mixture import direct_measurements, pin
from linepredict.models.probabilities import LEAST_ERROR, LOGISTIC_WIDTH
from linepredict.physics import bpt
from network.examples import Examples

#: Each sum, and how much it counts.
_TARGETS = [
    ({"ratio": 1}, 0.7),
    ({"halpha": 1}, 1.0),
    ({"halpha": 1, "ratio": 1}, 0.4),
    ({"sii": 1, "halpha": 1}, 0.15),
    ({"excitation": 1}, 0.15),
    ({"excitation": 1, "ratio": 1}, 0.15),
    ({"excitation": 1, "ratio": -1}, 0.15),
    ({"halpha": 1, "excitation": 1}, 0.05),
    ({"hbeta": 1}, 0.15),
    ({"hbeta": 1, "excitation": 1}, 0.1),
    ({"hbeta": 1, "ratio": 1}, 0.05),
    ({"halpha": 1, "hbeta": -1}, 0.3),
    ({"halpha": 1, "hbeta": -1, "ratio": 1}, 0.1),
    ({"oii": 1}, 0.1),
    ({"oii": 1, "hbeta": 1}, 0.1),
    ({"oii": 1, "halpha": 1}, 0.05),
    ({"oii": 1, "excitation": -1}, 0.05),
    ({"oii": 1, "ratio": -1}, 0.05),
    ({"sii": 1}, 0.1),
    ({"sii": 1, "halpha": 1, "hbeta": -1}, 0.05),
    ({"sii": 1, "excitation": -1}, 0.05),
    ({"sii": 1, "oii": -1}, 0.05),
]
#: The places among them of the three that users get, of [SII], and of [OIII]/Hbeta.
_REPORTED, _SII, _EXCITATION = slice(3), 3, 4
_COUNT = len(QUANTITIES)
_SUMS = np.array([[terms.get(name, 0) for name in QUANTITIES] for terms, _ in _TARGETS], np.float32)
_WEIGHTS = np.array([[weight] for _, weight in _TARGETS], np.float32)
#: The blue lines that the label of each sum rests on: Hbeta, [OIII] and [OII].
_RESTS_ON = _SUMS @ [[0, 0, 0], [-1, 1, 0], [0, 0, 0], [1, 0, 0], [-1, 0, 1], [0, 0, 0]] != 0
_BOUNDARIES = ("stasinska2006", "kauffmann2003", "kewley2001")
#: The degrees of freedom of the Student's t that each component is fitted with.
_TAILS = 9.0
#: The mixture's mean is what users get, so its misses in the ratio, Halpha and [NII] count too.
#: Their loss turns from square to linear beyond `_KNEE` errors.
_MEAN_WEIGHTS, _KNEE, _USUAL_ERROR = np.array([[1.0], [3.0], [0.5]], np.float32), 4.0, 0.1
#: How much the same three count once [SII] is known, and how much the other tasks do.
_SII_WEIGHT, _CLASS_WEIGHT, _ROLE_WEIGHT, _SEYFERT_WEIGHT = 0.8, 1.0, 0.5, 0.2
#: The share of the star-forming galaxies that the network is told are so.
_KNOWN_STAR_FORMING = 0.08

Batch = dict[str, Any]


def prepare(examples: Examples, inputs: tuple[str, ...], rng: np.random.Generator) -> Batch:
    """The arrays that `loss` takes, with a column for each example."""
    labels, n = examples.labels, len(examples)
    y, ratio = labels["excitation"], labels["ratio"].astype(float)
    agn = y > bpt.height("kewley2001", ratio)
    beyond = np.stack([agn | (y > bpt.height(name, ratio)) for name in _BOUNDARIES])
    told = labels["classified"] & ~beyond[0] & (rng.random(n) < _KNOWN_STAR_FORMING)
    found, brightness = features(examples.observed, told)
    units = np.array([brightness * (name in ("halpha", "hbeta")) for name in QUANTITIES])
    truth = np.stack([labels[name] for name in QUANTITIES]) - units
    seen = ~np.stack([labels[f"unseen_{line}"] for line in ("hbeta", "oiii5007", "oii")])
    direct = direct_measurements(examples.observed)
    values, precisions = np.stack([direct.get(name, np.zeros((2, n))) for name in QUANTITIES], 1)
    rows = [row for name in inputs for row in found.get(name, np.zeros((SIZES[name], n)))]
    numbers = {
        "x": np.stack(rows),
        "values": values - units,
        "precisions": precisions,
        "truth": np.where(np.isnan(truth), 0, truth),
        "noise": np.nan_to_num([labels["ratio_variance"], labels["sii_variance"]]),
    }
    marks = {
        "foreign": labels["foreign"],
        "known": ~((_SUMS != 0) @ np.isnan(truth)) & ~(_RESTS_ON @ seen),
        "beyond": beyond,
        "classified": labels["classified"] & ~told,
        "has_role": labels["classified"] & (agn | ~beyond[1]),
        "is_seyfert": labels["seyfert"] == 1,
        "is_agn": np.isfinite(labels["seyfert"]),
    }
    numbers = {name: array.astype(np.float32) for name, array in numbers.items()}
    # Noise on top of a catalogue's garbage can overflow.
    sound = np.isfinite(np.vstack(list(numbers.values()))).all(axis=0)
    return {name: array[..., sound] for name, array in (numbers | marks).items()}


def loss(weights: dict[str, Any], batch: Batch, gates: Any) -> Any:
    """Arrays have the axes (quantity or sum, component, galaxy)."""
    means, covariances, chances, seyfert = _forward(weights, batch, gates)
    sums, variance = _mixed(_SUMS, means), _mixed(_between(_SUMS, _SUMS), covariances)
    miss, known = sums - (_SUMS @ batch["truth"])[:, None], batch["known"]
    spread = variance + (_SUMS[:, [0, -1]] ** 2 @ batch["noise"])[:, None]
    total = jnp.sum(_WEIGHTS * known * _surprise(chances, miss, spread))
    total += jnp.sum(known[_REPORTED] * _mean_loss(chances, miss[_REPORTED], spread[_REPORTED]))

    # This is what weighing a measured [SII] will make of the reported quantities.
    of_sii = spread[_SII] + BLUE["sii"].scatter ** 2
    gain = _mixed(_between(_SUMS[_REPORTED], _SUMS[[_SII]]), covariances) / of_sii
    given = chances * _density(miss[_SII], of_sii) + 1e-20
    after = given / given.sum(axis=0), miss[_REPORTED] - gain * miss[_SII]
    after += (spread[_REPORTED] - gain**2 * of_sii,)
    with_sii = _WEIGHTS[_REPORTED] * _surprise(*after) + _mean_loss(*after)
    total += _SII_WEIGHT * jnp.sum(known[_REPORTED] * known[_SII] * with_sii)

    # This is the log loss of `class_probabilities`.
    for boundary, is_beyond in zip(_BOUNDARIES, batch["beyond"], strict=True):
        distance, by_x, by_y = bpt.distance(boundary, sums[0], sums[_EXCITATION], xp=jnp)
        of_x, of_y, shared = (covariances[CHOLESKY.index(at)] for at in ((0, 0), (1, 1), (1, 0)))
        moves = by_x**2 * of_x + by_y**2 * of_y + 2 * by_x * by_y * shared
        odds = LOGISTIC_WIDTH * distance * lax.rsqrt(moves + LEAST_ERROR**2)
        right = nn.sigmoid(jnp.where(is_beyond, odds, -odds))
        total += _CLASS_WEIGHT * _log_loss(chances * right, batch["classified"])

    # The last component is to take the AGN, and to leave the star-forming galaxies to the others.
    is_last = np.arange(len(chances))[:, None] == len(chances) - 1
    total += _ROLE_WEIGHT * _log_loss(chances * (is_last == batch["beyond"][2]), batch["has_role"])
    right = nn.sigmoid(jnp.where(batch["is_seyfert"], seyfert, -seyfert))
    return (total + _SEYFERT_WEIGHT * _log_loss(right, batch["is_agn"])) / chances.shape[1]


def _forward(weights: dict[str, Any], batch: Batch, gates: Any) -> tuple[Any, Any, Any, Any]:
    """The means, the covariances, the components' weights, and the log odds of a Seyfert."""
    hidden = x = batch["x"]
    for name, gate in zip(("first", "second"), gates, strict=True):
        hidden = nn.relu(weights[name].T @ hidden) * x[gate]
    outputs = weights["readout"].T @ jnp.concatenate([x, hidden])
    outputs, seyfert = outputs[:-1].reshape(len(OUTPUTS), -1, x.shape[1]), outputs[-1:]
    means, entries, logits = jnp.split(outputs, [_COUNT, len(OUTPUTS) - 1])
    means += (weights["foreign"] * batch["foreign"])[:, None]
    sizes, entry = diagonal(entries[:_COUNT], jnp), dict(zip(CHOLESKY, entries, strict=True))
    entry |= {(i, i): 1 for i in range(_COUNT)}
    shapes = [sum(entry[i, j] * entry[k, j] for j in range(k + 1)) for i, k in CHOLESKY]
    shapes = jnp.stack(jnp.broadcast_arrays(*shapes))
    measured = batch["values"][:, None], batch["precisions"][:, None]
    means, share = pin(means, sizes**2 * shapes[:_COUNT], *measured)
    rows, columns = (
        _mixed(np.eye(_COUNT)[i], sizes * jnp.sqrt(share)) for i in np.array(CHOLESKY).T
    )
    return means, rows * columns * shapes, nn.softmax(logits[0], axis=0), seyfert


def _between(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """From the covariances of the quantities to those of pairs of their sums."""
    terms = [one[:, i] * other[:, k] + (i != k) * one[:, k] * other[:, i] for i, k in CHOLESKY]
    return np.transpose(terms)


def _mixed(matrix: np.ndarray, array: Any) -> Any:
    """A matrix times an array's first axis."""
    return jnp.tensordot(matrix, array, 1)


def _density(miss: Any, variance: Any) -> Any:
    widened = variance + miss**2 / _TAILS
    return jnp.exp(_TAILS / 2 * jnp.log(variance) - (_TAILS + 1) / 2 * jnp.log(widened))


def _surprise(chances: Any, miss: Any, variance: Any) -> Any:
    return -jnp.log(jnp.sum(chances * _density(miss, variance), axis=1) + 1e-20)


def _mean_loss(chances: Any, miss: Any, variance: Any) -> Any:
    whole = jnp.sum(chances * miss, axis=1)
    spread = jnp.sum(chances * (variance + (miss - whole[:, None]) ** 2), axis=1)
    softened = jnp.sqrt(lax.stop_gradient(spread) + (whole / _KNEE) ** 2)
    return _MEAN_WEIGHTS * _KNEE**2 * softened / _USUAL_ERROR


def _log_loss(right: Any, rows: Any) -> Any:
    return -jnp.sum(rows * jnp.log(right.sum(axis=0) + 1e-4))
