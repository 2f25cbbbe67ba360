"""Reddening from the Balmer decrement, and the star formation rate that it uncovers."""

from typing import Any

import astropy.units as u
import numpy as np

from linepredict.core.lines import WAVELENGTHS
from linepredict.errors import InputError, one_of

INTRINSIC_DECREMENT = 2.86
#: log L(Halpha) of one solar mass a year, for a Kroupa IMF (Kennicutt & Evans 2012).
LOG_HALPHA_PER_SFR = 41.27
#: The dex from a stellar mass or SFR for each IMF to the same for Kroupa's.
TO_KROUPA = {"kroupa": 0.0, "chabrier": 0.035, "salpeter": -0.18}
_CALZETTI_RV = 4.05


def calzetti(wavelength: np.ndarray) -> np.ndarray:
    """A / E(B-V) of Calzetti et al. (2000), for Angstrom. dust_extinction has no such curve."""
    x = 1e4 / wavelength
    blue, red = np.polyval([0.011, -0.198, 1.509, -2.156], x), 1.040 * x - 1.857
    return 2.659 * np.where(wavelength < 6300, blue, red) + _CALZETTI_RV


def _extinction(curve: Any, rv: float | None, wavelengths: np.ndarray) -> tuple[str, np.ndarray]:
    """The label and A / E(B-V) of a dust_extinction curve, or of the one with that name."""
    if isinstance(curve, str):
        from dust_extinction import averages, parameter_averages

        known = {
            name: module for module in (parameter_averages, averages) for name in module.__all__
        }
        one_of("dust curve", curve, ["Calzetti", *known])
        curve = getattr(known[curve], curve)
    try:
        if isinstance(curve, type):
            curve = curve(Rv=rv) if rv and "Rv" in getattr(curve, "param_names", ()) else curve()
        *over_av, in_b, in_v = curve([*wavelengths, 4400, 5500] * u.AA)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"dust_curve must be a dust_extinction curve that covers 3700-6800 A ({error})."
        ) from None
    own = getattr(curve, "Rv", None) or 1 / (in_b - in_v)
    rv = float(getattr(own, "value", own))
    return f"{type(curve).__name__}(Rv={rv:.3g})", rv * np.array(over_av)


class Curve:
    """A dust curve at the wavelengths of our lines."""

    def __init__(self, curve: Any = "CCM89", rv: float | None = None) -> None:
        wavelengths = np.array(list(WAVELENGTHS.values()))
        if isinstance(curve, str) and curve.lower() == "calzetti":
            self.label, k = f"Calzetti(Rv={_CALZETTI_RV})", calzetti(wavelengths)
        else:
            self.label, k = _extinction(curve, rv, wavelengths)
        #: A / E(B-V) for each line.
        self.k: dict[str, float] = dict(zip(WAVELENGTHS, k.tolist(), strict=True))
        #: E(B-V) for each dex of the decrement.
        self.slope = 2.5 / (self.k["hbeta"] - self.k["halpha"])

    def excess(self, decrement: np.ndarray, intrinsic: float = INTRINSIC_DECREMENT) -> np.ndarray:
        """E(B-V) for a log decrement. One below the intrinsic value means no dust."""
        return self.slope * np.maximum(decrement - np.log10(intrinsic), 0)

    def loss(self, line: str, ebv: Any) -> Any:
        """The dex by which dust dims a line."""
        return 0.4 * self.k[line] * ebv
