"""Finds fields in lists of records, dicts of arrays and data frames."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs._records import Finder, own_names, starts_unreadable
from ebbing.inputs.absent import AbsentFields
from ebbing.inputs.column import Coded, ColumnData, fill_nulls, is_null, shared_length, to_list
from ebbing.inputs.containers import column_or_none
from ebbing.inputs.documents import matching_keys
from ebbing.inputs.errors import listed
from ebbing.inputs.fields import Columns, Path, Wanted, possible_paths
from ebbing.inputs.hints import Table
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.unreadable import AMBIGUOUS, Unreadable

# How many steps below a record's own fields its names are listed.
_LISTED_DEPTH = 2


class Records:
    """A list of dicts or objects. Fields are read from `records`, and `items` are handed back."""

    __slots__ = ("items", "records")

    def __init__(self, records: list[Any], items: list[Any] | None = None) -> None:
        self.records = records
        self.items = records if items is None else items

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def find(self, wanted: Wanted, seen: set[str] | None = None) -> dict[str, ColumnData]:
        """As `Finder.find`."""
        return wanted.finder.find(self.records, seen)

    def names(self) -> list[Any]:
        return _names(self.records, _LISTED_DEPTH)

    def rows(self, positions: Sequence[int]) -> list[Any]:
        return [self.records[position] for position in positions]


class Frame:
    """A table that is held as named columns."""

    def __init__(self, frame: Any, names: Iterable[Any]) -> None:
        self._frame = frame
        self._names = list(names)

    def __len__(self) -> int:
        columns = (self._frame[name] for name in self._names)
        return next((len(column) for column in columns if _is_column(column)), 0)

    def find(self, wanted: Wanted, seen: set[str] | None = None) -> dict[str, ColumnData]:
        """As `Finder.find`."""
        by_path = self._follow([path for paths in wanted.paths.values() for path in paths], seen)
        found = {
            field: reduce(fill_nulls, columns)
            for field, paths in wanted.paths.items()
            if (columns := [by_path[path] for path in paths if path in by_path])
        }
        shared_length(**found)
        return found

    def names(self) -> list[Any]:
        """Return the columns' names, and those of the fields inside dicts or JSON text."""
        names = list(self._names)
        rows = len(self)
        for name in self._names:
            values = self._frame[name]
            if _is_column(values) and len(values) == rows > 0 and _may_nest(values, name, rows):
                inner = _names(to_list(self._column(name)), _LISTED_DEPTH - 1)
                names += [f"{name}.{each}" for each in inner]
        return names

    def rows(self, positions: Sequence[int]) -> list[Any]:
        """Return rows as dicts."""
        at, count = np.asarray(positions, np.intp), len(self)
        columns = [_take(self._frame[name], at, name, count) for name in self._names]
        return [dict(zip(self._names, row, strict=True)) for row in zip(*columns, strict=True)]

    def _follow(self, paths: list[Path], seen: set[str] | None) -> dict[Path, ColumnData]:
        """Return the column at the end of each path that leads somewhere."""
        found: dict[Path, ColumnData] = {}
        nested: dict[Any, list[Path]] = {}
        for path in paths:
            name = self._column_name(path[0])
            if name is not None and path[1:]:
                nested.setdefault(name, []).append(path)
            elif name is not None:
                found[path] = self._column(name)
        for name, inner_paths in nested.items():
            finder = Finder({path: [path[1:]] for path in inner_paths})
            found |= finder.find(to_list(self._column(name)), seen, f"{name}.")
        if seen is not None:
            has_single_values = isinstance(self._frame, Mapping)
            seen.update(
                name
                for name in self._names
                if not has_single_values or _is_column(self._frame[name])
            )
        return found

    def _column_name(self, name: str | int) -> Any:
        matches = matching_keys(name, self._names)
        if len(matches) > 1:
            raise ValueError(f"{name} could be any of the columns {listed(matches)}; name one")
        return matches[0] if matches else None

    def _column(self, name: Any) -> ColumnData:
        values = self._frame[name]
        if isinstance(values, TypeCodes):
            return Coded(values.codes, list(values.names))
        column = column_or_none(values, str(name))
        if column is None:
            raise TypeError(f"{name} is one value, not a column; for one record, pass [record]")
        return column


