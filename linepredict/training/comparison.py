"""Predicted against measured red lines, with every observed row, detected or not.

Keeping only detections would keep the fluxes that noise has raised, and make a false offset.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel, log_ndtr, ndtri_exp

from linepredict.core.arrays import LOG10_E
from linepredict.core.estimates import Estimates
from linepredict.core.galaxies import Galaxies
from linepredict.models.inputs import LOG_UNIT, Measured, measured
from linepredict.models.scores import pulls, red_prediction

#: A stated error holds the noise of a measurement at this signal-to-noise already.
_GOOD_SNR = 10.0
#: What stands for a share that is not positive, where its logarithm is needed.
FAINTEST = 1e-3
#: The rounds in which the fluxes behind upper limits settle.
_ROUNDS = 20


class Comparison(NamedTuple):
    """One quantity's prediction and measurement, for each row."""

    #: Measured over predicted (NaN without either), and its noise beyond a good measurement's.
    share: np.ndarray
    noise: np.ndarray
    #: The prediction's stated error, in dex.
    error: np.ndarray
    #: log(predicted / measured), only where the line is detected.
    residual: np.ndarray
    is_limit: np.ndarray

    @property
    def observed(self) -> np.ndarray:
        return np.isfinite(self.share)

    @property
    def sharp(self) -> np.ndarray:
        """The rows whose measurement is better than their prediction."""
        return self.observed & (LOG10_E * self.noise < self.error)

    def take(self, rows: np.ndarray) -> "Comparison":
        return Comparison(*(array[rows] for array in self))

    def pulls(self, error: np.ndarray | None = None) -> np.ndarray:
        """Predicted less measured, over the noise and the stated error, or another one."""
        line = Measured(self.share, self.noise)
        return pulls(line, np.zeros(1), self.error if error is None else error)

    def offset(self) -> tuple[float, float]:
        """log(predicted / measured) and its error, from the median share of at least one row."""
        count = self.observed.sum()
        reach = min(2 / np.sqrt(count), 0.34)
        low, median, high = np.nanquantile(self.share, [0.5 - reach, 0.5, 0.5 + reach])
        error = (high - low) / (4 * reach * np.sqrt(max(count - self.is_limit.sum(), 1)))
        # Converted along the way to a share of 1, so that the offset keeps its significance.
        natural = np.log(max(median, FAINTEST))
        return float(-LOG10_E * natural), float(LOG10_E * error / exprel(natural))


@np.errstate(all="ignore")
def compare(found: Estimates, galaxies: Galaxies) -> dict[str, Comparison]:
    """For Halpha, [NII], their ratio, and their blend."""
    halpha, nii, blend = (_of_line(found, galaxies, n) for n in ("halpha", "nii6584", "halpha_nii"))
    ratio = _of_ratio(halpha, nii, found.error(ratio=1))
    return {"halpha": halpha, "nii6584": nii, "nii_halpha": ratio, "halpha_nii": blend}


def brightness(compared: dict[str, Comparison]) -> Comparison:
    """That of Halpha, and where it is not measured that of the blend."""
    pairs = zip(compared["halpha"], compared["halpha_nii"], strict=True)
    return Comparison(*(np.where(compared["halpha"].observed, *pair) for pair in pairs))


def _of_line(found: Estimates, galaxies: Galaxies, name: str) -> Comparison:
    logarithm, error = red_prediction(found, name)
    share, noise = measured(galaxies, name).times(1 / (predicted := 10**logarithm))
    residual = logarithm + LOG_UNIT - galaxies.get(name) + 0 * share
    limit, sigma = galaxies.limits.get(name, np.full((1, 2), np.nan)).T / 10.0**LOG_UNIT / predicted
    rows = np.isfinite(limit + share)
    # An upper limit is replaced by a flux below it, drawn about the prediction less its offset.
    centre, chances = 1.0, np.log(np.random.default_rng(0).random(rows.sum()))
    for _ in range(_ROUNDS * rows.any()):
        spread = np.hypot(sigma[rows], centre * error[rows] / LOG10_E)
        below = log_ndtr((limit[rows] - centre) / spread)
        share[rows], noise[rows] = centre + spread * ndtri_exp(chances + below), sigma[rows]
        centre = np.nanmedian(share)
    noise = np.sqrt(np.maximum(noise**2 - (share / _GOOD_SNR) ** 2, 0))
    return Comparison(share, noise, error, residual, rows)


def _of_ratio(halpha: Comparison, nii: Comparison, error: np.ndarray) -> Comparison:
    """Dividing by an undetected Halpha would bias the ratio, so there its usual value serves."""
    usual = 10 ** -halpha.offset()[0] if halpha.observed.any() else np.nan
    divisor = np.where(np.isnan(halpha.residual), usual, halpha.share)
    share = 1 + (nii.share - halpha.share) / divisor
    noise = np.hypot(nii.noise, halpha.noise) / divisor
    is_limit = (halpha.is_limit | nii.is_limit) & np.isfinite(share)
    return Comparison(share, noise, error, nii.residual - halpha.residual, is_limit)
