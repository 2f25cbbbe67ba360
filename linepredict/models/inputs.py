"""The inputs of the default model: each as a value and an error, however noisy."""

from collections.abc import Collection, Mapping
from functools import reduce
from itertools import permutations
from typing import NamedTuple

import numpy as np

from linepredict.core.galaxies import Galaxies
from linepredict.core.lines import BLENDS, OIII_4959_SHARE

#: Lines are held in units of this many erg/s, which single precision can square.
LOG_UNIT = 40
LINES = (
    *("hbeta", "oiii5007", "oii", "sii"),
    *("hgamma", "hdelta", "neiii3869", "hbeta_oiii", "halpha_nii"),
)
WIDTHS = ("ew_hbeta", "ew_oiii5007", "ew_oii", "ew_hgamma", "ew_halpha_nii")
PROPERTIES = ("log_stellar_mass", "dn4000", "g_r")

#: The signal-to-noise at which a line is surely there.
DETECTED = 3.0
#: The errors that are taken where a table gives none.
USUAL_ERRORS = {"log_stellar_mass": 0.09, "dn4000": 0.03, "g_r": 0.03}
USUAL_LINE_ERROR = 0.1
#: A flux more negative than this many errors is a failed measurement, and its error is raised.
_MOST_NEGATIVE = 2.5
#: Beyond this many it is absorption or a fault. Only for the BPT lines does that mean a weak line.
_FAILED, _BPT_LINES = 5.0, ("hbeta", "oiii5007", "oiii", "halpha", "nii6584")
#: Beyond this, in either sign, a number is garbage.
_LARGEST = 1e12

#: What else gives a line: some inputs that are added up, each over its usual share of the line;
#: and the part by which the result can be off.
_STAND_INS: dict[str, list[tuple[dict[str, float], float]]] = {
    "oiii5007": [({"oiii4959": OIII_4959_SHARE}, 0.05), ({"oiii": 1 + OIII_4959_SHARE}, 0)],
    "oii": [({"oii3726": 1, "oii3729": 1}, 0), ({"oii3726": 0.5}, 0.1), ({"oii3729": 0.53}, 0.1)],
    "sii": [({"sii6717": 1, "sii6731": 1}, 0), ({"sii6717": 0.58}, 0.05), ({"sii6731": 0.42}, 0.1)],
}
#: The inputs that are fluxes, and every input that the model reads.
FLUXES = set(LINES).union(*(terms for each in _STAND_INS.values() for terms, _ in each)) - {"sii"}
INPUTS = FLUXES | {*WIDTHS, *PROPERTIES, "ew_oii3726", "ew_oii3729", "ew_oiii"}


class Measured(NamedTuple):
    """A value and its error. The value is NaN where it was not observed."""

    value: np.ndarray
    error: np.ndarray

    def times(self, factor: np.ndarray | float) -> "Measured":
        return Measured(self.value * factor, self.error * factor)

    def over(self, other: "Measured") -> "Measured":
        error = np.hypot(self.error, self.value * other.error / other.value)
        return Measured(self.value, error).times(1 / other.value)

    def without(self, rows: np.ndarray) -> "Measured":
        return Measured(np.where(rows, np.nan, self.value), self.error)

    def detected(self, snr: float) -> np.ndarray:
        return self.value >= snr * self.error


Observed = dict[str, Measured]


def observe(galaxies: Galaxies, inputs: Collection[str] = INPUTS) -> Observed:
    """What the ``inputs`` give of the model's lines, EWs and properties, in single precision."""
    given = {name: measured(galaxies, name) for name in galaxies.linear if name in inputs}
    for name, (value, _) in given.items():
        value[_failed(galaxies, name)] = np.nan
    versions = {name: _versions(given, name) for name in (*LINES, *WIDTHS, "halpha", "nii6584")}
    observed = {name: _average(found) for name, found in versions.items() if found}
    if "hbeta_oiii" in observed:
        observed |= _rest_of_the_sum(observed)
    for name in PROPERTIES:
        if name in inputs and name in galaxies.values:
            value = galaxies.values[name].astype(np.float32)
            error = np.full_like(value, USUAL_ERRORS[name])
            if name in galaxies.variances:
                np.sqrt(galaxies.variances[name], out=error, where=galaxies.variances[name] >= 0)
            observed[name] = Measured(value, error)
    return observed


