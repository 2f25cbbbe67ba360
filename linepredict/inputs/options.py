"""The options that say how a table is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from numbers import Real
from typing import Any

from linepredict.core.distance import Distances
from linepredict.errors import InputError, one_of
from linepredict.inputs.layout import Layout
from linepredict.physics.dust import TO_KROUPA, Curve


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """See `linepredict.predict` for the meaning of each."""

    columns: Mapping[str, str | None] | None = None
    catalogue: str | None = None
    flux_unit: Any = None
    units: Mapping[str, Any] | None = None
    cosmology: Any = None
    min_snr: float = 3.0
    limit_sigma: float = 3.0
    imf: str = "kroupa"
    dereddened_by: str | None = None
    dust_curve: Any = "CCM89"
    ebv: Any = None
    magnification: Any = None
    negative_errors: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.min_snr, Real) and 0 <= self.min_snr < inf):
            raise InputError(f"min_snr must be a number of 0 or more, not {self.min_snr!r}.")
        if not (isinstance(self.limit_sigma, Real) and 0 < self.limit_sigma < inf):
            raise InputError(f"limit_sigma must be a positive number, not {self.limit_sigma!r}.")
        if not isinstance(self.dereddened_by, str | None):
            raise InputError("dereddened_by must be the name of a column that holds E(B-V).")
        if isinstance(self.ebv, Real) and 0 <= float(self.ebv) <= 10:
            object.__setattr__(self, "ebv", float(self.ebv))
        elif not isinstance(self.ebv, str | None):
            raise InputError("ebv must be a number from 0 to 10, or the name of a column.")
        self.check_factor("magnification")
        if self.negative_errors is not None:
            one_of("meaning of negative errors", self.negative_errors, ("limits", "missing"))
        object.__setattr__(self, "imf", one_of("imf", str(self.imf).lower(), TO_KROUPA))

    def check_factor(self, name: str, may_be_zero: bool = False) -> None:
        """Refuse an option that is neither a positive number nor the name of a column."""
        value = getattr(self, name)
        if isinstance(value, str | None) or (may_be_zero and value == 0):
            return
        if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < inf):
            raise InputError(
                f"{name} must be a positive number or the name of a column, not {value!r}."
            )

    @cached_property
    def distances(self) -> Distances:
        return Distances(self.cosmology)

    @cached_property
    def curve(self) -> Curve:
        return self.dust_curve if isinstance(self.dust_curve, Curve) else Curve(self.dust_curve)

    def layout(self, table: Mapping[str, Any]) -> Layout:
        return Layout(table, self.columns, self.catalogue, self.flux_unit, self.units)
