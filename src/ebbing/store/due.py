"""The retention parameters, and the `due_at` column that follows from them."""

import json
from functools import lru_cache
from sqlite3 import Cursor

import numpy as np

from ebbing.inputs.parameters import without_non_finite
from ebbing.kernels.interface import Booleans, Floats
from ebbing.retention.params import DecayParams
from ebbing.retention.score import days_until_cold
from ebbing.store.records import DAY, NEVER, column_names
from ebbing.sweep.options import DECAYING_TIER

CAN_GO_COLD = f"(tier = '{DECAYING_TIER}' AND NOT pinned)"


def load_params(db: Cursor) -> DecayParams:
    row = db.execute("SELECT value FROM settings WHERE name = 'params'").fetchone()
    return _params_from("{}" if row is None else row[0])


@lru_cache(8)
def _params_from(text: str) -> DecayParams:
    return DecayParams.from_dict(json.loads(text))


def save_params(db: Cursor, params: DecayParams) -> None:
    # JSON has no infinity, and `DecayParams.from_dict` reads a null wait as an endless one.
    values = without_non_finite(params.to_dict())
    db.execute("REPLACE INTO settings VALUES ('params', ?)", (json.dumps(values),))
    refresh_due(db, f"tier = '{DECAYING_TIER}' AND evicted_at IS NULL")


def due_dates(
    can_go_cold: Booleans,
    updated_at: Floats,
    last_accessed_at: Floats | float = np.nan,
    access_count: Floats | float = 0,
    salience: Floats | None = None,
    distinct_actors: Floats | float = 0,
    *,
    params: DecayParams,
) -> Floats:
    """Return the time before which each memory cannot be cold.

    Age runs from `updated_at`, which the store never sets earlier than `created_at`.
    """
    touched = np.fmax(updated_at, last_accessed_at)
    days = days_until_cold(
        (touched - updated_at) / DAY,
        access_count,
        (touched - last_accessed_at) / DAY,
        salience,
        distinct_actors=distinct_actors,
        params=params,
    )
    due = touched + np.minimum(days, NEVER) * DAY - 1  # a second early, for the solver's tolerance
    return np.where(can_go_cold, np.minimum(due, NEVER), NEVER)


def refresh_due(db: Cursor, where: str = "due_at IS NULL") -> None:
    """Work out `due_at` for some rows: by default, those in which a write has cleared it."""
    rows = db.execute(
        f"SELECT id, evicted_at, {CAN_GO_COLD} AS can_go_cold, updated_at, last_accessed_at,"
        f" access_count, salience, distinct_actors FROM memories WHERE {where}"
    ).fetchall()
    if rows:
        found = dict(zip(column_names(db), np.array(rows, np.float64).T, strict=True))
        ids, evicted_at = found.pop("id"), found.pop("evicted_at")
        # A tombstone stays due, so that the sweep goes on looking at it until it is purged.
        due = np.fmin(due_dates(**found, params=load_params(db)), evicted_at)
        changes = zip(due.tolist(), ids.tolist(), strict=True)
        db.executemany("UPDATE memories SET due_at = ? WHERE id = ?", changes)
