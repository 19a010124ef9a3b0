"""A column as the typed readers take it: an array, chunks, a list, or codes with labels."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ebbing import kernels
from ebbing.kernels.interface import ChunkedArray, Floats, Piece, Source

Numeric: TypeAlias = NDArray[Any] | ChunkedArray


class UtcTimes(ChunkedArray):
    """A column of datetime64 that is known to be in UTC."""

    __slots__ = ()


class Coded(NamedTuple):
    """Distinct values, and for each row the position of its own; anything else is a null."""

    codes: Numeric
    labels: list[Any]

    def map_labels(self, per_label: Sequence[Any] | NDArray[Any], null: object) -> NDArray[Any]:
        """Turn a value for each label into a value for each row."""
        codes = self.codes if isinstance(self.codes, np.ndarray) else to_floats(self.codes)
        positions = np.where((codes >= 0) & (codes < len(self.labels)), codes, -1).astype(np.intp)
        return np.append(per_label, np.array([null]))[positions]

    def first_row(self, label: object) -> int | None:
        """Return where a label is first used; a categorical may have labels that never are."""
        rows = np.flatnonzero(self.map_labels([each is label for each in self.labels], False))
        return int(rows[0]) if len(rows) else None


ColumnData: TypeAlias = Numeric | Coded | list[Any]


def dtype_of(column: Numeric) -> np.dtype[Any]:
    return column.pieces[0].values.dtype if isinstance(column, ChunkedArray) else column.dtype


def to_floats(source: Source, rows: int = 1) -> Floats:
    """Copy a column, or so many rows of a constant, to float64, with NaN for its nulls."""
    if source is not None and not isinstance(source, float):
        rows = len(source)
    return kernels.active.read_floats(source, rows)


def to_array(column: Numeric) -> NDArray[Any]:
    """Return a column's values as one array, whatever stands in place of its nulls."""
    if isinstance(column, np.ndarray):
        return column
    first, *rest = [piece.values for piece in column.pieces]
    return np.concatenate([first, *rest]) if rest else first


def to_list(column: ColumnData) -> list[Any]:
    """Return the values of a column as Python objects, with None for nulls."""
    if isinstance(column, list):
        return column
    if isinstance(column, Coded):
        values = column.map_labels(np.fromiter(column.labels, object, len(column.labels)), None)
    else:
        values = to_array(column)
        # astype would turn nanosecond times into bare integers.
        values = np.fromiter(values, object) if values.dtype.kind in "mM" else values.astype(object)
        if isinstance(column, ChunkedArray):
            values[np.isnan(to_floats(column))] = None
    result: list[Any] = values.tolist()
    return result


def to_objects(column: ColumnData) -> list[Any]:
    """As `to_list`, with times in UTC as datetimes that say so, to be mixed with other values."""
    values = to_list(column)
    if not isinstance(column, UtcTimes):
        return values
    moments = np.array(values, "M8[us]").tolist()
    return [at.replace(tzinfo=UTC) if isinstance(at, datetime) else at for at in moments]


def fill_nulls(column: ColumnData, other: ColumnData) -> list[Any]:
    """Return each row's value in `column` or, where that is null, in `other`."""
    pairs = zip(to_objects(column), to_objects(other), strict=True)
    return [second if is_null(first) else first for first, second in pairs]


def take_rows(column: ColumnData, rows: NDArray[np.intp]) -> ColumnData:
    """Return a copy of some rows."""
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    if isinstance(column, Coded):
        return Coded(to_floats(column.codes)[rows], column.labels)
    if isinstance(column, np.ndarray):
        return column[rows]
    return type(column)(Piece(to_array(column)[rows], np.isnan(to_floats(column))[rows]))


def is_null(value: Any) -> bool:
    """Recognise None, and NumPy's and pandas' stand-ins for it."""
    if value is None or type(value).__name__ in {"NAType", "NaTType", "MaskedConstant"}:
        return True
    return isinstance(value, float | np.generic) and bool(value != value)


def value_at(column: ColumnData, row: int) -> Any:
    """Return one row's value, to show in an error."""
    return to_list(take_rows(column, np.array([row])))[0]


def shared_length(**sources: Source | ColumnData) -> int | None:
    """Return the length that the columns share, or None if all are single values."""
    rows, first = None, ""
    for name, source in sources.items():
        if source is None or isinstance(source, float):
            continue
        length = len(source.codes if isinstance(source, Coded) else source)
        if rows is None:
            rows, first = length, name
        elif length != rows:
            raise ValueError(
                f"{name} has {length} rows but {first} has {rows}; columns must be of equal length"
            )
    return rows
