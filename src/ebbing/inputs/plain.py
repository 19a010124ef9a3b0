"""Turns a caller's record into dicts, lists and Python's own scalars."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from ebbing.inputs._records import fields_of
from ebbing.inputs.column import is_null


def plain_record(record: Any) -> Any:
    """Return a row or an object as a dict of its fields, and a bare tuple as a list of such."""
    if type(record) is tuple:
        return list(map(plain_record, record))
    value = _plain(record)
    # Only the record is opened in this way, since the objects that it refers to may lead anywhere.
    return _plain(fields) if value is record and (fields := fields_of(record)) else value


def _plain(value: Any) -> Any:
    if is_null(value):
        return None
    if isinstance(value, np.generic | np.ndarray):
        is_time = value.dtype.kind == "M"  # A time in nanoseconds would become an integer.
        return _plain((value.astype("M8[us]") if is_time else value).tolist())
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if type(value) in {list, tuple}:
        return list(map(_plain, value))
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _plain(dataclasses.asdict(value))
    return value
