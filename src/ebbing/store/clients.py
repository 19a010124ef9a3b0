"""What the store keeps for each client: its dimension and its decay overrides."""

import json
from collections.abc import Mapping
from functools import lru_cache
from sqlite3 import Cursor
from typing import Any

from ebbing.inputs.names import normalize_name
from ebbing.ranking.table import DecayTable


def require_dim(db: Cursor, client: str, dim: int) -> None:
    """Save the dimension of a client's first embedding, and refuse any other after that."""
    if (known := _get(db, client, "dim")) is None:
        _set(db, client, "dim", dim)
    elif dim != known:
        raise ValueError(f"the embedding has {dim} dimensions, but client {client!r} uses {known}")


def save_overrides(db: Cursor, client: str, overrides: Mapping[str, Mapping[str, float]]) -> None:
    DecayTable().with_overrides(overrides)  # refuses bad ones
    plain = {
        normalize_name(name): {
            normalize_name(key): value if isinstance(value, bool) else float(value)
            for key, value in values.items()
        }
        for name, values in overrides.items()
    }
    _set(db, client, "decay_overrides", json.dumps(plain))


def load_overrides(db: Cursor, client: str) -> str:
    return _get(db, client, "decay_overrides") or "{}"


def decay_table(db: Cursor, client: str) -> DecayTable:
    return _table_with(load_overrides(db, client))


@lru_cache(256)
def _table_with(overrides: str) -> DecayTable:
    return DecayTable().with_overrides(json.loads(overrides))


def _get(db: Cursor, client: str, column: str) -> Any:
    row = db.execute(f"SELECT {column} FROM clients WHERE name = ?", [client]).fetchone()
    return row and row[0]


def _set(db: Cursor, client: str, column: str, value: object) -> None:
    db.execute(
        f"INSERT INTO clients (name, {column}) VALUES (?, ?)"
        f" ON CONFLICT (name) DO UPDATE SET {column} = excluded.{column}",
        (client, value),
    )
