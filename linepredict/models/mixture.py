"""A mixture of Gaussians for each galaxy: without a mass, it may be a dwarf or an AGN."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linepredict.core.arrays import LOG10_E
from linepredict.core.estimates import Moments
from linepredict.models.inputs import Measured, Observed

#: Around this signal-to-noise, a line's logarithm becomes a fair estimate of the true one.
_TRUSTED_SNR = 4.0
#: A weak line that is this far from what the network made of it is likely a fluke of the noise.
_FLUKE_DEX = 0.5
#: From this inverse variance on, which is that of S/N = 5.5, a line overrules the network. So it is
#: believed also in a galaxy unlike any that the network has seen.
_FIRM = 150.0
#: No galaxy's log [OIII]/Hbeta is this far from 0.
WILDEST_EXCITATION = 2.0


@dataclass
class Mixture(Moments):
    """Every array has a row for each component. Of several, the last describes AGN."""

    log_weights: np.ndarray

    @cached_property
    def weights(self) -> np.ndarray:
        weights = np.exp(self.log_weights - self.log_weights.max(axis=0))
        return weights / weights.sum(axis=0)

    def average(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("kn,kn->n", self.weights, values)

    def moments(self) -> Moments:
        """Those of the whole mixture."""
        means = {name: self.average(mean) for name, mean in self.means.items()}
        apart = {name: self.means[name] - mean for name, mean in means.items()}
        covariances = {
            (one, other): self.average(within + apart[one] * apart[other])
            for (one, other), within in self.covariances.items()
        }
        return Moments(means, covariances)

    def moved(self, steps: Mapping[str, Any]) -> "Mixture":
        return replace(self, means=self.means | {n: self.means[n] + steps[n] for n in steps})

    def drawn_to(self, centres: Mapping[str, Any], factors: Mapping[str, Any]) -> "Mixture":
        """Multiply some quantities' errors by factors, and move their means to new centres."""
        covariances = dict(self.covariances)
        for pair in covariances:
            for name in filter(factors.__contains__, pair):
                covariances[pair] = covariances[pair] * factors[name]
        return replace(self, means=self.means | dict(centres), covariances=covariances)

    def pinned(self, observed: Observed) -> "Mixture":
        """Let what the network has read tend to its measured value and error as it gets strong.

        The network is trained with this step in place, so that no measurement counts twice.
        """
        centres, factors = {}, {}
        for name, (value, precision) in direct_measurements(observed).items():
            mean, variance = self.means[name], self.covariances[name, name]
            centres[name], share = pin(mean, variance, value, precision)
            factors[name] = np.sqrt(share)
        return self.drawn_to(centres, factors)


def pin(mean: Any, variance: Any, value: Any, precision: Any) -> tuple[Any, Any]:
    """The mean given a measured value, and the share of the variance that is left."""
    apart, firmness = mean - value, 1 + (precision / _FIRM) ** 2
    fluke = 1 + ((apart / (_FLUKE_DEX * firmness)) ** 2) ** 2
    share = fluke / (fluke + precision * variance)
    return value + share / firmness * apart, share


def direct_measurements(observed: Observed) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The logarithms of Hbeta, [OIII]/Hbeta and [OII]/Hbeta, with their inverse variances.

    Those go smoothly to 0 for a weak line, and are 0 for one that is absent.
    """
    names = ("hbeta", "oiii5007", "oii", "ew_hbeta", "ew_oiii5007")
    logs = {name: _logarithm(observed[name]) for name in names if name in observed}

    def ratio(top: str, bottom: str) -> tuple[np.ndarray, np.ndarray]:
        return logs[top][0] - logs[bottom][0], 1 / (1 / logs[top][1] + 1 / logs[bottom][1])

    found = {"hbeta": logs["hbeta"]} if "hbeta" in logs else {}
    for name, line in ("excitation", "oiii5007"), ("oii", "oii"):
        if {"hbeta", line} <= logs.keys():
            found[name] = ratio(line, "hbeta")
    if {"ew_hbeta", "ew_oiii5007"} <= logs.keys():
        # The continuum is nearly the same beneath both, so the EWs serve where there is no flux.
        no_flux = np.isnan(observed["hbeta"].value) if "hbeta" in observed else True
        value, precision = ratio("ew_oiii5007", "ew_hbeta")
        precision *= np.abs(value) < WILDEST_EXCITATION
        theirs = found.get("excitation", np.zeros((2, 1), np.float32))
        found["excitation"] = tuple(np.where(no_flux, (value, precision), theirs))
    return found


def _logarithm(line: Measured) -> tuple[np.ndarray, np.ndarray]:
    # fmax turns NaN into the floor. The ceiling keeps single precision from overflowing.
    square = np.minimum(np.fmax(line.value / line.error, 0), 1e4) ** 2
    doubt = _TRUSTED_SNR**2 / square
    precision = square / np.float32(LOG10_E**2) / (1 + doubt * doubt * doubt)
    return np.log10(np.where(square > 0, line.value, 1)), precision
