"""Galaxies with measured red lines, and how they are divided for an honest score."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from linepredict.core.classes import SF
from linepredict.core.estimates import Estimates
from linepredict.core.galaxies import Galaxies
from linepredict.errors import InputError
from linepredict.flags import Flag
from linepredict.inputs.gate import Gate
from linepredict.inputs.layout import Layout
from linepredict.inputs.plausibility import warn_of_implausible
from linepredict.models.engine import estimate
from linepredict.models.inputs import INPUTS
from linepredict.models.model import Model
from linepredict.models.options import ModelOptions
from linepredict.models.screening import screen
from linepredict.physics.measured import CLASS_INPUTS, measured_classes
from linepredict.pipeline.options import Options

RED = ("halpha", "nii6584", "halpha_nii")
#: The share of the galaxies that is held out to score a model on.
HELD_OUT = 0.25
#: In degrees, the size of the patches of sky whose galaxies stay together.
_PATCH = 0.02
_TRUTH = (*CLASS_INPUTS, "sii6717", "sii6731", "ew_sii6717", "ew_sii6731")


def sample_options(**options: Any) -> Options:
    """`read_sample` blanks absurd rows, so extrapolating only lets the most distant through."""
    return replace(Options.for_reading(**options), extrapolate=True)


def read_sample(layout: Layout, options: Options, inputs: Iterable[str] = ()) -> Galaxies:
    """Every input of the shipped models and the red lines, at any redshift.

    Absurd inputs are taken out, and rows that are absurd as a whole are flagged and left all NaN.
    """
    predictors = (*Model.load("te14").predictors, *options.model.predictors)
    wanted = {name for predictor in predictors for name in predictor.inputs}
    gate = Gate(layout, {*wanted, *INPUTS - {"halpha_nii"}, *_TRUTH, *inputs}, options)
    warn_of_implausible(gate)
    gate.check_distance(fatal=not {"ew_hbeta", "raw_ew_hbeta"} & set(gate.sources))
    limits = dict(Model.load("default").range)
    del limits["redshift"]
    with np.errstate(all="ignore"):
        galaxies, _ = screen(gate.read(), limits)
    unusable = galaxies.flags & (Flag.OUT_OF_RANGE | Flag.BAD_SPECTRUM).value != 0
    values, linear = (
        {name: np.where(unusable, np.nan, array) for name, array in arrays.items()}
        for arrays in (galaxies.values, galaxies.linear)
    )
    return replace(galaxies, values=values, linear=linear)


def belong(galaxies: Galaxies, sample: str, scheme: str) -> np.ndarray | bool:
    return sample == "mixed" or measured_classes(galaxies, scheme) == SF


def blind_inputs(galaxies: Galaxies) -> set[str]:
    return galaxies.values.keys() - {*RED, "ew_halpha_nii"}


def estimate_blind(galaxies: Galaxies, options: ModelOptions) -> Estimates:
    """Predict from all but the red lines and their blend, so that these can judge the answer."""
    return estimate(galaxies, options, blind_inputs(galaxies))


def require_red_lines(layout: Layout, purpose: str, *choices: tuple[str, ...]) -> None:
    """Refuse a table that has none of these sets of inputs whole."""
    if not any(all(map(layout.has, inputs)) for inputs in choices):
        lacking = next(name for name in choices[0] if not layout.has(name))
        raise InputError(
            f"{purpose} needs measured {', or '.join(map(' and '.join, choices))}, but no column "
            f"serves as {lacking}.{layout.hint(lacking)}"
        )


def split_draws(layout: Layout, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each row, shared by neighbours on the sky if positions are known.

    Repeated observations then fall on the same side of a split.
    """
    table, rng = layout.table, np.random.default_rng(seed)
    ra, dec = layout.names.find("ra", "raj2000"), layout.names.find("dec", "dej2000", "decj2000")
    if ra and dec and table[ra].dtype.kind == table[dec].dtype.kind == "f":
        position = np.nan_to_num([np.asarray(table[ra]), np.asarray(table[dec])])
        cells = np.dot([1e6, 1], np.floor(position / _PATCH))
        _, patch, counts = np.unique(cells, return_inverse=True, return_counts=True)
        if counts.max(initial=0) < len(patch) / 20:
            return ((rng.permutation(len(counts)) + 0.5) / len(counts))[patch]
    length = len(next(iter(table.values())))
    return (rng.permutation(length) + 0.5) / max(length, 1)
