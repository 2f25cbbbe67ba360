"""A result's columns as estimates again, whether it is fresh or was read from a file."""

import re
from functools import cached_property
from itertools import combinations, combinations_with_replacement, product
from typing import Any

import numpy as np

from linepredict.core.arrays import floats
from linepredict.core.classes import CLASSES, UNCLASSIFIED
from linepredict.core.estimates import REPORTED, Estimates
from linepredict.core.units import conversion, parse_unit
from linepredict.errors import InputError, one_of
from linepredict.physics.abundance import O3N2
from linepredict.physics.dust import Curve
from linepredict.pipeline.options import Options
from linepredict.pipeline.prediction import output_columns
from linepredict.pipeline.recorded import meta_of, options_of
from linepredict.pipeline.sources import as_table

#: The column with the error of each of the `REPORTED` quantities.
_ERRORS = {
    "n2": "pred_log_nii_halpha_err",
    "o3": "pred_log_oiii_hbeta_err",
    "halpha": "pred_halpha_err_dex",
    "decrement": "pred_balmer_decrement_err_dex",
}
#: A model's quantities as sums of the reported ones.
_SUMS = {
    "ratio": {"n2": 1},
    "excitation": {"o3": 1},
    "halpha": {"halpha": 1},
    "hbeta": {"halpha": 1, "decrement": -1},
}


