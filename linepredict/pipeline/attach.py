"""Put a job's arrays into a table, as astropy's own column classes."""

from collections.abc import Mapping
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column, MaskedColumn, QTable, Table
from astropy.utils.masked import Masked

from linepredict.core.units import parse_unit
from linepredict.pipeline.prediction import output_columns

_MaskedQuantity = Masked(u.Quantity)


def attach(table: Table, arrays: Mapping[str, np.ndarray]) -> None:
    """Add the arrays of a job to the table, with their units and descriptions."""
    about, as_quantities = output_columns(), isinstance(table, QTable)
    for name, values in arrays.items():
        _add(table, name, result_column(values, *about[name], as_quantities))


def _add(table: Table, name: str, column: Any) -> None:
    if table.masked or table.Column is not Column:
        table.add_column(column, name=name, copy=False)
    else:
        # add_column would convert each column again, which doubles the time for one galaxy.
        info = column if isinstance(column, Column) else column.info
        info.name, info.parent_table = name, table
        table.columns[name] = column


def result_column(values: np.ndarray, unit: Any, description: str, as_quantity: bool = True) -> Any:
    """Floats become a masked Quantity, which is dimensionless if there is no ``unit``."""
    if values.dtype.kind != "f":
        return Column(values, description=description, copy=False)
    mask = ~np.isfinite(values)
    if mask.any():
        np.putmask(values, mask, np.nan)  # matplotlib takes `.unmasked`, and skips NaN
    # No error is below about a per cent, so these digits leave one or two to spare.
    digits = ".3f" if unit is None else ".4g"
    if as_quantity:
        quantity = _MaskedQuantity(values, unit or u.one, mask=mask, copy=False)
        info = quantity.info
        info.description, info.format = description, digits
        return quantity
    about = {"unit": unit, "description": description, "format": digits}
    return MaskedColumn(values, mask=mask, fill_value=np.nan, copy=False, **about)


def as_qtable(table: Table, copy: bool = True) -> QTable:
    """Like ``QTable(table)``, but integers stay integers, and odd units are understood."""
    if isinstance(table, QTable):
        return table.copy(copy)
    columns = [for_qtable(column) for column in table.itercols()]
    return QTable(columns, names=table.colnames, meta=table.meta, copy=copy)


def for_qtable(column: Any) -> Any:
    """A column with a unit as a Quantity of the same type, with the same mask.

    Text and long identifiers are no quantities, and lose their unit instead.
    """
    if not isinstance(column, Column) or column.unit is None:
        return column
    kind = column.dtype.kind
    # astropy reads a Quantity back as floats, which would round a long identifier.
    if kind not in "fiu" or (kind != "f" and np.abs(np.asarray(column)).max(initial=0) > 2**53):
        column = column.copy(copy_data=False)
        column.unit = None
        return column
    unit = column.unit
    # A unit in square brackets may or may not mean a logarithm, so it is left as it is.
    if isinstance(unit, u.UnrecognizedUnit) and not str(unit).startswith("["):
        unit = parse_unit(unit) or u.one
    # The type is kept, except that astropy needs floats for a logarithmic unit.
    dtype = column.dtype if not isinstance(unit, u.FunctionUnitBase) else np.inexact
    quantity = u.Quantity(np.asarray(column), unit, dtype=dtype, copy=None, subok=True)
    if isinstance(column, MaskedColumn):
        quantity = Masked(quantity, mask=np.ma.getmaskarray(column))
    for attribute in ("name", "description", "format", "meta"):
        setattr(quantity.info, attribute, getattr(column.info, attribute))
    return quantity
