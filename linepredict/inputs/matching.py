"""Which column serves each input. Where that is in doubt, the user is asked."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column

from linepredict.core import names
from linepredict.core.arrays import Numbers
from linepredict.core.column_names import ColumnNames, fold, words_in
from linepredict.core.distance import PAPER, sphere
from linepredict.core.line_names import read_line_name
from linepredict.core.units import bracketed_unit, conversion, is_unit, line_conversion, parse_unit
from linepredict.errors import InputError, one_of, suggestion
from linepredict.inputs import advice, catalogues
from linepredict.inputs.advice import column_option
from linepredict.inputs.catalogues import PLAIN

SENTINELS = (-99.0, -99.9, -99.99, -999.0, -999.9, -9999.0, -99999.0)
#: Names under which a redshift serves unasked, beside our own.
REDSHIFTS = ("z", "z_spec", "zspec", "spec_z", "specz")
#: A metallicity is below the first of these, as a mass fraction, or above the second, as O/H.
_METALLICITIES = (0.06, 7.0)
#: Words beside z that make a column something other than a redshift.
_NO_REDSHIFT = re.compile(r"err|^e |unc|sig|ivar|conf|prob|qual|mag|flux|band|form|min|max|sun|met")
#: The share by which two columns may differ and be one quantity, or rough versions of one.
_SAME, _ROUGHLY = 0.02, 0.5
#: Columns are compared on so many rows.
_SAMPLE_ROWS = 2000


class ColumnChoice:
    """A column named in ``columns`` serves. Otherwise all that could serve an input must agree."""

    def __init__(
        self,
        table: Mapping[str, Any],
        columns: Mapping[str, str | None] | None = None,
        catalogue: str | None = None,
        flux_unit: Any = None,
        units: Mapping[str, Any] | None = None,
    ) -> None:
        #: The table's columns, and those that are worked out from several of them.
        self.table = dict(table)
        self.names = ColumnNames(table)
        self.chosen = {one_of("input", n, names.INPUTS): c for n, c in (columns or {}).items()}
        self.units = {one_of("input", name, names.INPUTS): v for name, v in (units or {}).items()}
        self.flux_unit = parse_unit(flux_unit)
        if flux_unit is not None and not line_conversion(self.flux_unit):
            raise InputError(
                f"flux_unit (--flux-unit) is {str(flux_unit)!r}, which is neither a line flux nor "
                "a luminosity. Write it like '1e-17 erg / (s cm2)' or 'erg / s'."
            )
        self._numbers: dict[str, Numbers] = {}
        self._taken = {
            self.column(c) for each in self.chosen.values() if each for c in self.parts(each)
        }
        #: Whether the columns, and not the user, said which catalogue this is.
        self.recognised = catalogue is None
        self.catalogue = (
            catalogues.named(catalogue) if catalogue else catalogues.recognise(tuple(table))
        )
        self._fluxes = self._spelt_otherwise()
        named = {"redshift", *self.chosen, *self.catalogue.columns, *self._fluxes}
        possible = (name for name in names.VALUES if name in named or name in self.names)
        self.found = {name: column for name in possible if (column := self._find(name))}
        self._choose_masses()
        if self.catalogue is PLAIN and "redshift" not in self.chosen:
            self._check_bare_z()
        if self.found.keys().isdisjoint((*names.LINES, *names.WIDTHS)):
            advice.refuse_a_row_for_each_line(self)

    def numbers(self, column: str) -> Numbers:
        if column not in self._numbers:
            numbers = Numbers.of(self.table[column], column)
            if (shape := numbers.data.shape)[1:]:
                raise InputError(f"{column!r} has the shape {shape}; it needs one number per row.")
            self._numbers[column] = numbers
        return self._numbers[column]

    def floats(self, column: str, rows: Any = ..., sentinels: Collection[float] = ()) -> np.ndarray:
        """A column's numbers, with NaN for masks and sentinels."""
        values = self.numbers(column).floats(rows)
        low = np.flatnonzero(values <= -1)
        if low.size:
            marks = np.array([*SENTINELS, *sentinels], np.float32)
            values[low[np.isin(values[low].astype(np.float32), marks)]] = np.nan
        return values

    def sample(self, column: str) -> np.ndarray:
        numbers = self.numbers(column)
        return numbers.floats(slice(None, None, len(numbers.data) // _SAMPLE_ROWS + 1))

    def holds_linear_masses(self, column: str) -> bool:
        """No logarithm of a mass comes near 10,000, nor does a sentinel for one."""
        return bool((self.sample(column) > 1e4).any())

    def column(self, name: str) -> str:
        """The column that a user named."""
        column = self.names.find(name)
        if column is None:
            raise InputError(f"The table has no column {name!r}.{suggestion(name, self.names.all)}")
        return column

    def parts(self, choice: str) -> list[str]:
        """A user's choice of a column, or of two with a comma between them."""
        return [choice] if choice in self.names else [each.strip() for each in choice.split(",", 1)]

    def derive(self, name: str, values: np.ndarray, like: str) -> str:
        """Add a column that is worked out from others, in the unit of the column ``like``."""
        self.table[name] = Column(values, unit=self.unit_of("", like), copy=False)
        return name

    def unit_of(self, name: str, column: str) -> Any:
        """The unit that the user, the column or its name states for an input."""
        unit = parse_unit(self.units.get(name, getattr(self.table[column], "unit", None)))
        in_name = bracketed_unit(column)[1]
        return parse_unit(in_name) if unit is None and is_unit(in_name) else unit

    def has(self, name: str) -> bool:
        return name in self.found or name.removeprefix("log_") in self.found

    def is_keyword(self, name: str) -> bool:
        return name in self.table and self.table[name].info.description == names.KEYWORD

    def hint(self, name: str) -> str:
        """Sentences that say how to supply a missing input, as exactly as the table allows."""
        return f"{self.lookalikes()} {advice.about_unused(self) or f'Pass {column_option(name)}.'}"

    def lookalikes(self) -> str:
        """Name the catalogues that share a line's column with a table that is none of them."""
        known = catalogues.catalogues().values() if self.catalogue is PLAIN else ()
        similar = [entry for entry in known if not entry.refusal and entry.lines_among(self.names)]
        question = f" Is this a published catalogue? {catalogues.choose_among(similar)}"
        return question if similar else ""

    def line_inputs(self, column: str) -> tuple[str, ...]:
        """The inputs that a column's name may mean. One part of a doublet settles the other."""
        inputs = read_line_name(column).inputs
        if column[:2] in ("f_", "l_") and column[2:] in self.table:  # VizieR's flags and limits
            return ()
        if len(inputs) > 1:
            doublet, part = sorted(inputs)
            present = (
                each[0] for c in self.names.all if len(each := read_line_name(c).inputs) == 1
            )
            if any(other[:-4] == doublet and other != part for other in present):
                return (part,)
        # Whoever uses LEGA-C's name for the doublet means the doublet.
        return inputs[:1] if fold(column) == "oii_3727_flux" else inputs

    @np.errstate(invalid="ignore")
    def catalogues_column(self, spellings: list[str]) -> list[str]:
        """The columns for the first of a catalogue's spellings that the table has."""
        for spelling in spellings:
            terms = catalogues.terms(spelling)
            if all(column in self.names for column in terms):
                if spelling in terms:
                    return self.names.matches(spelling)
                total = sum(factor * self.floats(self.column(c)) for c, factor in terms.items())
                return [self.derive(spelling, np.asarray(total), self.column(next(iter(terms))))]
        return []

    def _spelt_otherwise(self) -> dict[str, list[str]]:
        """The columns whose names leave no doubt that they hold a line's flux."""
        fluxes: dict[str, list[str]] = {}
        if not self.recognised or self.catalogue is not PLAIN or "measure_flags" in self.names:
            return fluxes
        # Without a unit they are asked about, but only if the table has no other lines.
        needed = not any(name in self.names or name in self.chosen for name in names.BLUE_LINES)
        for column in self.names.all:
            if read_line_name(column).is_flux and len(inputs := self.line_inputs(column)) == 1:
                unit = self.unit_of(inputs[0], column)
                if line_conversion(unit) or (unit is None and (needed or self.flux_unit)):
                    fluxes.setdefault(inputs[0], []).append(column)
        return fluxes

    def _find(self, name: str) -> str | None:
        if name in self.chosen:
            return self.column(column) if (column := self.chosen[name]) else None
        if self.is_keyword(name):
            return name
        own = [] if name in map(fold, self.catalogue.ignored) else self.names.matches(name)
        # Most people who write OIII mean 5007 alone, so only our own spelling stands for the sum.
        own = [c for c in own if name not in ("oiii", "ew_oiii") or c.startswith(name)]
        theirs = self.catalogues_column(self.catalogue.spellings(name))
        if name == "redshift":
            usual = [column for z in REDSHIFTS for column in self.names.matches(z)]
            theirs = [c for c in theirs if not self._is_band(c)] or [
                c for c in usual if not self._is_band(c)
            ]
        candidates = dict.fromkeys([*own, *theirs, *self._fluxes.get(name, ())])
        free = [column for column in candidates if column not in self._taken]
        # What `measure` found is the last word, whatever was joined to it.
        return free[0] if free and "measure_flags" in self.names else self.only(name, free)

    def _is_band(self, column: str) -> bool:
        """Beside the other SDSS bands z is a magnitude, unless it is a catalogue's and small."""
        if str(self.unit_of("redshift", column)).startswith("mag"):
            return True
        if fold(column) != "z" or not ("r" in self.names or "i" in self.names):
            return False
        if self.catalogue is PLAIN and all(band in self.names for band in "gri"):
            return True
        return bool(
            (self.sample(column) > 10).any() and not (np.abs(self.sample(column)) < 7).any()
        )

    def only(self, name: str, candidates: list[str]) -> str | None:
        """The first of the columns that could serve an input, unless another disagrees."""
        share = _SAME / 10 if name in names.LOG_MASSES else _SAME
        for other in candidates[1:]:
            if _differ(self.sample(candidates[0]), self.sample(other), share):
                raise _question(name, candidates[0], other)
        return candidates[0] if candidates else None

    def _choose_masses(self) -> None:
        for linear, log in names.ALTERNATIVES.items():
            if linear not in self.found or log not in self.found:
                continue
            if linear in self.chosen and log in self.chosen:
                raise InputError(f"Both {linear} and {log} are given. Pass only one.")
            if linear not in self.chosen and log not in self.chosen:
                one, other = self.sample(self.found[log]), self.sample(self.found[linear])
                with np.errstate(over="ignore"):
                    if _differ(10**one, other, 3 * _SAME) and _differ(one, other, 0):
                        raise _question(log, self.found[log], self.found[linear], linear)
            del self.found[log if linear in self.chosen else linear]

    def _check_bare_z(self) -> None:
        """Z is also the metallicity, which any other measure of the distance gives away."""
        z = self.found.get("redshift")
        if z is None or words_in(z) != ("z",):
            return
        for other in self.names.all:
            if other != z and self._rivals(z, other):
                raise _question("redshift", z, other)
        column = self.found.get("distance")
        unit = column and self.unit_of("distance", column)
        if column and unit is not None and (found := conversion(unit, u.cm)):
            (factor, logarithmic), values, redshifts = found, self.sample(column), self.sample(z)
            stated = sphere(factor * (10**values if logarithmic else values))
            area = PAPER.area(np.where(redshifts > 0, redshifts, np.nan))
            if (area > 0).any() and _differ(np.sqrt(area), np.sqrt(stated), _ROUGHLY):
                raise InputError(
                    f"{z!r} and {column!r} give very different distances. If {z!r} is the "
                    f"redshift, pass {column_option('redshift', z)}; if not, pass "
                    f"{column_option('redshift', None)}."
                )

    def _rivals(self, z: str, other: str) -> bool:
        """Whether another column may be the redshift, and disagrees with ``z``."""
        words = words_in(other)
        well_known = advice.OTHER_REDSHIFTS.fullmatch("".join(words))
        if not well_known and (words[:1] != ("z",) or _NO_REDSHIFT.search(" ".join(words))):
            return False
        try:
            own, rival = self.sample(z), self.sample(other)
        except InputError:  # it holds no numbers
            return False
        # A name such as Z_MOSFIRE counts only if the values speak for it too. Flags are whole.
        like_metals = not ((own > _METALLICITIES[0]) & (own < _METALLICITIES[1])).any()
        like_redshifts = (rival[rival > 0] % 1 > 0).any() and not (rival > _METALLICITIES[1]).any()
        return bool(well_known or (like_metals and like_redshifts)) and _differ(
            own, rival, _ROUGHLY
        )


def _differ(one: np.ndarray, other: np.ndarray, share: float) -> bool:
    """Whether two columns differ in most of the rows where both are positive."""
    both = (one > 0) & (other > 0) & np.isfinite(one + other)
    low, high = np.minimum(one, other)[both], np.maximum(one, other)[both]
    if not both.any():
        # The first would lose every row that the other has.
        return bool((other > 0).any())
    return bool(np.mean(low < (1 - share) * high) > 0.5)


def _question(name: str, one: str, other: str, others_name: str = "") -> InputError:
    return InputError(
        f"Both {one!r} and {other!r} could be {name}, and they differ. Pass "
        f"{column_option(name, one)} or {column_option(others_name or name, other)}."
    )
