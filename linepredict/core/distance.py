"""The area 4 pi D_L^2 that turns a flux into a luminosity."""

from functools import cache
from typing import Any

import numpy as np

from linepredict.core.resources import read_toml
from linepredict.errors import InputError, one_of

_MAX_FITTED_REDSHIFT = 3.0
_DEGREE = 12


@cache
def paper_cosmology() -> Any:
    from astropy.cosmology import FlatLambdaCDM

    paper = read_toml("cosmology")
    return FlatLambdaCDM(H0=paper["H0"], Om0=paper["Om0"])


def fit_distance(cosmology: Any) -> list[float]:
    """Coefficients of D_L / (z (1 + z)), in cm, as a polynomial in z / (1 + z).

    It follows astropy to 1e-8 and is 50 to 1000 times faster.
    """
    top = _MAX_FITTED_REDSHIFT / (1 + _MAX_FITTED_REDSHIFT)
    nodes = top * (1 + np.polynomial.chebyshev.chebpts1(2 * _DEGREE)) / 2
    z = nodes / (1 - nodes)
    reduced = cosmology.luminosity_distance(z).to_value("cm") / (z * (1 + z))
    return np.polyfit(nodes, reduced, _DEGREE).tolist()


class Distances:
    """Areas in one cosmology: an astropy cosmology, the name of one, or None for the paper's."""

    def __init__(self, cosmology: Any = None) -> None:
        self.cosmology = cosmology
        if cosmology is None:
            # These are stored, as importing astropy.cosmology is slower than a large prediction.
            paper = read_toml("cosmology")
            self.coefficients, self.hubble = paper["distance"], paper["H0"]
            self.label = f"FlatLambdaCDM(H0={paper['H0']}, Om0={paper['Om0']})"
            return
        import astropy.cosmology

        if isinstance(cosmology, str):
            name = one_of("cosmology", cosmology, astropy.cosmology.realizations.available)
            self.cosmology = cosmology = getattr(astropy.cosmology, name)
        if not isinstance(cosmology, astropy.cosmology.FLRW):
            raise InputError(
                "cosmology must be an astropy cosmology, or a name such as 'Planck18'."
            )
        self.coefficients, self.hubble = fit_distance(cosmology), cosmology.H0.value
        self.label = cosmology.name or (
            f"{type(cosmology).__name__}(H0={self.hubble}, Om0={cosmology.Om0}, "
            f"Ode0={cosmology.Ode0:.6g})"
        )

    def area(self, redshift: np.ndarray) -> np.ndarray:
        """4 pi D_L^2 in cm^2 for positive redshifts, and NaN for NaN."""
        stretch = 1 + redshift
        x = redshift / stretch
        distance = x * self.coefficients[0]
        for coefficient in self.coefficients[1:-1]:
            distance += coefficient
            distance *= x
        distance += self.coefficients[-1]
        distance *= redshift * stretch
        beyond = redshift > _MAX_FITTED_REDSHIFT
        if beyond.any():
            cosmology = self.cosmology or paper_cosmology()
            distance[beyond] = cosmology.luminosity_distance(redshift[beyond]).to_value("cm")
        return sphere(distance)

    def redshift(self, area: np.ndarray) -> np.ndarray:
        """The inverse of `area`, up to the largest fitted redshift; 0 for NaN."""
        grid = np.geomspace(1e-4, _MAX_FITTED_REDSHIFT, 1000)
        return np.nan_to_num(np.interp(area, self.area(grid), grid))


def sphere(radius: np.ndarray) -> np.ndarray:
    return 4 * np.pi * radius * radius


PAPER = Distances()


@cache
def area_within(redshift: float) -> float:
    """The largest area that counts as lying within a redshift, whatever its rounding."""
    return PAPER.area(np.array([redshift])).item() * (1 + 1e-7)