class Stored:
    """The ``pred_*`` columns of a table, as plain numbers in the units that `predict` gave."""

    def __init__(self, table: Any, **given: Any) -> None:
        """``given`` are options of `predict`, which replace or stand in for the recorded ones."""
        table = as_table(table)
        if "pred_class" not in table.colnames:
            raise InputError("This needs a table with predictions: call predict or predict_lines.")
        if table["pred_class"].ndim > 1:
            raise InputError("This needs the result of predict itself, not draws from it.")
        for name in given:
            one_of("option", name, Options.names())
        self.table, self.given = table, given
        self._options: dict[tuple[str, ...], Options] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.table.columns and name in output_columns()

    def __getitem__(self, name: str) -> np.ndarray:
        """NaN for a column that is not there."""
        if name not in self.table.colnames:
            return np.full(len(self.table), np.nan)
        values, ours = floats(self.table[name], name), output_columns()[name][0]
        unit = parse_unit(getattr(self.table[name], "unit", None))
        if unit is None or ours is None:
            return values
        if not (found := conversion(unit, ours)):
            raise InputError(f"{name} has the unit {unit}, which is not like {ours}.")
        factor, logarithmic = found
        return factor * (10**values if logarithmic else values)

    def unit(self, name: str) -> Any:
        return output_columns()[name][0]

    def luminosity_errors(self, name: str | None) -> np.ndarray | None:
        """In dex, if this is a predicted luminosity, flux or SFR."""
        if name == "pred_halpha_nii_flux":
            share = 1 - self["pred_halpha_flux"] / self[name]
            return self.estimates().error(halpha=1, ratio=share)
        column = re.sub("_lum|_flux", "", str(name)) + "_err_dex"
        return self[column] if column in self and self.unit(str(name)) else None

    @cached_property
    def meta(self) -> dict[str, Any]:
        return meta_of(self.table, self.given)

    def options(self, *needs: str) -> Options:
        """As recorded. The model, cosmology and dust curve are the defaults unless in ``needs``."""
        if needs not in self._options:  # making them reads a trained model's file
            self._options[needs] = options_of(self.meta, self.given, needs)
        return self._options[needs]

    def curve(self) -> Curve:
        has_dust = "pred_ebv" in self or "pred_sfr" in self
        return self.options("dust_curve").curve if has_dust else Curve()

    def estimates(self) -> Estimates:
        halpha = np.log10(self["pred_halpha_lum"])
        means = {
            "ratio": self["pred_log_nii_halpha"],
            "excitation": self["pred_log_oiii_hbeta"],
            "halpha": halpha,
            "hbeta": halpha - np.log10(self["pred_balmer_decrement"]),
        }
        reported = self._covariances()
        covariances: dict[tuple[str, str], Any] = {
            (one, other): sum(
                _SUMS[one][a] * _SUMS[other][b] * reported[frozenset((a, b))]
                for a, b in product(_SUMS[one], _SUMS[other])
            )
            for one, other in combinations_with_replacement(_SUMS, 2)
        }
        labels = np.asarray(self.table["pred_class"]).astype(str, copy=False)
        classes = np.select([labels == name for name in CLASSES[:3]], range(3), UNCLASSIFIED)
        run = np.isfinite(means["ratio"]) * np.nan_to_num(self["pred_run"], nan=1)
        flags = np.nan_to_num(self["pred_flags"]).astype(np.int32)
        return Estimates(means, covariances, run, classes, flags, self.probabilities())

    def probabilities(self) -> np.ndarray:
        """Of SF, composite and AGN, as the result states them."""
        return np.array([self[f"pred_p_{name.lower()}"] for name in CLASSES[:3]])

    def _covariances(self) -> dict[frozenset[str], np.ndarray]:
        """For each pair of the `REPORTED` quantities, and for each with itself."""
        errors = {name: self[column] for name, column in _ERRORS.items()}
        errors["o3"] = np.nan_to_num(errors["o3"])
        errors["decrement"] = _first(errors["decrement"], errors["halpha"])
        variances = {name: error**2 for name, error in errors.items()}
        found = {frozenset([name]): variance for name, variance in variances.items()}
        columns = {pair: "pred_corr_" + "_".join(pair) for pair in combinations(REPORTED, 2)}
        if not set(columns.values()) <= set(self.table.colnames):
            return found | self._implied(variances)
        for (one, other), column in columns.items():
            found[frozenset((one, other))] = (
                np.nan_to_num(self[column]) * errors[one] * errors[other]
            )
        return found

    def _implied(self, variance: dict[str, np.ndarray]) -> dict[frozenset[str], np.ndarray]:
        """Results of formats 1 and 2 hold no correlations, so solve for them.

        [NII], O3N2 and the dereddened lines are sums, and the error of a sum gives the covariance
        of its parts. What no column gives is taken to follow through the ratio or Halpha.
        """
        of_n2, of_o3, of_halpha, of_dust = variance.values()
        of_nii = self["pred_nii6584_err_dex"] ** 2
        n2_halpha = (of_nii - of_halpha - of_n2) / 2
        of_o3n2 = (self["pred_oh_pp04_o3n2_err"] / O3N2["pp04_o3n2"].coefficients[0]) ** 2
        n2_o3 = np.nan_to_num((of_o3 + of_n2 - of_o3n2) / 2)

        curve = self.curve()
        k, k_nii = (curve.loss(line, curve.slope) for line in ("halpha", "nii6584"))
        dereddened = _first(self["pred_halpha_dered_err_dex"], self["pred_sfr_err_dex"]) ** 2
        halpha_dust = (dereddened - of_halpha - k**2 * of_dust) / (2 * k)
        halpha_dust = _first(halpha_dust, np.minimum(of_dust, of_halpha))
        nii_dust = (
            (self["pred_nii6584_dered_err_dex"] ** 2 - of_nii - k_nii**2 * of_dust) / 2 / k_nii
        )
        n2_dust = _first(nii_dust - halpha_dust, n2_halpha * halpha_dust / of_halpha)
        through_n2 = n2_o3 / of_n2
        pairs = (
            n2_o3,
            n2_halpha,
            n2_dust,
            through_n2 * n2_halpha,
            through_n2 * n2_dust,
            halpha_dust,
        )
        return dict(zip(map(frozenset, combinations(REPORTED, 2)), pairs, strict=True))


def _first(values: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), otherwise, values)
