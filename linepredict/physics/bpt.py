"""Boundaries between star-forming galaxies and AGN. y is log [OIII]/Hbeta throughout."""

import re
from functools import cache
from typing import Any

import numpy as np

from linepredict.core.classes import UNCLASSIFIED
from linepredict.errors import one_of

#: The boundaries of each scheme: between SF and composite, and between composite and AGN.
SCHEMES = {
    "stasinska2006": ("stasinska2006", "kewley2001"),
    "kauffmann2003": ("kauffmann2003", "kewley2001"),
    "kewley2013": ("kewley2013", "kewley2013"),
}
#: All but Stasinska's are y = 0.61 / (x - pole) + top. Here are the pole and top, and the rates at
#: which they move with redshift.
_HYPERBOLAE = {
    "kauffmann2003": (0.05, 1.30, 0.0, 0.0),
    "kewley2001": (0.47, 1.19, 0.0, 0.0),
    "kewley2013": (0.02, 1.20, 0.1833, 0.03),
}
_CURVATURE = 0.61


def _asymptotes(boundary: str, redshift: Any) -> tuple[Any, Any]:
    pole, top, pole_rate, top_rate = _HYPERBOLAE[boundary]
    return (pole + pole_rate * redshift, top + top_rate * redshift) if pole_rate else (pole, top)


def _stasinska(x: np.ndarray) -> np.ndarray:
    # The fit turns over at -2.08, and at far positive ratios.
    x = np.clip(x, -2.08, 1)
    return (-30.787 + x * (1.1358 + 0.27297 * x)) * np.tanh(5.7409 * x) - 31.093


def height(boundary: str, x: np.ndarray, redshift: Any = 0.0) -> np.ndarray:
    """A boundary's y at x = log [NII]/Halpha."""
    if boundary not in _HYPERBOLAE:
        return _stasinska(x)
    pole, top = _asymptotes(boundary, redshift)
    # The other branch, beyond the pole, is no boundary: everything there lies above.
    return _CURVATURE / np.minimum(x - pole, -1e-300) + top


def distance(
    boundary: str, x: np.ndarray, y: np.ndarray, redshift: Any = 0.0, xp: Any = np
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How far a galaxy lies on a boundary's AGN side, and the slopes of that with x and y.

    It is measured along the diagonal, which crosses the flat and the steep end equally well.
    Training passes JAX's numpy as ``xp``.
    """
    along = y - x
    if boundary in _HYPERBOLAE:
        pole, top = _asymptotes(boundary, redshift)
        along = along - (top - pole)
        bend = xp.sqrt(along * along + 4 * _CURVATURE)
        edge, slope = pole + top - bend, -along / bend
    else:
        grid, edges, slopes = _stasinska_turned()
        edge, slope = (xp.interp(along, grid, f).astype(x.dtype) for f in (edges, slopes))
    return x + y - edge, 1 + slope, 1 - slope


@cache
def _stasinska_turned() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """y - x along the boundary, x + y there, and the slope of the second with the first."""
    x = np.linspace(-0.2, -5, 481)
    along, across = _stasinska(x) - x, _stasinska(x) + x
    return along, across, np.gradient(across, along)


#: Seyferts lie above y = slope * log(line/Halpha) + intercept: Kewley et al. 2006 for [SII] and
#: [OI], Schawinski et al. 2007 for [NII].
SEYFERT_LINES = {"sii": (1.89, 0.76), "oi": (1.18, 1.30), "nii": (1.05, 0.45)}


def scheme_name(scheme: str) -> str:
    """The full name of a scheme, whose year may be short or absent."""
    given = re.sub(r"[\W_]", "", str(scheme).lower())
    for name in SCHEMES:
        # Kewley has two boundaries, so there the year must be said.
        if given in (name, name[:-4] + name[-2:]) or given == name[:-4] != "kewley":
            return name
    return one_of("scheme", scheme, SCHEMES)


def _codes(y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    # AGN is tested first, because the boundaries cross.
    agn = y > upper
    codes = (agn | (y > lower)).astype(np.int8) + agn
    return codes + np.isnan(y - upper) * np.int8(UNCLASSIFIED)


def classify(ratio: np.ndarray, y: np.ndarray, scheme: str, redshift: Any = 0.0) -> np.ndarray:
    """Indices into `CLASSES` for log [NII]/Halpha and y."""
    return _codes(y, *(height(boundary, ratio, redshift) for boundary in SCHEMES[scheme]))


def mex_boundaries(mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper boundary of Juneau et al. 2014, as functions of log mass."""
    m = np.minimum(mass, 12.3)  # where the cubics cross
    hyperbola = 0.375 / (np.minimum(m, 10) - 10.5) + 1.14
    lower = np.polyval([-0.246416, 8.32651, -93.8249, 352.066], m)
    upper = np.polyval([-0.288244, 9.71731, -109.333, 410.24], m)
    return np.where(m <= 9.6, hyperbola, lower), np.where(m <= 10, hyperbola, upper)


def classify_mex(mass: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _codes(y, *mex_boundaries(mass))


def classify_agn(ratio: np.ndarray, y: np.ndarray, line: str) -> np.ndarray:
    """Indices into `AGN_CLASSES` for log line/Halpha and y."""
    slope, intercept = SEYFERT_LINES[line]
    height = y - slope * ratio - intercept
    return np.where(np.isnan(height), 2, height <= 0).astype(np.int8)
