"""Fit how the default model's zero points and scatter change with redshift."""

from dataclasses import replace

import numpy as np
from astropy.table import vstack
from scipy.optimize import approx_fprime, brentq, least_squares
from surveys import LUMINOSITY, SDSS, past_the_gate, plain, read

from linepredict.core.classes import AGN
from linepredict.core.lines import NII_6548_SHARE
from linepredict.models.by_network import ByNetwork
from linepredict.models.evidence import RED, Line
from linepredict.models.inputs import DETECTED, measured, observe
from linepredict.models.options import ModelOptions
from linepredict.models.probabilities import class_probabilities
from linepredict.models.scores import pulls
from linepredict.models.zero_points import TERMS

MASS = "log_stellar_mass"
#: Each table, a set of its inputs, and the weight of each quantity that is predicted from them.
#: One galaxy serves in several sets, so that the shifts hold whatever was observed.
SETS = (
    ("mosdef", (MASS, "hbeta", "oiii5007"), {"halpha": 1.5, "ratio": 2}),
    ("mosdef", ("hbeta", "oiii5007"), {"halpha": 1, "ratio": 1.2}),
    ("mosdef", (MASS, "hbeta"), {"excitation": 0.3, "ratio": 0.2}),
    ("mosdef", (MASS, "oiii5007"), {"halpha": 0.8}),
    ("mosdef", (MASS, "halpha_nii"), {"ratio": 0.4}),
    ("mosdef", (MASS,), {"hbeta": 0.2}),
    ("ceers", ("hbeta", "oiii5007", "ew_hbeta"), {"ratio": 1}),
    ("kmos", (MASS, "halpha_nii"), {"ratio": 0.15}),
    ("threedhst", (MASS,), {"halpha_nii": 0.3}),
    ("threedhst", (MASS, "ew_halpha_nii"), {"halpha_nii": 0.1}),
    ("z08_stacks", (MASS, "hbeta"), {"excitation": 3}),
    ("z08_stacks", (MASS, "hbeta", "oiii5007"), {"halpha": 2}),
    ("z08_stacks", (MASS,), {"hbeta": 2}),
)
#: The mean and width of the prior on a term's early, middle and late weight. Equivalent widths rise
#: about as the specific SFR does. No table has a decrement at z = 0.5-1.2: there, the stacks have
#: the dust of nearby galaxies of their mass, as MOSDEF's do, and the errors grow a little.
#: MOSDEF was chosen on Hbeta, which favours weak [OIII], so the prior holds the excitation up.
FIXED = (0, 0)
PRIORS = {
    "brightness": ((1.0, 0.5), (0.4, 0.4), (0.3, 0.4)),
    "widths": ((0.35, 0.1), (0.25, 0.15), (0.2, 0)),
    "mass": ((0.1, 0.05), (0.2, 0.15), (0, 0.1)),
    "excitation": ((0.2, 0.03), (0.15, 0.02), (0.1, 0.1)),
    "decrement": ((0, 0.05), (0, 0.1), (0, 0.03)),
    "ratio": ((0, 0.1), (0, 0.1), (0, 0.1)),
    "ratio_without_mass": (FIXED, (0, 0.2), (0, 0.3)),
    "brightness_slope": ((0, 0.3), (0, 0.2), FIXED),
    "decrement_slope": ((0, 0.05), (0, 0.15), (0, 0.15)),
    "ratio_slope": ((0, 0.08), (0, 0.08), FIXED),
    "ratio_by_brightness": (FIXED, (0, 0.2), FIXED),
    "ratio_by_brightness_without_mass": (FIXED, (0, 0.3), FIXED),
    "halpha_variance": ((0.04**2, 0), (0.09**2, 0), FIXED),
    "ratio_variance": ((0.06**2, 0), (0.12**2, 0), FIXED),
    "agn_ratio": ((0, 0.2), (0, 0.2), (0, 0.2)),
    "agn_odds": ((0, 2), (0, 2), (0, 2)),
    "agn_odds_slope": ((0, 1), (0, 1), (0, 1)),
    "agn_odds_without_mass": ((0, 3), (0, 3), (0, 3)),
}
#: Of 3D-HST, so many galaxies are used. Above this log mass many are quiescent.
GRISM_ROWS, GRISM_MASS = 800, 10.5
#: Nearby galaxies are moved to these redshifts, and brightened by this power of 1 + z. They are to
#: keep their share of AGN, to within these errors. Beyond z = 1.5 the boundary itself has moved.
AGN_ERRORS, BRIGHTENING = {0.5: 0.002, 0.8: 0.001, 1.3: 0.001, 1.8: 0.015, 2.4: 0.015}, 3
#: They lose this part of it for each unit of redshift, because distant star-forming galaxies have
#: ratios that only AGN have nearby.
LOST = 0.07
#: Without a mass that loss is larger, and holding the share at z = 1.3 would give MOSDEF's
#: star-forming galaxies at z = 1.5 a chance of over a third of being AGN.
WITHOUT_MASS_ERRORS = AGN_ERRORS | {1.3: 0.015}
#: Nearly Gaussian, so that a shift is the mean's and counts the galaxies with an AGN.
TAILS = 30.0
#: Over 68%: these galaxies have also set the zero points, and the nearer ones scatter more.
COVERAGE = 0.72
#: The late variance over the middle one. Decrements scatter no more at z = 2.3 than at 1.5.
LATE = {"halpha": -0.4, "ratio": 0.0}


