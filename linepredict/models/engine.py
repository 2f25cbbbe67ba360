"""Run a model on galaxies: the steps that every kind of model shares."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from linepredict.core.estimates import Estimates
from linepredict.core.galaxies import BLOCK, Galaxies
from linepredict.errors import InputError
from linepredict.flags import Flag, mark
from linepredict.models.by_network import ByNetwork
from linepredict.models.by_runs import ByRuns, classes_of
from linepredict.models.options import ModelOptions
from linepredict.models.predictor import HALPHA, share_out
from linepredict.models.probabilities import most_probable
from linepredict.models.red_lines import RED_LINES, contradictions
from linepredict.models.screening import screen

#: Halpha/Hbeta beyond these, in dex, is more likely a fault of calibration than dust.
_DECREMENTS = (0.3, 1.3)


class Engine:
    """A model, narrowed by the options and to the inputs that a table ``has``."""

    def __init__(self, options: ModelOptions, has: Callable[[str], bool]) -> None:
        self.options, model = options, options.model
        self.method = ByNetwork(options, has) if model.network else ByRuns(options, has)
        self.decrements = [
            p for p in model.predictors if p.kind == "decrement" and all(map(has, p.inputs))
        ]
        self.red_lines = list(filter(has, RED_LINES))
        self.inputs = self.method.inputs | {name for p in self.decrements for name in p.inputs}
        self.inputs |= {*self.red_lines, *self.method.red_lines}
        if classifier := model.classifier:
            if classifier.scheme != options.scheme and "SF" in classifier.classes:
                raise InputError(f"This model needs scheme={classifier.scheme!r} (--scheme).")
            self.inputs |= set(classifier.network.inputs)

    def screened(self, galaxies: Galaxies) -> tuple[Galaxies, np.ndarray]:
        """The galaxies as the model sees them, and the rows that lost an input to its range."""
        options = self.options
        drop = options.run is None or not options.extrapolate
        return screen(galaxies, options.model.range, drop, bool(options.model.network))

    @np.errstate(all="ignore")
    def __call__(self, galaxies: Galaxies) -> Estimates:
        options = self.options
        galaxies, dropped = self.screened(galaxies)
        # A row that is too distant for the model may still have all the lines that it needs.
        distant = galaxies.flags & Flag.TOO_DISTANT.value != 0
        own = distant & options.use_measured & galaxies.have(["halpha", "hbeta"])
        mark(galaxies.flags, Flag.OUT_OF_RANGE, distant & ~own)
        barred = Flag.BAD_SPECTRUM | (Flag(0) if options.extrapolate else Flag.OUT_OF_RANGE)
        allowed = galaxies.flags & barred.value == 0
        found = self._with_classifier(self.method(galaxies, allowed), galaxies, allowed)
        if own.any() and not options.extrapolate:
            found = _only_what_was_measured(found, galaxies, own)

        flags, answered = found.flags.copy(), found.run > 0
        undetected = galaxies.undetected.get("hbeta", np.zeros(len(galaxies), bool))
        mark(flags, Flag.HBETA_UNDETECTED, undetected)
        mark(flags, Flag.OUT_OF_RANGE, dropped & ~answered & ~undetected)
        mark(flags, Flag.NO_OIII, answered & ~_has_oiii(galaxies))
        if found.probabilities is not None:
            mark(flags, Flag.CLASS_ONLY, ~answered & np.isfinite(found.probabilities[0]))
        if self.method.red_lines:
            odd = (found.decrement < _DECREMENTS[0]) | (found.decrement > _DECREMENTS[1])
            mark(flags, Flag.BEYOND_CALIBRATION, odd)
        if self.red_lines and not options.use_measured:
            mark(flags, Flag.CONTRADICTED, contradictions(found, galaxies, options.scheme))
        decrement: Any = np.full(len(galaxies), np.nan) if self.decrements else None
        for predictor, rows in share_out(self.decrements, galaxies, allowed):
            decrement[rows] = predictor(galaxies, rows)[0][HALPHA]
        return replace(found, flags=flags, decrement_from_widths=decrement)

    def _with_classifier(
        self, found: Estimates, galaxies: Galaxies, allowed: np.ndarray
    ) -> Estimates:
        """Put in a TK18 network's probabilities, unless a row's own [NII] knows better."""
        model = self.options.model
        if not model.classifier:
            return found
        probabilities = np.full((4, len(galaxies)), np.nan)
        probabilities[:] = np.nan if found.probabilities is None else found.probabilities
        own = model.classifier(galaxies)
        rows = allowed & np.isfinite(own[0])
        if "SF" in model.classifier.classes:
            rows &= found.flags & Flag.MEASURED_NII.value == 0
            probabilities[:3, rows] = own[:, rows]
        else:
            probabilities[3, rows] = own[0, rows]
        classes = most_probable(probabilities)
        if not model.network:
            classes = classes_of(found, probabilities)
        return replace(found, probabilities=probabilities, classes=classes)


def _has_oiii(galaxies: Galaxies) -> np.ndarray:
    return galaxies.have(["oiii5007"]) | galaxies.have(["oiii"])


def _only_what_was_measured(found: Estimates, galaxies: Galaxies, rows: np.ndarray) -> Estimates:
    """The Balmer lines give these rows their dust and SFR. A class needs [OIII] and [NII] too."""
    no_halpha = rows & (found.flags & Flag.MEASURED_HALPHA.value == 0)
    no_nii = no_halpha | rows & (found.flags & Flag.MEASURED_NII.value == 0)
    no_oiii = rows & ~_has_oiii(galaxies) & ~galaxies.undetected.get("oiii5007", np.False_)
    found = found.without(no_halpha).without(no_nii, ("ratio",)).without(no_oiii, ("excitation",))
    flags = found.flags & ~(Flag.TOO_DISTANT.value * (rows & ~no_nii & ~no_oiii)).astype(np.int32)
    mark(flags, Flag.OUT_OF_RANGE, no_halpha)
    return replace(found.unclassified(no_nii | no_oiii), run=found.run * ~no_halpha, flags=flags)


def estimate(
    galaxies: Galaxies, options: ModelOptions, inputs: Collection[str] | None = None
) -> Estimates:
    """Predict for galaxies that are past the gate, from all their inputs or only the given ones."""
    engine = Engine(options, (galaxies.values if inputs is None else inputs).__contains__)
    starts = range(0, max(len(galaxies), 1), BLOCK)
    return joined([engine(galaxies.take(slice(start, start + BLOCK))) for start in starts])


def joined(parts: list[Any]) -> Any:
    """Estimates end to end."""
    if isinstance(parts[0], Estimates):
        return Estimates(**joined([vars(part) for part in parts]))
    if isinstance(parts[0], dict):
        return {key: joined([part[key] for part in parts]) for key in parts[0]}
    return None if parts[0] is None else np.concatenate(parts, axis=-1)
