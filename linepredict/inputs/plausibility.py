"""What a user should hear about a table as a whole: how it is read, and whether it is plausible."""

import re
from collections.abc import Iterator
from contextlib import suppress
from warnings import warn

import numpy as np
from astropy import log
from astropy.utils.exceptions import AstropyUserWarning

from linepredict.core import names
from linepredict.core.galaxies import Galaxies
from linepredict.errors import InputError
from linepredict.inputs.advice import about_unused, column_option
from linepredict.inputs.gate import Gate
from linepredict.inputs.layout import Source

#: A table is judged by the medians of at most this many rows.
_SAMPLE_ROWS = 1000
#: A table with fewer rows is not judged.
_FEWEST_ROWS = 5
#: The range, in dex, by which a table's median Hbeta may differ from `_usual_hbeta`.
_TOO_FAINT, _TOO_BRIGHT = -1.3, 1.4
#: Starbursts lie up to 2 dex above it. They have a log [OIII]/Hbeta beyond this.
_STARBURST_RATIO = 0.5
#: So the limit rises by this many dex for each dex of [OIII]/Hbeta beyond that.
_PER_EXCITATION = 4.0
#: Where [OIII]/Hbeta is unknown, the limit is this.
_TOO_BRIGHT_WITHOUT_RATIO = 2.1
#: The scatter of single galaxies, in dex, which widens the limits for a small table.
_SCATTER = 0.5
#: Without distances, both limits are this many dex wider.
_WITHOUT_DISTANCE = 1.3
#: The lines that stand in for Hbeta, and their usual log ratios to it.
_OVER_HBETA = {"hbeta": 0, "oiii5007": 0, "oii": 0.4, "oii3726": 0.1, "halpha_nii": 0.7}

#: The range of logarithms of fluxes in erg/s/cm2 or W/m2, and of luminosities in erg/s.
_LOG_FLUXES, _LOG_LUMINOSITIES = (-23, -10), (36, 45)
#: The least median log ratio of a strong line to a weaker one, well below any real sample's.
_LEAST_RATIOS = {
    "halpha/hbeta": 0.25,
    "halpha/nii6584": -0.25,
    "oiii5007/oiii4959": 0.15,
    "hbeta/hgamma": 0.0,
    "hbeta/hdelta": 0.0,
    "oiii5007/neiii3869": 0.0,
}
#: Galaxies below this log mass have [OIII] above Hbeta.
_DWARF_MASS = 9.3
#: So have those beyond this redshift, unless they are above this log mass.
_EARLY_REDSHIFT, _MASSIVE = 1.3, 10.3
#: A median log [OIII]/Hbeta below this, among such galaxies, suggests that the lines are swapped.
_LEAST_EXCITATION = -0.1
#: Between these log masses, [OIII]/Hbeta and mass have a correlation of -0.3 to -0.7.
_TREND_MASSES = (8.5, 10.0)
#: A correlation counts as rising if it is above this value, and this many sigma.
_RISING, _TREND_SIGMA = 0.2, 3.0
_FEWEST_FOR_TRENDS = 15
#: The range of the median of each property.
_RANGES = {"redshift": (0, 15), "log_stellar_mass": (5, 12.3), "dn4000": (0.5, 3), "g_r": (-1, 1.5)}
_LIKE_AN_ERROR = re.compile(r"(?i)^(?!pred_).*(err|unc|ivar|sig|std|rms|noise|^e_|s/?nr?(_|$))")
_JUDGED = {*_OVER_HBETA, *_RANGES, *(line for pair in _LEAST_RATIOS for line in pair.split("/"))}


def review(gate: Gate) -> None:
    """Log a recognised catalogue, and warn of lines without errors and of an implausible table."""
    layout = gate.layout
    if layout.recognised and layout.catalogue.title:
        log.info(f"Reading the table as {layout.catalogue.title}; catalogue='none' would not.")
    warn_of_faults(gate)


def warn_of_faults(gate: Gate) -> None:
    warn_of_implausible(gate)
    for message in filter(None, (_without_errors(gate), about_unused(gate.layout), _lensing(gate))):
        warn(message, AstropyUserWarning, stacklevel=2)


def warn_of_implausible(gate: Gate) -> None:
    """Judge the values. Lines that are plainly ratios are refused."""
    _refuse_ratios(gate)
    for message in filter(None, (_like_limits(gate), _implausible(gate))):
        warn(message, AstropyUserWarning, stacklevel=2)


def _own_lines(gate: Gate) -> dict[str, Source]:
    """The lines that follow no catalogue's conventions, and did not come as keywords."""
    lines = ((name, source) for name, source in gate.sources.items() if name in names.LINES)
    return {n: s for n, s in lines if not (s.catalogue.title or gate.layout.is_keyword(n))}


