"""Reads Arrow and Polars columns where they lie."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.inputs._arrow import Chunk, open_column
from ebbing.inputs._labels import Encoder
from ebbing.inputs.column import Coded, ColumnData, UtcTimes, to_list
from ebbing.kernels.interface import ChunkedArray, Piece

_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
# Arrow's format strings, without what follows a colon.
_DTYPES = {
    "n": "f8",
    "b": "?",
    **dict(zip("cCsSiIlLefg", "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split(), strict=True)),  # noqa: SIM905
    "tdD": "M8[D]",
    "tdm": "M8[D]",
    **{f"ts{letter}": f"M8[{unit}]" for letter, unit in _UNITS.items()},
    **{f"tD{letter}": f"m8[{unit}]" for letter, unit in _UNITS.items()},
}
_TEXT_OFFSET_SIZES = {"u": 4, "U": 8, "vu": 0}


def read_arrow(column: Any) -> ColumnData:
    """Read an object that offers `__arrow_c_array__` or `__arrow_c_stream__`."""
    kind, dictionary_kind, chunks = open_column(column)
    chunks = [chunk for chunk in chunks if chunk.rows]
    if not chunks:
        return []
    if (dictionary_kind or kind).partition(":")[0] not in _DTYPES.keys() | _TEXT_OFFSET_SIZES:
        # Decimals, structs and the like have no plain buffer; their library makes the objects.
        return list(column.to_pylist() if hasattr(column, "to_pylist") else column)
    if dictionary_kind is None:
        return _plain_column(kind, chunks)

    encoder = Encoder()
    pieces = []
    for chunk in chunks:
        labels = _plain_column(dictionary_kind, [chunk.dictionary])
        if isinstance(labels, UtcTimes):
            return list(column.to_pylist() if hasattr(column, "to_pylist") else column)
        shared = encoder.encode_list(to_list(labels))
        piece = _piece(kind, chunk)
        if not np.array_equal(shared, np.arange(len(shared))):
            piece = piece._replace(values=shared.take(piece.values, mode="clip"))
        pieces.append(piece)
    return Coded(ChunkedArray(*pieces), encoder.labels)


def _plain_column(kind: str, chunks: list[Chunk]) -> ColumnData:
    if kind in _TEXT_OFFSET_SIZES:
        encoder = Encoder()
        pieces = [Piece(_text_codes(encoder, _TEXT_OFFSET_SIZES[kind], chunk)) for chunk in chunks]
        return Coded(ChunkedArray(*pieces), encoder.labels)
    kind, _, zone = kind.partition(":")
    return (UtcTimes if zone else ChunkedArray)(*[_piece(kind, chunk) for chunk in chunks])


def _present_bits(chunk: Chunk) -> NDArray[np.uint8] | None:
    if not (chunk.null_count and chunk.has_buffer(0)):
        return None
    return chunk.buffer(0, (chunk.first_row + chunk.rows + 7) // 8)


def _piece(kind: str, chunk: Chunk) -> Piece:
    rows, first = chunk.rows, chunk.first_row
    stop = first + rows
    values: NDArray[Any]
    if kind == "n":
        return Piece(np.broadcast_to(np.nan, rows))
    if kind == "b":
        bits = chunk.buffer(1, (stop + 7) // 8)[first // 8 :]
        values = np.unpackbits(bits, bitorder="little").view(np.bool_)[first % 8 :][:rows]
    elif kind == "tdD":
        values = chunk.buffer(1, stop * 4).view(np.int32)[first:].astype(_DTYPES[kind])
    elif kind == "tdm":  # This is a date too, though counted in milliseconds.
        values = chunk.buffer(1, stop * 8).view("M8[ms]")[first:].astype(_DTYPES[kind])
    else:
        dtype = np.dtype(_DTYPES[kind])
        values = chunk.buffer(1, stop * dtype.itemsize).view(dtype)[first:]
    return Piece(values, None, _present_bits(chunk), first)


def _text_codes(encoder: Encoder, offset_size: int, chunk: Chunk) -> NDArray[np.int32]:
    buffers = [_present_bits(chunk), *[chunk.buffer(n, 0) for n in range(1, chunk.buffer_count)]]
    return encoder.encode_arrow_text(chunk.rows, offset_size, buffers, chunk.first_row)
