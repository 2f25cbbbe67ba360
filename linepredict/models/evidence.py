"""The likelihood update, by which a line that a model has not read changes its answer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import log, log10
from typing import Any

import numpy as np

from linepredict.core.lines import NII_6548_SHARE, OIII_4959_SHARE
from linepredict.models.inputs import DETECTED, LINES, Measured, Observed
from linepredict.models.mixture import Mixture
from linepredict.physics.dust import INTRINSIC_DECREMENT

_LN10 = log(10)
#: A measurement this many dex beyond three errors of the prediction has a wrong unit or galaxy.
_ABSURD_DEX = 1.5
#: A line that only roughly follows from the others has as likely failed as not at this many errors.
_DOUBTFUL_ERRORS = 8.0
#: In dex. A quantity that is known better than this has been measured, and has no heavy tails.
_MEASURED = 0.02
#: In dex, how the Balmer lines vary with the temperature and the dust curve.
_CASE_B_SCATTER = 0.01
#: The points at which the posterior is summed, as shares of each of two intervals.
_NODES = (np.arange(11, dtype=np.float32)[:, None, None] + 0.5) / 11
#: The prior is followed to sinh(3.2) = 12 errors, and beyond only where the measurement lies.
_REACH = 3.2
#: So many rows at a time fit in the processor's cache.
_BATCH = 3000


@dataclass(frozen=True)
class Line:
    """How a line's logarithm follows from the estimated quantities."""

    weights: Mapping[str, float]
    offset: float = 0.0
    #: In dex, how well that holds.
    scatter: float = 0.0
    #: The share of its flux that a measurement can be wrong by, whatever its stated error.
    floor: float = 2e-3
    #: For a sum: the quantity that gives a second line over the first, and a factor on that line.
    companion: tuple[str, float] | None = None
    #: The inputs that make a sum needless, and would count twice beside it.
    parts: tuple[str, ...] = ()

    def at(self, means: Mapping[str, np.ndarray]) -> tuple[Any, dict[str, Any]]:
        """The logarithm, and its slope with each quantity."""
        value = self.offset + sum(weight * means[name] for name, weight in self.weights.items())
        if not self.companion:
            return value, dict(self.weights)
        name, factor = self.companion
        second = factor * 10 ** means[name]
        return value + np.log10(1 + second), {**self.weights, name: second / (1 + second)}


def _balmer(case_b: float, reddening: float, floor: float) -> Line:
    """A line that loses ``reddening`` dex beside Hbeta for each dex that Halpha gains (CCM89)."""
    offset = log10(case_b) + reddening * log10(INTRINSIC_DECREMENT)
    return Line({"hbeta": 1 + reddening, "halpha": -reddening}, offset, _CASE_B_SCATTER, floor)


#: A Balmer line's floor is what is left of its stellar absorption. [NeIII]/[OII] follows
#: [OIII]/[OII] alike in extreme emitters and in ordinary galaxies.
BLUE = {
    "sii": Line({"halpha": 1, "sii": 1}, scatter=0.02),
    "hbeta_oiii": Line(
        {"hbeta": 1}, companion=("excitation", 1 + OIII_4959_SHARE), parts=("hbeta", "oiii5007")
    ),
    "hgamma": _balmer(0.468, 0.527, 0.06),
    "hdelta": _balmer(0.259, 0.772, 0.15),
    "neiii3869": Line({"hbeta": 1, "excitation": 0.8, "oii": 0.2}, -0.97, 0.27),
}
RED = {
    "halpha_nii": Line(
        {"halpha": 1}, companion=("ratio", 1 + NII_6548_SHARE), parts=("halpha", "nii6584")
    ),
    "halpha": Line({"halpha": 1}),
    "nii6584": Line({"halpha": 1, "ratio": 1}),
}


def weigh(
    mixture: Mixture, observed: Observed, names: Collection[str]
) -> tuple[Mixture, dict[str, np.ndarray]]:
    """The mixture given the named lines too, and for each the rows where it was absurd."""
    absurd = {}
    for name, line in (BLUE | RED).items():
        if name in names and name in observed:
            measurement = observed[name]
            if line.parts and observed.keys() >= set(line.parts):
                # A sum that is no better than its parts is probably made of them.
                parts = [observed[part] for part in line.parts]
                of_parts = np.hypot(*(error + 0 * value for value, error in parts))
                copied = _or_zero(2 * measurement.error / of_parts) ** 2
                measurement = Measured(measurement.value, measurement.error * np.hypot(1, copied))
            others = [observed[n].detected(DETECTED) for n in LINES if n in observed and n != name]
            mixture, absurd[name] = _update(mixture, line, measurement, np.any(others, axis=0))
    return mixture, absurd


