"""Noisy, incomplete copies of the training galaxies, as other surveys would see them."""

import numpy as np

from linepredict.core.galaxies import STRONG
from linepredict.models.features import SPREADS
from linepredict.models.inputs import Measured
from network.examples import READ_LINES, READ_WIDTHS, USUAL_DECREMENT, Examples

_MASS = "log_stellar_mass"
#: The chance that each input is hidden.
_HIDDEN = {
    **{"hbeta": 0.1, "oiii5007": 0.1, "oii": 0.35},
    **{
        "ew_hbeta": 0.1,
        "ew_oiii5007": 0.35,
        "ew_oii": 0.3,
        "ew_halpha_nii": 0.92,
    },
    **{_MASS: 0.3, "dn4000": 0.45, "g_r": 0.55, "log_redshift": 0.3},
}
_BEYOND_Z1 = ("hbeta", "oiii5007", "ew_hbeta", "ew_oiii5007", "ew_halpha_nii")
_BEYOND_TE14 = (*READ_WIDTHS, "dn4000", "g_r")
_TWO_WIDTHS = ("ew_hbeta", "ew_oiii5007")
#: Kinds of table that chance alone would seldom give: their share of the galaxies that have the
#: inputs, what they lack, and what they have.
_KINDS = (
    (0.20, _BEYOND_Z1, ("oii",)),
    (0.04, (*_BEYOND_TE14, "hbeta", "oii"), ("oiii5007",)),
    (0.03, READ_LINES, _TWO_WIDTHS),
    (0.06, (*READ_LINES, _MASS, "log_redshift"), _TWO_WIDTHS),
    (0.15, (*READ_LINES, _MASS), (*_TWO_WIDTHS, "dn4000")),
    (0.04, (*READ_LINES, *READ_WIDTHS), ()),
    (0.03, (*READ_LINES, *READ_WIDTHS), ("ew_halpha_nii",)),
    (0.10, READ_WIDTHS, (_MASS, "hbeta", "oiii5007", "dn4000", "g_r")),
    (0.08, _BEYOND_TE14, (_MASS, "oii", "hbeta", "oiii5007")),
)
#: The chances that all EWs are hidden, and that one is hidden with its line.
_WITHOUT_WIDTHS, _WIDTH_GOES_TOO = 0.4, 0.8
#: The chance that all lines get noise of one level, that a line gets its own, and for each the
#: range of log(noise / Hbeta). A narrow range would let an error's size give the flux away.
_SHARED_NOISE, _SHARED_RANGE = 0.3, (-1.6, 0.8)
_OWN_NOISE, _OWN_RANGE = 0.12, (-1.6, 1.7)
#: A survey's errors follow its continuum. So that a strong line's error tells nothing either,
#: it is often replaced, by a share of the flux in this range of logarithms.
_RESTATED, _RESTATED_RANGE, _RESTATED_SNR = 0.5, (-2.2, -0.9), 7.0
#: In dex, the scatter of the shared noise from line to line.
_SKY_SCATTER = 0.25
#: The share of the galaxies without a redshift that are seen through a far wider aperture, and the
#: dex that it adds. Otherwise the few brightest, which have least dust, would speak for all beyond.
_WIDE_APERTURE, _WIDENING = 0.15, (0.3, 1.8)
#: The most that a continuum's noise changes an EW, as a share of it.
_CONTINUUM_NOISE = 0.15
#: The chance that a property gets noise, and the most that it gets, in units of its spread.
_NOISY_PROPERTY, _LARGEST_PROPERTY_NOISE = 0.12, 1.3
#: A line is a label only if the added noise is this many times its own. Otherwise the network
#: would learn that a noisy flux is the truth.
_INDEPENDENT = 1.5


