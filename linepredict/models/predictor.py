"""The prediction from one set of inputs: a formula, networks that correct it, and errors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from linepredict.core.galaxies import Galaxies
from linepredict.models.network import Formula, Network

# The outputs of a predictor: log L(Halpha), log [NII]/Halpha, and the natural logarithms of their
# scatter for noiseless inputs. Only models of format 1 use the last three.
HALPHA, RATIO, SCATTERS, OUTPUTS = 0, 1, slice(2, 4), 7

#: Beside [OIII]/Hbeta, a class needs one of these to tell an AGN from a metal-poor dwarf.
HOST_PROPERTIES = frozenset({"log_stellar_mass", "log_fibre_mass", "g_r", "dn4000", "ew_hbeta"})
#: An undetected [OIII] is faint if its 2 sigma limit is less than this far above Hbeta.
_FAINT_DEX = 0.2
#: No calibration is better than 0.015 dex, whatever a network says in an empty corner.
LOG_SCATTER_LIMITS = (-4.2, 0.0)
#: In dex, what galaxies can have of Halpha/Hbeta and of [NII]/Halpha.
DECREMENT_LIMITS, LARGEST_RATIO = (math.log10(2.65), math.log10(9.9)), 0.45


@dataclass(frozen=True, eq=False)
class Predictor:
    """What one set of inputs predicts.

    The kind ``"classes"`` gives only probabilities, and ``"decrement"`` only log Halpha/Hbeta,
    in the place of Halpha.
    """

    kind: Literal["lines", "classes", "decrement"]
    sample: str
    run: int
    inputs: tuple[str, ...]
    #: Whether it has inputs that its run does not, and so serves only ``run="auto"``.
    extended: bool = False
    #: Whether it is only for rows whose [OIII] is too faint to detect, which says much itself.
    faint_oiii: bool = False
    #: For Halpha and [NII], or for the decrement.
    formulae: tuple[Formula, ...] = ()
    networks: tuple[Network, ...] = ()
    offsets: np.ndarray = field(default_factory=lambda: np.zeros(OUTPUTS))
    #: Between the scatter of Halpha and that of the ratio.
    correlation: float = 0.0
    #: Each input's variance in the training data. It stands in where a row has no error.
    typical_variances: dict[str, float] = field(default_factory=dict)
    #: The log L(Hbeta) above which nothing was seen, and the scatter is taken to grow.
    brightest: float = 99.0
    gives_probabilities: bool = False
    #: A logistic regression for Seyfert rather than LINER: a weight for each input, and a constant.
    seyfert: np.ndarray | None = None

    def serves(self, run: int | None) -> bool:
        """Whether it predicts lines for this run, or with None for whichever run suits a row."""
        # Mass alone encodes the SDSS flux limit, and gives lines to a galaxy that has none.
        fits = self.run != 1 if run is None else self.run == run and not self.extended
        return fits and self.kind == "lines"

    def stack(self, galaxies: Galaxies, rows: Any = slice(None)) -> np.ndarray:
        return np.stack([galaxies.get(name)[rows] for name in self.inputs])

    def __call__(self, galaxies: Galaxies, rows: Any = slice(None)) -> tuple[np.ndarray, list]:
        """The outputs; and var(Halpha), var(ratio) and their covariance."""
        x = self.stack(galaxies, rows)
        outputs, slopes = self._outputs(x)
        logs = outputs[SCATTERS] if self.networks else self.offsets[SCATTERS]
        halpha, ratio = np.exp(logs.clip(*LOG_SCATTER_LIMITS))
        hbeta = x[self.inputs.index("hbeta")] if "hbeta" in self.inputs else 0
        growth = 1 + np.maximum(hbeta - self.brightest, 0) ** 2
        totals = [growth * s for s in (halpha**2, ratio**2, self.correlation * halpha * ratio)]

        by_input = dict(zip(self.inputs, slopes.swapaxes(0, 1), strict=True))
        if {"hbeta", "ew_hbeta"} <= by_input.keys():
            # An EW and its line's flux are one measurement.
            by_input["hbeta"] += by_input.pop("ew_hbeta")
        for name, (of_halpha, of_ratio) in by_input.items():
            own = galaxies.variances[name][rows] if name in galaxies.variances else np.nan
            variance = np.where(np.isnan(own), self.typical_variances.get(name, 0), own)
            for i, product in enumerate((of_halpha**2, of_ratio**2, of_halpha * of_ratio)):
                totals[i] += product * variance
        return outputs, totals

    def _outputs(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs (without networks, only the first two), and the slopes of those two."""
        outputs = np.zeros((OUTPUTS if self.networks else 2, x.shape[1]))
        slopes = np.zeros((2, *x.shape))
        for i, formula in enumerate(self.formulae):
            used = list(map(self.inputs.index, formula.inputs))
            outputs[i], slopes[i, used] = formula(x[used])
        if len(self.formulae) > 1:
            # The second formula gives [NII] itself.
            outputs[RATIO] -= outputs[HALPHA]
            slopes[RATIO] -= slopes[HALPHA]
        for network in self.networks:
            used = list(map(self.inputs.index, network.inputs))
            correction, slope = network(x[used])
            outputs += correction
            slopes[:, used] += slope
        return outputs + self.offsets[: len(outputs), None], slopes


def share_out(
    predictors: list[Predictor], galaxies: Galaxies, waiting: np.ndarray
) -> Iterator[tuple[Predictor, np.ndarray]]:
    """Hand each waiting row to the first predictor whose inputs it has."""
    for predictor in predictors:
        rows = waiting & galaxies.have(predictor.inputs)
        if predictor.faint_oiii:
            flux, error = (a.get("oiii5007", np.nan) for a in (galaxies.linear, galaxies.errors))
            rows &= np.log10(np.maximum(flux, 0) + 2 * error) < galaxies.get("hbeta") + _FAINT_DEX
            rows &= galaxies.undetected.get("oiii5007", False)
        if rows.any():
            yield predictor, np.flatnonzero(rows)
            waiting = waiting & ~rows


@dataclass(frozen=True, eq=False)
class Classifier:
    """TK18's kind of network: its outputs are the log odds of the classes."""

    classes: tuple[str, ...]
    scheme: str
    network: Network

    def __call__(self, galaxies: Galaxies) -> np.ndarray:
        """A row of probabilities for each class; NaN where an input is missing."""
        odds, _ = self.network(np.stack([galaxies.get(name) for name in self.network.inputs]))
        odds = np.exp(odds - odds.max(axis=0))
        return odds / odds.sum(axis=0)
