"""Stores an index's vectors. This level scores every row, so it keeps no rounded copies."""

from typing import Any

from numpy.typing import NDArray

from ebbing.kernels import interface
from ebbing.kernels.python.reader import part_rows
from ebbing.kernels.python.vectors import max_similarity_of, read_vector
from ebbing.kernels.stored import Stored


def store(vectors: NDArray[Any], stored: Stored, first_row: int, part: int, parts: int) -> None:
    arrays = stored.arrays
    for row in part_rows(len(vectors), part, parts):
        vector = read_vector(vectors[row], stored.cosine, interface.COMPONENT, row)
        arrays.vectors[first_row + row], arrays.gain[first_row + row] = vector
        arrays.max_similarity[first_row + row] = max_similarity_of(vector, stored.cosine)


def round_rows(*_: object) -> None:
    """Store nothing."""


def store_sketches(*_: object) -> None:
    """Store nothing."""