def as_table(table: Table) -> Records | Frame:
    if type(table) is list:
        return Records(table)
    if isinstance(table, Records):
        return table
    if isinstance(table, Mapping):
        return Frame(table, table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        return Frame(table, table.dtype.names)
    if hasattr(table, "columns") and hasattr(table, "shape"):
        return _as_frame(table)
    if isinstance(table, Iterable) and not isinstance(table, str | bytes):
        return Records(list(table))
    raise TypeError(
        f"a {type(table).__name__} is not a table; pass a list of dicts or objects, "
        "a dict of arrays, or a pandas, Polars or Arrow table"
    )


def find_fields(
    table: Records | Frame,
    columns: Columns,
    fields: Iterable[str],
    required: Collection[str] = (),
    seen: set[str] | None = None,
) -> dict[str, ColumnData]:
    """Return a column for each of `fields` that some row has, and that is not None in `columns`.

    A field that no row has is left out, or is an error if it is `required`. `seen` is as in
    `Finder.find`.
    """
    wanted = columns.wanted(tuple(fields))
    found = table.find(wanted, seen)
    for field in wanted.indirect:
        if field not in found:
            column = find_field(table, getattr(columns, field), field)
            if column is not None:
                found[field] = column
    absent = []
    for field in wanted.fields:
        if field in required and (
            field not in found
            or (starts_unreadable(found[field]) and _is_absent(field, found[field], table, columns))
        ):
            absent.append(field)
            found[field] = []
    if absent and len(table):
        raise AbsentFields(absent, columns, table.names())
    return found


def find_field(table: Records | Frame, place: Any, field: str) -> ColumnData | None:
    """Return the column at one place, or None if no row has it. `field` names it in errors."""
    if isinstance(place, tuple):
        parts = [find_field(table, part, field) for part in place]
        lists = [to_list(part) for part in parts if part is not None]
        if len(lists) < len(parts):
            return None
        return [_whole_id(key) for key in zip(*lists, strict=True)]
    if paths := possible_paths(place, field):
        return table.find(Wanted.one_field(field, *paths)).get(field)
    return list(map(place, table.rows(range(len(table)))))


def find_name(name: str | int, names: Collection[Any]) -> Any:
    """Return the name itself if it is there, else its one respelling, else None."""
    matches = matching_keys(name, names)
    return matches[0] if len(matches) == 1 else None


def _as_frame(frame: Any) -> Frame:
    if hasattr(frame, "reset_index") and not any(
        name is None or name in frame for name in frame.index.names
    ):
        frame = frame.reset_index()  # A named index is a column too, and is often the id.
    return Frame(frame, getattr(frame, "column_names", None) or frame.columns)


def _is_absent(field: str, column: ColumnData, table: Records | Frame, columns: Columns) -> bool:
    """Whether no row has a field, leaving aside rows of broken JSON, which may hide any field."""
    readable = [
        row
        for row, value in enumerate(to_list(column))
        if value is AMBIGUOUS or not isinstance(value, Unreadable)
    ]
    if not readable or field not in columns.paths:
        return False
    return field not in Records(table.rows(readable)).find(columns.wanted((field,)))


def _whole_id(parts: tuple[Any, ...]) -> Any:
    """Return an id of several parts or, if one is null or unreadable, that part, to be refused."""
    return next((part for part in parts if is_null(part) or isinstance(part, Unreadable)), parts)


def _names(records: list[Any], depth: int) -> list[Any]:
    own = own_names(records)
    names = list(own)
    for name, is_nested in own.items():
        if depth and is_nested:
            values = Wanted.one_field("inner", (name,)).finder.find(records).get("inner", [])
            names += [f"{name}.{inner}" for inner in _names(values, depth - 1)]
    return names


def _is_column(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping)


def _may_nest(column: Any, name: Any, rows: int) -> bool:
    sample = _take(column, np.arange(min(rows, 20)), name, rows)
    return any(own_names([{name: value} for value in sample]).values())


def _take(column: Any, at: NDArray[np.intp], name: Any, rows: int) -> list[Any]:
    if not _is_column(column):
        return [column] * len(at)
    if len(column) != rows:
        raise ValueError(
            f"{name} has {len(column)} rows, not {rows}; columns must be of equal length"
        )
    if hasattr(column, "to_pylist"):  # Arrow's own `take` lacks some types.
        return [column[position].as_py() for position in at.tolist()]
    if not hasattr(column, "take"):
        return [column[position] for position in at.tolist()]
    if not isinstance(column, np.ndarray):
        return list(column.take(at).tolist())
    return list(column[at] if column.ndim > 1 or column.dtype.kind in "mM" else column[at].tolist())
