"""Names for the kinds of argument, for type checkers."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, Protocol, TypeAlias

import numpy as np


class _Array(Protocol):
    def __array__(self) -> Any: ...
    def __len__(self) -> int: ...


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


Number: TypeAlias = float | np.floating[Any] | np.integer[Any]
Days: TypeAlias = Number | timedelta | np.timedelta64
Time: TypeAlias = date | str | Number | np.datetime64
Many: TypeAlias = Sequence[Any] | _Array | _ArrowStream
