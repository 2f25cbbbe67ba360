"""Class fractions, sums and medians in bins."""

from typing import Any
from warnings import warn

import astropy.units as u
import numpy as np
from astropy.table import QTable
from astropy.utils.exceptions import AstropyUserWarning

from linepredict.analysis import mix
from linepredict.analysis.bins import Bin, divide
from linepredict.analysis.expectations import ODDS_FLOORS, SHARED_ERROR, expectations
from linepredict.core.arrays import LOG10_E, floats
from linepredict.core.classes import AGN, CLASSES
from linepredict.core.column_names import ColumnNames
from linepredict.core.estimates import Estimates
from linepredict.errors import InputError, suggestion
from linepredict.physics.derived import dereddened
from linepredict.physics.dust import LOG_HALPHA_PER_SFR, TO_KROUPA
from linepredict.pipeline.results import probabilities_of
from linepredict.pipeline.sources import with_keywords
from linepredict.pipeline.stored import Stored

#: The quantities with a median whose errors are in dex. Every other has its own ``_err``.
_IN_DEX = ("pred_halpha_lum", "pred_nii6584_lum", "pred_balmer_decrement", "pred_sfr")
#: The error of a median over that of a mean.
_MEDIAN_ERROR = 1.253
#: An error of the AGN fraction beyond this, and beyond that of counting, gets the note below.
_WIDE = 0.1
_LITTLE_EVIDENCE = (
    "The inputs say little about the classes in some bins, so their fractions stay near the odds "
    "at their masses and the errors are wide. H-beta, [OIII] and a mass tell the most."
)
#: A galaxy with a smaller chance of lying in a bin does not enter its fractions or medians.
_LEAST_CHANCE = 0.01


@np.errstate(all="ignore")
def population(
    result: Any, by: str | None = None, bins: Any = 5, *, weights: Any = None, **options: Any
) -> QTable:
    """The class fractions, summed luminosities and medians of galaxies, in bins of any column.

    Parameters
    ----------
    result : table, DataFrame or path-like
        What `predict` returned or wrote. Do not cut it on a line ratio or a prediction first:
        bin by that instead.
    by : str, optional
        A column, or an input such as ``"log_stellar_mass"``. Text gives a bin for each value.
        Without it the whole table is one bin. For a predicted luminosity, flux or SFR, each galaxy
        counts in every bin by its chance of lying there.
    bins : int, array-like or Quantity
        A number of equal bins, or their edges.
    weights : str, array-like or Quantity, optional
        A column, or a weight for each row, such as 1/Vmax.
    **options
        Those of `predict`, if they are asked for: a CSV file or DataFrame does not keep them.

    Returns
    -------
    `~astropy.table.QTable`
        A row for each bin: its edges ``low`` and ``high``, and the median of ``by`` under that
        name; the ``count`` of rows, how many were ``answered`` and ``unanswered``, and their total
        ``weight``; the bin's own ``f_sf``, ``f_composite`` and ``f_agn``; ``sum_halpha_lum``;
        ``sum_sfr``, in which each galaxy counts by its chance of not being an AGN; and a
        ``median_*`` of each quantity. Each ``_err`` holds counting, the doubt that the inputs
        leave and a systematic floor. An empty bin has NaN for fractions and medians.
        ``meta["NOTES"]`` says what widens the errors, and ``meta["OUTSIDE"]`` counts the rows
        that fell in no bin.

    Examples
    --------
    >>> import linepredict as lp
    >>> out = lp.predict(lp.simulate(1000), derive="sfr")
    >>> found = lp.population(out, by="log_stellar_mass", bins=[9, 10, 11, 12])
    >>> bool(found["f_agn"][2] > found["f_agn"][0])
    True
    >>> found["median_sfr"].unit
    Unit("solMass / yr")
    """
    stored = Stored(result, **options)
    summary, groups, values = divide(stored, by, bins)
    weights, weight_unit = _weights(stored.table, weights)
    survey = _Survey(stored, weights, by, values)
    rows = [survey.summary(group) for group in groups]
    if by in rows[0]:
        raise InputError(f"The bins have a column {by!r} of their own. Rename yours.")
    for name in rows[0]:
        column = np.array([row[name] for row in rows])
        kind, _, quantity = name.removesuffix("_err").partition("_")
        unit = stored.unit(f"pred_{quantity}") if kind in ("sum", "median") else None
        if weight_unit and kind in ("sum", "weight"):
            unit = weight_unit * (unit or u.one)
        summary[name] = column if unit is None else column << unit
    outside = len(weights) - round(float(summary["count"].sum()))
    summary.meta = {"BY": by or "", "OUTSIDE": outside, "LPSCHEME": stored.options().scheme}
    summary.meta["NOTES"] = " ".join(dict.fromkeys(survey.notes))
    return summary


