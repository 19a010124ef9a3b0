from typing import Any

from ebbing.kernels.interface import Floats

def number_groups(values: list[Any], owners: list[Any] | None, /) -> Floats:
    """Return the same number for equal values of one owner: NaN for a null, UNREADABLE if bad."""
