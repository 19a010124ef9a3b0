"""Scores every row, from given similarities or from vectors. `rank` then picks the best."""

from typing import Any

from numpy.typing import NDArray

from ebbing.kernels import interface
from ebbing.kernels.interface import Request, Selection, Source
from ebbing.kernels.python.best import selection_of
from ebbing.kernels.python.decay import read_where, score_rows
from ebbing.kernels.python.reader import part_rows, read_values
from ebbing.kernels.python.vectors import read_vector, similarity_of


def select(similarity: Source, rows: int, request: Request, part: int, parts: int) -> Selection:
    span = part_rows(rows, part, parts)
    return selection_of(score_rows(read_values(similarity, rows, span), rows, span, request))


def search(
    vectors: NDArray[Any],
    query: NDArray[Any],
    cosine: bool,
    request: Request,
    part: int,
    parts: int,
) -> Selection:
    asked = read_vector(query, cosine, interface.QUERY, 0)
    rows = len(vectors)
    span = part_rows(rows, part, parts)
    # Lazy, so that the first bad row is reported whichever argument it is in.
    similarities = (
        similarity_of(read_vector(vectors[row], cosine, interface.COMPONENT, row), asked, cosine)
        if keep > 0
        else 0.0
        for row, keep in zip(span, read_where(request, rows, span), strict=True)
    )
    return selection_of(score_rows(similarities, rows, span, request))