def _weights(table: Any, weights: Any) -> tuple[np.ndarray, Any]:
    if isinstance(weights, str):
        if not (column := ColumnNames(table.colnames).find(weights)):
            hint = suggestion(weights, table.colnames)
            raise InputError(f"The table has no column {weights!r} for the weights.{hint}")
        weights = table[column]
    given = {"weights": 1.0 if weights is None else weights}
    column = with_keywords(table, given, check=False)["weights"]
    values = floats(column, "weights")
    unit = getattr(column, "unit", None)
    if values.ndim > 1 or isinstance(unit, u.FunctionUnitBase):
        raise InputError("weights must be one number for each row, and no logarithm.")
    if (bad := ~((values >= 0) & (values < np.inf))).any():
        message = f"{bad.sum()} weights are missing, negative or infinite, and count as 0."
        warn(message, AstropyUserWarning, stacklevel=4)
    return np.where(bad, 0, values), unit


class _Survey:
    """The whole table as plain arrays, from which each bin is summed up."""

    def __init__(self, stored: Stored, weights: np.ndarray, by: str | None, values: Any) -> None:
        found, self.weights = stored.estimates(), weights
        self.probabilities, self.answered = probabilities_of(stored), np.isfinite(found.ratio)
        expected = expectations(stored, self.probabilities)
        given, self.priors, self.distrust, self.distrust_of_odds, self.notes = expected
        if stored.options().sample != "mixed" and "pred_p_sf" not in stored:
            self.probabilities[:] = np.nan
            self.notes.append("There are no fractions, as sample='star_forming' assumes the class.")
        self.classified = np.isfinite(self.probabilities[0]) & (weights > 0)
        # Each quantity with its errors, both in dex if the errors are.
        self.medians, self.sums = {}, {"halpha_lum": (found.halpha, found.error(halpha=1))}
        for name in filter(stored.__contains__, stored.table.colnames):
            if name in _IN_DEX:
                errors = stored[name.removesuffix("_lum") + "_err_dex"]
                self.medians[name] = np.log10(stored[name]), np.nan_to_num(errors)
            elif f"{name}_err" in stored:
                self.medians[name] = stored[name], np.nan_to_num(stored[f"{name}_err"])
        if "pred_sfr" in stored:
            self.sums["sfr"] = _log_sfr(found, stored)
        if not all(np.isfinite(logs).all() for logs, _ in self.sums.values()):
            self.notes.append("Rows without a value are in no sum, fraction or median.")

        # Bins that the lines have chosen take the odds of the whole table, not their own.
        rows, self.chosen, self.whole = np.flatnonzero(self.classified), 0.0, np.zeros(1)
        if by and len(rows):
            sample = self._sample(rows, np.ones(len(rows)))
            self.whole = mix.plausibility(sample)
            sample = sample._replace(probabilities=mix.fractions(sample, self.whole)[0])
            ratios = np.array([found.excitation[rows], found.ratio[rows]])
            is_ours = by.lower().startswith("pred_") and by.lower() in stored
            self.chosen = is_ours or mix.chosen_on_evidence(
                sample, values[rows], given[:, rows], ratios
            )

    def _sample(self, rows: np.ndarray, chances: np.ndarray) -> mix.Sample:
        weights, size = self.weights[rows] * chances, _size(self.weights[rows], chances)
        floors = ODDS_FLOORS * np.average(self.distrust_of_odds[rows], weights=weights)
        return mix.Sample(self.probabilities[:, rows], self.priors[:, rows], weights, size, floors)

    def summary(self, group: Bin) -> dict[str, Any]:
        rows, is_sharp = group.rows, np.ndim(group.low) == 0
        chances = group.chances() + np.zeros(len(rows))
        weights, floors = self.weights[rows], SHARED_ERROR * self.distrust[rows]
        count, answered = chances.sum(), chances[self.answered[rows]].sum()
        count, answered = (int(count), int(answered)) if is_sharp else (count, answered)
        row = {"count": count, "count_err": np.sqrt(count), "answered": answered}
        row["unanswered"] = count - answered
        row["weight"], row["weight_err"] = _total(group, weights, np.zeros(1), floors)

        likely = chances > _LEAST_CHANCE
        known = self.classified[rows] & likely
        not_agn = 1 - np.nan_to_num(self.probabilities[AGN, rows])
        shares = errors = np.full(3, np.nan)
        if known.any():
            sample = self._sample(rows[known], chances[known])
            posterior = self.chosen * self.whole + (1 - self.chosen) * mix.plausibility(sample)
            adjusted, shares, errors = mix.fractions(sample, posterior)
            not_agn[known] = 1 - adjusted[AGN]
            if errors[AGN] > max(_WIDE, sample.size**-0.5):
                self.notes.append(_LITTLE_EVIDENCE)
        for name, share, error in zip(CLASSES, shares, errors, strict=False):
            row[f"f_{name.lower()}"], row[f"f_{name.lower()}_err"] = share, error

        for name, (logs, spread) in self.sums.items():
            terms = weights * 10 ** logs[rows] * (not_agn if name == "sfr" else 1)
            total, error = _total(group, terms, spread[rows] / LOG10_E, floors)
            if name == "sfr" and shares[AGN] < 1:
                error = np.hypot(error, total * errors[AGN] / max(1 - shares[AGN], errors[AGN]))
            row[f"sum_{name}"], row[f"sum_{name}_err"] = total, error
        likely = np.flatnonzero(likely & (weights > 0))
        for name, (values, spread) in self.medians.items():
            use = likely[np.isfinite(values[rows[likely]])]
            own = values[rows[use]], spread[rows[use]]
            median, error = _median(*own, weights[use], chances[use], floors[use])
            if name in _IN_DEX:
                median, error = 10**median, 10**median * error / LOG10_E
            label = name.replace("pred_", "median_")
            row[label], row[f"{label}_err"] = median, error
        return row


