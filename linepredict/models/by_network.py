"""Answer with the joint network, from whatever each row has."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, reduce

import numpy as np

from linepredict.core.estimates import Estimates
from linepredict.core.galaxies import Galaxies
from linepredict.flags import Flag, mark
from linepredict.models.evidence import BLUE, RED, weigh
from linepredict.models.features import Features, discordant, features
from linepredict.models.inputs import DETECTED, FLUXES, INPUTS, LINES, LOG_UNIT, Observed, observe
from linepredict.models.mixture import WILDEST_EXCITATION, Mixture
from linepredict.models.model import Model
from linepredict.models.options import ModelOptions
from linepredict.models.predictor import DECREMENT_LIMITS, LARGEST_RATIO
from linepredict.models.probabilities import class_probabilities, most_probable
from linepredict.models.red_lines import red_flags
from linepredict.models.zero_points import NEARBY, Shifts, analogues, evolved

#: ``pred_run`` of a row whose detected lines are those of none of TE14's runs.
OTHER_RUN = 13
#: A line whose error is this many times a detected line of its row says nothing.
_HOPELESS = 30.0


@cache
def run_inputs() -> dict[int, tuple[str, ...]]:
    """TE14's runs, the most accurate first."""
    return {p.run: p.inputs for p in Model.load("te14").predictors if p.kind == "lines"}


