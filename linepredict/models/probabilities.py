"""Class probabilities from a galaxy's estimated place in the BPT diagram, and its errors."""

import numpy as np

from linepredict.core.classes import UNCLASSIFIED
from linepredict.core.estimates import Moments
from linepredict.models.mixture import Mixture
from linepredict.physics import bpt

#: A logistic distribution holds 68.3% within this many scale lengths.
LOGISTIC_WIDTH = 1.668
#: In dex. No place in the diagram is known better than this.
LEAST_ERROR = 0.01
#: If SF and AGN both have this probability, and no class has half, a galaxy is unclassified.
_PLAUSIBLE = 0.25


def class_probabilities(found: Moments, scheme: str, redshift: np.ndarray | float) -> np.ndarray:
    """Of SF, composite and AGN."""
    x, y = (values.astype(np.float32, copy=False) for values in (found.ratio, found.excitation))
    beyond = []
    for boundary in bpt.SCHEMES[scheme]:
        distance, by_x, by_y = bpt.distance(boundary, x, y, redshift)
        variance = found.variance(ratio=by_x, excitation=by_y) + LEAST_ERROR**2
        chance = 1 / (1 + np.exp(-LOGISTIC_WIDTH * distance / np.sqrt(variance)))
        beyond.append(found.average(chance) if isinstance(found, Mixture) else chance)
    # The boundaries cross, and what lies beyond the second is an AGN.
    not_sf, agn = np.minimum([np.maximum(*beyond), beyond[1]], 1, dtype=float)
    return np.stack([1 - not_sf, not_sf - agn, agn])


def most_probable(probabilities: np.ndarray) -> np.ndarray:
    """The likeliest class, unless the odds are split between the two ends of the diagram."""
    sf, composite, agn = probabilities[:3]
    best = np.maximum(np.maximum(sf, composite), agn)
    decided = (best > 0.5) | (np.minimum(sf, agn) < _PLAUSIBLE)
    classes = (sf < best).astype(np.int8) + (agn > np.maximum(sf, composite))
    return classes + ~decided * (np.int8(UNCLASSIFIED) - classes)
