"""Correlated draws of everything that a result holds."""

from numbers import Integral
from typing import Any

import numpy as np
from astropy.table import Column, QTable
from scipy.special import ndtr

from linepredict.core.classes import CLASSES, UNCLASSIFIED
from linepredict.core.estimates import QUANTITIES, Estimates
from linepredict.core.lines import NII_6548_SHARE
from linepredict.errors import InputError
from linepredict.io.memory import memory
from linepredict.physics import abundance, bpt
from linepredict.physics.derived import CONVERSION_SCATTER
from linepredict.pipeline.attach import as_qtable
from linepredict.pipeline.prediction import output_columns
from linepredict.pipeline.results import probabilities_of
from linepredict.pipeline.stored import Stored

#: Beside its columns, a draw of one galaxy needs about this many bytes on the way.
_WORKING_BYTES = 200


@np.errstate(all="ignore")
def draw(result: Any, n: int = 1000, *, seed: int | None = None, **options: Any) -> QTable:
    """Draw each galaxy's predicted and derived quantities many times, with their correlations.

    Parameters
    ----------
    result : table, DataFrame or path-like
        What `predict` returned or wrote.
    n : int
        The number of draws. They may take up to half the memory.
    seed : int, optional
        The same seed gives the same draws.
    **options
        Those of `predict`, if they are asked for: a CSV file or DataFrame does not keep them.

    Returns
    -------
    `~astropy.table.QTable`
        The result's own columns, and for each predicted quantity and ``pred_class`` a column of
        shape (rows, n), with NaN where the result is masked. Errors, probabilities and flags are
        left out. Lines are Gaussian in dex, and dust is never negative. A draw whose class is AGN
        has no SFR or metallicity.

    Examples
    --------
    >>> import linepredict as lp
    >>> from astropy.uncertainty import Distribution
    >>> draws = lp.draw(lp.predict(lp.simulate(5), derive="sfr"), 1000, seed=1)
    >>> draws["pred_sfr"].shape
    (5, 1000)
    >>> Distribution(draws["pred_sfr"]).pdf_percentiles([16, 84]).unit
    Unit("solMass / yr")
    """
    if not (isinstance(n, Integral) and n > 0):
        raise InputError(f"n must be a positive whole number, not {n!r}.")
    stored, rng = Stored(result, **options), np.random.default_rng(seed)
    table, ours = stored.table, output_columns()
    size = len(table) * int(n) * (_WORKING_BYTES + 4 * len(ours.keys() & table.colnames))
    if size > memory() / 2:
        raise InputError(
            f"{n:,} draws of {len(table):,} rows would take {size / 1e9:.0f} GB, over half the "
            "memory. Draw for a part of the table at a time."
        )
    found = stored.estimates()
    steps = _deviates(found, rng.standard_normal((4, n, len(table))))
    draws = _lines(stored, steps) | {"pred_class": _classes(stored, found, steps)}
    if {"pred_ebv", "pred_sfr"} & set(table.colnames):
        draws |= _dust(stored, steps)
    if "pred_oh_pp04_n2" in table.colnames:
        draws |= _metallicities(stored, steps, rng)
    for name in draws:
        if name.startswith(("pred_sfr", "pred_oh_")):
            draws[name][draws["pred_class"] == "AGN"] = np.nan

    drawn = as_qtable(table.copy(copy_data=False))
    drawn.remove_columns(
        [name for name in table.colnames if name.startswith("pred_") and name in ours]
    )
    for name in filter(draws.__contains__, table.colnames):
        unit, description = ours[name]
        values = np.ascontiguousarray(draws.pop(name).T)
        drawn.add_column(
            Column(values, name, unit=unit, description=description, copy=False), copy=False
        )
    return drawn


