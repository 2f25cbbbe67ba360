"""Adapt the default model to a survey: its zero points and scatter, and then its last layer."""

from dataclasses import replace

import numpy as np

from linepredict.core.arrays import LOG10_E
from linepredict.core.galaxies import Galaxies
from linepredict.models.by_network import ByNetwork
from linepredict.models.inputs import observe
from linepredict.models.model import Model
from linepredict.models.options import ModelOptions
from linepredict.models.scores import ONE_SIGMA
from linepredict.training.comparison import Comparison, brightness, compare
from linepredict.training.sample import blind_inputs, estimate_blind

#: The prior on an offset, in dex, which shrinks the fit towards the model as it is.
_OFFSET_PRIOR = 0.15
#: The factor on the errors is shrunk as if this many more galaxies had shown none.
_SCALE_PRIOR_ROWS = 6
_LARGEST_SCALE = 10.0
#: More rows than this add time and no accuracy.
_MOST_ROWS = 100_000
#: In dex, the widths that the prior on a change of one weight may have. The evidence chooses.
_PRIORS = np.geomspace(1e-4, 0.03, 12)
#: Beyond this many errors a galaxy pulls no harder, so the fit is near the median.
_LARGEST_PULL = 1.5


@np.errstate(all="ignore")
def fit_offsets(galaxies: Galaxies, options: ModelOptions) -> Model:
    """The options' model with new offsets and errors. What was not measured stays as it is."""
    found, old = estimate_blind(galaxies, options), options.model.zero_points
    of_ratio = _step_and_scale(compare(found, galaxies)["nii_halpha"])
    moved = replace(found, means=found.means | {"ratio": found.ratio + of_ratio[0]})
    steps, scales = np.transpose([_step_and_scale(brightness(compare(moved, galaxies))), of_ratio])
    offsets = tuple((old.offsets + steps).round(4).tolist())
    scales = tuple((old.error_scales * scales).round(4).tolist())
    return replace(options.model, zero_points=replace(old, offsets=offsets, error_scales=scales))


def _step_and_scale(comparison: Comparison) -> tuple[float, float]:
    """The step that removes the offset, and the factor that puts 68% within the stated error."""
    if not comparison.observed.any():
        return 0.0, 1.0
    offset, error = comparison.offset()
    step = -offset / (1 + (error / _OFFSET_PRIOR) ** 2)
    share, noise, *rest = comparison
    moved = Comparison(share / 10**step, noise / 10**step, *rest)
    pulls = np.abs(moved.pulls()[moved.sharp])
    scale = np.nanquantile(pulls, ONE_SIGMA) if pulls.size else 1.0
    trust = pulls.size / (pulls.size + _SCALE_PRIOR_ROWS)
    return step, np.clip(scale, 1 / _LARGEST_SCALE, _LARGEST_SCALE) ** trust


@np.errstate(all="ignore")
def adapt_network(galaxies: Galaxies, options: ModelOptions, seed: int) -> Model:
    """The zero points come first, so that they also hold for galaxies unlike these."""
    galaxies = galaxies.take(np.random.default_rng(seed).permutation(len(galaxies))[:_MOST_ROWS])
    options = replace(options, model=fit_offsets(galaxies, options))
    compared = compare(estimate_blind(galaxies, options), galaxies)
    method, network = ByNetwork(options, blind_inputs(galaxies).__contains__), options.model.network
    observed = observe(galaxies, method.inputs)
    inputs, *_ = method.read(observed, galaxies.redshift(), options.sample != "mixed")
    terms = network.forward(inputs, np.eye(len(network.readout))).astype(float)
    # Hbeta goes with Halpha unless it is measured, so that a brighter galaxy is not a dustier one.
    changes = dict.fromkeys(("halpha", "hbeta"), _changes(terms, brightness(compared)))
    network = network.changed(changes | {"ratio": _changes(terms, compared["nii_halpha"])})
    return fit_offsets(galaxies, replace(options, model=replace(options.model, network=network)))


def _changes(terms: np.ndarray, comparison: Comparison) -> np.ndarray:
    """The weights of the terms that best take up the misses. The first term is the constant."""
    pulls = comparison.pulls().clip(-_LARGEST_PULL, _LARGEST_PULL)
    errors = np.hypot(comparison.error, LOG10_E * comparison.noise)
    rows = np.isfinite(pulls + errors + terms.sum(axis=0))
    if not rows.any():
        return np.zeros(len(terms))
    terms, pulls, errors = terms[:, rows], pulls[rows], errors[rows]
    centre = np.average(terms, axis=1, weights=errors**-2)
    design = (terms - centre[:, None]) / errors
    strengths, directions = np.linalg.eigh(design @ design.T)
    slopes = directions.T @ (design @ -pulls)
    precisions = strengths + _PRIORS[:, None] ** -2
    evidence = np.sum(slopes**2 / precisions - np.log(precisions * _PRIORS[:, None] ** 2), axis=1)
    weights = directions @ (slopes / precisions[evidence.argmax()])
    weights[0] -= weights @ centre
    return weights
