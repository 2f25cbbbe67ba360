"""One prediction: from a table's columns, through the gate and a model, to output arrays."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any
from warnings import warn

import astropy.units as u
import numpy as np
from astropy.utils.exceptions import AstropyUserWarning

from linepredict.core.arrays import LOG10_E
from linepredict.core.classes import AGN_CLASSES, CLASSES
from linepredict.core.estimates import REPORTED, Estimates
from linepredict.core.galaxies import BLOCK, Galaxies
from linepredict.core.lines import NII_6548_SHARE
from linepredict.core.measure_flags import MeasureFlag
from linepredict.core.resources import read_toml
from linepredict.errors import InputError
from linepredict.flags import Flag, mark
from linepredict.inputs.advice import column_option
from linepredict.inputs.gate import Gate
from linepredict.models.engine import Engine
from linepredict.models.model import SHIPPED
from linepredict.models.red_lines import RED_LINES
from linepredict.physics.derived import DERIVED, derive
from linepredict.pipeline.options import Options

#: The inputs that the user is told about if the table lacks them.
CORE_INPUTS = ("hbeta", "oiii5007", "log_stellar_mass", "redshift")
#: Blocks of rows are shared among at most this many threads. More would only wait for each other.
MOST_THREADS = 4
_LARGE_BYTES = 31_000_000

#: A function that is given each block's galaxies and output columns, perhaps in several threads.
Watcher = Callable[["Job", Galaxies, dict[str, np.ndarray]], None]


@cache
def output_columns() -> dict[str, tuple[Any, str]]:
    """The unit and description of each column that a prediction can add."""
    columns = read_toml("columns").items()
    return {name: (u.Unit(unit) if unit else None, text) for name, (unit, text) in columns}


class Job:
    """The prediction for one table, given as a mapping of names to columns."""

    def __init__(
        self, columns: Mapping[str, Any], options: Options, watcher: Watcher | None = None
    ) -> None:
        self.columns, self.options, self._watcher = columns, options, watcher
        self.layout = layout = options.layout(columns)
        self.engine = engine = Engine(options, self._has)
        self._check_inputs()
        wanted = engine.inputs.union(*(DERIVED[name] for name in options.derive))
        self.gate = Gate(layout, wanted, options)
        if engine.method.gives_lines:
            self.gate.check_distance(fatal=not (engine.method.gives_classes or engine.decrements))
        self._warn_of_spaxels()
        catalogue = layout.catalogue
        if options.flux_scale is not None and catalogue.maybe_total and layout.recognised:
            raise InputError(
                f"The fluxes of {catalogue.title} may be scaled to the whole galaxy already, so "
                "flux_scale would count the aperture twice. Leave it out, or confirm it with "
                f"catalogue={catalogue.name!r} (--catalogue {catalogue.name})."
            )

    def run(self) -> dict[str, np.ndarray]:
        """The output columns, with NaN where a row has no answer."""
        length = self.gate.length
        # A small table is done at once. For a large one, an empty block gives the columns' types.
        start = self._predict(slice(length if length <= BLOCK else 0))
        result = {
            name: np.empty(length, _dtype(name, start[name]))
            for name in output_columns()
            if name in start
        }

        def store(rows: slice, block: dict[str, np.ndarray] | None = None) -> None:
            for name, values in (block or self._predict(rows)).items():
                if "_class" in name:
                    _labels(name).take(values, out=result[name][rows], mode="clip")
                else:
                    result[name][rows] = values

        if length <= BLOCK:
            store(slice(None), start)
        else:
            # Once it has freed an array this large, glibc keeps a block's memory for the next block
            # instead of handing it back to the system. That saves a quarter of the time.
            np.empty(_LARGE_BYTES, np.uint8)
            with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
                list(pool.map(store, (slice(i, i + BLOCK) for i in range(0, length, BLOCK))))
        return result

    @np.errstate(all="ignore")
    def _predict(self, rows: slice) -> dict[str, np.ndarray]:
        galaxies = self.gate.read(rows)
        found = self.engine(galaxies)
        aperture = self.gate.factor("flux_scale", rows)
        if self.options.flux_scale_err:
            relative = self.gate.factor("flux_scale_err", rows, least=0) / aperture
            error = np.where(relative <= 1, LOG10_E * relative, np.nan)
            # A row whose scale has no usable error gets no luminosity, but keeps its ratios.
            found, aperture = _with_scale_error(found, np.nan_to_num(error)), aperture + 0 * error
        scale = aperture if galaxies.rescale is None else aperture * galaxies.rescale
        columns = _lines(galaxies, found, aperture, scale)
        columns |= derive(galaxies, found, scale, self.options)
        mark(columns["pred_flags"], Flag.BAD_FLUX_SCALE, np.isnan(aperture))
        if self.options.magnification:
            # The gate took the lens out of the lines, but fluxes are returned as observed.
            magnification = self.gate.factor("magnification", rows)
            columns |= {n: x * magnification for n, x in columns.items() if n.endswith("_flux")}
        if self._watcher:
            self._watcher(self, galaxies, columns)
        return columns

    def _has(self, name: str) -> bool:
        layout = self.layout
        if name in RED_LINES and layout.has(name) and not self.options.use_measured:
            # Measured red lines only check the prediction here, so a missing unit is no error.
            try:
                layout.source(name)
            except InputError:
                return False
        return layout.has(name) or (name == "oii3726" and layout.has("oii"))

    def _check_inputs(self) -> None:
        engine, layout, options = self.engine, self.layout, self.options
        method, model, run = engine.method, options.model, options.run
        if options.use_measured and not engine.red_lines:
            raise InputError(
                f"use_measured needs a column of H-alpha or [NII].{layout.hint('halpha')}"
            )
        if options.scheme == "kewley2013" and not (
            layout.has("redshift") or layout.has("distance")
        ):
            raise InputError(
                f"The scheme kewley2013 needs redshifts. Pass {column_option('redshift')}."
            )
        without_lines = method.gives_classes or engine.decrements or model.classifier
        if method.gives_lines or (without_lines and not (run and method.needs)):
            return
        if run or not (model.network or model.name in SHIPPED):
            choices = method.needs or [p.inputs for p in model.predictors]
            needs = min(([n for n in inputs if not self._has(n)] for inputs in choices), key=len)
            problem = f"Run {run}" if run else f"The model {model.name!r}"
            problem += f" needs {', '.join(needs)}, which the table does not have."
        else:
            needs = [name for name in CORE_INPUTS if not layout.has(name)]
            problem = f"The table has no column for {', '.join(needs)}, and no other usable line."
        raise InputError(problem + layout.hint(needs[0]))

    def _warn_of_spaxels(self) -> None:
        measured = self.gate.measure_flags()
        if measured is not None and (measured & MeasureFlag.SPAXEL.value).any():
            warn(
                "These are spaxels of a cube, but the calibrations are for whole galaxies: "
                "spaxels get a false dust gradient, and their SFRs add up to half of the true "
                "one. Sum the cube over the galaxy, and predict from that spectrum.",
                AstropyUserWarning,
                stacklevel=2,
            )


def _with_scale_error(found: Estimates, dex: np.ndarray | float) -> Estimates:
    """An error of the flux scale moves all lines together, and so cancels in every ratio."""
    pairs = ("halpha", "halpha"), ("halpha", "hbeta"), ("hbeta", "hbeta")
    variance = np.full(len(found.run), dex) ** 2
    wider = {pair: found.covariance(*pair) + variance for pair in pairs}
    return replace(found, covariances=found.covariances | wider)


def _dtype(name: str, values: np.ndarray) -> np.dtype:
    if "_class" in name:
        return _labels(name).dtype
    return np.dtype(np.float64) if values.dtype.kind == "f" else values.dtype


def _labels(name: str) -> np.ndarray:
    return AGN_CLASSES if name == "pred_agn_class" else CLASSES


def _lines(
    galaxies: Galaxies, found: Estimates, aperture: np.ndarray | float, scale: np.ndarray | float
) -> dict[str, np.ndarray]:
    halpha, nii = 10**found.halpha, 10 ** (found.halpha + found.ratio)
    decrement, y = found.decrement, found.excitation
    values = {"n2": found.ratio, "o3": y, "halpha": found.halpha, "decrement": decrement}
    # An error is as missing as its value.
    errors = {name: found.error(**terms) + 0 * values[name] for name, terms in REPORTED.items()}
    covariances = {
        (a, b): found.between(REPORTED[a], REPORTED[b]) for a, b in combinations(REPORTED, 2)
    }
    # In TE14's formulae a strong line has no variance, but its measurement has. The formula's
    # scatter holds that noise already, so it must not widen the error of O3N2.
    if (exact := errors["o3"] == 0).any():
        noise = sum(galaxies.variances.get(name, 0.0) for name in ("oiii5007", "hbeta"))
        noise = exact * np.fmin(np.fmax(noise, 0), 1)
        errors["o3"] += np.sqrt(noise)
        covariances["n2", "o3"] += np.minimum(noise / 2, errors["o3"] * errors["n2"])
    columns = {
        "pred_halpha_lum": halpha * scale,
        "pred_nii6584_lum": nii * scale,
        "pred_halpha_err_dex": errors["halpha"],
        "pred_nii6584_err_dex": found.error(halpha=1, ratio=1) + 0 * nii,
        "pred_log_nii_halpha": found.ratio,
        "pred_log_nii_halpha_err": errors["n2"],
        "pred_log_oiii_hbeta": y,
        "pred_log_oiii_hbeta_err": errors["o3"],
        "pred_balmer_decrement": 10**decrement,
        "pred_balmer_decrement_err_dex": errors["decrement"],
        "pred_class": found.classes,
        "pred_run": found.run,
    }
    for (one, other), covariance in covariances.items():
        columns[f"pred_corr_{one}_{other}"] = covariance / (errors[one] * errors[other] + 1e-20)
    if galaxies.area is not None:
        to_flux = aperture / galaxies.area
        halpha, nii = halpha * to_flux, nii * to_flux
        columns |= {"pred_halpha_flux": halpha, "pred_nii6584_flux": nii}
        columns["pred_halpha_nii_flux"] = halpha + (1 + NII_6548_SHARE) * nii
    if found.decrement_from_widths is not None:
        columns["pred_balmer_decrement_ew"] = 10**found.decrement_from_widths
    if found.probabilities is not None:
        kinds = ("pred_p_sf", "pred_p_composite", "pred_p_agn", "pred_p_seyfert")
        columns |= dict(zip(kinds, found.probabilities, strict=True))
    return columns
