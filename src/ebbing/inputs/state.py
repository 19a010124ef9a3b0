"""Reads whether a memory is still true. The sweep and ranking both read it here."""

from datetime import tzinfo

import numpy as np

from ebbing.inputs._values import flags_to_instants
from ebbing.inputs.column import ColumnData
from ebbing.inputs.flags import read_flags
from ebbing.inputs.times import instants_of, read_times
from ebbing.kernels.interface import UNREADABLE, Floats, Times


def read_expiry(column: ColumnData, unit: str, tz: tzinfo) -> Times:
    """Return the first instant at which each row is expired. A bare date lasts its whole day."""
    return read_times(column, unit, tz, end_of_day=True)


def read_expiry_instants(column: ColumnData, unit: str, tz: tzinfo) -> Floats:
    """As `read_expiry`, as an array: NaN where missing, UNREADABLE where bad."""
    return instants_of(column, unit, tz, end_of_day=True)


def read_flags_or_times(column: ColumnData, unit: str, tz: tzinfo) -> Floats:
    """Return the instant from which a state holds. True holds from YEAR_1, and false is null."""
    flags, others = read_flags(column)
    flags_to_instants(flags, None if others is None else instants_of(others, unit, tz))
    return flags


def read_superseded(column: ColumnData, unit: str, tz: tzinfo, now: float) -> Floats:
    """Return 1 for each row that is superseded by `now`, else 0 or UNREADABLE."""
    instants = read_flags_or_times(column, unit, tz)
    return np.where(instants == UNREADABLE, UNREADABLE, instants <= now)
