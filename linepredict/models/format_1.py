"""The class probabilities of models in format 1, whose predictors give them directly."""

from typing import Any

import numpy as np

from linepredict.core.galaxies import Galaxies
from linepredict.errors import InputError
from linepredict.models.predictor import RATIO, Predictor, share_out
from linepredict.models.probabilities import LOGISTIC_WIDTH
from linepredict.physics.bpt import height

#: The output that shifts log [NII]/Halpha at each boundary, where the residuals are skewed.
_SHIFTS = {"stasinska2006": 4, "kauffmann2003": 5, "kewley2001": 6}


def classifying(predictors: tuple[Predictor, ...], run: int | None, scheme: str) -> list[Predictor]:
    """The predictors that give probabilities in this run: from the lines, or else from EWs."""
    found = [p for p in predictors if p.gives_probabilities]
    if found and scheme not in _SHIFTS:
        raise InputError(f"This model has no scheme {scheme!r}. Train it again.")
    return [p for p in found if p.serves(run) or (p.kind == "classes" and run is None)]


def probabilities(
    predictors: list[Predictor], galaxies: Galaxies, scheme: str, *waiting: np.ndarray
) -> np.ndarray:
    """For the rows that are ``waiting``: first those with predicted lines, then those without."""
    found = np.full((4, len(galaxies)), np.nan)
    for kind, some in zip(("lines", "classes"), waiting, strict=True):
        for predictor, rows in share_out([p for p in predictors if p.kind == kind], galaxies, some):
            found[:, rows] = chances(predictor, galaxies, rows, scheme)
    return found


def chances(predictor: Predictor, galaxies: Galaxies, rows: Any, scheme: str) -> list[np.ndarray]:
    """Of SF, composite and AGN, and of Seyfert given an AGN."""
    (outputs, variances), x = predictor(galaxies, rows), predictor.stack(galaxies, rows)
    y = galaxies.get("ew_oiii5007/ew_hbeta" if predictor.kind == "classes" else "oiii5007/hbeta")
    # These models looked up where a boundary has each height, in steps of 0.0002 dex.
    y, grid = (5000 * y[rows].clip(-2.5, 1.5)).round() / 5000, np.linspace(0.46, -4, 9000)
    beyond = [
        outputs[RATIO] + outputs[_SHIFTS[boundary]] - np.interp(y, height(boundary, grid), grid)
        for boundary in (scheme, "kewley2001")
    ]
    not_sf, agn = 1 / (1 + np.exp(-LOGISTIC_WIDTH * np.array(beyond) / np.sqrt(variances[RATIO])))
    weights = np.full(len(x) + 1, np.nan) if predictor.seyfert is None else predictor.seyfert
    seyfert = 1 / (1 + np.exp(-weights[:-1] @ x - weights[-1]))
    return [1 - np.maximum(not_sf, agn), np.maximum(not_sf - agn, 0), agn, seyfert]
