"""Reads one part's rows of a column, and checks a value against its constraint."""

import math

import numpy as np

from ebbing.kernels.interface import BadRow, ChunkedArray, Constraint, Floats, Names, Piece, Source


def part_rows(rows: int, part: int, parts: int) -> range:
    return range(rows * part // parts, rows * (part + 1) // parts)


def read_floats(source: Source, rows: int) -> Floats:
    return np.array(read_values(source, rows, range(rows)), dtype=np.float64)


def read_values(source: Source, rows: int, span: range) -> list[float]:
    if source is None or isinstance(source, float | int):
        return [math.nan if source is None else float(source)] * len(span)
    column = source if isinstance(source, ChunkedArray) else ChunkedArray(Piece(source))
    if len(column) != rows:
        raise ValueError("a column changed its length during the call")
    values = [value / column.divisor for piece in column.pieces for value in _piece_values(piece)]
    return values[span.start : span.stop]


def read_names(names: Names, rows: int, span: range) -> list[str | None]:
    codes = read_values(names.codes, rows, span)
    return [names.names[int(code)] if 0 <= code < len(names.names) else None for code in codes]


def check(constraint: Constraint, row: int, value: float) -> None:
    if not constraint.allows(value):
        raise BadRow(constraint, row, value)


def _piece_values(piece: Piece) -> list[float]:
    values = piece.values
    if values.dtype.kind in "mM":
        values = np.where(np.isnat(values), np.nan, values.astype(np.int64))
    with np.errstate(over="ignore"):
        floats = values.astype(np.float64)
    if piece.missing is not None:
        floats[piece.missing] = np.nan
    if piece.present_bits is not None:
        present = np.unpackbits(piece.present_bits, bitorder="little")[piece.first_bit :]
        floats[present[: len(floats)] == 0] = np.nan
    result: list[float] = floats.tolist()
    return result
