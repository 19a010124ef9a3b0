"""Tables and policies, as text."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from ebbing.inputs.text import printable
from ebbing.ranking.curves import Curve
from ebbing.retention.params import DecayParams

SEE_DETAILS = "details() has every candidate, and to_toml() the settings."


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in (header, *rows)
    )


def shortened_list(names: Sequence[str], width: int) -> str:
    """Join names that a user supplied, made safe to print and cut short to fit `width`."""
    text = printable(", ".join(names))
    return text if len(text) <= width else f"{text[: width - 3]}..."


def as_code(policy: Any) -> str:
    """Return a policy as Python, without the arguments that are at their defaults."""
    if not isinstance(policy, Curve | DecayParams):
        return repr(policy)
    given = [
        f"{field.name}={value!r}".removesuffix(".0")
        for field in dataclasses.fields(policy)
        if (value := getattr(policy, field.name)) != field.default
    ]
    if isinstance(policy, Curve):  # its first argument is usually written without the keyword
        given[0] = given[0].partition("=")[2]
    return f"{type(policy).__name__}({', '.join(given)})"
