"""Parses the JSON text that a path leads through, and marks a value that cannot be reached."""

import json
from typing import Any

from ebbing.inputs.column import is_null
from ebbing.inputs.errors import shown
from ebbing.inputs.text import strip_text

_decode = json.JSONDecoder().raw_decode


class Unreadable:
    """Stands in a column for a value that may exist. Every reader refuses it; none sees a null."""

    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __repr__(self) -> str:
        return self.reason


class UnderNearMiss(Unreadable):
    """Stands for a field whose own value says less than that of a key with a similar name."""

    __slots__ = ()

    def __init__(self, own: Any, name: str, value: Any) -> None:
        start = "not set" if is_null(own) else shown(own)
        super().__init__(f"{start}, but {shown(name)} is {shown(value)}")


AMBIGUOUS = Unreadable("given twice, under keys that differ only in case or spaces")


def parse_json(text: str | bytes) -> Any:
    """Return what JSON text holds, even if it was encoded twice. Empty text holds a null."""
    try:
        value: Any = text.decode() if isinstance(text, bytes) else text
        while isinstance(value, str):
            source = strip_text(value) or "null"
            value, end = _decode(source)
            if end != len(source):
                raise ValueError("there is text after the JSON")
    except ValueError:
        return Unreadable(f"inside text that is not JSON, {shown(text)}")
    except RecursionError:
        return Unreadable("inside JSON that is nested too deeply")
    return value
