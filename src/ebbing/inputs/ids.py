"""Reads a column of ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs.column import is_null
from ebbing.inputs.errors import located
from ebbing.inputs.forms import Coded, Form, dtype_of, floats, joined, objects


def read_ids(form: Form, name: str) -> NDArray[Any]:
    """Return an array of integers if all are, else of the caller's objects. Nulls are refused."""
    if not isinstance(form, list | Coded) and dtype_of(form).kind in "iu":
        if isinstance(form, np.ndarray) or not np.isnan(floats(form)).any():
            return joined(form)
    values = objects(form)
    kinds = set(map(type, values))
    if all(kind is int or issubclass(kind, np.integer) for kind in kinds):
        try:
            return np.fromiter(map(int, values) if kinds != {int} else values, np.int64, len(values))
        except OverflowError:
            pass
    if kinds != {str}:
        for row, value in enumerate(values):
            if is_null(value):
                raise ValueError(f"{located(name, row, value)}; every row needs an id")
    return np.fromiter(values, object, len(values))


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
            raise ValueError(f"{located(name, row, value)}, and so is {name}[{first}]; ids must be unique")