class ByNetwork:
    """The joint network, for the inputs that a table ``has`` and the run allows."""

    def __init__(self, options: ModelOptions, has: Callable[[str], bool]) -> None:
        self.options, self.red_lines = options, set(filter(has, options.red_lines))
        self.network, self.zero_points = options.model.network, options.model.zero_points
        self.needs = [run_inputs()[options.run]] if options.run else []
        self.inputs = set(filter(has, INPUTS))
        self.gives_lines = bool(self.inputs & FLUXES or "halpha" in self.red_lines)
        self.gives_classes = has("ew_hbeta") and (has("ew_oiii5007") or has("ew_oiii"))
        if options.run:
            (needed,) = self.needs
            self.gives_lines, self.gives_classes = all(map(has, needed)), False
            self.inputs = {*needed, *["oii"] * ("oii3726" in needed)}

    def __call__(self, galaxies: Galaxies, allowed: np.ndarray) -> Estimates:
        options, redshift = self.options, galaxies.redshift()
        observed = observe(galaxies, self.inputs | self.red_lines)
        mixture, seyfert, wild = self.prior(observed, redshift)
        mixture, absurd = self.posterior(mixture, observed)
        seyfert = 1 / (1 + np.exp(-seyfert))
        probabilities = np.vstack([class_probabilities(mixture, options.scheme, redshift), seyfert])
        if options.sample != "mixed":
            # This assumes the class, so it cannot say how likely that is.
            mixture, _ = self.posterior(self.prior(observed, redshift, True)[0], observed)
        found = mixture.moments()

        wild |= np.abs(found.excitation) > WILDEST_EXCITATION
        for name in absurd.keys() & BLUE:
            wild |= absurd[name] & observed[name].detected(DETECTED)
            observed[name] = observed[name].without(absurd[name])
        allowed = allowed & np.isfinite(found.ratio + found.halpha) & (options.extrapolate | ~wild)
        run = self._runs(galaxies, absurd) * allowed
        answered = classified = run > 0
        if self.gives_classes:
            widths = observed["ew_hbeta"].value + observed["ew_oiii5007"].value
            detected = [galaxies.have([name]) for name in ("ew_hbeta", "ew_oiii5007", "ew_oiii")]
            classified = answered | allowed & np.isfinite(widths) & np.any(detected, axis=0)

        means = {name: mean.astype(float) for name, mean in found.means.items()}
        means |= {name: means[name] + LOG_UNIT for name in ("halpha", "hbeta")}
        if "oii" in means:
            # Without a measurement of [OII], no metallicity may seem to rest on it.
            means["oii"] += 0 * observed["oii"].value if "oii" in observed else np.nan
        flags = self._flags(galaxies, observed, answered, allowed)
        flags |= red_flags(galaxies, observed, absurd, allowed)
        mark(flags, Flag.OUT_OF_RANGE, wild)
        classes = most_probable(probabilities)
        estimates = Estimates(means, found.covariances, run, classes, flags, probabilities)
        return estimates.without(~answered).unclassified(~classified)

    def read(
        self, observed: Observed, redshift: np.ndarray, star_forming: bool
    ) -> tuple[Features, np.ndarray, Shifts]:
        """The features and brightness of the galaxies' nearby analogues, and the way back."""
        redshift = redshift if self.options.evolution else np.minimum(redshift, NEARBY)
        read = {name: observed[name] for name in self.network.inputs if name in observed}
        for name in (observed.keys() - read.keys()) & (BLUE | RED).keys():
            most = _HOPELESS * observed[name].without(~observed[name].detected(DETECTED)).value
            for line in read.keys() & LINES:
                hopeless = (read[line].error > most) & ~read[line].detected(DETECTED)
                read[line] = read[line].without(hopeless)
        shifts = self.zero_points.shifts(read, redshift)
        return *features(analogues(read, redshift, shifts), star_forming), shifts

    def prior(
        self, observed: Observed, redshift: np.ndarray, star_forming: bool = False
    ) -> tuple[Mixture, np.ndarray, np.ndarray]:
        """The network's mixture, a Seyfert's log odds, and the rows whose lines no galaxy has."""
        inputs, brightness, shifts = self.read(observed, redshift, star_forming)
        count = 6 if "sii" in observed else 5 if observed.keys() & {"oii", "neiii3869"} else 4
        mixture, seyfert = self.network(inputs, brightness, count)
        return evolved(mixture, shifts).pinned(observed), seyfert, discordant(inputs)

    def posterior(
        self, mixture: Mixture, observed: Observed
    ) -> tuple[Mixture, dict[str, np.ndarray]]:
        """Weigh the lines that the network has not read. Only red ones can overrule the limits."""
        mixture, of_blue = weigh(mixture, observed, BLUE.keys() - self.network.inputs)
        mixture = self.zero_points.calibrated(mixture)
        (of_halpha, of_ratio), (low, high) = self.zero_points.offsets, DECREMENT_LIMITS
        decrement = np.clip(mixture.decrement, low, high + max(of_halpha, 0))
        limited = {
            "halpha": mixture.means["hbeta"] + decrement,
            "ratio": np.minimum(mixture.ratio, LARGEST_RATIO + of_ratio),
        }
        mixture, of_red = weigh(replace(mixture, means=mixture.means | limited), observed, RED)
        return mixture, of_blue | of_red

    def _runs(self, galaxies: Galaxies, absurd: dict[str, np.ndarray]) -> np.ndarray:
        """The best of TE14's runs that each row's detections allow; 0 if it has none."""
        if run := self.options.run:
            return galaxies.have(run_inputs()[run]) * np.int16(run)
        names = (self.inputs | self.red_lines) & galaxies.values.keys()
        detected = {name: galaxies.have([name]) for name in names}
        detected |= {name: detected[name] & ~absurd[name] for name in absurd.keys() & RED}
        runs = np.zeros(len(galaxies), np.int16)
        choices = [(run, needed) for run, needed in run_inputs().items() if run != 1]
        for run, needed in (*choices, *((OTHER_RUN, [name]) for name in (*FLUXES, "halpha"))):
            if names.issuperset(needed):
                rows = reduce(np.logical_and, (detected[name] for name in needed), runs == 0)
                runs += rows * np.int16(run)
        return runs

    def _flags(
        self, galaxies: Galaxies, observed: Observed, answered: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        flags = galaxies.flags & ~Flag.OII_FROM_SUM.value
        absent = {n: np.isnan(observed[n].value) for n in observed.keys() - {"halpha", "nii6584"}}
        mark(flags, Flag.INPUT_DROPPED, reduce(np.logical_or, absent.values(), answered & False))
        mark(flags, Flag.NO_MASS, answered & absent.get("log_stellar_mass", True))
        mark(flags, Flag.NO_HBETA, answered & absent.get("hbeta", True))
        no_distance = True if galaxies.area is None else np.isnan(galaxies.area)
        mark(flags, Flag.NO_REDSHIFT, answered & no_distance)
        mark(flags, Flag.MISSING_INPUT, allowed & ~answered & (flags & Flag.NO_DISTANCE.value == 0))
        return flags
