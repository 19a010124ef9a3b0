"""Chroma Cloud refuses a request for too many results, and says how many only in its error."""

import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_DEFAULT_ROWS = 300


class Quota:
    """The most rows that one kind of request may ask for, once a refusal has shown it."""

    def __init__(self) -> None:
        self._most: int | None = None

    def ask(self, request: Callable[[int], T], rows: int) -> tuple[T, int]:
        """Call ``request(rows)``, or ask for as many as are allowed. Also return that number."""
        rows = min(rows, self._most or rows)
        try:
            return request(rows), rows
        except Exception as error:  # the client raises a bare Exception
            numbers = re.search(r"usage of (\d+) exceeds limit of (\d+)", str(error))
            used, most = map(int, numbers.groups()) if numbers else (rows, _DEFAULT_ROWS)
            if not (is_over_quota(error) and used == rows and 0 < most < rows):
                raise
        result = request(most)
        self._most = most
        return result, most


def is_over_quota(error: Exception) -> bool:
    return "quota" in f"{type(error).__name__} {error}".lower()
