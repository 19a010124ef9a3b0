"""Tables, policies and progress, as text."""

import dataclasses
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from ebbing.ranking.curves import Curve
from ebbing.retention.params import DecayParams

T = TypeVar("T")

_QUIET_SECONDS = 1.0


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in (header, *rows)
    )


def as_code(policy: Any) -> str:
    """Return a policy as Python, without the arguments that are at their defaults."""
    if not isinstance(policy, Curve | DecayParams):
        return repr(policy)
    values = {
        field.name: (getattr(policy, field.name), field.default)
        for field in dataclasses.fields(policy)
    }
    given = [
        f"{name}={value!r}".removesuffix(".0")
        for name, (value, default) in values.items()
        if value != default
    ]
    return f"{type(policy).__name__}({', '.join(given)})"


def with_progress(items: Sequence[T], what: str) -> Iterator[T]:
    """Show on a terminal how far a run has got, once it has taken long enough to wonder."""
    is_watched = sys.stderr is not None and sys.stderr.isatty()
    next_update, line = time.monotonic() + _QUIET_SECONDS, ""
    for done, item in enumerate(items):
        if is_watched and time.monotonic() >= next_update:
            line = f"backtest: {done:,} of {len(items):,} {what}"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            next_update = time.monotonic() + 0.2
        yield item
    if line:
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