def _update(
    mixture: Mixture, line: Line, measurement: Measured, has_others: np.ndarray
) -> tuple[Mixture, np.ndarray]:
    """Find the line's own posterior, and move each quantity as far as it goes with the line."""
    prior, slopes = line.at(mixture.means)
    variance = mixture.variance(**slopes) + line.scatter**2
    if line.companion:
        # The logarithm of a sum is curved, which raises its mean and its variance.
        share, spread = slopes[line.companion[0]], mixture.variance(**{line.companion[0]: 1})
        bend = _LN10 / 2 * share * (1 - share) * spread
        prior, variance = prior + bend, variance + 2 * bend**2

    error = np.sqrt(variance)
    shift, left, evidence = np.zeros_like(variance), variance.copy(), np.zeros_like(variance)
    seen = np.flatnonzero(np.isfinite(measurement.value + prior[0]))
    for rows in np.split(seen, range(_BATCH, len(seen), _BATCH)):
        flux = measurement.value[rows]
        own = Measured(flux, np.hypot(measurement.error[rows], line.floor * np.maximum(flux, 0)))
        found = _posterior(prior[:, rows], error[:, rows], own)
        shift[:, rows], left[:, rows], evidence[:, rows] = found
    # Only other lines can show one to be absurd. A mass says too little of the brightness.
    most = np.where(has_others, _ABSURD_DEX, np.inf)
    absurd = ~(mixture.average(np.abs(shift) - 3 * error) < most) & np.isfinite(prior[0])
    trust = 1 - absurd.astype(variance.dtype)
    if line.scatter:
        trust /= 1 + (np.abs(shift / error).min(axis=0) / _DOUBTFUL_ERRORS) ** 6
    shift, gained, evidence = (_or_zero(x) for x in (shift, variance - left, evidence))
    gained = trust * (gained - (1 - trust) * shift**2)
    shift *= trust

    linear = {n: _or_zero(mixture.between({n: 1}, slopes) / variance) for n in mixture.means}
    gains = _robust(linear, mixture, slopes, shift**2 / variance)
    # The fainter line of a sum could not make up for the brighter, so those keep their gains.
    gains |= {name: linear[name] for name in slopes if line.companion}
    means = {name: mean + gains[name] * shift for name, mean in mixture.means.items()}
    # This is Joseph's form of the update, which holds for any gain.
    covariances = dict(mixture.covariances)
    lost = {name: gains[name] - linear[name] for name in gains}
    for factors, weight in (linear, -variance), (lost, variance), (gains, variance - gained):
        weighted = {name: factor * weight for name, factor in factors.items()}
        covariances = {(a, b): c + factors[a] * weighted[b] for (a, b), c in covariances.items()}
    mixture = Mixture(means, covariances, mixture.log_weights + trust * evidence)
    if line is RED["halpha_nii"]:
        # The two lines that are reported must add up to a blend that is well measured.
        reported, _ = line.at({name: mixture.average(means[name]) for name in slopes})
        gap = mixture.average(prior + shift) - reported
        mixture = mixture.moved({"halpha": gap * mixture.average(gained / variance).clip(0)})
    return mixture, absurd


def _robust(linear: dict, mixture: Mixture, slopes: dict, surprise: np.ndarray) -> dict[str, Any]:
    """The linear gains, lowered so that a far-off line hardly drags what has been measured."""
    squares = {
        name: (mixture.covariance(name, name) / _MEASURED**2) ** 2 + 1e-12 for name in linear
    }
    gains = {name: linear[name] * x / (x + surprise) for name, x in squares.items()}
    # The quantities that make up the line must still take it the whole way.
    whole, part = (sum(slopes[name] * found[name] for name in slopes) for found in (linear, gains))
    gains |= {name: gains[name] * whole / part for name in slopes}
    return {name: _or_zero(gain) for name, gain in gains.items()}


def _posterior(prior: np.ndarray, error: np.ndarray, line: Measured) -> list[np.ndarray]:
    """How far a measurement moves a line's logarithm, the variance left, and the log evidence.

    The prior has heavy tails, so a good measurement wins where the two disagree.
    The noise is Gaussian in flux, so weak and negative fluxes need no rule of their own. The sum
    runs over asinh(shift / error), which is dense at the prior's core and reaches far into its
    tails, in two intervals: below the fluxes that fit the measurement, and across them.
    """
    snr, error = (line.value / line.error).astype(np.float32), error.astype(np.float32)
    expected = (prior - np.log10(line.error)).astype(np.float32)
    top = np.maximum(snr, 0) + 5
    cut, end = (np.arcsinh((np.log10(x) - expected) / error) for x in (np.fmax(snr - 4, 0.7), top))
    start = np.minimum(cut - 1, -_REACH)
    widths = np.stack([np.minimum(cut, _REACH) - start, end - cut])[:, None]
    half = np.exp(np.stack([start, cut])[:, None] + widths * _NODES - log(2))
    steps = half - (other_half := 0.25 / half)
    misfit = np.exp(_LN10 * expected + _LN10 * error * steps) - snr
    # Student's t with five degrees of freedom, scaled so that its variance is the stated one.
    base = 3 + steps * steps
    density = np.exp(-0.5 * misfit * misfit) * (half + other_half) * widths / (base * base * base)
    total = density.sum(axis=(0, 1))
    mean = (density * steps).sum(axis=(0, 1)) / total
    spread = (density * (steps - mean) ** 2).sum(axis=(0, 1)) / total
    return [mean * error, spread * error**2, np.log(total)]


def _or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)
