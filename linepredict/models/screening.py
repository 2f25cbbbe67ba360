"""Hold each row against the range of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from linepredict.core.distance import area_within
from linepredict.core.galaxies import WEAK, Galaxies
from linepredict.flags import Flag, mark

# If one of these is absurd, the row's units or identity are in doubt. Any other input may be
# garbage alone, as [OII] is at the edge of a spectrum, and the row can do without it.
_ESSENTIAL = ("redshift", "log_stellar_mass", "log_fibre_mass", "hbeta", "oiii5007")
_LIMIT_SIGMA = 3.0


def screen(
    galaxies: Galaxies,
    limits: Mapping[str, Sequence[float]],
    drop: bool = True,
    weighs: bool = False,
) -> tuple[Galaxies, np.ndarray]:
    """The galaxies with flags for what is beyond the limits, and the rows that lost an input.

    If ``drop``, absurd inputs that can be spared are taken out. For a model that ``weighs`` lines
    by their errors, no line is absurd for being faint beside a weak one, which may be a fluke.
    """
    flags, values, linear = galaxies.flags.copy(), dict(galaxies.values), dict(galaxies.linear)
    galaxies = replace(galaxies, flags=flags, values=values, linear=linear)
    dropped = np.zeros(len(galaxies), bool)
    for name, (lowest, low, high, highest) in limits.items():
        parts = name.split("/")
        if name == "redshift" and galaxies.area is not None:
            # Areas, so that a distance is held to the same limits.
            mark(flags, Flag.HIGH_REDSHIFT, galaxies.area > area_within(high))
            mark(flags, Flag.TOO_DISTANT, galaxies.area > area_within(highest))
        elif all(part in values for part in parts):
            value = galaxies.get(name)
            for part in galaxies.undetected.keys() & parts & galaxies.errors.keys() if drop else ():
                linear[part] = _without_absurd_limits(galaxies, part, parts, lowest, highest)
            unusual = (value < low) | (value > high)
            if not unusual.any():
                continue
            absurd = (value < lowest) | (value > highest)
            if weighs and parts[1:] and parts[1] in galaxies.variances:
                absurd &= (value > highest) | ~(galaxies.variances[parts[1]] > WEAK)
            if drop and parts[0] not in _ESSENTIAL:
                for arrays in values, linear:
                    if parts[0] in arrays:
                        arrays[parts[0]] = np.where(absurd, np.nan, arrays[parts[0]])
                dropped |= absurd
                unusual &= ~absurd
            else:
                mark(flags, Flag.OUT_OF_RANGE, absurd)
            mark(flags, Flag.BEYOND_CALIBRATION, unusual)
    return galaxies, dropped


def _without_absurd_limits(
    galaxies: Galaxies, name: str, parts: list[str], lowest: float, highest: float
) -> np.ndarray:
    """An undetected line was not really measured if no galaxy could hide within its error."""
    fluxes, rows = galaxies.linear[name], np.flatnonzero(galaxies.undetected[name])
    limit = np.log10(np.abs(fluxes[rows]) + _LIMIT_SIGMA * galaxies.errors[name][rows])
    top, *bottom = (limit if part == name else galaxies.values[part][rows] for part in parts)
    absurd = rows[top - sum(bottom) < lowest if name == parts[0] else top - limit > highest]
    if absurd.size:
        (fluxes := fluxes.copy())[absurd] = np.nan
    return fluxes
