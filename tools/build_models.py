"""Rebuild the shipped models from the survey data: python tools/build_models.py"""

import json
from dataclasses import replace

import numpy as np
from astropy.table import vstack
from evolution import fit_evolution
from network.examples import READ_LINES, READ_WIDTHS
from network.fitting import Schedule, fit_network
from surveys import SDSS, past_the_gate, read
from training_set import training_set

from linepredict import predict, simulate
from linepredict.core.estimates import QUANTITIES
from linepredict.core.galaxies import WEAK
from linepredict.core.resources import DATA
from linepredict.models.features import SIZES, SPREADS
from linepredict.models.joint import OUTPUTS, JointNetwork
from linepredict.models.model import Model
from linepredict.models.options import ModelOptions
from linepredict.models.zero_points import TERMS, ZeroPoints
from linepredict.training.adapting import fit_offsets
from linepredict.training.sample import belong
from linepredict.training.te14 import ANSWERS, fit_errors

CREDIT = (
    "Measurements by the SDSS, MPA/JHU, NASA-Sloan Atlas, ECO/RESOLVE, Galaxy Zoo Quench, DESI, "
    "PROVABGS, Portsmouth, MOSDEF, CEERS, 3D-HST, KROSS, KGES and KMOS3D teams, Scholte et al. "
    "2025 and Jain et al. 2026; formulae for the decrement by Teimoorinia & Ellison 2014"
)
#: The neurons that each input has in the two layers. Those of the constant serve every galaxy.
NEURONS = {
    "oii": (24, 16),
    "ew_hbeta": (32, 16),
    "ew_oii": (8, 0),
    "dn4000": (24, 8),
    "constant": (64, 40),
}
COMPONENTS = 3
SCHEDULE = Schedule(steps=80_000, rate=7e-3, decay=0.12, batches=12_000)
#: Where the default model's range is not TE14's.
LINE_RANGE = (35.0, 37.0, 43.3, 44.5)
RANGE = {
    "redshift": (0.0, 0.0, 2.6, 2.7),
    "hbeta": (36.0, 37.5, 42.8, 43.8),
    "oiii5007": (35.0, 37.0, 43.5, 44.8),
    **dict.fromkeys(("oii", "oii3726", "oii3729", "hgamma", "hdelta", "neiii3869"), LINE_RANGE),
    "halpha_nii": (36.5, 38.0, 43.5, 44.5),
    "oiii": (35.1, 37.1, 43.6, 44.9),
    "hbeta_oiii": (36.0, 37.6, 43.7, 45.0),
    "oiii/hbeta": (-1.9, -1.1, 1.4, 2.1),
    "ew_halpha_nii": (-0.7, 0.0, 3.3, 4.0),
    "hgamma/hbeta": (-1.3, -0.8, 0.1, 0.4),
    "hdelta/hbeta": (-1.6, -1.1, 0.0, 0.3),
    "neiii3869/hbeta": (-2.2, -1.6, 0.5, 0.9),
    "halpha_nii/hbeta": (-0.2, 0.3, 1.5, 2.0),
    "ew_oii": (-1.0, -0.3, 2.7, 3.5),
    "ew_hgamma": (-1.5, -0.8, 2.1, 3.0),
}


def sdss(without=None):
    table = vstack([read(name) for name in SDSS], metadata_conflicts="silent")
    return past_the_gate(table[table["fold"] != without])


def random_network(neurons, components, rng):
    owners = tuple(tuple(n for n in neurons for _ in range(neurons[n][i])) for i in range(2))
    wide, narrow = map(len, owners)
    inputs = ("constant", "star_forming", "brightness", *READ_LINES, *READ_WIDTHS, *SPREADS)
    count = sum(SIZES[name] for name in inputs)
    first, second = rng.normal(0, 0.2, (count, wide)), rng.normal(0, wide**-0.5, (wide, narrow))
    # The last neuron of each layer starts as a constant, the next one's bias.
    first[:, -1], second[:, -1] = np.eye(count)[0], np.eye(wide)[-1]
    readout = rng.normal(0, 0.02, (count + narrow, len(OUTPUTS) * components + 1))
    readout[:count] = 0
    return JointNetwork(inputs, "relu", owners, first, second, readout)


