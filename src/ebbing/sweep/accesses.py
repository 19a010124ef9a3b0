"""Which rows an access counts for. Each backend then writes it in its own way."""

from typing import NamedTuple

import numpy as np

from ebbing.inputs.fields import Columns
from ebbing.inputs.numbers import read_number_list
from ebbing.inputs.times import instants_of
from ebbing.kernels.interface import UNREADABLE
from ebbing.sweep.backend import Row

# Repeated reads, as from automatic recall, would keep a memory alive for ever.
MICROS_BETWEEN_ACCESSES = 60e6
ACCESS_FIELDS = ("id", "access_count", "last_accessed_at", "evicted_at", "updated_at", "created_at")


class Access(NamedTuple):
    row: Row
    count_so_far: float  # A null count with an access time is one access.


def due_accesses(rows: list[Row], now: float, columns: Columns) -> list[Access]:
    """Return the accesses to record.

    Tombstones, rows accessed under a minute before `now`, and unreadable rows get none.
    """
    evicted, last, updated, created = (
        instants_of([row.get(field) for row in rows], columns.unit, columns.zone)
        for field in ("evicted_at", "last_accessed_at", "updated_at", "created_at")
    )
    counts = read_number_list([row.get("access_count") for row in rows])
    is_dated = ~np.isnan(last)
    so_far = np.where(np.isnan(counts), is_dated, counts)
    # Accesses with no time count as made at the last update, and an earlier time would weaken them.
    is_too_soon = np.where(
        is_dated,
        last > now - MICROS_BETWEEN_ACCESSES,
        (so_far > 0) & (np.fmax(updated, created) > now),
    )
    is_readable = (last != UNREADABLE) & (so_far >= 0) & (so_far < np.inf)
    chosen = np.flatnonzero(np.isnan(evicted) & is_readable & ~is_too_soon)
    return [Access(rows[at], so_far.item(at)) for at in chosen.tolist()]