def measured(galaxies: Galaxies, name: str) -> Measured:
    """A line or an EW with an error that can be used, or NaN if the table has no column for it."""
    if name not in galaxies.linear:
        return Measured(*np.full((2, len(galaxies)), np.nan, np.float32))
    is_width = name.startswith("ew_")
    unit = 1.0 if is_width else 10.0**-LOG_UNIT
    value = (galaxies.linear[name] * unit).astype(np.float32)
    error = np.multiply(galaxies.errors.get(name, np.nan), unit).astype(np.float32)
    if (unknown := np.isnan(error)).any():
        error = np.where(unknown, USUAL_LINE_ERROR * value, error)
        unseen = unknown & np.isnan(galaxies.values[name])
        if (empty := unseen & (value <= 0) & ("halpha" not in name)).any():
            # All that is known is that it is fainter than the detected lines. Halpha never is.
            alike = [n for n in galaxies.linear if n.startswith("ew_") == is_width]
            logs = [galaxies.values[n] for n in alike if n in INPUTS or n == name]
            value[empty] = error[empty] = 10 ** np.fmin.reduce(logs)[empty] * unit / 2
        value[unseen & ~empty] = np.nan
    error = np.maximum(error, value / -_MOST_NEGATIVE)
    value[~(np.abs(value) + error < _LARGEST)] = np.nan
    return Measured(value, error)


def _failed(galaxies: Galaxies, name: str) -> np.ndarray:
    """The rows where a line is far below zero, or an EW has another sign than its detected flux."""
    value, line = galaxies.linear[name], name.removeprefix("ew_")
    failed = (value < -_FAILED * galaxies.errors.get(name, np.nan)) & (line not in _BPT_LINES)
    if line != name:
        for flux in galaxies.values.keys() & {line, *BLENDS.get(line, ())}:
            failed |= (value <= 0) & galaxies.have([flux])
    return failed


def _versions(given: Mapping[str, Measured], name: str) -> list[Measured]:
    """A line as given, as the sum of its parts, and from whatever can stand in for it."""
    prefix, versions = "ew_" * name.startswith("ew_"), [given[name]] if name in given else []
    for terms, scatter in _STAND_INS.get(name.removeprefix("ew_"), ()):
        if all(prefix + part in given for part in terms):
            values, errors = np.stack([given[prefix + n].times(1 / terms[n]) for n in terms], 1)
            total = values.sum(axis=0)
            versions.append(Measured(total, reduce(np.hypot, errors, scatter * total)))
    return versions


def _rest_of_the_sum(observed: Observed) -> Observed:
    """Where a row has ``hbeta_oiii`` and only one of its two lines, the other is what is left."""
    total, shares, found = observed["hbeta_oiii"], {"hbeta": 1, "oiii5007": 1 + OIII_4959_SHARE}, {}
    for name, other in permutations(shares):
        if other in observed:
            part = observed[other].times(shares[other])
            rest = Measured(total.value - part.value, np.hypot(total.error, part.error))
            rest = rest.times(1 / shares[name])
            own = observed.get(name, rest)
            found[name] = Measured(*np.where(np.isnan(own.value), rest, own))
    return found


def _average(versions: list[Measured]) -> Measured:
    """Versions of one line may share their noise, so the mean is no better than the best."""
    if len(versions) == 1:
        return versions[0]
    values, errors = np.stack(versions, axis=1)
    errors[np.isnan(values)] = np.nan
    least = np.fmin.reduce(errors)
    weights = np.square(np.square(least / errors))
    return Measured(np.nansum(weights * values, axis=0) / np.nansum(weights, axis=0), least)
