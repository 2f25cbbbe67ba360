"""How a survey's galaxies, at their redshifts, differ from the nearby ones of MPA/JHU.

A distant galaxy is taken to its nearby analogue, for which the network answers, and the answer is
taken back. So the offsets hold for every set of inputs, and also move the prior for a weak line.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linepredict.models.features import SPREADS
from linepredict.models.inputs import Measured, Observed
from linepredict.models.mixture import Mixture

#: What shifts, in dex. ``brightness`` moves every line, and ``widths`` every EW; ``mass`` is the
#: galaxy's less its analogue's; a ``slope`` is per dex of mass; a ``variance`` widens the errors.
#: These describe star-forming galaxies, so other terms give AGN their ratio and log odds back.
#: A term ``without_mass`` is added to its namesake where a row has no mass.
TERMS = (
    *("brightness", "widths", "mass", "excitation", "decrement", "ratio", "ratio_by_brightness"),
    *("brightness_slope", "decrement_slope", "ratio_slope", "halpha_variance", "ratio_variance"),
    *("agn_ratio", "agn_odds", "agn_odds_slope"),
    *("ratio_without_mass", "ratio_by_brightness_without_mass", "agn_odds_without_mass"),
)
#: Up to the first redshift nothing shifts, and beyond the second nothing shifts any more.
NEARBY, FARTHEST = 0.25, 2.7
#: The network has seen few galaxies nearer than this.
_NEAREST = 0.005
#: The scales of the early and the middle rise, which are half way at z = 0.5 and 1.2. By the first,
#: an aperture holds a whole galaxy. The second leads to the nearest galaxies with all four lines.
_EARLY, _MIDDLE = 0.2, 0.57
#: In log Msun, and for an analogue in the network's units.
_PIVOT_MASS, _PIVOT_BRIGHTNESS = 10.0, -0.8
#: The quantities that have offsets and errors of their own.
_CALIBRATED = ("halpha", "ratio")
_HIGH_IONISATION = ("oiii5007", "neiii3869")

Shifts = dict[str, Any]


def redshift_basis(redshift: np.ndarray) -> list[np.ndarray]:
    """Three smooth functions that rise from 0 to 1: early, in the middle, and late."""
    z = np.clip(redshift, NEARBY, FARTHEST).astype(np.float32)
    square = (np.log((1 + z) / (1 + NEARBY)) / math.log((1 + FARTHEST) / (1 + NEARBY))) ** 2
    fourth = square * square
    return [1 - np.exp(square / -(_EARLY**2)), 1 - np.exp(fourth / -(_MIDDLE**4)), fourth]


@dataclass(frozen=True, eq=False)
class ZeroPoints:
    #: For each of the `TERMS`, the weights of the three functions of `redshift_basis`.
    evolution: dict[str, tuple[float, ...]]
    #: A survey's own, added to log L(Halpha) and to log [NII]/Halpha.
    offsets: tuple[float, ...] = (0.0, 0.0)
    #: Factors on the errors of the two.
    error_scales: tuple[float, ...] = (1.0, 1.0)

    def __post_init__(self) -> None:
        sizes = {name: len(weights) for name, weights in self.evolution.items()}
        if sizes != dict.fromkeys(TERMS, 3) or {len(self.offsets), len(self.error_scales)} != {2}:
            raise ValueError("the zero points are incomplete")

    def shifts(self, observed: Observed, redshift: np.ndarray) -> Shifts:
        """Each term for each galaxy, or none if all are nearby. Slopes are folded into the rest."""
        if not (redshift > NEARBY).any():
            return {}
        basis = redshift_basis(redshift)
        weights = np.array(list(self.evolution.values()), np.float32)
        shifts = dict(zip(self.evolution, np.einsum("tb,bn->tn", weights, basis), strict=True))
        mass = observed["log_stellar_mass"].value if "log_stellar_mass" in observed else np.nan
        # The slopes level off beyond the masses that they were fitted to.
        tilt, absent = np.tanh(mass - _PIVOT_MASS, dtype=np.float32), np.isnan(mass)
        if absent.any():
            tilt = np.where(absent, 0, tilt)
            for name in "ratio", "ratio_by_brightness", "agn_odds":
                shifts[name] += absent * shifts[f"{name}_without_mass"]
        for name in "brightness", "decrement", "ratio", "agn_odds":
            shifts[name] += shifts[f"{name}_slope"] * tilt
        return shifts | {"early": basis[0]}

    def calibrated(self, mixture: Mixture) -> Mixture:
        """Bring the answer from the blue lines to the survey's own offsets and scatter."""
        if (self.offsets, self.error_scales) == ((0, 0), (1, 1)):
            return mixture
        centres, factors = {}, dict(zip(_CALIBRATED, self.error_scales, strict=True))
        for (name, factor), offset in zip(factors.items(), self.offsets, strict=True):
            mean = mixture.average(mixture.means[name])
            centres[name] = factor * mixture.means[name] + (offset + (1 - factor) * mean)
        # Hbeta goes with Halpha as far as it is no better known, so that the dust stays as it was.
        follows = np.minimum(mixture.variance(hbeta=1) / mixture.variance(halpha=1), 1) ** 2
        centres["hbeta"] = mixture.means["hbeta"] + follows * (centres["halpha"] - mixture.halpha)
        factors["hbeta"] = 1 + follows * (factors["halpha"] - 1)
        return mixture.drawn_to(centres, factors)


def evolved(mixture: Mixture, shifts: Shifts) -> Mixture:
    """Take the answer for the analogues back to the galaxies."""
    if not shifts:
        return mixture
    count = len(mixture.log_weights)
    is_agn = np.arange(count)[:, None] == max(count - 1, 1)
    # At high redshift, the brighter galaxies of one mass are poorer in metals than nearby.
    tilt = shifts["ratio_by_brightness"] * np.tanh(mixture.means["hbeta"] - _PIVOT_BRIGHTNESS)
    steps = {
        "hbeta": shifts["brightness"],
        "halpha": shifts["brightness"] + shifts["decrement"],
        "ratio": np.where(is_agn, shifts["agn_ratio"], shifts["ratio"] + tilt),
        "excitation": shifts["excitation"],
    }
    wider = {(n, n): mixture.covariances[n, n] + shifts[f"{n}_variance"] for n in _CALIBRATED}
    log_weights = mixture.log_weights + is_agn * shifts["agn_odds"]
    mixture = replace(mixture, covariances=mixture.covariances | wider, log_weights=log_weights)
    return mixture.moved(steps)


def analogues(observed: Observed, redshift: np.ndarray, shifts: Shifts) -> Observed:
    """What would have been observed of nearby galaxies like these."""
    moved = dict(observed)
    for name, measured in observed.items() if shifts else ():
        line = name.removeprefix("ew_")
        if name == "log_stellar_mass":
            moved[name] = Measured(measured.value - shifts["mass"], measured.error)
        elif name not in SPREADS:
            shift = shifts["brightness" if name == line else "widths"]
            if line in _HIGH_IONISATION:
                shift = shift + shifts["excitation"]
            elif line == "halpha_nii":
                shift = shift + shifts["decrement"]
            moved[name] = measured.times(np.exp(-math.log(10) * shift))
    # Nearby, the redshift says how much of a galaxy a fibre sees. For an analogue it says nothing.
    value = np.log10(np.clip(redshift, _NEAREST, NEARBY).astype(np.float32))
    value[redshift == 0] = np.nan
    early = shifts.get("early", np.zeros_like(value))
    error = SPREADS["log_redshift"][1] * np.sqrt(early / (1 - early))
    return moved | {"log_redshift": Measured(value, error)}
