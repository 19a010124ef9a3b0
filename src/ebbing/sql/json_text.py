"""Reads and rewrites a column's JSON without rounding its numbers, as `float` would."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass
class _Number:
    """A number that a float would write differently, such as 1.10 or 0.12345678901234567890."""

    text: str


def _read_number(text: str) -> float | _Number:
    number = float(text)
    return number if repr(number) == text else _Number(text)


_DECODER = json.JSONDecoder(parse_float=_read_number)
_ENCODERS = {
    in_ascii: json.JSONEncoder(ensure_ascii=in_ascii, separators=(",", ":"))
    for in_ascii in (False, True)
}


def load_exactly(stored: str | bytes | None) -> Any:
    """Return what a column holds. Text that is not JSON is a ValueError."""
    text = stored.decode() if isinstance(stored, bytes) else stored
    return _DECODER.decode(text.strip() or "null") if isinstance(text, str) else text


def dump_like(value: Any, stored: str | bytes | None) -> str | bytes:
    """Return JSON to replace `stored`: as bytes if that was bytes, and in ASCII if that was."""
    encode = _ENCODERS[not stored or stored.isascii()].encode

    def dump(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ",".join([f"{encode(k)}:{dump(each)}" for k, each in value.items()]) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(dump, value)) + "]"
        return value.text if isinstance(value, _Number) else encode(value)

    try:
        text = encode(value)
    except TypeError:  # it holds a `_Number`, which only the slow way can write
        text = dump(value)
    encoded = text.encode(errors="backslashreplace")  # a lone surrogate stays an escape
    return encoded if isinstance(stored, bytes) else encoded.decode()