def _without_errors(gate: Gate) -> str:
    layout, sources = gate.layout, gate.sources
    lines = [name for name in names.LINES if name in sources and sources[name].error is None]
    lines = [n for n in lines if not (f"{n}_err" in layout.chosen or layout.is_keyword(n))]
    if not lines:
        return ""
    used = {source.error.column for source in sources.values() if source.error}
    spare = [c for c in layout.names.all if _LIKE_AN_ERROR.search(c) and c not in used][:4]
    return (
        f"No error column was found for {', '.join(lines)}, so noise counts as a detection. "
        f"Pass {column_option(f'{lines[0]}_err')}"
        + (f", perhaps with one of {', '.join(spare)}" if spare else "")
        + f". If the table has no errors, pass {column_option(f'{lines[0]}_err', None)}."
    )


def _lensing(gate: Gate) -> str:
    """Nothing in a table says whether its lines are corrected for a lens already."""
    magnification = gate.options.magnification
    if magnification is None and (column := gate.layout.names.find("magnification")):
        return (
            f"The column {column!r} is not used. If the lines are still magnified, pass "
            f"magnification={column!r} (--magnification). If not, pass magnification=1."
        )
    lines = (source for name, source in gate.sources.items() if name in names.LINES)
    if magnification not in (None, 1) and not all(source.is_flux for source in lines):
        return (
            "The lines are luminosities. Like fluxes, they are taken to be still magnified, and "
            "are divided by the magnification. If they are corrected already, leave that out."
        )
    return ""


def _refuse_ratios(gate: Gate) -> None:
    lines = {name: source.value.column for name, source in _own_lines(gate).items()}
    for name in {"hbeta", "halpha"} & set(lines) if gate.length > 2 else ():
        values = {line: gate.layout.sample(column) for line, column in lines.items()}
        levels = {line: np.unique(each[each > 0]).tolist() for line, each in values.items()}
        is_constant = levels[name] in ([1], [10], [100], [1000]) and (values[name] > 0).sum() > 2
        if is_constant and max(map(len, levels.values())) > 1:
            raise InputError(
                f"{lines[name]!r} is {levels[name][0]:g} in every row, so the lines are ratios to "
                f"{name}, and not fluxes. Scale each row to that galaxy's flux of {name}. If the "
                "lines are dereddened too, pass dereddened_by (--dereddened-by)."
            )


def _like_limits(gate: Gate) -> str:
    for source in () if gate.options.negative_errors else _own_lines(gate).values():
        if source.error and (errors := gate.layout.numbers(source.error.column)):
            rows, column = np.flatnonzero(errors.data < 0), source.value.column
            if rows.size and (gate.layout.floats(column, rows)[errors.floats(rows) < 0] > 0).any():
                return (
                    f"{column!r} has positive values with negative errors, which look like upper "
                    "limits but count as not observed. If they are limits, pass "
                    "negative_errors='limits' (--negative-errors limits), and their number of "
                    "sigma as limit_sigma (--limit-sigma). If not, pass negative_errors='missing'."
                )
    return ""


