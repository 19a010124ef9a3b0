"""Reads and rewrites a column's JSON without rounding its numbers, as `float` would."""

import json
from typing import Any


class _Number(float):
    """A number that remembers how it was written, such as 1.10 or 0.12345678901234567890."""

    def __init__(self, text: str) -> None:
        self.text = text


def load_exactly(stored: str | bytes | None) -> Any:
    """Return what a column holds. Text that is not JSON is a ValueError."""
    if not isinstance(stored, str | bytes):
        return stored
    return json.loads(stored.strip() or "null", parse_float=_Number)


def dump_like(value: Any, stored: str | bytes | None) -> str | bytes:
    """Return JSON to replace `stored`: as bytes if that was bytes, and in ASCII if that was."""
    encoder = json.JSONEncoder(ensure_ascii=not stored or stored.isascii())

    def dump(value: Any) -> str:
        if isinstance(value, dict):
            pairs = [f"{encoder.encode(key)}:{dump(each)}" for key, each in value.items()]
            return "{" + ",".join(pairs) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(dump, value)) + "]"
        return value.text if isinstance(value, _Number) else encoder.encode(value)

    encoded = dump(value).encode(errors="backslashreplace")  # a lone surrogate stays an escape
    return encoded if isinstance(stored, bytes) else encoded.decode()
