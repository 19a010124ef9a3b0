"""Names for the kinds of argument, for type checkers."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, Protocol, TypeAlias

import numpy as np


class _Array(Protocol):
    def __array__(self) -> Any: ...
    def __len__(self) -> int: ...


class _Frame(Protocol):
    @property
    def columns(self) -> Any: ...
    @property
    def shape(self) -> Any: ...


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


Number: TypeAlias = float | np.floating[Any] | np.integer[Any]
Days: TypeAlias = Number | timedelta | np.timedelta64
Time: TypeAlias = date | str | Number | np.datetime64
Many: TypeAlias = Sequence[Any] | _Array | _ArrowStream
# Records (dicts, objects or tuples), a dict of columns, or a pandas, Polars or Arrow table.
Table: TypeAlias = Iterable[Any] | Mapping[str, Any] | _Frame
Period: TypeAlias = Time | tuple[Time | None, Time | None]
