"""The methods of Teimoorinia & Ellison 2014: averaged networks, and the quadratic formula."""

from dataclasses import replace

import numpy as np

from linepredict.core.galaxies import WEAK, Galaxies
from linepredict.errors import InputError
from linepredict.io.progress import progress as progress_bar
from linepredict.models.by_network import run_inputs
from linepredict.models.inputs import USUAL_ERRORS
from linepredict.models.predictor import LOG_SCATTER_LIMITS, OUTPUTS, SCATTERS, Predictor
from linepredict.models.scores import ONE_SIGMA
from linepredict.pipeline.options import Options
from linepredict.training.optimise import Weights, average, fit_formula, levenberg_marquardt

STARTS, KEPT = 20, 10
#: The paper found that 3,000 galaxies suffice.
MOST_ROWS = 10_000
#: Table 1 of the paper: what each run adds to the two raw EWs.
DECREMENT_RUNS = {
    1: (),
    2: ("fibre_abs_r",),
    3: ("fibre_abs_g", "fibre_abs_r"),
    4: ("fibre_abs_i", "fibre_abs_z"),
    5: ("log_fibre_mass",),
    6: tuple(f"fibre_abs_{band}" for band in "ugriz"),
}
#: What each kind of predictor is fitted to.
ANSWERS = {"lines": ("halpha", "nii6584"), "decrement": ("halpha/hbeta",)}
#: In dex, what is taken for a line whose table gives no errors.
_USUAL_LINE_ERROR = 0.04
#: With fewer galaxies whose lines are all strong, the weak ones set the errors too.
_FEWEST_STRONG = 100
_CORRELATION_LIMITS = (-0.8, 0.9)


def blank(target: str, options: Options, mass: str) -> Predictor:
    """A predictor that has only its inputs."""
    if target == "lines":
        run = options.run or 8
        inputs = run_inputs()[run]
        if mass == "fibre":
            inputs = tuple(name.replace("stellar", "fibre") for name in inputs)
        return Predictor("lines", options.sample, run, inputs)
    run = options.run or 3
    if run not in DECREMENT_RUNS:
        raise InputError(f"The Balmer decrement has runs 1 to 6, not {run}.")
    inputs = ("raw_ew_halpha", "raw_ew_hbeta", *DECREMENT_RUNS[run])
    return Predictor("decrement", options.sample, run, inputs)


def fit(predictor: Predictor, galaxies: Galaxies, method: str, seed: int, shown: bool) -> Predictor:
    """The networks learn what a straight line leaves, so that brighter galaxies stay in reach."""
    rng, curved = np.random.default_rng(seed), method == "quadratic"
    if not curved:
        galaxies = galaxies.take(rng.permutation(len(galaxies))[:MOST_ROWS])
    x, answers = predictor.stack(galaxies), list(map(galaxies.get, ANSWERS[predictor.kind]))
    formulae = tuple(fit_formula(predictor.inputs, x, y, curved) for y in answers)
    weights, networks = Weights(predictor.inputs, x, 1), []
    # The second output is [NII] over Halpha, so a change of Halpha alone lowers it.
    effects = [] if curved else np.array([[1, -1], [0, 1]]) @ np.eye(2, OUTPUTS)
    with progress_bar(STARTS * len(answers), shown and not curved) as advance:
        for formula, y, effect in zip(formulae, answers, effects, strict=False):
            scale, starts = max(formula.scatter, 1e-6), []
            for _ in range(STARTS):
                starts.append(levenberg_marquardt(weights, x, (y - formula(x)[0]) / scale, rng))
                advance(1)
            best = [network for _, network in sorted(starts, key=lambda start: start[0])[:KEPT]]
            networks.append(average(best, scale * effect[:, None]))
    predictor = replace(predictor, formulae=formulae, networks=tuple(networks))
    return fit_errors(predictor, galaxies) if predictor.kind == "lines" else predictor


def fit_errors(predictor: Predictor, galaxies: Galaxies) -> Predictor:
    """Add the scatter that puts 68.3% of the galaxies with strong lines within one sigma."""
    unknown = np.full(len(galaxies), np.nan)
    variances = {name: galaxies.variances.get(name, unknown) for name in predictor.inputs}
    weak = np.any([(v > WEAK) & ("mass" not in name) for name, v in variances.items()], axis=0)
    rows = np.flatnonzero(~weak | (np.sum(~weak) < _FEWEST_STRONG))
    typical = {name: _typical(name, variance[rows]) for name, variance in variances.items()}
    offsets = np.zeros(OUTPUTS)
    offsets[SCATTERS] = LOG_SCATTER_LIMITS[0]
    predictor = replace(predictor, typical_variances=typical, offsets=offsets, correlation=0.0)
    # With the least scatter, the errors are those that the inputs' noise gives.
    outputs, noise = predictor(galaxies, rows)
    misses = outputs[:2] - [galaxies.get(name)[rows] for name in ("halpha", "nii6584/halpha")]
    more = np.quantile(misses**2 - noise[:2], ONE_SIGMA, axis=1).clip(0)
    scatter = np.sqrt(np.exp(2 * offsets[SCATTERS]) + more)
    of_nii = noise[0] + noise[1] + 2 * noise[2] + more.sum()
    correlation = np.quantile(misses.sum(axis=0) ** 2 - of_nii, ONE_SIGMA) / (2 * scatter.prod())
    offsets[SCATTERS] = np.log(scatter)
    return replace(predictor, correlation=float(np.clip(correlation, *_CORRELATION_LIMITS)))


def _typical(name: str, variances: np.ndarray) -> float:
    if np.isfinite(variances).any():
        return float(np.nanmedian(variances))
    return (USUAL_ERRORS["log_stellar_mass"] if "mass" in name else _USUAL_LINE_ERROR) ** 2
