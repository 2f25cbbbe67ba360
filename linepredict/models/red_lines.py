"""What a row's own Halpha and [NII] mean for its flags, and for the answers of TE14's formulae."""

from dataclasses import replace

import numpy as np

from linepredict.core.classes import AGN, SF, UNCLASSIFIED
from linepredict.core.estimates import Estimates
from linepredict.core.galaxies import Galaxies
from linepredict.flags import Flag, mark
from linepredict.models.evidence import RED, weigh
from linepredict.models.inputs import LOG_UNIT, Observed, measured, observe
from linepredict.models.mixture import Mixture
from linepredict.models.options import ModelOptions
from linepredict.models.probabilities import class_probabilities
from linepredict.models.scores import FAR, pulls, red_prediction
from linepredict.physics.bpt import classify
from linepredict.physics.measured import measured_classes

RED_LINES = ("halpha", "nii6584")
#: The flag of a row that rests on each line.
_FLAGS = {
    "halpha_nii": Flag.FROM_BLEND,
    "halpha": Flag.MEASURED_HALPHA,
    "nii6584": Flag.MEASURED_NII,
}
#: In dex. Flux calibrations differ by this much, which is no contradiction.
_LEAST_ERROR = 0.035


def red_flags(
    galaxies: Galaxies, observed: Observed, absurd: dict[str, np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """Say which red lines these rows rest on, and which were too far off to be used."""
    flags = np.zeros(len(galaxies), np.int32)
    for name in absurd.keys() & RED:
        seen, detected = np.isfinite(observed[name].value), galaxies.have([name])
        used = rows & seen & ~absurd[name]
        mark(flags, _FLAGS[name], used & detected if name == "halpha_nii" else used)
        mark(flags, Flag.CONTRADICTED, rows & (seen | detected) & ~used)
    return flags


def with_red_lines(
    found: Estimates, galaxies: Galaxies, options: ModelOptions, names: set[str]
) -> Estimates:
    """A formula's answer given the red lines too. It is a mixture with one component."""
    if not names & galaxies.linear.keys():
        return found
    observed = observe(galaxies, names | {"hbeta", "oiii5007", "oii3726"})
    units = {"halpha": LOG_UNIT, "hbeta": LOG_UNIT}
    means = {name: mean[None] - units.get(name, 0) for name, mean in found.means.items()}
    covariances = {pair: covariance[None] for pair, covariance in found.covariances.items()}
    mixture, absurd = weigh(Mixture(means, covariances, np.zeros((1, 1))), observed, RED)
    flags = red_flags(galaxies, observed, absurd, found.run > 0)
    means = {name: mean[0] + units.get(name, 0) for name, mean in mixture.means.items()}
    covariances = {pair: covariance[0] for pair, covariance in mixture.covariances.items()}
    # A formula's scatter holds the noise of the blue lines, but a measured line's error does not.
    hbeta, oiii = (np.nan_to_num(galaxies.variances.get(n, 0.0)) for n in ("hbeta", "oiii5007"))
    for blue, red, noise in ("hbeta", "halpha", hbeta), ("excitation", "ratio", hbeta + oiii):
        replaced = np.clip(1 - covariances[red, red] / found.covariances[red, red], 0, 1)
        covariances[blue, blue] = np.fmax(found.covariance(blue, blue), replaced * noise)
    new = replace(found, means=means, covariances=covariances, flags=found.flags | flags)

    with_nii, redshift = flags & Flag.MEASURED_NII.value != 0, galaxies.redshift()
    classes = classify(new.ratio, new.excitation, options.scheme, redshift)
    new.classes = np.where(with_nii | (found.classes != UNCLASSIFIED), classes, found.classes)
    if found.probabilities is not None:
        own = class_probabilities(new, options.scheme, redshift)
        new.probabilities = np.where(with_nii, [*own, found.probabilities[3]], found.probabilities)
    return new


def contradictions(found: Estimates, galaxies: Galaxies, scheme: str) -> np.ndarray:
    """The rows whose measured lines, or their class, are far from a prediction without them."""
    true, said = measured_classes(galaxies, scheme), found.classes
    far = (true == AGN) & ((said == SF) | (said == UNCLASSIFIED)) | (true == SF) & (said == AGN)
    lines = {name: measured(galaxies, name) for name in RED_LINES}
    lines["nii_halpha"] = lines["nii6584"].over(lines["halpha"]).without(~galaxies.have(["halpha"]))
    for name, line in lines.items():
        predicted, error = red_prediction(found, name)
        far |= np.abs(pulls(line, predicted, np.maximum(error, _LEAST_ERROR))) > FAR
        far |= galaxies.have([name]) & np.isnan(line.value)  # It is absurdly bright.
    return far & (found.run > 0)