def degrade(examples: Examples, rng: np.random.Generator) -> Examples:
    """Hide inputs and add noise. A label ``unseen_<line>`` says where that line can be learnt."""
    n, labels, observed = len(examples), dict(examples.labels), {}
    hidden = _hidden(examples, rng)
    for name, (_, spread) in SPREADS.items():
        noise = (rng.random(n) < _NOISY_PROPERTY) * rng.uniform(0, _LARGEST_PROPERTY_NOISE, n)
        observed[name] = _with_noise(examples.observed[name], noise * spread, rng)
    shared = _levels(_SHARED_NOISE, _SHARED_RANGE, n, rng)
    widened = hidden["log_redshift"] & (rng.random(n) < _WIDE_APERTURE)
    aperture = widened * rng.uniform(*_WIDENING, n)
    hbeta = np.nan_to_num(np.fmax(10 ** labels["halpha"] / USUAL_DECREMENT, 10 ** labels["hbeta"]))

    for name in dict.fromkeys((*READ_LINES, *(width.removeprefix("ew_") for width in READ_WIDTHS))):
        level = shared * 10 ** rng.normal(0, _SKY_SCATTER, n)
        level = np.hypot(level, _levels(_OWN_NOISE, _OWN_RANGE, n, rng))
        share = _levels(_RESTATED, _RESTATED_RANGE, n, rng)
        flux, ew = (examples.observed.get(each) for each in (name, f"ew_{name}"))
        unseen, deviate = np.ones(n, bool), rng.normal(size=n)
        if flux:
            observed[name] = _noisier(flux, level * hbeta, deviate, share).times(10**aperture)
            unseen &= hidden[name] | ~(level * hbeta < _INDEPENDENT * flux.error)
        if ew:
            # An EW shares its line's noise, and has a little more from the continuum.
            noise = level * np.abs(ew.value)
            if flux:
                noise = np.where(flux.value != 0, level * hbeta * ew.error / flux.error, noise)
                noise = np.where(np.isnan(noise), level * np.abs(ew.value), noise)
                goes = hidden[name] & ~hidden["lines"] & (rng.random(n) < _WIDTH_GOES_TOO)
                hidden[f"ew_{name}"] |= goes
            continuum = rng.normal(1, np.minimum(level / 2, _CONTINUUM_NOISE))
            observed[f"ew_{name}"] = _noisier(ew, noise, deviate, share).times(continuum)
            unseen &= hidden[f"ew_{name}"] | ~(noise < _INDEPENDENT * ew.error)
        labels[f"unseen_{name}"] = unseen
    labels |= {name: labels[name] + aperture for name in ("halpha", "hbeta")}
    observed = {
        name: Measured(np.where(hidden[name], np.nan, value).astype("f4"), error.astype("f4"))
        for name, (value, error) in observed.items()
    }
    # Another survey's mix of galaxies must not become the prior for tables with few or weak lines.
    no_widths = np.all([np.isnan(observed[name].value) for name in READ_WIDTHS], axis=0)
    telling = observed["hbeta"].detected(STRONG) & np.isfinite(observed[_MASS].value)
    return Examples(observed, labels).take(~labels["foreign"] | ~no_widths | telling)


def _levels(
    chance: float, logs: tuple[float, float], n: int, rng: np.random.Generator
) -> np.ndarray:
    return (rng.random(n) < chance) * 10 ** rng.uniform(*logs, n)


def _hidden(examples: Examples, rng: np.random.Generator) -> dict[str, np.ndarray]:
    n = len(examples)
    hidden = {name: rng.random(n) < chance for name, chance in _HIDDEN.items()}
    without_widths = rng.random(n) < _WITHOUT_WIDTHS
    hidden |= {name: hidden[name] | without_widths for name in READ_WIDTHS}
    kinds = np.searchsorted(np.cumsum([share for share, _, _ in _KINDS]), rng.random(n))
    for kind, (_, lacks, has) in enumerate(_KINDS):
        rows = (kinds == kind) & np.isfinite(sum(examples.observed[name].value for name in has))
        hidden |= {name: hidden[name] | rows for name in lacks}
        hidden |= {name: hidden[name] & ~rows for name in has}
    return hidden | {"lines": np.all([hidden[name] for name in READ_LINES], axis=0)}


def _noisier(own: Measured, noise: np.ndarray, deviate: np.ndarray, share: np.ndarray) -> Measured:
    error = np.where((share > 0) & own.detected(_RESTATED_SNR), share * own.value, own.error)
    return Measured(own.value + noise * deviate, np.hypot(error, noise))


def _with_noise(own: Measured, noise: np.ndarray, rng: np.random.Generator) -> Measured:
    error = np.hypot(np.nan_to_num(own.error), noise)
    return Measured(own.value + noise * rng.normal(size=len(noise)), error)
