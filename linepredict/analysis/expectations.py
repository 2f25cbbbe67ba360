"""What the model expects of galaxies before it sees their lines, and how far to trust it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from linepredict.errors import InputError
from linepredict.flags import Flag
from linepredict.inputs.gate import Gate
from linepredict.models.by_network import ByNetwork
from linepredict.models.inputs import USUAL_ERRORS, Measured
from linepredict.models.probabilities import class_probabilities
from linepredict.models.zero_points import NEARBY
from linepredict.pipeline.stored import Stored

#: The systematic floors. ``benchmarks/samples.py`` measures them between the SDSS tables.
#: The first is the error of the model's natural log odds of composites and of AGN.
ODDS_FLOORS = np.array([0.35, 0.5])
#: All predictions of a sample may be off together by this share of their stated errors.
SHARED_ERROR = 0.45
#: The floors grow by this much, in quadrature, for each dex of 1 + z beyond the nearby galaxies.
GROWTH = 3.0
#: The floors of the odds are this many times higher without a mass.
WITHOUT_MASS = 2.0
#: All are this many times higher for a model whose own odds are not at hand.
_OTHER_MODEL = 1.5
#: Without [OIII]/Hbeta the odds rest on brightness, which differs far more between surveys.
_WITHOUT_EXCITATION = 3.0
#: In dex, the error beyond which a limit on [OIII]/Hbeta is as good as none.
_USELESS_LIMIT = 0.15
#: A galaxy without Hbeta may be in a sample only for its strong [OIII], which is no sign that AGN
#: are common. So this share of its evidence counts as given; it suits SDSS galaxies made faint.
_SELECTED = 0.5
_MASS = "log_stellar_mass"


class Expectations(NamedTuple):
    #: Each row's mass and redshift, as the model had them, and its probabilities from those.
    given: np.ndarray
    priors: np.ndarray
    #: The factors on each row's floors, and sentences on why they are above 1.
    distrust: np.ndarray
    distrust_of_odds: np.ndarray
    notes: list[str]


def expectations(stored: Stored, probabilities: np.ndarray) -> Expectations:
    options, notes = stored.options("cosmology"), []
    model = (
        options.model if "model" in stored.given or stored.meta["LPMODEL"] == "default" else None
    )
    is_own = model and model.network and not model.classifier and "pred_corr_n2_o3" in stored
    if not is_own:
        evolution = options.evolution and "pred_p_sf" in stored
        options = replace(options, model="default", evolution=evolution)
        notes.append(
            "The errors are wider, as the default model's odds stand in for those of the model "
            "that predicted. For a trained model, pass it as model= (--model)."
        )
    layout, flags = (
        options.layout(stored.table.columns),
        np.nan_to_num(stored["pred_flags"]).astype(int),
    )
    galaxies = Gate(layout, [_MASS], options).read()
    mass, redshift = galaxies.get(_MASS), galaxies.redshift()
    unused = flags & Flag.NO_MASS.value != 0
    answered = np.isfinite(stored["pred_halpha_lum"])
    lost = {_MASS: not layout.has(_MASS) and is_own and (answered & ~unused).any()}
    lost["redshift"] = galaxies.area is None and "pred_halpha_flux" in stored
    for name in filter(lost.get, lost):
        raise InputError(f"This needs the {name} that was predicted from.{layout.hint(name)}")
    mass = np.where(unused, np.nan, mass)

    # Galaxies that agree to 0.02 dex in mass and 2% in redshift share their odds.
    steps = np.rint([np.nan_to_num(mass).clip(0, 15) * 50, np.log(redshift.clip(1e-4, 20)) * 50])
    _, first, index = np.unique(steps[0] * 1000 + steps[1], return_index=True, return_inverse=True)
    masses = np.where(steps[0, first] > 0, steps[0, first] / 50, np.nan).astype(np.float32)
    redshifts = np.exp(steps[1, first] / 50) * (redshift[first] > 0)
    observed = {_MASS: Measured(masses, np.full_like(masses, USUAL_ERRORS[_MASS]))}
    method = ByNetwork(replace(options, run=None), bool)
    mixture = method.zero_points.calibrated(method.prior(observed, redshifts)[0])
    priors = class_probabilities(mixture, options.scheme, redshifts)[:, index]
    undetected = flags & Flag.HBETA_UNDETECTED.value != 0
    priors += _SELECTED * undetected * np.nan_to_num(probabilities - priors)

    distance = np.log10(np.maximum((1 + redshift) / (1 + NEARBY), 1))
    if distance.any():
        notes.append(
            f"Beyond z = {NEARBY} the errors grow with what rests on the model's evolution."
        )
    factors = np.hypot(1, GROWTH * distance * (1 if options.evolution else 2))
    factors *= 1 if is_own else _OTHER_MODEL
    lacking = flags & (Flag.NO_HBETA | Flag.NO_OIII).value != 0
    lacking &= stored["pred_log_oiii_hbeta_err"] > _USELESS_LIMIT
    of_odds = factors * np.where(
        lacking, _WITHOUT_EXCITATION, np.where(np.isnan(mass), WITHOUT_MASS, 1)
    )
    return Expectations(np.array([mass, redshift]), priors, factors, of_odds, notes)
