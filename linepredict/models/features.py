"""What the default model's network is told about a galaxy."""

from typing import Any

import numpy as np

from linepredict.models.inputs import Measured, Observed

#: Each line's usual strength beside Hbeta, and how far it strays from that, as a share of itself.
#: Only the networks of format 2 read the last four.
_LINES = {
    "hbeta": (1.0, 0.1),
    "oiii5007": (0.8, 2.0),
    "oii": (2.0, 0.7),
    "sii": (1.4, 0.6),
    "hgamma": (0.42, 0.2),
    "neiii3869": (0.12, 3.0),
    "halpha_nii": (6.0, 0.3),
}
#: Each usual EW, in Angstrom.
_WIDTHS = {"ew_hbeta": 5, "ew_oiii5007": 4, "ew_oii": 15, "ew_hgamma": 2, "ew_halpha_nii": 30}
#: The centre and spread of each property among nearby galaxies.
SPREADS = {
    "log_stellar_mass": (10.0, 0.7),
    "dn4000": (1.4, 0.25),
    "g_r": (0.6, 0.2),
    "log_redshift": (-1.3, 0.35),
}
#: The number of features that each input gives.
SIZES = dict.fromkeys(("constant", "star_forming", "brightness"), 1)
SIZES |= dict.fromkeys((*_LINES, *_WIDTHS), 3) | dict.fromkeys(SPREADS, 2)

#: A line, or an EW, whose error is this many times its usual strength counts half.
_USELESS_LINE, _USELESS_WIDTH = 7.0, 50.0
#: The scale of a line's feature, and how far from its usual strength a line can be.
_PER_DEX, _WILDEST_DEX = 2, 2.3
#: The feature for log L(Hbeta) levels off about this many dex either side of 40.
_BRIGHTNESS_REACH = 1.5

Features = dict[str, list[np.ndarray]]


def softened(line: Measured) -> np.ndarray:
    """The flux itself where it is strong, and its expected positive value where it is not."""
    return 0.5 * (line.value + np.sqrt(line.value**2 + 2.5 * line.error**2))


def features(observed: Observed, star_forming: Any = False) -> tuple[Features, np.ndarray]:
    """The network's inputs, and the logarithm of the flux that its lines are relative to.

    That flux is a weighted guess at Hbeta. An input that is absent, or very noisy, gives zeros.
    """
    one = np.ones_like(observed["log_redshift"].value)
    lines = {name: _filled(observed[name]) for name in _LINES if name in observed}
    total, weights = 1e-30 * one, 1e-30 * one
    for name, (present, flux, error) in lines.items():
        usual, stray = _LINES[name]
        weight = present * usual**2 / (error**2 + (stray * flux) ** 2)
        total += weight * flux / usual
        weights += weight
    reference = total / weights
    brightness = np.log10(reference)
    found = {
        "constant": [one],
        "star_forming": [star_forming * one],
        "brightness": [np.tanh(brightness / _BRIGHTNESS_REACH) * 2],
    }
    for name, line in lines.items():
        found[name] = _line_features(*line, reference * _LINES[name][0], _USELESS_LINE)
    for name in observed.keys() & _WIDTHS:
        found[name] = _line_features(*_filled(observed[name]), _WIDTHS[name], _USELESS_WIDTH)
    observed = observed | {"log_redshift": _of_a_fibre(observed["log_redshift"], brightness)}
    for name in observed.keys() & SPREADS:
        (value, error), (centre, spread) = observed[name], SPREADS[name]
        absent = np.isnan(value)
        weight = ~absent / (1 + (error / spread) ** 2)
        found[name] = [weight, weight * np.where(absent, 0, (value - centre) / spread)]
    return found, brightness


def discordant(found: Features) -> np.ndarray:
    """The rows whose lines are in ratios that no galaxy has."""
    wild = np.isnan(found["brightness"][0])
    for weight, strength, noise in (found[name] for name in _LINES if name in found):
        # A line is too faint, or else too bright and detected: then ``noise`` is below ``weight``.
        is_off = np.abs(strength) > _PER_DEX * _WILDEST_DEX * weight
        wild |= is_off & ((strength < 0) | (noise < weight))
    return wild


def _of_a_fibre(log_redshift: Measured, brightness: np.ndarray) -> Measured:
    """The redshift says nothing of lines that are brighter than any that a fibre saw there."""
    excess = brightness - (2.0 + 0.85 * log_redshift.value)
    error = SPREADS["log_redshift"][1] * np.exp(3.5 * np.fmin(excess, 5))
    return Measured(log_redshift.value, log_redshift.error + error)


def _filled(line: Measured) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    flux = softened(line)
    present = flux > 0
    return present, np.where(present, flux, 1), np.where(present, line.error, 1)


def _line_features(
    present: np.ndarray, flux: np.ndarray, error: np.ndarray, usual: Any, useless: float
) -> list[np.ndarray]:
    weight = present / (1 + np.square(np.square(error / (useless * usual))))
    return [weight, weight * _PER_DEX * np.log10(flux / usual), weight * 4 * error / (flux + error)]