def build_default(without=None, schedule=SCHEDULE):
    """The default model, from all galaxies or without those of one fold."""
    rng, te14 = np.random.default_rng(0), Model.load("te14")
    network = fit_network(
        random_network(NEURONS, COMPONENTS, rng), *training_set(without), schedule, rng
    )
    model = Model(
        name="default",
        range=te14.range | RANGE,
        predictors=tuple(p for p in te14.predictors if p.kind == "decrement"),
        provenance={"source": CREDIT, "scheme": "kauffmann2003"},
        network=network,
        zero_points=ZeroPoints(dict.fromkeys(TERMS, (0.0, 0.0, 0.0))),
    )
    return fit_evolution(calibrated(model, sdss(without)), without)


def calibrated(model, galaxies):
    """Set the median of Halpha, and the errors, by the SDSS galaxies with a strong Hbeta."""
    is_strong = galaxies.variances["hbeta"] < WEAK
    galaxies = galaxies.take(galaxies.have(["log_stellar_mass"]) & is_strong)
    zero = fit_offsets(galaxies, ModelOptions(model=model, run=8)).zero_points
    # The ratio stays a mean: at its median, too few galaxies would be composites.
    changes = {"halpha": zero.offsets[0]}
    # These galaxies have trained the network and have strong lines. Others need the errors
    # narrowed less, so go half way. An error's logarithm rises twice as fast as its output.
    places = [(QUANTITIES.index(name),) * 2 for name in ("halpha", "ratio")]
    changes |= dict(zip(places, np.log(zero.error_scales) / 4, strict=True))
    constant = np.eye(len(model.network.readout))[0]
    network = model.network.changed({name: step * constant for name, step in changes.items()})
    return replace(model, network=network)


def build_te14():
    """Keep the printed coefficients, and fit only their errors."""
    te14, galaxies = Model.load("te14"), sdss()

    def fitted(p):
        rows = galaxies.have([*p.inputs, *ANSWERS[p.kind]])
        rows &= belong(galaxies, p.sample, "stasinska2006")
        return fit_errors(p, galaxies.take(rows))

    predictors = [fitted(p) if p.kind == "lines" else p for p in te14.predictors]
    return replace(te14, predictors=tuple(predictors))


def pin(model):
    """Write the values by which a test knows that the model and its code are unchanged."""
    rng, table = np.random.default_rng(0), simulate(24, redshift=(0.05, 2.7), seed=0)
    lines = {"hgamma": 0.42, "neiii3869": 0.15, "sii6717": 0.7, "halpha_nii": 5.5}
    widths = {"ew_hbeta": 8, "ew_oiii5007": 8, "ew_oii": 25, "ew_hgamma": 3}
    for name, share in lines.items():
        table[name] = table["hbeta"] * share * rng.lognormal(0, 0.2, len(table))
        table[f"{name}_err"] = table["hbeta_err"] * rng.lognormal(0, 1, len(table))
    for name, usual in (widths | {"dn4000": 1.3, "g_r": 0.6}).items():
        table[name] = usual * rng.lognormal(0, 0.15, len(table))
    for name in (*lines, *widths, "dn4000", "g_r", "log_stellar_mass", "hbeta", "oiii5007"):
        table[name][rng.random(len(table)) < (0.8 if name == "halpha_nii" else 0.35)] *= np.nan
    choices = [{}, {"scheme": "stasinska2006", "sample": "star_forming"}]
    choices = [options | {"derive": "dust,metallicity"} for options in choices]
    parts = [predict(table, model=model, **options) for options in choices]
    pinned = vstack(parts, metadata_conflicts="silent")
    pinned["options"] = np.repeat([json.dumps(options) for options in choices], len(table))
    pinned.meta = {"OPTIONS": json.dumps(choices)}
    pinned.write(DATA.parent / "tests" / "data" / "default_model.fits", overwrite=True)


if __name__ == "__main__":
    for model in build_te14(), (default := build_default()):
        model.save(DATA / "models" / f"{model.name}.json", overwrite=True)
    pin(default)