@np.errstate(all="ignore")
def _implausible(gate: Gate) -> str:
    if gate.length < _FEWEST_ROWS:
        return ""
    # Lines that the model does not need can show a swap, if they can be read.
    if extra := {name for name in _JUDGED - set(gate.sources) if gate.layout.has(name)}:
        with suppress(InputError):
            wider = Gate(gate.layout, {*gate.sources, *extra}, gate.options)
            wider.read(slice(0))
            gate = wider
    rows = slice(None, None, gate.length // _SAMPLE_ROWS + 1)
    galaxies = gate.read(rows)
    found = [*_logarithms(gate, rows)] or [*_properties(galaxies)] or [*_brightness(galaxies)]
    found += [*_swaps(galaxies), *_signs(galaxies)]
    return f"The table as a whole is implausible. {' '.join(found)}" if found else ""


def _median(values: np.ndarray) -> float:
    """NaN, which is beyond no limit, if there are too few."""
    values = np.sort(values[np.isfinite(values)])
    return float(values[len(values) // 2]) if len(values) >= _FEWEST_ROWS else np.nan


def _logarithms(gate: Gate, rows: slice) -> Iterator[str]:
    for name, source in gate.sources.items():
        if name not in names.LINES or source.value.logarithmic:
            continue
        stored = gate.layout.floats(source.value.column, rows)
        stored = stored[np.isfinite(stored) & (stored != 0)]
        if len(np.unique(stored)) < _FEWEST_ROWS:
            continue
        for (low, high), unit in (_LOG_FLUXES, "erg/(s cm2)"), (_LOG_LUMINOSITIES, "erg/s"):
            if np.mean((stored > low) & (stored < high)) > 0.95:
                yield (
                    f"{source.value.column!r} looks like logarithms. If so, give the lines a unit "
                    f"such as 'dex({unit})' with flux_unit= (--flux-unit)."
                )
                return


def _properties(galaxies: Galaxies) -> Iterator[str]:
    for name, (low, high) in _RANGES.items():
        values = galaxies.get(name)
        median = _median(values)
        if median == 0 and not np.nanmax(np.abs(values)):
            remedy = column_option(name, None)
            yield f"{name} is 0 throughout. If that stands for missing, pass {remedy}."
        elif median < low or median > high:
            yield f"The median {name} is {median:.3g}: check its column and unit."


def _usual_hbeta(galaxies: Galaxies) -> np.ndarray:
    """In surveys from z = 0.02 to 3, the median of log L(Hbeta) is within 0.3 dex of this."""
    beyond_z01 = 0 if galaxies.area is None else np.log10(galaxies.area) - 55.4
    return 39.8 + 0.3 * np.nan_to_num(galaxies.get("log_stellar_mass") - 10) + 0.55 * beyond_z01


def _brightness(galaxies: Galaxies) -> Iterator[str]:
    usual, margin = _usual_hbeta(galaxies), _WITHOUT_DISTANCE * (galaxies.area is None)
    margin += _SCATTER / np.sqrt(len(galaxies))
    excesses = (_median(galaxies.get(line) - over - usual) for line, over in _OVER_HBETA.items())
    excess = next((each for each in excesses if np.isfinite(each)), np.nan)
    excitation = _median(galaxies.get("oiii5007/hbeta")) - _STARBURST_RATIO
    brightest = _TOO_BRIGHT + _PER_EXCITATION * max(excitation, 0)
    brightest = _TOO_BRIGHT_WITHOUT_RATIO if np.isnan(excitation) else brightest
    if excess < _TOO_FAINT - margin or excess > brightest + margin:
        yield (
            f"Its lines are about {float(f'{10 ** abs(excess):.1g}'):g} times "
            f"{'brighter' if excess > 0 else 'fainter'} than is usual for such masses and "
            "redshifts. The likely cause is a wrong flux unit: check flux_unit= (--flux-unit) "
            "and the catalogue, and that the fluxes are no logarithms."
        )


def _swaps(galaxies: Galaxies) -> Iterator[str]:
    if sign := _sign_of_blue_swap(galaxies):
        yield f"{sign}: are hbeta and oiii5007 swapped?"
        return
    for pair, least in _LEAST_RATIOS.items():
        if (median := _median(galaxies.get(pair))) < least:
            yield f"The median {pair} is only {10**median:.2g}: are lines swapped?"


def _sign_of_blue_swap(galaxies: Galaxies) -> str:
    """Either of Hbeta and [OIII] may be the stronger, so only their behaviour can tell."""
    ratio, decrement = galaxies.get("oiii5007/hbeta"), galaxies.get("halpha/hbeta")
    mass, z = galaxies.get("log_stellar_mass"), galaxies.get("redshift")
    excited = ratio[(mass < _DWARF_MASS) | ((z > _EARLY_REDSHIFT) & ~(mass > _MASSIVE))]
    if np.isfinite(excited).sum() >= _FEWEST_FOR_TRENDS and _median(excited) < _LEAST_EXCITATION:
        return "Its dwarfs or distant galaxies have [OIII] below Hbeta"
    rows = np.isfinite(ratio) & (mass > _TREND_MASSES[0]) & (mass < _TREND_MASSES[1])
    if rows.sum() >= _FEWEST_FOR_TRENDS:
        trend = np.corrcoef(mass[rows], ratio[rows])[0, 1]
        if trend > max(_RISING, _TREND_SIGMA / np.sqrt(rows.sum())):
            return "[OIII]/Hbeta rises with mass where it should fall"
    rows = np.isfinite(ratio + decrement)
    if rows.sum() >= _FEWEST_FOR_TRENDS:
        about_oiii, about_hbeta = (
            _median(np.abs(x - _median(x))) for x in (decrement - ratio, decrement)
        )
        if 2 * about_oiii < about_hbeta:
            return "Halpha follows [OIII] far more closely than Hbeta"
    return ""


def _signs(galaxies: Galaxies) -> Iterator[str]:
    """An EW that is negative where its line is detected follows the other convention."""
    for name in names.BLUE_LINES:
        if (width := galaxies.linear.get(f"ew_{name}")) is not None:
            shown = width[np.isfinite(galaxies.get(name))] if name in galaxies.values else width
            shown = shown[np.isfinite(shown)]
            if len(shown) >= _FEWEST_ROWS and np.mean(shown < 0) > 0.8:
                yield f"ew_{name} is negative nearly throughout, but emission must be positive."
                return
