"""Write CSV and ECSV. The cells of a text file go out as they came in."""

import io
import json
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Column, Table
from astropy.time import Time
from astropy.utils.exceptions import AstropyWarning

from linepredict.core.quiet import quietly
from linepredict.io.cells import contains
from linepredict.io.columns import FileColumn, as_text, flattened, is_numeric, is_text
from linepredict.io.pieces import in_threads, slices

#: What a spreadsheet would run, unless it is a number or a coordinate such as -01:23:45.
_FORMULA = r"^\s*[-+=@]"
_OPENS_FORMULA = np.isin(np.arange(256), list(b"=@+- \t\r\n"))
_HARMLESS = r"(?i)^\s*[-+](inf(inity)?|nan|[\d\s.,:dhms°'\"+-]*|[\d.,]+e[-+]?\d+)\s*$"
#: So much of a table is turned into text at a time.
_BYTES = 4_000_000


def write_csv(pieces: Iterable[Table], path: Path) -> None:
    _write((flattened(_with_dates(piece)) for piece in pieces), path, is_ecsv=False)


def _with_dates(table: Table) -> Table:
    """Times in their own format. Flattened, each would be two Julian dates."""
    for name in [name for name in table.colnames if isinstance(table[name], Time)]:
        table = table.copy(copy_data=False)
        table.replace_column(name, table[name].value)
    return table


def write_ecsv(pieces: Iterable[Table], path: Path) -> None:
    _write(map(flattened, pieces), path, is_ecsv=True)


def _write(tables: Iterator[Table], path: Path, is_ecsv: bool) -> None:
    first = next(tables)
    names = pa.array(first.colnames)
    lines = _ecsv_header(first) if is_ecsv else []
    lines.append(",".join(_quoted(names if is_ecsv else _defused(names)).to_pylist()))
    parts = chain.from_iterable(map(_parts, chain([first], tables)))
    with path.open("wb") as file:
        file.write("\n".join([*lines, ""]).encode())
        list(in_threads(file.write, in_threads(partial(_rows, is_ecsv), parts), threads=1))


def _ecsv_header(table: Table) -> list[str]:
    template = Table(meta=table.meta)
    for name, column in table.columns.items():
        data = np.asarray(column[:0].to_column() if isinstance(column, FileColumn) else column[:0])
        column = FileColumn.of(column)
        if data.ndim == 1 and (_is_json(column) or data.dtype.kind not in "fiub"):
            data = data.astype(object if _is_json(column) else str)
        template[name] = Column(data, **column.about)
    with quietly(AstropyWarning):
        template.write(buffer := io.StringIO(), format="ascii.ecsv", delimiter=",")
    # Without the names: astropy leaves one such as #ID unquoted, and then takes it for a comment.
    return buffer.getvalue().splitlines()[:-1]


def _is_json(column: FileColumn) -> bool:
    """Whether ECSV must hold a column as JSON. Plain text would lose blank lines and comments."""
    return "multiline" in column.profile().traits or pa.types.is_nested(column.type)


def _parts(table: Table) -> Iterable[Any]:
    """The columns for some rows at a time: a cell may be a vector, which grows as text."""
    columns = [_plain_floats(column) for column in table.itercols()]
    rows = len(table) * _BYTES // (sum(column.nbytes for column in columns) + 1) + 1
    return zip(*(slices(column, rows) for column in columns), strict=True) if len(table) else ()


def _plain_floats(column: Any) -> np.ndarray | FileColumn:
    """Doubles that are all finite or masked as an array, with NaN for the mask."""
    if isinstance(column, Column) and column.dtype == np.float64 and column.ndim == 1:
        values, mask = np.asarray(column), np.asarray(getattr(column, "mask", False))
        if (np.isfinite(values) | mask).all():
            return np.where(mask, np.nan, values) if mask.any() else values
    return FileColumn.of(column)


def _rows(is_ecsv: bool, columns: list[Any]) -> pa.Buffer:
    fields = []
    for kind, group in groupby(columns, type):
        if kind is np.ndarray:
            fields.append(_floats(np.column_stack(list(group))))
        else:
            fields += [_cells(column, is_ecsv) for column in group]
    fields[-1] = pc.binary_join_element_wise(fields[-1].fill_null(""), "", "\n")
    rows = pc.binary_join_element_wise(*fields, ",", null_handling="replace")
    return rows.buffers()[2][: np.frombuffer(rows.buffers()[1], np.int32)[len(rows)]]


def _floats(values: np.ndarray) -> pa.Array:
    """Neighbouring columns as one field. orjson writes exact floats at thrice pyarrow's speed."""
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)  # [[1.0,2.0],[3.0,null]]
    text = text.replace(b"null", b"") if np.isnan(values).any() else text
    # The cells alternate between a row and what lies between two rows.
    ends = np.flatnonzero(np.frombuffer(text, np.uint8)[:-1] == ord("]"))
    offsets = np.append(2, np.transpose([ends, ends + 3]))[:-1].astype(np.int32)
    cells = pa.StringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, text)))
    return cells[::2]


def _cells(column: FileColumn, is_ecsv: bool) -> pa.Array:
    if is_numeric(column.cells.type):
        return as_text(column.cells)
    if not is_ecsv:
        return _quoted(_defused(as_text(column.cells)))
    if _is_json(column):
        dumped = [x if x is None else json.dumps(x, default=str) for x in column.cells.to_pylist()]
        return _quoted(pa.array(dumped, pa.string()))
    if column.verbatim and not is_text(column.type):
        # ECSV knows only blanks as missing, and only Python's spellings of numbers.
        return as_text(column.typed()) if "respelled" in column.profile().traits else column.cells
    return _quoted(as_text(column.cells))


def _defused(cells: pa.Array) -> pa.Array:
    """Put a ' before text that a spreadsheet would run."""
    # A look at each cell's first byte clears nearly all of them.
    offsets = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :][: len(cells)]
    initials = np.frombuffer(cells.buffers()[2] or b" ", np.uint8).take(offsets, mode="clip")
    suspects = cells.take(np.flatnonzero(_OPENS_FORMULA[initials]))
    if not (len(suspects) and pc.any(_would_run(suspects)).as_py()):
        return cells
    return pc.if_else(_would_run(cells), pc.binary_join_element_wise("'", cells, ""), cells)


def _would_run(cells: pa.Array) -> pa.Array:
    return pc.and_not(*(pc.match_substring_regex(cells, each) for each in (_FORMULA, _HARMLESS)))


def _quoted(cells: pa.Array) -> pa.Array:
    """Quote the cells that need it. With a # in front, a row could pass for a comment."""
    if not contains(cells, b'",\r\n#'):
        return cells
    needs = pc.match_substring_regex(cells, r'[",\r\n]|^\s*#')
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs, quoted, cells)
