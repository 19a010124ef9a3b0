from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class Chunk:
    rows: int
    first_row: int
    null_count: int  # -1 if the nulls were not counted
    buffer_count: int
    @property
    def dictionary(self) -> Chunk: ...
    def buffer(self, number: int, size: int, /) -> NDArray[np.uint8]:
        """Return a view of a buffer's first bytes, which keeps the chunk alive."""

    def has_buffer(self, number: int, /) -> bool: ...

def open_column(column: object, /) -> tuple[str, str | None, list[Chunk]]:
    """Return a column's Arrow format, that of its dictionary if it has one, and its chunks."""
