"""The columns that ``derive`` adds. All follow from the row's own estimated lines."""

from typing import Any

import numpy as np

from linepredict.core.classes import AGN, COMPOSITE, UNCLASSIFIED
from linepredict.core.estimates import Estimates
from linepredict.core.galaxies import Galaxies
from linepredict.flags import Flag, mark
from linepredict.physics import abundance, bpt
from linepredict.physics.dust import LOG_HALPHA_PER_SFR, TO_KROUPA, Curve
from linepredict.physics.measured import CLASS_INPUTS, measured_classes

#: The inputs that each choice reads, beside the model's.
DERIVED = {
    "dust": (),
    "sfr": (),
    "metallicity": ("oii", "oii3726", "oii3729"),
    "classes": ("log_stellar_mass", *CLASS_INPUTS),
}
#: The scatter of measured PP04 about each conversion from KK04, in SDSS galaxies.
CONVERSION_SCATTER = {"pp04_o3n2": 0.04, "pp04_n2": 0.055}
_STEP = 1e-4

Columns = dict[str, np.ndarray]


def derive(galaxies: Galaxies, found: Estimates, scale: Any, options: Any) -> Columns:
    """``scale`` takes a luminosity from the paper's cosmology and the aperture to the user's."""
    wanted, flags = set(options.derive), found.flags.copy()
    columns = {"pred_flags": flags}
    if "classes" in wanted:
        columns |= _classes(galaxies, found, options)
    if wanted <= {"classes"}:
        return columns
    curve = options.curve
    ebv = curve.excess(found.decrement)
    mark(flags, Flag.NO_DUST, ebv == 0)
    if "dust" in wanted:
        columns |= _with_error("pred_ebv", ebv, curve.slope * found.error(halpha=1, hbeta=-1))
        for line in "halpha", "nii6584":
            value, error = dereddened(found, curve, line)
            columns[f"pred_{line}_lum_dered"] = 10**value * scale
            columns[f"pred_{line}_dered_err_dex"] = error + 0 * value
    if wanted & {"sfr", "metallicity"}:
        mark(flags, Flag.AGN, found.classes == AGN)
        mark(flags, Flag.COMPOSITE, found.classes == COMPOSITE)
    if "sfr" in wanted:
        halpha, error = dereddened(found, curve, "halpha")
        sfr = 10 ** (halpha - LOG_HALPHA_PER_SFR - TO_KROUPA[options.imf]) * scale
        sfr[found.classes == AGN] = np.nan
        columns |= _with_error("pred_sfr", sfr, error, "_err_dex")
    if "metallicity" in wanted:
        metallicities = _metallicities(found, curve)
        none = np.all(np.isnan(list(metallicities.values())), axis=0)
        mark(flags, Flag.NO_METALLICITY, none & (found.run > 0))
        columns |= metallicities
    return columns


def dereddened(found: Estimates, curve: Curve, line: str) -> tuple[np.ndarray, np.ndarray]:
    """A red line's logarithm and error. An error in Halpha counts in the line and in the dust."""
    gain, is_nii = curve.loss(line, curve.slope), line == "nii6584"
    value = found.halpha + curve.loss(line, curve.excess(found.decrement))
    error = found.error(halpha=1 + gain, hbeta=-gain, ratio=is_nii)
    return value + found.ratio if is_nii else value, error


def _with_error(name: str, value: np.ndarray, error: np.ndarray, suffix: str = "_err") -> Columns:
    return {name: value, name + suffix: np.abs(error) + 0 * value}


def _classes(galaxies: Galaxies, found: Estimates, options: Any) -> Columns:
    measured = galaxies.ratio("oiii5007", "hbeta")
    mass = np.where(_has_class(found), galaxies.get("log_stellar_mass"), np.nan)
    agn_y = np.where(found.classes == AGN, found.excitation, np.nan)
    return {
        "pred_mex_class": bpt.classify_mex(mass - options.mex_offset, measured),
        "pred_agn_class": bpt.classify_agn(found.ratio, agn_y, "nii"),
        "measured_bpt_class": measured_classes(galaxies, options.scheme),
    }


def _has_class(found: Estimates) -> np.ndarray:
    """The rows with a class, or with the probabilities of each."""
    has_odds = found.probabilities is not None and np.isfinite(found.probabilities[0])
    return (found.classes != UNCLASSIFIED) | has_odds


def _metallicities(found: Estimates, curve: Curve) -> Columns:
    ratio = np.where(_has_class(found) & (found.classes != AGN), found.ratio, np.nan)
    o3n2, of_o3n2 = found.excitation - ratio, found.error(excitation=1, ratio=-1)
    columns: Columns = {}
    for name, calibration, x, error in (
        ("pp04_o3n2", abundance.O3N2["pp04_o3n2"], o3n2, of_o3n2),
        ("pp04_n2", abundance.N2["pp04_n2"], ratio, found.error(ratio=1)),
        ("m13_o3n2", abundance.O3N2["m13_o3n2"], o3n2, of_o3n2),
    ):
        columns |= _with_error(f"pred_oh_{name}", calibration(x), calibration.slope(x) * error)
    if "oii" in found.means:
        z, error = _kk04(found, ratio, curve)
        columns |= _with_error("pred_oh_kk04", z, error)
        for name, conversion in abundance.FROM_KK04.items():
            total = np.hypot(conversion.slope(z) * error, CONVERSION_SCATTER[name])
            columns |= _with_error(f"pred_oh_ke08_{name[5:]}", conversion(z), total)
    return columns


def _kk04(found: Estimates, ratio: np.ndarray, curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """The value, and an error that includes the chance of the wrong branch."""
    ebv = curve.excess(found.decrement)
    # What each line loses to dust beside Hbeta, for E(B-V) = 1.
    extra = {name: curve.loss(name, 1) - curve.loss("hbeta", 1) for name in curve.k}
    oiii, oii = found.excitation + extra["oiii5007"] * ebv, found.means["oii"] + extra["oii"] * ebv
    n2o2 = ratio + found.decrement + extra["nii6584"] * ebv - oii

    # The branches for the lines as they are, and with each in turn a little fainter.
    steps = _STEP * np.eye(3)[1:, :, None]
    low, high = abundance.kk04_branches(oiii - steps[0], oii - steps[1])
    z, *nudged = abundance.kk04_on_branch((low, high), n2o2)
    by_oiii, by_oii = (z - nudged) / _STEP
    by_dust = (by_oiii * extra["oiii5007"] + by_oii * extra["oii"]) * curve.slope
    variance = found.variance(excitation=by_oiii, oii=by_oii, halpha=by_dust, hbeta=-by_dust)
    by_dust = 1 + (extra["nii6584"] - extra["oii"]) * curve.slope
    of_n2o2 = found.error(ratio=1, oii=-1, halpha=by_dust, hbeta=-by_dust)
    from scipy.special import ndtr

    wrong = ndtr(-np.abs(n2o2 - abundance.UPPER_BRANCH) / of_n2o2)
    return z, np.sqrt(variance + wrong * (high[0] - low[0]) ** 2)