def with_blend(table):
    table, both = table.copy(), 1 + NII_6548_SHARE
    halpha, nii = plain(table["halpha"]), plain(table["nii6584"])
    error = np.hypot(plain(table["halpha_err"]), both * plain(table["nii6584_err"]))
    unit = table["halpha"].unit or LUMINOSITY
    table["halpha_nii"], table["halpha_nii_err"] = (halpha + both * nii) * unit, error * unit
    return table


def _sample(name, without):
    table = read(name)
    table = table[(table["fold"] != without) & (table["redshift"] < 2.7)]
    if name == "threedhst":
        # The galaxies of cosmos_grism are kept for a test. This table has no positions to go by.
        apart = [
            np.subtract.outer(plain(table[n]), plain(read("cosmos_grism")[n]))
            for n in ("redshift", MASS)
        ]
        table = table[(table[MASS] < GRISM_MASS) & (np.abs(apart).max(axis=0).min(axis=1) > 0.006)]
        table = table[:: len(table) // GRISM_ROWS]
    galaxies = past_the_gate(with_blend(table) if "nii6584" in table.colnames else table)
    lines = galaxies.linear.keys() & {"halpha", "hbeta", "halpha_nii"}
    truth = {name: measured(galaxies, name) for name in lines}
    truth["ratio"] = measured(galaxies, "nii6584").over(measured(galaxies, "halpha"))
    truth["ratio"] = truth["ratio"].without(~galaxies.have(["halpha"]))
    truth["excitation"] = measured(galaxies, "oiii5007").over(measured(galaxies, "hbeta"))
    return galaxies, truth


def _mixture(model, observed, redshift, star_forming=False):
    method = ByNetwork(ModelOptions(model=model), bool)
    return method.posterior(method.prior(observed, redshift, star_forming)[0], observed)[0]


def _with_terms(model, **terms):
    terms = {name: tuple(np.round(weights, 5).tolist()) for name, weights in terms.items()}
    zero = replace(model.zero_points, evolution=model.zero_points.evolution | terms)
    return replace(model, zero_points=zero)


@np.errstate(all="ignore")
def fit_evolution(model, without=None):
    samples = {name: _sample(name, without) for name in {name for name, _, _ in SETS}}
    observed = [observe(samples[name][0], frozenset(inputs)) for name, inputs, _ in SETS]
    lost_agn = _agn_check(model, without)
    means, widths = np.array([PRIORS[name] for name in TERMS]).reshape(-1, 2).T

    def evolved(x):
        weights = means.copy()
        weights[widths > 0] += widths[widths > 0] * x
        return _with_terms(model, **dict(zip(TERMS, weights.reshape(-1, 3), strict=True)))

    def predictions(x):
        candidate = evolved(x)
        for (name, _, targets), inputs in zip(SETS, observed, strict=True):
            galaxies, truth = samples[name]
            # These surveys hold no weak emitters, which the prior for a mass alone would expect.
            found = _mixture(candidate, inputs, galaxies.redshift(), len(inputs) == 1).moments()
            for quantity, weight in targets.items():
                predicted, slopes = RED.get(quantity, Line({quantity: 1})).at(found.means)
                yield truth[quantity], predicted.astype(float), found.error(**slopes), weight

    # The errors stay those of the start, or the fit would seek the analogues with the largest.
    start = np.zeros(np.sum(widths > 0))
    errors = [error for _, _, error, _ in predictions(start)]

    def misfits(x):
        """The squares of these add up to twice the negative log posterior, and a constant."""
        parts = [x, lost_agn(evolved(x))]
        for (line, predicted, _, weight), error in zip(predictions(x), errors, strict=True):
            pull = np.nan_to_num(pulls(line, predicted, error))
            parts.append(np.sign(pull) * np.sqrt(weight * (TAILS + 1) * np.log1p(pull**2 / TAILS)))
        return np.concatenate(parts)

    # The network works in single precision, so the slopes need wide steps.
    fit = least_squares(misfits, start, lambda x: approx_fprime(x, misfits, 0.03), ftol=1e-4)
    model = evolved(fit.x)
    for name, inputs in ("ratio", observed[0]), ("ratio_without_mass", observed[1]):
        model = _centred(model, name, inputs, *samples["mosdef"])
    for quantity in "halpha", "ratio":
        model = _covering(model, quantity, observed[0], *samples["mosdef"])
    return model


def _agn_check(model, without):
    """A function that gives, in errors, how a model changes the AGN of galaxies that are moved.

    The distant tables had their AGN removed, and by themselves would fit them away.
    """
    table = vstack([read(name) for name in SDSS[:3]], metadata_conflicts="silent")
    galaxies = past_the_gate(table[table["fold"] != without])
    galaxies = galaxies.take(galaxies.have([MASS, "hbeta", "oiii5007"]))
    lines, mass = observe(galaxies, {"hbeta", "oiii5007", "oii3726"}), observe(galaxies, {MASS})
    # Half of them go without [OII], as distant galaxies often must.
    lines["oii"] = lines["oii"].without(np.arange(len(galaxies)) % 2 == 0)

    def agn(candidate, z, factor, more):
        """Each galaxy's chance of being one, and its ratio if it is."""
        moved = {name: line.times(factor) for name, line in lines.items()}
        mixture = _mixture(candidate, moved | more, np.full(len(galaxies), z))
        return class_probabilities(mixture, "kauffmann2003", z)[AGN], mixture.ratio[-1]

    chances, ratios = agn(model, 0.1, 1.1**BRIGHTENING, mass)
    without_mass, _ = agn(model, 0.1, 1, {})

    def misses(candidate):
        parts = []
        for z, error in AGN_ERRORS.items():
            found, theirs = agn(candidate, z, (1 + z) ** BRIGHTENING, mass)
            parts += [
                (found - (1 - LOST * z) * chances) / error,
                chances * (theirs - ratios) / error,
            ]
            # Without a mass, brightness tells an AGN from a dwarf, so it must be a whole galaxy's.
            whole = 10 ** candidate.zero_points.shifts({}, np.array([z]))["brightness"]
            found, _ = agn(candidate, z, whole, {})
            parts.append((found - (1 - LOST * z) * without_mass) / WITHOUT_MASS_ERRORS[z])
        return np.nanmean(parts, axis=1)

    return misses


def _centred(model, name, observed, galaxies, truth):
    """The sets pull the ratio apart a little. The first, with all the inputs, decides."""
    found = _mixture(model, observed, galaxies.redshift()).moments()
    missed = np.nanmedian(np.log10(np.maximum(truth["ratio"].value, 1e-9)) - found.ratio)
    step, terms = np.array([0, missed, 0]), model.zero_points.evolution
    return _with_terms(model, **{name: terms[name] + step})


def _covering(model, quantity, observed, galaxies, truth):
    """Set the middle variance so that the errors cover MOSDEF's galaxies.

    It is half way between counting the red lines' own noise, and not counting it where they are
    detected, as for nearby galaxies.
    """
    name, line = f"{quantity}_variance", truth[quantity]
    early = model.zero_points.evolution[name][0]

    def with_variance(variance):
        return _with_terms(model, **{name: (early, variance, LATE[quantity] * variance)})

    def excess(variance):
        found = _mixture(with_variance(variance), observed, galaxies.redshift()).moments()
        predicted, error = found.means[quantity], found.error(**{quantity: 1})
        with_noise = np.abs(pulls(line, predicted, error))[np.isfinite(line.value)] < 1
        without = (np.abs(predicted - np.log10(line.value)) < error)[line.detected(DETECTED)]
        return (with_noise.mean() + without.mean()) / 2 - COVERAGE

    return with_variance(0 if excess(0) > 0 else brentq(excess, 0, 0.1, xtol=1e-5))