def _deviates(found: Estimates, normal: np.ndarray) -> dict[str, np.ndarray]:
    """How far each draw lies from the estimate, in dex. Draws run along the first axis."""
    names = QUANTITIES[:4]
    covariance = np.nan_to_num(
        [[found.covariance(one, other) for one in names] for other in names]
    ).T
    # A strong line has no variance, and rounding must not make it negative.
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(np.maximum(variances, 0))[:, None] @ axes.transpose(0, 2, 1)
    return dict(zip(names, np.einsum("rqk,knr->qnr", root, normal), strict=True))


def _lines(stored: Stored, steps: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    factors = {"halpha": 10 ** steps["halpha"], "nii6584": 10 ** (steps["halpha"] + steps["ratio"])}
    names = ((f"pred_{line}_{kind}", line) for line in factors for kind in ("lum", "flux"))
    draws = {name: stored[name] * factors[line] for name, line in names}
    decrement = 10 ** (steps["halpha"] - steps["hbeta"])
    both_nii = (1 + NII_6548_SHARE) * draws["pred_nii6584_flux"]
    return draws | {
        "pred_halpha_nii_flux": draws["pred_halpha_flux"] + both_nii,
        "pred_log_nii_halpha": stored["pred_log_nii_halpha"] + steps["ratio"],
        "pred_log_oiii_hbeta": stored["pred_log_oiii_hbeta"] + steps["excitation"],
        "pred_balmer_decrement": stored["pred_balmer_decrement"] * decrement,
    }


def _dust(stored: Stored, steps: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    curve, decrement = stored.curve(), np.log10(stored["pred_balmer_decrement"])
    ebv = curve.excess(decrement + steps["halpha"] - steps["hbeta"])
    more = ebv - curve.excess(decrement)
    halpha = 10 ** (steps["halpha"] + curve.loss("halpha", more))
    nii = 10 ** (steps["halpha"] + steps["ratio"] + curve.loss("nii6584", more))
    return {
        "pred_ebv": ebv + 0 * stored["pred_ebv"],
        "pred_halpha_lum_dered": stored["pred_halpha_lum_dered"] * halpha,
        "pred_nii6584_lum_dered": stored["pred_nii6584_lum_dered"] * nii,
        "pred_sfr": stored["pred_sfr"] * halpha,
    }


def _metallicities(
    stored: Stored, steps: dict[str, np.ndarray], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """A draw may leave a calibration's range: cutting it off would understate the error."""
    o3n2, shape = steps["excitation"] - steps["ratio"], steps["ratio"].shape
    moves = {name: line.coefficients[0] * o3n2 for name, line in abundance.O3N2.items()}
    moves["pp04_n2"] = abundance.N2["pp04_n2"].coefficients[0] * steps["ratio"]
    # KK04 rests on [OII] and on its branch, of which a result keeps nothing but the error.
    moves["kk04"] = stored["pred_oh_kk04_err"] * rng.standard_normal(shape)
    for name, conversion in abundance.FROM_KK04.items():
        scatter = CONVERSION_SCATTER[name] * rng.standard_normal(shape)
        moves[f"ke08_{name[5:]}"] = (
            conversion.slope(stored["pred_oh_kk04"]) * moves["kk04"] + scatter
        )
    return {f"pred_oh_{name}": stored[f"pred_oh_{name}"] + move for name, move in moves.items()}


def _classes(stored: Stored, found: Estimates, steps: dict[str, np.ndarray]) -> np.ndarray:
    """Each class comes up as often as its probability says, the more active at a higher ratio."""
    _, by_x, by_y = bpt.distance("kauffmann2003", found.ratio, np.nan_to_num(found.excitation))
    move = by_x * steps["ratio"] + by_y * steps["excitation"]
    rank = ndtr(move / found.error(ratio=by_x, excitation=by_y))
    evenly = (np.arange(len(rank))[:, None] + 0.5) / len(rank)
    rank = np.where(np.isnan(rank), evenly, rank)
    sf, composite, _ = probabilities_of(stored)
    classes = (rank > sf).astype(np.int8) + (rank > sf + composite)
    return CLASSES[np.where(np.isnan(sf), UNCLASSIFIED, classes)]
