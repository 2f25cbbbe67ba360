"""Train a model on a survey's own galaxies."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np
from astropy.utils.exceptions import AstropyUserWarning

from linepredict import __version__
from linepredict.core.estimates import Estimates
from linepredict.core.galaxies import Galaxies
from linepredict.errors import InputError, one_of
from linepredict.inputs.layout import Layout
from linepredict.models.by_network import run_inputs
from linepredict.models.engine import Engine, estimate, joined
from linepredict.models.model import Model
from linepredict.models.predictor import DECREMENT_LIMITS, Predictor
from linepredict.pipeline.options import Options
from linepredict.pipeline.sources import as_table
from linepredict.training import te14
from linepredict.training.adapting import adapt_network, fit_offsets
from linepredict.training.classifiers import train_classifier
from linepredict.training.comparison import Comparison, brightness, compare
from linepredict.training.held_out import misfits, score_rows
from linepredict.training.sample import (
    HELD_OUT,
    RED,
    belong,
    estimate_blind,
    read_sample,
    require_red_lines,
    sample_options,
    split_draws,
)

#: What each method can learn, its default first; and the options that it takes.
_METHODS = {
    "default": (("lines",), ("run",)),
    "offsets": (("lines",), ("run",)),
    "te14": (("lines", "balmer_decrement"), ("run", "mass")),
    "quadratic": (("lines", "balmer_decrement"), ("run", "mass")),
    "tk18": (("classes", "seyfert"), ("inputs",)),
}
#: The galaxies that a network or formula needs beside those held out, and that offsets need in all.
FEWEST_ROWS, FEWEST_FOR_OFFSETS = 150, 20
_HELD_OUT_BY_TE14, _FOLDS = 0.5, 4


def train(
    source: Any,
    *,
    method: str = "default",
    target: str | None = None,
    run: int | str = "auto",
    sample: str = "mixed",
    mass: str = "total",
    inputs: Sequence[str] | None = None,
    seed: int = 0,
    name: str | None = None,
    progress: bool = True,
    hdu: int | str | None = None,
    **table_options: Any,
) -> Model:
    """Fit a model to galaxies with measured red lines, and score it on others.

    Parameters
    ----------
    source : table, DataFrame or path-like
        With H-alpha and [NII]. For the first two methods, H-alpha or the blend will do.
    method : {"default", "offsets", "te14", "quadratic", "tk18"}
        The default model, trained further on these galaxies; the same with only its zero points
        and scatter fitted, for which 20 galaxies suffice; TE14's networks; a formula like
        TE14's; or TK18's classifier.
    target : {"lines", "balmer_decrement", "classes", "seyfert"}, optional
        ``"te14"`` and ``"quadratic"`` can learn the decrement from EWs in the place of the lines,
        and ``"tk18"`` Seyfert against LINER in the place of the three classes.
    run : "auto" or int
        TE14's run: 1 to 12, or 1 to 6 for the decrement. With ``"auto"``, the first two methods
        learn from all the inputs, and TE14's take run 8, or 3.
    sample : {"mixed", "star_forming"}
    mass : {"total", "fibre"}
        For ``"te14"`` and ``"quadratic"``.
    inputs : list of str, optional
        For ``"tk18"``: inputs, other columns, or ratios of two. The default is
        ``["oiii5007/hbeta", "log_stellar_mass"]``.
    seed : int
        The same seed and table give the same model.
    name : str, optional
        Recorded in the model and in its predictions.
    progress : bool
        Show a progress bar on a terminal.
    hdu, **table_options
        ``scheme``, and the options of `predict` that say how a table is read.

    Returns
    -------
    Model
        Its ``scores`` are from the galaxies that were held out: a quarter, or for TE14's methods
        a half. Offsets are fitted to all, and scored by cross-validation.

    Examples
    --------
    >>> import linepredict as lp
    >>> nearby = lp.simulate(1000, redshift=(0.05, 0.3))
    >>> model = lp.train(nearby, run=8)
    >>> model.scores.colnames[:5]
    ['run', 'inputs', 'model', 'rows', 'halpha_rms']
    >>> lp.predict(lp.simulate(5), model=model).meta["LPMODEL"]
    'trained'
    """
    targets, takes = _METHODS[one_of("method", method, _METHODS)]
    target = one_of(f"target for method {method!r}", target or targets[0], targets)
    given = {"run": run != "auto", "mass": mass != "total", "inputs": inputs is not None}
    if unused := [option for option in given if given[option] and option not in takes]:
        raise InputError(f"The method {method!r} takes no {unused[0]}. Choose another method.")
    # The papers' methods keep the papers' scheme and range.
    start = "default" if method in ("default", "offsets") else "te14"
    options = sample_options(model=start, run=run, sample=sample, **table_options)
    table = as_table(source, hdu)
    layout = options.layout(table.columns)
    if method == "tk18":
        model = train_classifier(layout, options, inputs, target, seed, progress)
    elif start == "default":
        model = _adapted(layout, options, method, seed)
    else:
        predictor = te14.blank(target, options, one_of("mass", mass, ("total", "fibre")))
        model = _like_te14(layout, options, predictor, method, seed, progress)

    provenance = {"method": method, "target": target, "sample": options.sample, "seed": seed}
    provenance |= {"scheme": options.scheme, "min_snr": options.min_snr, "version": __version__}
    provenance |= {"catalogue": layout.catalogue.title, "rows": len(table)}
    if isinstance(source, str | os.PathLike):
        provenance["file"] = Path(source).name
    return replace(model, name=name or "trained", provenance=provenance | model.provenance)


def _like_te14(
    layout: Layout, options: Options, blank: Predictor, method: str, seed: int, progress: bool
) -> Model:
    require_red_lines(layout, "Training", RED[: 2 if blank.kind == "lines" else 1])
    galaxies = read_sample(layout, options, blank.inputs)
    _require_inputs(blank.run, blank.inputs, galaxies, layout)
    usable = galaxies.have([*blank.inputs, *te14.ANSWERS[blank.kind]])
    usable &= belong(galaxies, options.sample, options.scheme)
    held_out = split_draws(layout, seed) < _HELD_OUT_BY_TE14
    seen, unseen = galaxies.take(usable & ~held_out), galaxies.take(usable & held_out)
    _require_rows(len(seen), FEWEST_ROWS, options, blank.inputs)
    predictor = te14.fit(blank, seen, method, seed, progress)
    model = Model("", _narrowed(options.model.range, seen), (predictor,))
    options = replace(options, run=blank.run if blank.kind == "lines" else None)
    # The default model has no runs with the fibre mass, and takes the total.
    inputs = [*blank.inputs, *["log_stellar_mass"] * (blank.kind == "lines")]
    found = [estimate(unseen, replace(options, model=m), inputs) for m in (model, "default")]
    rows = score_rows(found, unseen, options.scheme, blank.run, blank.inputs)
    return replace(model, provenance={"scores": rows})


def _adapted(layout: Layout, options: Options, method: str, seed: int) -> Model:
    require_red_lines(layout, "Training", ("halpha",), ("halpha_nii",))
    galaxies = read_sample(layout, options, RED)
    if options.run:
        _require_inputs(options.run, run_inputs()[options.run], galaxies, layout)
    before = estimate_blind(galaxies, options)
    compared = brightness(compare(before, galaxies))
    usable = compared.observed & belong(galaxies, options.sample, options.scheme)
    read = Engine(options, galaxies.values.__contains__).method.inputs
    inputs = [name for name in galaxies.values if name in read and "halpha" not in name]
    needs = inputs if options.run else ["a detected blue line"]
    _require_rows(usable.sum(), FEWEST_FOR_OFFSETS, options, needs)
    _require_physical(before, compared, usable & galaxies.have(["hbeta"]))
    galaxies, draws = galaxies.take(usable), split_draws(layout, seed)[usable]
    if method == "offsets":
        model = fit_offsets(galaxies, options)
        reach = np.maximum(model.range["redshift"], [0, 0, *[galaxies.redshift().max()] * 2])
        model = replace(model, range=model.range | {"redshift": tuple(reach.tolist())})
        order = np.argsort(draws, kind="stable")
        unseen, parts = galaxies.take(order), []
        for fold in np.array_split(order, _FOLDS):
            others = fit_offsets(galaxies.take(np.setdiff1d(order, fold)), options)
            parts.append(estimate_blind(galaxies.take(fold), replace(options, model=others)))
    else:
        seen, unseen = galaxies.take(draws >= HELD_OUT), galaxies.take(draws < HELD_OUT)
        _require_rows(len(seen), FEWEST_ROWS, options, needs)
        model = adapt_network(seen, options, seed)
        model = replace(model, range=_narrowed(model.range, seen))
        parts = [estimate_blind(unseen, replace(options, model=model))]
    found = joined(parts), estimate_blind(unseen, options)
    rows = score_rows(found, unseen, options.scheme, options.run or "auto", inputs)
    if (misfits(rows[0]) > misfits(rows[1])).all():
        message = "On the held-out galaxies, the trained model is less accurate than the default."
        warn(message, AstropyUserWarning, stacklevel=3)
    return replace(model, provenance={"scores": rows})


def _require_physical(found: Estimates, compared: Comparison, rows: np.ndarray) -> None:
    if rows.sum() >= FEWEST_FOR_OFFSETS:
        offset, error = compared.take(rows).offset()
        if (decrement := np.median(found.decrement[rows]) - offset) + error < DECREMENT_LIMITS[0]:
            raise InputError(
                f"These galaxies have a median H-alpha/H-beta of {10**decrement:.2f}, but gas "
                "without dust has 2.86, so a model trained on them would be unphysical. Bring the "
                "red and the blue lines to one flux calibration and aperture."
            )


def _require_rows(found: int, needed: int, options: Options, inputs: Sequence[str]) -> None:
    if found < needed:
        kind = "star-forming galaxies" if options.sample == "star_forming" else "galaxies"
        beside = " beside those that are held out" * (needed == FEWEST_ROWS)
        raise InputError(
            f"Too few rows: training needs {needed} {kind} with {', '.join(inputs)} and the red "
            f"lines{beside}, but has {found}. Add galaxies, use fewer inputs, or lower min_snr "
            "(--min-snr)." + " method='offsets' (--method offsets) needs only 20." * bool(beside)
        )


def _require_inputs(run: int, inputs: Sequence[str], galaxies: Galaxies, layout: Layout) -> None:
    if absent := [name for name in inputs if name not in galaxies.values]:
        raise InputError(f"Run {run} needs {absent[0]}.{layout.hint(absent[0])}")


def _narrowed(limits: dict[str, Any], galaxies: Galaxies) -> dict[str, Any]:
    """The inner limits become those of the training galaxies, which may also reach farther."""
    narrowed = dict(limits)
    for name, (lowest, _, _, highest) in limits.items():
        values = galaxies.get(name)
        if np.isfinite(values).any():
            highest = max(highest, np.nanmax(values).item()) if name == "redshift" else highest
            inner = np.clip([np.nanmin(values), np.nanmax(values)], lowest, highest)
            narrowed[name] = (lowest, *inner.tolist(), highest)
    return narrowed
