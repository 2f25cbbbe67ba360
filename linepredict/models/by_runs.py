"""Answer with a model that has a predictor for each run: the best one that a row's inputs allow."""

from collections.abc import Callable

import numpy as np

from linepredict.core.classes import UNCLASSIFIED
from linepredict.core.estimates import Estimates
from linepredict.core.galaxies import DOUBLET_SHARE_VARIANCE, WEAK, Galaxies
from linepredict.errors import InputError
from linepredict.flags import Flag, mark
from linepredict.models.format_1 import classifying, probabilities
from linepredict.models.options import ModelOptions
from linepredict.models.predictor import DECREMENT_LIMITS, HOST_PROPERTIES, LARGEST_RATIO, share_out
from linepredict.models.red_lines import with_red_lines
from linepredict.physics.bpt import classify


class ByRuns:
    """The predictors of one sample and run whose inputs a table ``has``."""

    def __init__(self, options: ModelOptions, has: Callable[[str], bool]) -> None:
        self.options, model, run = options, options.model, options.run
        self.red_lines = set(filter(has, options.red_lines))
        offered = [p for p in model.predictors if p.sample == options.sample and p.serves(run)]
        runs = {(p.sample, p.run) for p in model.predictors if p.serves(p.run)}
        if runs and not offered:
            raise InputError(
                f"The model {model.name!r} was not trained for sample {options.sample!r} and run "
                f"{run or 'auto'}. Pass sample= and run= (--sample, --run) from: "
                + "; ".join(f"sample {name!r} run {number}" for name, number in sorted(runs))
            )
        self.needs = [p.inputs for p in offered]
        self.lines = [p for p in offered if all(map(has, p.inputs))]
        with_odds = classifying(model.predictors, run, options.scheme)
        self.classifying = [p for p in with_odds if all(map(has, p.inputs))]
        by_widths = [p for p in self.classifying if p.kind == "classes"]
        self.gives_lines, self.gives_classes = bool(self.lines), bool(by_widths)
        self._needed = {name for p in self.lines + by_widths for name in p.inputs}
        self.inputs = self._needed | {name for p in self.classifying for name in p.inputs}
        self.inputs |= {"hbeta", "oiii5007"} if self.lines else set()

    def __call__(self, galaxies: Galaxies, allowed: np.ndarray) -> Estimates:
        options = self.options
        # Where Hbeta was looked for and not found, the runs without it are 0.5 dex too high.
        lost = (galaxies.flags & Flag.NO_DISTANCE.value > 0) & ~galaxies.have(["hbeta"])
        lost |= galaxies.undetected.get("hbeta", False)
        waiting = allowed & (~lost | bool(options.run))
        found = self._estimates(galaxies, waiting)
        if "oii" in galaxies.values:
            with_oii = [p.run for p in self.lines if "oii3726" in p.inputs]
            found.flags[~np.isin(found.run, with_oii)] &= ~Flag.OII_FROM_SUM.value
        if self._needed:
            mark(found.flags, Flag.INPUT_DROPPED, ~galaxies.have(self._needed))
        mark(found.flags, Flag.MISSING_INPUT, waiting & (found.run == 0))
        if any(p.gives_probabilities for p in options.model.predictors):
            rows = found.run > 0, allowed & (found.run == 0)
            found.probabilities = probabilities(self.classifying, galaxies, options.scheme, *rows)
            found.classes = classes_of(found, found.probabilities)
        return with_red_lines(found, galaxies, options, self.red_lines)

    def _estimates(self, galaxies: Galaxies, waiting: np.ndarray) -> Estimates:
        halpha, ratio, hbeta, *errors = np.full((6, len(galaxies)), np.nan)
        run, classifies = np.zeros(len(galaxies), np.int16), np.zeros(len(galaxies), bool)
        flags = galaxies.flags.copy()
        for predictor, rows in share_out(self.lines, galaxies, waiting):
            (halpha[rows], ratio[rows], *_), own = predictor(galaxies, rows)
            errors[0][rows], errors[1][rows], errors[2][rows] = own
            run[rows] = predictor.run
            if "hbeta" in predictor.inputs:
                hbeta[rows] = galaxies.values["hbeta"][rows]
                classifies[rows] = not HOST_PROPERTIES.isdisjoint(predictor.inputs)
            if "mass" not in "".join(predictor.inputs):
                flags[rows] |= Flag.NO_MASS.value
        mark(flags, Flag.NO_HBETA, (run > 0) & np.isnan(hbeta))
        if self.options.model.physical:
            limited = hbeta + np.clip(halpha - hbeta, *DECREMENT_LIMITS)
            halpha = np.where(np.isnan(hbeta), halpha, limited)
            ratio = np.minimum(ratio, LARGEST_RATIO)

        y = galaxies.get("oiii5007") - hbeta
        means = {"halpha": halpha, "ratio": ratio, "hbeta": hbeta, "excitation": y}
        pairs = (("halpha", "halpha"), ("ratio", "ratio"), ("ratio", "halpha"))
        covariances = dict(zip(pairs, errors, strict=True))
        of_y = _uncounted(galaxies, "oiii5007") + _uncounted(galaxies, "hbeta")
        covariances["excitation", "excitation"] = of_y
        if "oii3726" in galaxies.values:
            oii, covariances["oii", "oii"] = _summed_oii(galaxies)
            means["oii"] = oii - hbeta
        classes = classify(ratio, y, self.options.scheme, galaxies.redshift())
        classes[~classifies] = UNCLASSIFIED
        return Estimates(means, covariances, run, classes, flags)


def classes_of(found: Estimates, probabilities: np.ndarray) -> np.ndarray:
    """A row keeps the class that its lines give, and one without lines gets the likeliest."""
    rows = (found.run == 0) & np.isfinite(probabilities[0])
    return np.where(rows, probabilities[:3].argmax(axis=0), found.classes).astype(np.int8)


def _uncounted(galaxies: Galaxies, line: str) -> np.ndarray:
    """A line's variance beyond that at S/N = 5, which the calibration's scatter holds already."""
    return np.fmax(galaxies.variances.get(line, np.zeros(len(galaxies))) - WEAK, 0)


def _summed_oii(galaxies: Galaxies) -> tuple[np.ndarray, np.ndarray]:
    """The log of the [OII] doublet (as given, added up, or twice 3726) and its variance."""
    blue, red, given = (galaxies.get(name) for name in ("oii3726", "oii3729", "oii"))
    of_blue, of_red, of_given = (_uncounted(galaxies, n) for n in ("oii3726", "oii3729", "oii"))
    share = 1 / (1 + 10 ** (red - blue))
    choices = [np.isfinite(given), np.isfinite(share)]
    added = share**2 * of_blue + (1 - share) ** 2 * of_red
    return (
        np.select(choices, [given, blue - np.log10(share)], blue + np.log10(2)),
        np.select(choices, [of_given, added], of_blue + DOUBLET_SHARE_VARIANCE),
    )
