"""The default model's network, which gives a mixture of Gaussians for a galaxy's lines."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from linepredict.core.estimates import QUANTITIES
from linepredict.models.features import SIZES, Features
from linepredict.models.mixture import Mixture

#: The row and column of each entry of a covariance's Cholesky factor, the diagonal first.
CHOLESKY = [(i, i) for i in range(6)] + [(i, k) for i in range(6) for k in range(i)]
#: The outputs for each component: its means; the factor's diagonal as logarithms, and its other
#: entries over those; and its log weight. The network's last output is the log odds of a Seyfert.
OUTPUTS = (*QUANTITIES, *CHOLESKY, "weight")
#: The diagonal stays between 0.015 and 1 dex, whatever the network says in an empty corner.
_LOG_ERROR_CENTRE, _LOG_ERROR_REACH = -2.1, 2.1
#: Rows go through the network in tiles of one size, too small for BLAS to start threads on or
#: to treat their rows differently, so that an answer does not depend on its neighbours. A batch
#: of tiles fits in the cache.
_TILE, _BATCH = 16, 2048


def diagonal(outputs: Any, xp: Any = np) -> Any:
    """An entry of the Cholesky factor's diagonal. Training passes JAX's numpy."""
    return xp.exp(_LOG_ERROR_CENTRE + _LOG_ERROR_REACH * xp.tanh(outputs))


@dataclass(frozen=True, eq=False)
class JointNetwork:
    """Two layers of neurons. There are no biases: the constant feature serves as one."""

    #: The inputs whose features the rows of ``first`` belong to.
    inputs: tuple[str, ...]
    activation: Literal["relu", "tanh"]
    #: For each layer, the input that each neuron belongs to, with the constant's last. A neuron is
    #: silent where its input is absent, so a table with few inputs runs only part of the network.
    owners: tuple[tuple[str, ...], ...]
    first: np.ndarray
    second: np.ndarray
    #: A row for each feature, and then for each neuron of the second layer. A column for each of
    #: the `OUTPUTS` and each component in turn, and one for the Seyferts.
    readout: np.ndarray

    def __post_init__(self) -> None:
        (wide, narrow), count = map(len, self.owners), len(self.rows)
        outputs = max(self.components, 1) * len(OUTPUTS) + 1
        expected = [(count, wide), (wide, narrow), (count + narrow, outputs)]
        if [array.shape for array in (self.first, self.second, self.readout)] != expected:
            raise ValueError("the layers of the network do not fit together")

    @property
    def components(self) -> int:
        return self.readout.shape[-1] // len(OUTPUTS)

    @property
    def rows(self) -> list[str]:
        """The input of each feature. An input's first feature says how far it is present."""
        return [name for name in self.inputs for _ in range(SIZES[name])]

    def columns(self, output: Any) -> range:
        start = OUTPUTS.index(output) * self.components
        return range(start, start + self.components)

    def __call__(
        self, features: Features, brightness: np.ndarray, count: int = len(QUANTITIES)
    ) -> tuple[Mixture, np.ndarray]:
        """The mixture for the first ``count`` quantities, and the log odds of a Seyfert."""
        names = QUANTITIES[:count]
        wanted = [*names, *((i, k) for i, k in CHOLESKY if i < count), "weight"]
        columns = [column for output in wanted for column in self.columns(output)]
        found = self.forward(features, self.readout[:, [*columns, -1]])
        parts = found[:-1].reshape(len(wanted), self.components, len(brightness))
        outputs = dict(zip(wanted, parts, strict=True))
        factor, covariances = [], {}
        for i, name in enumerate(names):
            size = diagonal(outputs[i, i])
            factor.append([*(outputs[i, k] * size for k in range(i)), size])
            for other, row in zip(names, factor, strict=False):
                first, *rest = (a * b for a, b in zip(row, factor[i], strict=False))
                covariances[other, name] = sum(rest, first)
        mixture = Mixture({name: outputs[name] for name in names}, covariances, outputs["weight"])
        return mixture.moved({"halpha": brightness, "hbeta": brightness}), found[-1]

    def changed(self, changes: dict[Any, np.ndarray]) -> "JointNetwork":
        """Add to the weights with which some `OUTPUTS` are read out, in every component."""
        readout = self.readout.copy()
        for name, weights in changes.items():
            readout[:, self.columns(name)] += weights[:, None]
        return replace(self, readout=readout.round(6))

    def forward(self, features: Features, readout: np.ndarray) -> np.ndarray:
        """Any ``readout`` of the features and neurons, working only with those that are there."""
        first, second, kept, gates = _part(self, frozenset(features))
        last = np.ascontiguousarray(readout[kept].T, np.float32)
        n = len(features["constant"][0])
        x = np.zeros((first.shape[1], -(-n // _TILE) * _TILE), np.float32)
        np.stack([row for name in self.inputs for row in features.get(name, ())], out=x[:, :n])
        outputs = np.empty((len(last), x.shape[1]), np.float32)
        for start in range(0, n, _BATCH):
            tiles, out = (_tiles(array[:, start : start + _BATCH]) for array in (x, outputs))
            hidden = tiles
            for weights, gate in zip((first, second), gates, strict=True):
                hidden = weights @ hidden
                if self.activation == "tanh":
                    np.tanh(hidden, out=hidden)
                else:
                    # Against an array of zeros this is five times as fast as against the number.
                    np.maximum(hidden, np.zeros_like(hidden[0]), out=hidden)
                hidden[:, : len(gate)] *= tiles.take(gate, axis=1)
            np.matmul(last, np.hstack([tiles, hidden]), out=out)
        return outputs[:, :n]


@lru_cache(maxsize=32)
def _part(network: JointNetwork, inputs: frozenset[str]) -> tuple[Any, ...]:
    """For these inputs: the two layers, the rows of the readout, and each layer's gates."""
    layers = network.rows, *network.owners
    used, wide, narrow = (np.isin(names, list(inputs)) for names in layers)
    kept = network.first[used][:, wide], network.second[wide][:, narrow]
    rows, *owners = ([name for name in names if name in inputs] for names in layers)
    gates = [[rows.index(name) for name in names if name != "constant"] for names in owners]
    return *(np.ascontiguousarray(w.T, np.float32) for w in kept), np.append(used, narrow), gates


def _tiles(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), array.shape[1] // _TILE, _TILE).transpose(1, 0, 2)
