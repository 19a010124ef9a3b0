"""Scores every row. `rank` then picks the best."""

from ebbing.kernels.interface import Request, Selection, Source
from ebbing.kernels.python.best import selection_of
from ebbing.kernels.python.decay import score_rows
from ebbing.kernels.python.reader import part_rows, read_values


def select(similarity: Source, rows: int, request: Request, part: int, parts: int) -> Selection:
    span = part_rows(rows, part, parts)
    return selection_of(score_rows(read_values(similarity, rows, span), rows, span, request))