def _log_sfr(found: Estimates, stored: Stored) -> tuple[np.ndarray, np.ndarray]:
    """With its error, also for the galaxies that are labelled AGN and may be none."""
    halpha, error = dereddened(found, stored.curve(), "halpha")
    rates = halpha - LOG_HALPHA_PER_SFR - TO_KROUPA[stored.options().imf]
    stated = np.log10(stored["pred_sfr"])
    return np.where(np.isnan(stated), rates, stated), error


def _size(weights: np.ndarray, chances: np.ndarray) -> float:
    """The number of equal galaxies that would count as well."""
    weights = weights / weights.max()
    return float(np.sum(weights * chances) ** 2 / np.sum(weights**2 * chances))


def _total(
    group: Bin, medians: np.ndarray, spread: np.ndarray, floors: np.ndarray
) -> tuple[float, float]:
    """The sum in a bin of log-normal terms, whose natural logarithms have this ``spread``.

    The mean of each lies above its median, and comes from the bright side of its distribution.
    """
    means = medians * np.exp(spread**2 / 2)
    if len(means) and np.isnan(means).all():
        return np.nan, np.nan
    total = np.nansum(means * group.chances(spread))
    brighter = np.nansum(means * np.exp(floors * spread) * group.chances(spread + floors))
    variance = np.nansum(means**2 * np.exp(spread**2) * group.chances(2 * spread))
    return total, np.sqrt(variance + (brighter - total) ** 2)


def _median(
    values: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    chances: np.ndarray,
    floors: np.ndarray,
) -> tuple[float, float]:
    if not len(values):
        return np.nan, np.nan
    order, shares = np.argsort(values), weights * chances / np.sum(weights * chances)
    below = np.cumsum(shares[order]) - shares[order] / 2
    low, median, high = np.interp([0.1587, 0.5, 0.8413], below, values[order])
    spread = np.hypot((high - low) / 2, np.sqrt(shares @ errors**2))
    counting = _MEDIAN_ERROR * spread / np.sqrt(_size(weights, chances))
    return median, np.hypot(counting, shares @ (floors * errors))
