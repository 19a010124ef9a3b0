"""Reads a column of ids."""

from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.column import Coded, ColumnData, dtype_of, is_null, to_array, to_floats, to_list
from ebbing.inputs.containers import as_column
from ebbing.inputs.errors import located
from ebbing.inputs.unreadable import Unreadable


def read_ids(column: ColumnData, name: str) -> NDArray[Any]:
    """Return an array of integers if all are, else of the caller's objects. Nulls are refused."""
    if (
        not isinstance(column, list | Coded)
        and dtype_of(column).kind in "iu"
        and (isinstance(column, np.ndarray) or not np.isnan(to_floats(column)).any())
    ):
        return to_array(column)
    values = to_list(column)
    kinds = set(map(type, values))
    if all(kind is int or issubclass(kind, np.integer) for kind in kinds):
        try:
            return np.fromiter(
                map(int, values) if kinds != {int} else values, np.int64, len(values)
            )
        except OverflowError:
            pass
    if kinds != {str}:
        for row, value in enumerate(values):
            if is_null(value) or isinstance(value, Unreadable):
                raise ValueError(f"{located(name, row, value)}; every row needs an id")
    return np.fromiter(values, object, len(values))


def read_id_argument(ids: Any, name: str = "ids") -> NDArray[Any]:
    """Read one id, or a column or set of them."""
    return read_ids(as_column(list(ids) if isinstance(ids, Set) else ids, name), name)


def read_index_ids(ids: Any) -> NDArray[Any]:
    """Read ids that must be all strings, all UUIDs, or all integers that fit an int64."""
    keys = read_id_argument(ids)
    if keys.dtype.kind == "u" and len(keys) and keys.max() >= 2**63:
        keys = keys.astype(object)
    if keys.dtype.kind == "O" and len(keys):
        from uuid import UUID  # slow to import, and most callers never ask

        kind = str if isinstance(keys[0], str) else UUID
        if not all(issubclass(each, kind) for each in set(map(type, keys))):
            for row, key in enumerate(keys):
                is_integer = type(key) is int and -(2**63) <= key < 2**63
                if not (isinstance(key, kind) if isinstance(keys[0], kind) else is_integer):
                    raise TypeError(
                        f"{located('ids', row, key)}; "
                        "ids must be all strings, all UUIDs or all 64-bit integers"
                    )
    return keys


def refuse_duplicates(ids: NDArray[Any], name: str) -> None:
    if len(ids) < 2:
        return
    if ids.dtype.kind == "O":
        if len(set(ids.tolist())) == len(ids):
            return
    elif (ids[1:] > ids[:-1]).all() or ((ordered := np.sort(ids))[1:] > ordered[:-1]).all():
        return
    first_rows: dict[Any, int] = {}
    for row, value in enumerate(ids.tolist()):
        if (first := first_rows.setdefault(value, row)) != row:
            raise ValueError(
                f"{located(name, row, value)}, and so is {name}[{first}]; ids must be unique"
            )
