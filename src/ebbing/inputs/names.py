"""Reads names, such as memory types and tiers, whatever their letter case or outer spaces."""

from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs._labels import Encoder, encode_names, normalize_names
from ebbing.inputs.column import Coded, ColumnData, is_null, to_array, to_floats
from ebbing.inputs.containers import column_or_none, unwrap_scalar
from ebbing.inputs.errors import listed, located
from ebbing.inputs.text import fold_text
from ebbing.kernels.interface import NO_NAMES, Names

# No name is normalized to this, since it has a capital.
UNREADABLE_NAME = "Unreadable"


class TypeCodes:
    """Memory types as small integers, with the names that they stand for.

    `DecayTable.encode` makes them. They work with any table, and are indexed like an array.
    """

    __slots__ = ("_column",)

    def __init__(self, memory_types: Any) -> None:
        codes, names = read_names(memory_types, "memory_type")
        distinct = {name: code for code, name in enumerate(dict.fromkeys(filter(None, names)))}
        new_codes = [distinct.get(name, -1) for name in names]
        merged = Coded(to_floats(codes), list(names)).map_labels(new_codes, -1)
        self._column = Names(merged.astype(np.min_scalar_type(-len(distinct) - 1)), tuple(distinct))

    @property
    def column(self) -> Names:
        """The codes and the names, as the kernels take them."""
        return self._column

    @property
    def names(self) -> tuple[str, ...]:
        """The distinct names."""
        return self._column.names

    @property
    def codes(self) -> NDArray[Any]:
        """For each row its position in `names`, or -1 for a null."""
        return np.asarray(self._column.codes)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        codes = self.codes[rows]
        if codes.ndim == 0:
            return self.names[codes] if codes >= 0 else None
        part = object.__new__(TypeCodes)
        part._column = Names(codes, self.names)
        return part

    def __repr__(self) -> str:
        return f"<TypeCodes: {len(self)} rows of {listed(self.names)}>"


def normalize_name(label: Any) -> str:
    """Return a name in lower case without outer spaces; a null is the empty name."""
    if isinstance(label, Enum):
        label = label.value
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if isinstance(label, str):
        return fold_text(label)
    return "" if is_null(label) else UNREADABLE_NAME


def read_names(values: Any, name: str) -> Names:
    """Read an argument: a name, a column of names, or `TypeCodes`."""
    if values is None:
        return NO_NAMES
    if type(values) is TypeCodes:
        return values.column
    if type(values) is list:
        encoded = encode_names(values, normalize_name)
        if UNREADABLE_NAME not in encoded.names:
            return encoded
    if type(values) is str:
        return Names(0.0, (normalize_name(values),))
    column = column_or_none(values, name)
    coded = as_coded([unwrap_scalar(values)] if column is None else column)
    names = normalize_names(coded.labels, normalize_name)
    if UNREADABLE_NAME in names:
        for label in coded.labels:
            if (
                normalize_name(label) == UNREADABLE_NAME
                and (row := coded.first_row(label)) is not None
            ):
                raise not_a_name(name, None if column is None else row, label)
    return Names(0.0 if column is None else coded.codes, names)


def read_name_field(column: ColumnData) -> Names:
    """Read a table's field, where what is not a name becomes UNREADABLE_NAME."""
    codes, labels = as_coded(column)
    return Names(codes, normalize_names(labels, normalize_name))


def as_coded(column: ColumnData) -> Coded:
    """Find a column's distinct values. In a column of numbers, the first stands for them all.

    A number is never a name, so they would all be refused alike.
    """
    if isinstance(column, Coded):
        return column
    if isinstance(column, list):
        encoder = Encoder()
        return Coded(encoder.encode_list(column), encoder.labels)
    present = ~np.isnan(to_floats(column))
    return Coded(present.astype(np.int8) - 1, list(to_array(column)[present][:1]))


def not_a_name(name: str, row: int | None, value: Any) -> TypeError:
    hint = ". Integers could be anyone's enum: pass the names, or DecayTable.encode(names)"
    is_code = name == "memory_type" and isinstance(value, int | float | np.number)
    return TypeError(f"{located(name, row, value)}; it must be a name{hint * is_code}")
