"""Where a predicted line will fall, how bright it will be, and the chance of detecting it."""

from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import QTable
from scipy.special import ndtr

from linepredict.core.arrays import floats
from linepredict.core.lines import WAVELENGTHS
from linepredict.core.units import FLUX, conversion, parse_unit
from linepredict.errors import InputError, one_of
from linepredict.pipeline.attach import as_qtable, result_column
from linepredict.pipeline.options import Options
from linepredict.pipeline.prediction import output_columns
from linepredict.pipeline.results import input_values
from linepredict.pipeline.sources import with_keywords
from linepredict.pipeline.stored import Stored

#: The windows of the atmosphere, in Angstrom. Those of the infrared follow the filters of Keck's
#: MOSFIRE, rounded, and without the edges of H and K that water absorbs.
BANDS = {
    "optical": (3200, 9700),
    "Y": (9700, 11200),
    "J": (11500, 13500),
    "H": (14700, 18000),
    "K": (19500, 24000),
}
#: The line at whose wavelength each choice of ``line`` lies. H-alpha dominates the blend.
_LIES_AT = {"halpha": "halpha", "nii6584": "nii6584", "halpha_nii": "halpha"}


@np.errstate(all="ignore")
def follow_up(result: Any, flux_limit: Any = None, line: str = "halpha", **options: Any) -> QTable:
    """Plan the observation of a predicted line.

    Parameters
    ----------
    result : table, DataFrame or path-like
        What `predict` returned or wrote, for galaxies with redshifts.
    flux_limit : Quantity, optional
        The faintest line flux that counts as detected: one value, or one for each galaxy.
    line : {"halpha", "nii6584", "halpha_nii"}
        The last is H-alpha with both [NII] lines, as a grism or a narrow band sees it.
    **options
        Those of `predict` that say where the redshifts are, such as ``columns``, if the result is
        a CSV file or DataFrame, which does not keep them.

    Returns
    -------
    `~astropy.table.QTable`
        A row for each galaxy, in the same order, with your own columns, ``pred_flags``, and:

        - ``wavelength``: the observed wavelength in vacuum.
        - ``band``: ``optical``, ``Y``, ``J``, ``H`` or ``K``; empty where the atmosphere is opaque.
        - ``flux``, ``flux_low``, ``flux_high``: the predicted flux and its 68% interval.
        - ``p_detected``: the chance that the flux is above ``flux_limit``, whatever the band.

        What cannot be known for a galaxy is masked, as is ``p_detected`` without a limit. If a
        column of yours has one of these names, it is kept with ``_input`` appended.

    Examples
    --------
    >>> import astropy.units as u
    >>> import linepredict as lp
    >>> out = lp.predict(lp.simulate(5, redshift=(0.8, 0.9)))
    >>> plan = lp.follow_up(out, flux_limit=5e-17 * u.erg / u.s / u.cm**2)
    >>> plan["band"].tolist()
    ['J', 'J', 'J', 'J', 'J']
    """
    line = one_of("line", "nii6584" if line == "nii" else line, _LIES_AT)
    stored, name = Stored(result, **options), f"pred_{line}_flux"
    table = stored.table
    reading = stored.options() if "LPFORMAT" in table.meta else Options(**options)
    layout = reading.layout(table.columns)
    if not layout.has("redshift"):
        raise InputError(f"A follow-up needs the galaxies' redshifts.{layout.hint('redshift')}")
    for needed in name, f"pred_{_LIES_AT[line]}_err_dex":
        if needed not in stored:
            raise InputError(f"The result has no column {needed}. Predict again, with redshifts.")
    wavelength = WAVELENGTHS[_LIES_AT[line]] * (
        1 + input_values(table.columns, reading, "redshift")
    )
    inside = [(wavelength >= low) & (wavelength < high) for low, high in BANDS.values()]
    flux, dex, limit = stored[name], stored.luminosity_errors(name), _limits(table, flux_limit)
    assert dex is not None
    columns = {
        "wavelength": (wavelength, u.AA, "Observed wavelength of the line, in vacuum"),
        "band": (np.select(inside, list(BANDS), ""), None, "Window of the atmosphere, if any"),
        "flux": (flux, FLUX, "Predicted flux of the line"),
        "flux_low": (flux / 10**dex, FLUX, "16th percentile of the flux"),
        "flux_high": (flux * 10**dex, FLUX, "84th percentile of the flux"),
        "p_detected": (ndtr(np.log10(flux / limit) / dex), None, "Chance of reaching the limit"),
    }
    kept = [n for n in table.colnames if n == "pred_flags" or n not in output_columns()]
    plan = QTable(as_qtable(table[kept]), meta={"LINE": line}, copy=False)
    for own in [n for n in kept if n.lower() in columns]:
        plan.rename_column(own, f"{own}_input")
    plan.add_columns([result_column(*about) for about in columns.values()], names=list(columns))
    plan["wavelength"].info.format = ".1f"
    if np.ndim(flux_limit) == 0 and np.isfinite(limit).any():
        plan.meta["FLUXLIM"] = float(limit[0])
    return plan


def _limits(table: Any, flux_limit: Any) -> np.ndarray:
    """Each row's limit in erg/(s cm2), or NaN."""
    if flux_limit is None:
        return np.full(len(table), np.nan)
    column = with_keywords(table, {"flux_limit": flux_limit}, check=False)["flux_limit"]
    found = conversion(parse_unit(getattr(column, "unit", None)) or u.one, FLUX)
    if not found or column.ndim > 1:
        raise InputError(
            "flux_limit must be a line flux with its unit, such as 5e-17 * u.erg / u.s / u.cm**2: "
            "one value, or one for each galaxy."
        )
    (factor, logarithmic), values = found, floats(column, "flux_limit")
    values = factor * (10**values if logarithmic else values)
    usable = (values > 0) & (values < np.inf)
    if np.ndim(flux_limit) == 0 and not usable.all():
        raise InputError(f"flux_limit must be positive, not {flux_limit}.")
    return np.where(usable, values, np.nan)
